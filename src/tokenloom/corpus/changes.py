"""What is new: the documents that a corpus has gained, and when some sources last had something new."""

from collections.abc import Collection, Iterable
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus import shards
from tokenloom.corpus.listing import SourceFile
from tokenloom.corpus.snapshot import Mask, Snapshot
from tokenloom.records.base import key_of, now
from tokenloom.records.metrics import Freshness
from tokenloom.storage.store import Store

Rows = list[Mask]  # one for each part of a snapshot


def rows_by_shard(snapshots: Iterable[Snapshot]) -> dict[str, Mask]:
    """The rows of each shard that any of the snapshots holds.

    Those that gave way to a near-duplicate count too: such a document is still in its source, and still lies in a
    shard.
    """
    rows: dict[str, Mask] = {}
    for snapshot in snapshots:
        for part in (*snapshot.parts, *snapshot.near_copies):
            rows[part.shard] = rows.get(part.shard, np.False_) | part.all_rows
    return rows


def hashes_of(store: Store, shard: str, rows: Mask) -> NDArray[np.uint64]:
    """The first half of the hash of each chosen row of a shard."""
    return shards.hash_halves(shards.read_columns(store, shard, ["hash"])["hash"])[rows, 0]


def added_since(store: Store, corpus: Snapshot, earlier: Snapshot) -> Rows:
    """The documents that the earlier corpus lacked. If the corpus only grew, no shard is read."""
    before = rows_by_shard([earlier])
    present = rows_by_shard([corpus])
    added = [part.all_rows & ~before.get(part.shard, np.False_) for part in corpus.parts]
    left = {shard: rows & ~present.get(shard, np.False_) for shard, rows in before.items()}
    if not any(rows.any() for rows in left.values()) or not any(rows.any() for rows in added):
        return added
    # A document that left one shard may have come back in another, as when its file was renamed or appended to.
    moved = np.concatenate([hashes_of(store, shard, rows) for shard, rows in left.items() if rows.any()])
    moved.sort()
    for part, rows in zip(corpus.parts, added, strict=True):
        if rows.any():
            hashes = hashes_of(store, part.shard, rows)
            places = np.minimum(np.searchsorted(moved, hashes), len(moved) - 1)
            has_moved = moved[places] == hashes
            rows[np.flatnonzero(rows)[has_moved]] = False
    return added


def outside_of(corpus: Snapshot, known_shards: Collection[str]) -> Rows:
    """The documents that lie in none of the known shards.

    It stands in for `added_since` where the earlier text was erased, and only its shards' names are left.
    """
    return [part.all_rows & (part.shard not in known_shards) for part in corpus.parts]


def freshness_of(files: Iterable[SourceFile], earlier: Freshness | None) -> Freshness:
    """When some files last had something new.

    It goes by the files' own times, unless they are just as they were when `earlier` was taken.
    """
    listed = list(files)
    key = key_of(sorted({(file.name, file.stamp) for file in listed}))
    if earlier and earlier.files == key:
        return earlier
    times: list[datetime] = [file.modified or now() for file in listed]
    return Freshness(files=key, last_new=max(times))
