"""Count tables in the store: their names, their files, and how a shard is counted and tables are added up."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tokenizers
from numpy.typing import NDArray

from tokenloom import progress, stopping
from tokenloom.corpus import shards
from tokenloom.corpus.arrow_buffers import column_of, numbers_in, string_buffers
from tokenloom.corpus.snapshot import Part
from tokenloom.counting.counter import SpreadCounter, WordCounter
from tokenloom.counting.counts import ALL_HASHES, ENOUGH_OWNERS, Counts, Spread, ranges_of, summed
from tokenloom.counting.groups import GroupCounter
from tokenloom.counting.ragged import RaggedArray
from tokenloom.counting.spans import AnchorCounter
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels.primitives import Array
from tokenloom.records.base import damaged, key_of
from tokenloom.storage.store import Store

VERSION = 1
PIECE_BYTES = 32_000_000  # of the files that one task adds up
WEIGHT_UNIT = 1000  # weights are whole thousandths, so that sums are exact in any order
_SLICED_ABOVE = 4_000_000  # bytes of words
_SLICES = 16


# The count tables that a snapshot needs, by name.


@dataclass(frozen=True)
class WeightedTable:
    """A table, and its weight in a sum."""

    name: str
    factor: int = 1
    pieces: int = 1  # a large sum is in several files

    @property
    def files(self) -> dict[str, range]:
        """The names of the table's files, each with its range of hashes."""
        if self.pieces == 1:
            return {self.name: ALL_HASHES}
        ranges = ranges_of(ALL_HASHES, self.pieces)
        return {f"counts/sum-{key_of(self.name, hashes.start, hashes.stop)}.parquet": hashes for hashes in ranges}


def pieces_for(addends: Sequence[WeightedTable], sizes: Mapping[str, int]) -> int:
    """Into how many ranges a sum is cut, so that the memory for each is bounded. `sizes` are those of the files."""
    total = sum(sizes.get(name, 0) for addend in addends for name in addend.files)
    return 1 << (total // PIECE_BYTES).bit_length()


def sum_of(addends: Sequence[WeightedTable], sizes: Mapping[str, int]) -> WeightedTable:
    """Names the table that holds the sum of these. It adds nothing up."""
    if len(addends) == 1:
        return addends[0]
    name = f"counts/sum-{key_of([(addend.name, addend.factor) for addend in addends])}.parquet"
    return WeightedTable(name, pieces=pieces_for(addends, sizes))


def rounded(thousandths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Weighted counts as whole ones. Nothing that occurs is rounded away."""
    return np.maximum((thousandths + WEIGHT_UNIT // 2) // WEIGHT_UNIT, 1)


@dataclass(frozen=True)
class TableKind:
    """A kind of table that each shard has: each word's count, in all or by group; or the anchors."""

    kind: Literal["words", "groups", "anchors"]
    pipeline: TextPipeline | None = None
    most_owners: int = 0  # that are listed for a word. With 0, it is a plain count of all the text

    def name_for(self, part: Part) -> str:
        settings = key_of(VERSION, tokenizers.__version__, self.pipeline, self.kind, self.most_owners)
        return f"counts/{part.key}-{settings[:16]}.parquet"


ANCHORS = TableKind("anchors")


@dataclass(frozen=True)
class TrainingTables:
    """What training sums."""

    words: list[WeightedTable]
    sizes: Mapping[str, int]  # of their files
    heaviest: int = WEIGHT_UNIT  # the largest weight of a source


# A count table as a Parquet file. A large one has a row group for each range of hashes, so a part is read alone.


def _numbers(counts: Counts) -> list[Array]:
    spread = counts.spread
    if not spread:
        return [counts.counts]
    return [counts.counts, spread.documents, spread.owners.offsets, spread.owners.values]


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
    """The table cut into one part for each range of hashes."""
    if len(slices) == 1:
        return [counts]
    numbers = ((counts.short_hashes() - np.uint64(slices[0].start)) // np.uint64(len(slices[0]))).astype(np.uint8)
    ends = np.cumsum(np.bincount(numbers, minlength=len(slices)))
    return [counts.take(rows) for rows in np.split(np.argsort(numbers, kind="stable"), ends[:-1])]


def _layout(counts: Counts, slices: list[range]) -> bytes:
    """The file's metadata on its groups, its slices and its owners."""
    described: dict[str, Any] = {"groups": counts.groups, "slices": [(hashes.start, hashes.stop) for hashes in slices]}
    if counts.spread:
        described |= {"most_owners": counts.spread.most, "everyone": sorted(counts.spread.everyone)[:ENOUGH_OWNERS]}
    return json.dumps(described, sort_keys=True).encode()


def write(store: Store, name: str, counts: Counts, hashes: range = ALL_HASHES) -> int:
    """Stores a table, and returns the file's size. `hashes` are those that its words can have."""
    slices = ranges_of(hashes, _SLICES if counts.size > _SLICED_ABOVE else 1)
    layout = _layout(counts, slices)
    parts = _sliced(counts, slices)
    facts = json.dumps([counts.occurrences, counts.tokens_cut, *(_checksum(part, layout) for part in parts)])
    types = {name: column.type for name, column in _columns(parts[0]).items()}
    schema = pa.schema(types, {"tokenloom": facts, "layout": layout})
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
        for part in parts:
            writer.write_table(pa.Table.from_arrays(list(_columns(part).values()), schema=schema), 2**26)
    store.put(name, buffer.getvalue())
    return buffer.tell()


@contextmanager
def _opened(store: Store, name: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Opens a table's file, with its layout. A failure to read it, also within the block, is reported as damage."""
    with store.open(name) as stream:
        try:
            file = pq.ParquetFile(stream, pre_buffer=False)
            yield file, json.loads(file.schema_arrow.metadata.get(b"layout") or "{}")
        except (pa.ArrowException, OSError, AttributeError, LookupError, TypeError, ValueError) as error:
            if isinstance(error, OSError) and (type(error) is not OSError or error.__cause__):
                raise  # a lost connection
            raise damaged(name) from None


def groups_in(store: Store, name: str) -> dict[str, int]:
    """The bytes of each group's text, from a table's metadata alone."""
    with _opened(store, name) as (_, layout):
        return dict(layout.get("groups", {}))


def read(store: Store, name: str, hashes: range = ALL_HASHES) -> Counts:
    """Reads a table's words within a range of hashes.

    Only the range that starts at 0 gets the totals, so that a sum has them once.
    """
    with _opened(store, name) as (file, layout):
        metadata = file.schema_arrow.metadata
        occurrences, cut, *checksums = json.loads(metadata[b"tokenloom"])
        slices = layout.get("slices", [(0, ALL_HASHES.stop)])
        groups = layout.get("groups", {})
        parts = []
        for index, ((start, stop), checksum) in enumerate(zip(slices, checksums, strict=True)):
            if start >= hashes.stop or stop <= hashes.start:
                continue
            is_sliced = len(slices) > 1
            table = file.read_row_group(index, use_threads=False) if is_sliced else file.read(use_threads=False)
            words = table["word"].combine_chunks()
            spread = _spread_in(table, layout)
            part = Counts(words, numbers_in(table["count"]), occurrences, cut, groups, spread)
            if _checksum(part, metadata.get(b"layout", b"")) != checksum:
                raise damaged(name)
            if start < hashes.start or stop > hashes.stop:
                short = part.short_hashes()
                part = part.take(np.flatnonzero((short >= hashes.start) & (short < hashes.stop)))
            parts.append(part)
        counts = Counts.joined(parts)
        has_totals = hashes.start == 0 and slices[0][0] == 0
    if has_totals:
        return replace(counts, occurrences=occurrences, tokens_cut=cut, groups=groups)
    return replace(counts, occurrences=0, tokens_cut=0, groups=dict.fromkeys(groups, 0))


# Counting each shard's training rows, and adding the tables up.


def _counter(kind: TableKind) -> WordCounter | SpreadCounter | GroupCounter | AnchorCounter:
    pipeline = kind.pipeline
    if pipeline is None:
        return AnchorCounter()

    def word_counter() -> WordCounter | SpreadCounter:
        return SpreadCounter(pipeline, kind.most_owners) if kind.most_owners else WordCounter(pipeline)

    return GroupCounter(word_counter) if kind.kind == "groups" else word_counter()


class Tally:
    """Counts the same text into several kinds of table at once. Each thread needs one of its own."""

    def __init__(self, kinds: Sequence[TableKind]) -> None:
        self._counters = list(map(_counter, kinds))
        self.needs_groups = any(kind.kind == "groups" for kind in kinds)
        self.needs_owners = any(kind.most_owners for kind in kinds)

    def add(self, texts: Any, owners: Array | None = None, groups: Any = None) -> None:
        for counter in self._counters:
            if isinstance(counter, GroupCounter):
                counter.add(texts, owners, groups)
            elif isinstance(counter, AnchorCounter):
                counter.add(texts)
            else:
                counter.add(texts, owners)

    def finish(self) -> list[Counts]:
        """The tables, in the order of their kinds. Each counter's memory is freed as soon as it has given its own."""
        return [self._counters.pop(0).finish() for _ in range(len(self._counters))]


def tabulate(store: Store, part: Part, kinds: Sequence[TableKind]) -> list[Counts]:
    """Reads a shard's training text once for all the tables."""
    tally = Tally(kinds)
    for texts, owners, groups in shards.read_documents(store, part.shard, part.mask(held_out=False)):
        stopping.check()
        tally.add(texts, owners, groups)
        progress.advance(len(string_buffers(texts)[0]))
    return tally.finish()


def count_shard(store: Store, part: Part, kinds: Sequence[TableKind]) -> dict[str, int]:
    """Counts a shard, and stores its tables. Returns the size of each file that it wrote."""
    tables = zip((kind.name_for(part) for kind in kinds), tabulate(store, part, kinds), strict=True)
    return {name: write(store, name, counts) for name, counts in tables}


def sum_within(store: Store, addends: Sequence[WeightedTable], hashes: range) -> Counts:
    """Adds up the words of stored tables within one range of hashes."""

    def tables() -> Iterator[tuple[Counts, int]]:
        for addend in addends:
            stopping.check()
            for name, own in addend.files.items():
                if own.start < hashes.stop and hashes.start < own.stop:
                    yield read(store, name, hashes), addend.factor

    return summed(tables())


def add_up(store: Store, addends: Sequence[WeightedTable], name: str, hashes: range) -> int:
    """Stores one file of a node in the tree of sums, and returns its size."""
    return write(store, name, sum_within(store, addends, hashes), hashes)
