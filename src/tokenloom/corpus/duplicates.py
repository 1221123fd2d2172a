"""Finds exact copies, from an index of every document's hash."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus import index_files, near_duplicates, shards
from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.corpus.index_files import Entries, IndexedShard
from tokenloom.storage.stable_groups import stable_groups
from tokenloom.storage.store import Store

ROWS_AT_ONCE = 500_000  # in one file, and in one range; a task takes about 150 bytes for each
_SHARDS_A_FILE = 16
# The halves of the hash, the places of the shard and of the row in it, the text's size, its group's place, its owner.
ENTRY = np.dtype(
    [
        ("high", "<u8"),
        ("low", "<u8"),
        ("member", "<i4"),
        ("row", "<i4"),
        ("bytes", "<i4"),
        ("group", "<i4"),
        ("owner", "<u4"),
    ]
)
name_of = partial(index_files.name_of, "exact")


def grouped(members: Sequence[IndexedShard], present: set[str]) -> list[Sequence[IndexedShard]]:
    """Divides the shards into groups, each of which are the members of one index file."""

    def share_of(member: IndexedShard) -> float:
        return max(member.rows / ROWS_AT_ONCE, member.signed / near_duplicates.SIGNED_AT_ONCE, 1 / _SHARDS_A_FILE)

    def is_stored(group: Sequence[IndexedShard]) -> bool:
        return name_of(group) in present

    return list(stable_groups(members, lambda member: member.shard, share_of, is_stored))


def ranges(members: Sequence[IndexedShard]) -> list[range]:
    """Cuts the values of the hash's first half into ranges of about `ROWS_AT_ONCE` documents at most."""
    return index_files.ranges(sum(member.rows for member in members) // ROWS_AT_ONCE + 1)


def _places(names: Sequence[str], among: Sequence[str]) -> NDArray[np.int32]:
    """Each name's place among sorted ones, and then the place that stands for no name."""
    return np.array([*(bisect_left(among, name) for name in names), len(among)], np.int32)


def _live(store: Store, member: IndexedShard) -> tuple[int, Entries, Any]:
    """The number of rows in a shard; entries for those of present files; and their groups, dictionary-encoded."""
    table = shards.read_columns(store, member.shard, ["hash", "bytes", "input", "group", "owner"])
    entries = np.empty(len(table), ENTRY)
    entries["high"], entries["low"] = shards.hash_halves(table["hash"]).T
    entries["row"] = np.arange(len(table))
    entries["bytes"] = numbers_in(table["bytes"])
    entries["owner"] = numbers_in(table["owner"])
    is_live = ~np.isin(numbers_in(table["input"]), member.gone)
    groups = table["group"].combine_chunks().filter(column_of(is_live)).dictionary_encode()
    return len(table), entries[is_live], groups


def write(store: Store, members: Sequence[IndexedShard]) -> None:
    """Stores the index file of some shards."""
    rows, pieces, groups = zip(*store.each(partial(_live, store), members), strict=True)
    names = sorted({name for group in groups for name in group.dictionary.to_pylist()})
    for place, (entries, group) in enumerate(zip(pieces, groups, strict=True)):
        own = numbers_in(group.indices.fill_null(-1)) if len(group.dictionary) else -1
        entries["member"] = place
        entries["group"] = _places(group.dictionary.to_pylist(), names)[own]
    index_files.write(store, name_of(members), np.concatenate(pieces), rows, names)


@dataclass(frozen=True)
class DeduplicatedRange:
    """What is left of one range of hashes without its copies. Members are numbered through all the files."""

    kept: Entries  # one copy of each document, sorted by hash
    duplicates: int
    rows: NDArray[np.int64]  # of each member


def first_copies(entries: Entries, ranks: NDArray[np.int32]) -> Entries:
    """Keeps one copy of each document.

    The one with the best rank stays, then that of the first group by name, then that of the highest owner. So a copy
    that has an owner goes before one that has none. Of copies that are alike in all this, the oldest stays.
    """
    entries = entries.take(np.argsort(entries["high"], kind="stable"))
    # Sorting by all keys is slow, and only entries that share a half of their hash need it.
    is_tied = index_files.is_tied(entries["high"])
    tied = entries[is_tied]
    entries[is_tied] = tied[
        np.lexsort((~tied["owner"], tied["group"], ranks[tied["member"]], tied["low"], tied["high"]))
    ]
    is_first = np.ones(len(entries), bool)
    is_first[1:] = (entries["high"][1:] != entries["high"][:-1]) | (entries["low"][1:] != entries["low"][:-1])
    return entries[is_first]


def deduplicate(hashes: range, store: Store, files: Sequence[str], ranks: NDArray[np.int32]) -> DeduplicatedRange:
    """Settles one range of hashes, from the index's files."""
    slices = index_files.slices(store, files, ENTRY, hashes)
    names = sorted({name for header, _ in slices for name in header.groups})
    for header, entries in slices:
        entries["group"] = _places(header.groups, names)[entries["group"]]
    entries = np.concatenate([entries for _, entries in slices])
    kept = first_copies(entries, ranks)
    rows = np.array([count for header, _ in slices for count in header.rows], np.int64)
    return DeduplicatedRange(kept, len(entries) - len(kept), rows)
