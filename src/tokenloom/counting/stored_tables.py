"""Count tables in the store: one for each shard's training rows, and sums of them."""

from collections.abc import Iterator, Sequence

from tokenloom import progress, stopping
from tokenloom.corpus import shards
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.snapshot import Part
from tokenloom.counting import table_files
from tokenloom.counting.counts import Counts
from tokenloom.counting.spread_table import summed
from tokenloom.counting.table_names import TableKind, WeightedTable
from tokenloom.counting.tallies import Tally
from tokenloom.storage.store import Store


def tabulate(store: Store, part: Part, kinds: Sequence[TableKind]) -> list[Counts]:
    """Reads a shard's training text once for all the tables."""
    tally = Tally(kinds)
    for texts, owners, groups in shards.read_documents(store, part.shard, part.mask(held_out=False)):
        stopping.check()
        tally.add(texts, owners, groups)
        progress.advance(len(string_buffers(texts)[0]))
    return tally.finish()


def count(store: Store, part: Part, kinds: Sequence[TableKind]) -> dict[str, int]:
    """Returns the size of each file that it wrote."""
    tables = zip((kind.name_for(part) for kind in kinds), tabulate(store, part, kinds), strict=True)
    return {name: table_files.write(store, name, counts) for name, counts in tables}


def sum_within(store: Store, addends: Sequence[WeightedTable], hashes: range) -> Counts:
    def tables() -> Iterator[tuple[Counts, int]]:
        for addend in addends:
            stopping.check()
            for name, own in addend.files.items():
                if own.start < hashes.stop and hashes.start < own.stop:
                    yield table_files.read(store, name, hashes), addend.factor

    return summed(tables())


def add_up(store: Store, addends: Sequence[WeightedTable], name: str, hashes: range) -> int:
    """Stores one file of a node in the tree of sums, and returns its size."""
    return table_files.write(store, name, sum_within(store, addends, hashes), hashes)
