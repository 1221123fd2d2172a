"""Finds documents that share about 80% of their runs of five words with another.

A document gives way to any near one that comes before it: by the rank of its source, and then by the second half of its
hash, since the first decides what is held out. That needs no order of reading and no clusters. Each document stands
in the index once for each band of its signature, and is compared with those that have the same key.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus import index_files, shards
from tokenloom.corpus.arrow_buffers import BINARY, numbers_in, padded, string_buffers, strings_in
from tokenloom.corpus.index_files import Entries, IndexedShard
from tokenloom.kernels import minhash, spans
from tokenloom.storage.store import Store

SIGNED_AT_ONCE = 120_000  # documents in one file, and in one range; a task takes about 2 kB for each
_SKETCH = ("sketch", "<i8", minhash.SKETCH_CELLS)
SIGNATURE = np.dtype([("keys", "<u4", minhash.BANDS), _SKETCH])
# A band's key, the second half of the document's hash, the places of the shard and of the row in it, the sketch.
ENTRY = np.dtype([("high", "<u8"), ("low", "<u8"), ("member", "<i4"), ("row", "<i4"), _SKETCH])
name_of = partial(index_files.name_of, "near")


def signatures_of(texts: Any) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The rows of the texts that are long enough, and the signature of each."""
    data, offsets = padded(texts)
    rows = np.empty(len(texts), np.int64)
    keys = np.empty((len(texts), minhash.BANDS), np.int32)
    sketches = np.empty((len(texts), minhash.SKETCH_CELLS), np.int64)
    scratch = np.empty(spans.SCRATCH, np.int64)
    bins = np.empty(minhash.BINS, np.int64)
    signed = minhash.sign(data, offsets, scratch, bins, rows, keys.ravel(), sketches.ravel())
    signatures = np.empty(signed, SIGNATURE)
    signatures["keys"] = keys[:signed].view(np.uint32)
    signatures["sketch"] = sketches[:signed]
    return rows[:signed], signatures


def signature_column(texts: Any) -> Any:
    """The texts' signatures as a column of a shard. A short text has an empty value."""
    rows, signatures = signatures_of(texts)
    offsets = SIGNATURE.itemsize * np.searchsorted(rows, np.arange(len(texts) + 1))
    return strings_in(signatures.view(np.uint8), offsets, BINARY)


def entries_of(signatures: NDArray[Any], lows: NDArray[np.uint64], member: int, rows: NDArray[Any]) -> Entries:
    """The index entries of some documents of one shard: one for each band of each signature."""
    entries = np.empty((minhash.BANDS, len(signatures)), ENTRY)
    entries["high"] = (signatures["keys"].astype(np.uint64) << 32 | np.arange(minhash.BANDS, dtype=np.uint64)).T
    entries["low"] = lows
    entries["member"] = member
    entries["row"] = rows
    entries["sketch"] = signatures["sketch"]
    return entries.ravel()


def _live(store: Store, numbered: tuple[int, IndexedShard]) -> tuple[int, Entries]:
    """The number of rows in a shard, and entries for those of present files."""
    place, member = numbered
    table = shards.read_columns(store, member.shard, ["hash", "input", "signature"])
    data, offsets = string_buffers(table["signature"].combine_chunks())
    rows = np.flatnonzero(np.diff(offsets))
    is_live = ~np.isin(numbers_in(table["input"])[rows], member.gone)
    signatures = np.frombuffer(data, SIGNATURE)[is_live]
    rows = rows[is_live]
    return len(table), entries_of(signatures, shards.hash_halves(table["hash"])[rows, 1], place, rows)


def write(store: Store, members: Sequence[IndexedShard]) -> None:
    """Stores the index file of some shards' signatures."""
    rows, pieces = zip(*store.each(partial(_live, store), list(enumerate(members))), strict=True)
    index_files.write(store, name_of(members), np.concatenate(pieces), rows)


def ranges(members: Sequence[IndexedShard]) -> list[range]:
    """Cuts the bands' keys into ranges, one for every `SIGNED_AT_ONCE` documents."""
    return index_files.ranges(sum(member.signed for member in members) // SIGNED_AT_ONCE + 1)


def pairs_among(entries: Entries, ranks: NDArray[np.int32]) -> tuple[Entries, Entries]:
    """Finds the entries that give way, with all their exact copies, and the one that each gives way to."""
    order = np.argsort(entries["high"])
    tied = entries[order[index_files.is_tied(entries["high"][order])]]
    tied = tied[np.lexsort((ranks[tied["member"]], tied["low"], tied["high"]))]
    # Exact copies are judged as one, by the best rank among them.
    is_first = np.ones(len(tied), bool)
    is_first[1:] = (tied["high"][1:] != tied["high"][:-1]) | (tied["low"][1:] != tied["low"][:-1])
    distinct = tied[is_first]
    by_rank = np.lexsort((distinct["low"], ranks[distinct["member"]], distinct["high"]))
    ranked = distinct[by_rank]
    ranked_originals = np.empty(len(ranked), np.int64)
    minhash.find_originals(ranked["high"].astype(np.int64), ranked["sketch"].flatten(), ranked_originals)
    # Back in the order of `tied`: the place in `ranked` of each entry's original, which is negative if it has none.
    originals = ranked_originals[np.argsort(by_rank)][np.cumsum(is_first) - 1]
    return tied[originals >= 0], ranked[originals[originals >= 0]]


@dataclass(frozen=True)
class NearCopies:
    """The rows that give way, as one range of keys shows them. Members are numbered through all the files."""

    members: NDArray[np.int32]
    places: NDArray[np.int32]  # of each row in its member
    rows: NDArray[np.int64]  # how many each member has


def find_near_duplicates(keys: range, store: Store, files: Sequence[str], ranks: NDArray[np.int32]) -> NearCopies:
    """Settles one range of keys, from the index's files."""
    headers, pieces = zip(*index_files.slices(store, files, ENTRY, keys), strict=True)
    entries = np.concatenate(pieces)
    del pieces
    copies, _ = pairs_among(entries, ranks)
    rows = np.array([count for header in headers for count in header.rows], np.int64)
    return NearCopies(copies["member"].copy(), copies["row"].copy(), rows)
