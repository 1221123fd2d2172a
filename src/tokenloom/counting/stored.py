"""Count tables in the store: one for each shard's training rows, and sums of them."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom import progress
from tokenloom.corpus import shards
from tokenloom.corpus.snapshot import Part
from tokenloom.counting.addends import Addend, Tally, rounded
from tokenloom.counting.counter import DocumentCounter, WordCounter
from tokenloom.counting.spans import AnchorCounter
from tokenloom.counting.table import Counts, Table
from tokenloom.storage.records import damaged, key_of
from tokenloom.storage.store import Store


def _checksum(counts: Counts) -> str:
    digest = hashlib.sha256(f"{counts.occurrences} {counts.tokens_cut}".encode())
    for array in (*shards.string_buffers(counts.words), counts.counts):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _write(store: Store, name: str, counts: Counts) -> None:
    facts = json.dumps([counts.occurrences, counts.tokens_cut, _checksum(counts)])
    table = pa.table({"word": counts.words, "count": counts.counts}, metadata={"tokenloom": facts})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="lz4", use_dictionary=False, write_statistics=False)
    store.put(name, buffer.getvalue())


def read(store: Store, name: str) -> Counts:
    try:
        table = pq.ParquetFile(pa.BufferReader(store.get(name) or b"")).read(use_threads=False)
        occurrences, cut, checksum = json.loads(table.schema.metadata[b"tokenloom"])
        counts = Counts(table["word"].combine_chunks(), table["count"].to_numpy(), occurrences, cut)
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        raise damaged(name) from None
    if _checksum(counts) != checksum:
        raise damaged(name)
    return counts


def _counter(tally: Tally) -> WordCounter | DocumentCounter | AnchorCounter:
    if tally.pipeline is None:
        return AnchorCounter()
    return WordCounter(tally.pipeline) if tally.kind == "words" else DocumentCounter(tally.pipeline)


def tabulate(store: Store, part: Part, tallies: Sequence[Tally]) -> list[Counts]:
    """Reads a shard's training text once for all the tables."""
    counters = [_counter(tally) for tally in tallies]
    for texts in shards.read_texts(store, part.shard, part.mask(held_out=False)):
        for counter in counters:
            counter.add(texts)
        progress.advance(len(shards.string_buffers(texts)[0]))
    return [counter.finish() for counter in counters]


def count(store: Store, part: Part, tallies: Sequence[Tally]) -> None:
    for tally, counts in zip(tallies, tabulate(store, part, tallies), strict=True):
        _write(store, tally.name_for(part), counts)


def _sum(store: Store, addends: Sequence[Addend]) -> Counts:
    table = Table()
    for addend in addends:
        table.add(read(store, addend.name), addend.factor)
    return table.finish()


def add_up(store: Store, addends: Sequence[Addend], *, force: bool) -> Addend:
    """Stores the sum of some tables, as one node of the tree of sums."""
    name = f"counts/sum-{key_of([(addend.name, addend.factor) for addend in addends])}.parquet"
    if force or not store.has(name):
        _write(store, name, _sum(store, addends))
    return Addend(name)


def weighted_total(store: Store, addends: Sequence[Addend]) -> Counts:
    """The sum of all tables. Weighted counts are rounded only here, so that the order of sums cannot matter."""
    summed = _sum(store, addends)
    return replace(summed, counts=rounded(summed.counts))
