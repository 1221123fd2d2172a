"""A count table as a Parquet file. A large one has a row group for each range of hashes, so a part is read alone."""

import hashlib
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.arrow_buffers import column_of, numbers_in, string_buffers
from tokenloom.counting.counts import ALL_HASHES, ENOUGH_OWNERS, Counts, Spread, ranges_of
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels.primitives import Array
from tokenloom.storage.records import damaged
from tokenloom.storage.store import Store

_SLICED_ABOVE, _SLICES = 4_000_000, 16  # bytes of words


def _numbers(counts: Counts) -> list[Array]:
    spread = counts.spread
    return [counts.counts, spread.documents, spread.owners.offsets, spread.owners.values] if spread else [counts.counts]


def _columns(counts: Counts) -> dict[str, Any]:
    columns = {"word": counts.words, "count": column_of(counts.counts)}
    if counts.spread:
        columns |= {"documents": column_of(counts.spread.documents), "owners": counts.spread.owners.to_arrow()}
    return columns


def _spread_in(table: Any, layout: dict[str, Any]) -> Spread | None:
    if "most_owners" not in layout:
        return None
    owners = RaggedArray.from_arrow(table["owners"].combine_chunks())
    return Spread(numbers_in(table["documents"]), owners, layout["most_owners"], frozenset(layout["everyone"]))


def _checksum(counts: Counts, layout: bytes) -> str:
    digest = hashlib.sha256(f"{counts.occurrences} {counts.tokens_cut}".encode() + layout)
    arrays: list[Array] = [*string_buffers(counts.words), *_numbers(counts)]
    for array in arrays:
        digest.update(array.data)
    return digest.hexdigest()


def _sliced(counts: Counts, slices: list[range]) -> list[Counts]:
    if len(slices) == 1:
        return [counts]
    numbers = ((counts.short_hashes() - np.uint64(slices[0].start)) // np.uint64(len(slices[0]))).astype(np.uint8)
    ends = np.cumsum(np.bincount(numbers, minlength=len(slices)))
    return [counts.take(rows) for rows in np.split(np.argsort(numbers, kind="stable"), ends[:-1])]


def write(store: Store, name: str, counts: Counts, hashes: range = ALL_HASHES) -> int:
    """`hashes` are those that its words can have. Returns the file's size."""
    slices = ranges_of(hashes, _SLICES if counts.size > _SLICED_ABOVE else 1)
    described: dict[str, Any] = {"groups": counts.groups, "slices": [(it.start, it.stop) for it in slices]}
    if counts.spread:
        described |= {"most_owners": counts.spread.most, "everyone": sorted(counts.spread.everyone)[:ENOUGH_OWNERS]}
    layout = json.dumps(described, sort_keys=True).encode()
    parts, buffer = _sliced(counts, slices), io.BytesIO()
    facts = json.dumps([counts.occurrences, counts.tokens_cut, *(_checksum(part, layout) for part in parts)])
    types = {name: column.type for name, column in _columns(parts[0]).items()}
    schema = pa.schema(types, {"tokenloom": facts, "layout": layout})
    with pq.ParquetWriter(buffer, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
        for part in parts:
            writer.write_table(pa.Table.from_arrays(list(_columns(part).values()), schema=schema), 2**26)
    store.put(name, buffer.getvalue())
    return buffer.tell()


@contextmanager
def _opened(store: Store, name: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    with store.open(name) as stream:
        try:
            file = pq.ParquetFile(stream, pre_buffer=False)
            yield file, json.loads(file.schema_arrow.metadata.get(b"layout") or "{}")
        except (pa.ArrowException, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, OSError) and (type(error) is not OSError or error.__cause__):
                raise  # a lost connection
            raise damaged(name) from None


def groups_in(store: Store, name: str) -> dict[str, int]:
    with _opened(store, name) as (_, layout):
        return dict(layout.get("groups", {}))


def read(store: Store, name: str, hashes: range = ALL_HASHES) -> Counts:
    """The words within a range. Only the range that starts at 0 gets the totals, so that a sum has them once."""
    with _opened(store, name) as (file, layout):
        metadata, parts = file.schema_arrow.metadata, []
        occurrences, cut, *checksums = json.loads(metadata[b"tokenloom"])
        slices, groups = layout.get("slices", [(0, ALL_HASHES.stop)]), layout.get("groups", {})
        for index, ((start, stop), checksum) in enumerate(zip(slices, checksums, strict=True)):
            if start >= hashes.stop or stop <= hashes.start:
                continue
            table = file.read_row_group(index, use_threads=False) if slices[1:] else file.read(use_threads=False)
            words, spread = table["word"].combine_chunks(), _spread_in(table, layout)
            part = Counts(words, numbers_in(table["count"]), occurrences, cut, groups, spread)
            if _checksum(part, metadata.get(b"layout", b"")) != checksum:
                raise damaged(name)
            if start < hashes.start or stop > hashes.stop:
                short = part.short_hashes()
                part = part.take(np.flatnonzero((short >= hashes.start) & (short < hashes.stop)))
            parts.append(part)
        counts, is_first = Counts.joined(parts), hashes.start == slices[0][0] == 0
    totals = groups if is_first else dict.fromkeys(groups, 0)
    return replace(counts, occurrences=occurrences * is_first, tokens_cut=cut * is_first, groups=totals)
