"""The index of duplicates: every document's hash, in files that each cover some shards and are sorted by hash.

Copies of a document have the same hash, so each range of hashes is settled by itself, from a slice of each file.
A file is the length of its header in 8 bytes, the header as a sealed record, and entries of a fixed size.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.corpus import shards
from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.storage.records import Record, damaged, key_of
from tokenloom.storage.stable_groups import stable_groups
from tokenloom.storage.store import Store

FOLDER = "corpus/index"
VERSION = 2
ROWS_AT_ONCE = 500_000  # in one file, and in one range; a task takes about 150 bytes for each
_SHARDS_A_FILE = 16
_BLOCK = 4096  # entries under one checksum
_ALL = range(2**64)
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
Entries = NDArray[Any]


class IndexedShard(Record):
    """A shard, and which of the files in it have left their source."""

    shard: str
    gone: tuple[int, ...]  # by their places in the receipt
    rows: int  # an estimate


class _Header(Record):
    rows: tuple[int, ...]  # of each member, those of files that have gone too
    groups: tuple[str, ...]  # sorted; an entry with no group has the place after the last
    lasts: tuple[int, ...]  # the last `high` in each block
    checksums: tuple[int, ...]
    entry_bytes: int = 32  # a file with entries of another size can only be verified


def name_of(members: Sequence[IndexedShard]) -> str:
    return f"{FOLDER}/{key_of(VERSION, [(member.shard, member.gone) for member in members])}.bin"


def grouped(members: Sequence[IndexedShard], present: set[str]) -> list[Sequence[IndexedShard]]:
    """The members of each file."""

    def share_of(member: IndexedShard) -> float:
        return max(member.rows / ROWS_AT_ONCE, 1 / _SHARDS_A_FILE)

    return list(stable_groups(members, lambda member: member.shard, share_of, lambda some: name_of(some) in present))


def ranges(members: Sequence[IndexedShard]) -> list[range]:
    """Of the hash's first half."""
    count = sum(member.rows for member in members) // ROWS_AT_ONCE + 1
    return [range(_ALL.stop * at // count, _ALL.stop * (at + 1) // count) for at in range(count)]


def _places(names: Sequence[str], among: Sequence[str]) -> NDArray[np.int32]:
    """Each name's place among sorted ones, and then the place that stands for no name."""
    return np.array([*(bisect_left(among, name) for name in names), len(among)], np.int32)


def _live(store: Store, member: IndexedShard) -> tuple[int, Entries, Any]:
    """The number of rows in a shard; entries for those of present files; and their groups, dictionary-encoded."""
    table = shards.read_columns(store, member.shard, ["hash", "bytes", "input", "group", "owner"])
    entries = np.empty(len(table), ENTRY)
    entries["high"], entries["low"] = shards.hash_halves(table["hash"]).T
    entries["row"], entries["bytes"] = np.arange(len(table)), numbers_in(table["bytes"])
    entries["owner"] = numbers_in(table["owner"])
    is_live = ~np.isin(numbers_in(table["input"]), member.gone)
    return len(table), entries[is_live], table["group"].combine_chunks().filter(column_of(is_live)).dictionary_encode()


def write(store: Store, members: Sequence[IndexedShard]) -> None:
    rows, pieces, groups = zip(*store.each(partial(_live, store), members), strict=True)
    names = sorted({name for each in groups for name in each.dictionary.to_pylist()})
    for place, (entries, group) in enumerate(zip(pieces, groups, strict=True)):
        own = numbers_in(group.indices.fill_null(-1)) if len(group.dictionary) else -1
        entries["member"], entries["group"] = place, _places(group.dictionary.to_pylist(), names)[own]
    entries = np.concatenate(pieces)
    entries = entries.take(np.argsort(entries["high"], kind="stable"))
    blocks = [entries[start : start + _BLOCK] for start in range(0, len(entries), _BLOCK)]
    header = _Header(
        rows=rows,
        groups=tuple(names),
        lasts=tuple(int(block["high"][-1]) for block in blocks),
        checksums=tuple(xxh3_64_intdigest(block.tobytes()) for block in blocks),
        entry_bytes=ENTRY.itemsize,
    ).sealed()
    store.put(name_of(members), b"".join([len(header).to_bytes(8, "little"), header, entries.tobytes()]))


def checked_blocks(store: Store, name: str, hashes: range = _ALL) -> tuple[_Header, bytes]:
    """Only the blocks that hold the range are fetched."""
    with store.open(name) as file:
        length = min(int.from_bytes(file.read(8), "little"), 2**30)
        header = _Header.unseal(file.read(length), name)
        first, last = bisect_left(header.lasts, hashes.start), bisect_left(header.lasts, hashes.stop)
        size = _BLOCK * header.entry_bytes
        file.seek(8 + length + first * size)
        data = file.read((last + 1 - first) * size)
    found = tuple(xxh3_64_intdigest(data[start : start + size]) for start in range(0, len(data), size))
    if found != header.checksums[first : last + 1]:
        raise damaged(name)
    return header, data


def read(store: Store, name: str, hashes: range = _ALL) -> tuple[_Header, Entries]:
    header, data = checked_blocks(store, name, hashes)
    entries = np.frombuffer(data, ENTRY)
    return header, entries[(entries["high"] >= hashes.start) & (entries["high"] <= hashes.stop - 1)]


@dataclass(frozen=True)
class DeduplicatedRange:
    """One range of hashes. Members are numbered through all the files."""

    kept: Entries  # one copy of each document, sorted by hash
    duplicates: int
    rows: NDArray[np.int64]  # of each member


def first_copies(entries: Entries, ranks: NDArray[np.int32]) -> Entries:
    """Of copies, the one with the best rank stays, then that of the first group by name, then of the highest owner.

    So a copy that has an owner goes before one that has none. Of copies that are alike in all this, the oldest stays.
    """
    entries = entries.take(np.argsort(entries["high"], kind="stable"))
    # Sorting by all keys is slow, and only entries that share a half of their hash need it.
    is_tied = np.zeros(len(entries), bool)
    is_tied[1:] = entries["high"][1:] == entries["high"][:-1]
    is_tied[:-1] |= is_tied[1:]
    tied = entries[is_tied]
    entries[is_tied] = tied[
        np.lexsort((~tied["owner"], tied["group"], ranks[tied["member"]], tied["low"], tied["high"]))
    ]
    is_first = np.ones(len(entries), bool)
    is_first[1:] = (entries["high"][1:] != entries["high"][:-1]) | (entries["low"][1:] != entries["low"][:-1])
    return entries[is_first]


def deduplicate(hashes: range, store: Store, files: Sequence[str], ranks: NDArray[np.int32]) -> DeduplicatedRange:
    """Settles one range of hashes, from the index's files."""
    slices = store.each(partial(read, store, hashes=hashes), files)
    names, members = sorted({name for header, _ in slices for name in header.groups}), 0
    for header, entries in slices:
        entries["member"] += members
        entries["group"] = _places(header.groups, names)[entries["group"]]
        members += len(header.rows)
    entries = np.concatenate([entries for _, entries in slices])
    kept = first_copies(entries, ranks)
    rows = np.array([count for header, _ in slices for count in header.rows], np.int64)
    return DeduplicatedRange(kept, len(entries) - len(kept), rows)
