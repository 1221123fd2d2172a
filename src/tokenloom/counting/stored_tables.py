"""Count tables in the store: one for each shard's training rows, and sums of them."""

from collections.abc import Sequence
from dataclasses import replace

from tokenloom import progress
from tokenloom.corpus import shards
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.snapshot import Part
from tokenloom.counting.count_table import CountTable
from tokenloom.counting.counter import DocumentCounter, WordCounter
from tokenloom.counting.counts import Counts, read, write
from tokenloom.counting.spans import AnchorCounter
from tokenloom.counting.table_names import TableKind, WeightedTable, rounded, sum_of
from tokenloom.storage.store import Store


def _counter(tally: TableKind) -> WordCounter | DocumentCounter | AnchorCounter:
    if tally.pipeline is None:
        return AnchorCounter()
    return WordCounter(tally.pipeline) if tally.kind == "words" else DocumentCounter(tally.pipeline)


def tabulate(store: Store, part: Part, tallies: Sequence[TableKind]) -> list[Counts]:
    """Reads a shard's training text once for all the tables."""
    counters = [_counter(tally) for tally in tallies]
    for texts in shards.read_texts(store, part.shard, part.mask(held_out=False)):
        for counter in counters:
            counter.add(texts)
        progress.advance(len(string_buffers(texts)[0]))
    return [counter.finish() for counter in counters]


def count(store: Store, part: Part, tallies: Sequence[TableKind]) -> None:
    for tally, counts in zip(tallies, tabulate(store, part, tallies), strict=True):
        write(store, tally.name_for(part), counts)


def _sum(store: Store, addends: Sequence[WeightedTable]) -> Counts:
    table = CountTable()
    for addend in addends:
        table.add(read(store, addend.name), addend.factor)
    return table.finish()


def add_up(store: Store, addends: Sequence[WeightedTable]) -> None:
    """Stores the sum of some tables, as one node of the tree of sums."""
    write(store, sum_of(addends).name, _sum(store, addends))


def weighted_total(store: Store, addends: Sequence[WeightedTable]) -> Counts:
    """The sum of all tables. Weighted counts are rounded only here, so that the order of sums cannot matter."""
    summed = _sum(store, addends)
    return replace(summed, counts=rounded(summed.counts))
