"""The files in which duplicates are looked for. Each covers some shards, and is sorted by its entries' `high`.

Documents that must be compared have the same `high`, so each range of it is settled by itself, from a slice of each
file. A file is the length of its header in 8 bytes, the header as a sealed record, and entries of a fixed size.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tokenloom.records.base import Record, damaged, key_of
from tokenloom.storage.store import Store

FOLDER = "corpus/index"
VERSION = 2
_BLOCK = 4096  # entries under one checksum
_ALL = range(2**64)
Entries = NDArray[Any]


class IndexedShard(Record):
    """A shard, and which of the files in it have left their source."""

    shard: str
    gone: tuple[int, ...]  # by their places in the receipt
    # These two are estimates.
    rows: int
    signed: int = 0  # rows that are long enough to have near-duplicates


class Header(Record):
    """What an index file covers, and how to find and check its blocks."""

    rows: tuple[int, ...]  # of each member, those of files that have gone too
    groups: tuple[str, ...]  # sorted; an entry with no group has the place after the last
    lasts: tuple[int, ...]  # the last `high` in each block
    checksums: tuple[int, ...]
    entry_bytes: int = 32


def name_of(kind: str, members: Sequence[IndexedShard]) -> str:
    """The path in the store of the index file that covers these shards."""
    return f"{FOLDER}/{key_of(VERSION, kind, [(member.shard, member.gone) for member in members])}.bin"


def ranges(count: int) -> list[range]:
    """Cuts all values of `high` into `count` equal ranges."""
    return [range(_ALL.stop * index // count, _ALL.stop * (index + 1) // count) for index in range(count)]


def write(store: Store, name: str, entries: Entries, rows: Sequence[int], groups: Sequence[str] = ()) -> None:
    """Sorts the entries, and stores them as one index file."""
    entries = entries.take(np.argsort(entries["high"], kind="stable"))
    blocks = [entries[start : start + _BLOCK] for start in range(0, len(entries), _BLOCK)]
    header = Header(
        rows=tuple(rows),
        groups=tuple(groups),
        lasts=tuple(int(block["high"][-1]) for block in blocks),
        checksums=tuple(xxh3_64_intdigest(block.tobytes()) for block in blocks),
        entry_bytes=entries.itemsize,
    ).sealed()
    store.put(name, b"".join([len(header).to_bytes(8, "little"), header, entries.view(np.uint8).data]))


def checked_blocks(store: Store, name: str, hashes: range = _ALL) -> tuple[Header, bytes]:
    """Fetches a file's header and only the blocks that hold the range, and verifies their checksums."""
    with store.open(name) as file:
        length = min(int.from_bytes(file.read(8), "little"), 2**30)
        header = Header.unseal(file.read(length), name)
        first = bisect_left(header.lasts, hashes.start)
        last = bisect_left(header.lasts, hashes.stop)
        size = _BLOCK * header.entry_bytes
        file.seek(8 + length + first * size)
        data = file.read((last + 1 - first) * size)
    checksums = tuple(xxh3_64_intdigest(data[start : start + size]) for start in range(0, len(data), size))
    if checksums != header.checksums[first : last + 1]:
        raise damaged(name)
    return header, data


def _slice(store: Store, kind: np.dtype[Any], hashes: range, name: str) -> tuple[Header, Entries]:
    header, data = checked_blocks(store, name, hashes)
    entries = np.frombuffer(data, kind)
    return header, entries[(entries["high"] >= hashes.start) & (entries["high"] <= hashes.stop - 1)]


def slices(store: Store, names: Sequence[str], kind: np.dtype[Any], hashes: range) -> list[tuple[Header, Entries]]:
    """Reads one range of each file. Members are numbered through all the files."""
    file_slices = store.each(partial(_slice, store, kind, hashes), names)
    earlier_members = 0
    for header, entries in file_slices:
        entries["member"] += earlier_members
        earlier_members += len(header.rows)
    return file_slices


def is_tied(highs: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """For each of some sorted numbers, whether another equals it."""
    tied = np.zeros(len(highs), bool)
    tied[1:] = highs[1:] == highs[:-1]
    tied[:-1] |= tied[1:]
    return tied
