"""Bounded samples in the order of the hashes, which neither files nor shards can change."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from tokenloom.corpus import shards
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.storage.store import Store

MAX_GROUPS = 200
REFERENCE_BYTES = 32_000_000  # of training text that a run reads again, to judge spans and tokens by
LONGEST_MEASURED = 100_000  # characters of a document; one book must not be the whole sample
_LEAST_SLICE_SHARE = 0.02


@dataclass(frozen=True)
class Document:
    text: str
    source: str = ""
    group: str | None = None
    weight: float = 1
    is_top_up: bool = False  # taken only so that a small source or group can be measured
    digest: int = 0  # the first half of the whole text's hash, if it is from a shard


def _prefix(sizes: Any, budget: float) -> int:
    """How many documents it takes to reach the budget."""
    return int(np.searchsorted(np.cumsum(sizes, dtype=np.int64), budget)) + 1


def draw(
    store: Store, snapshot: Snapshot, budget: int, *, held_out: bool, top_up: bool = False, longest: int | None = None
) -> list[Document]:
    """The documents with the lowest hashes, up to `budget` bytes. Each is cut to `longest` characters."""
    candidates = []
    for index, part in enumerate(snapshot.parts):
        if len(rows := np.flatnonzero(part.mask(held_out=held_out))):
            table = shards.read_columns(store, part.shard, ["hash", "bytes", "group"])
            sizes = np.minimum(table["bytes"].to_numpy()[rows], longest or 2**31 - 1)
            candidates.append(
                (index, rows, shards.hash_halves(table["hash"])[rows, 0], sizes, table["group"].take(rows))
            )
    if not candidates:
        return []
    digests = np.concatenate([each[2] for each in candidates])
    order = np.argsort(digests, kind="stable")
    parts = np.concatenate([np.full(len(each[1]), each[0]) for each in candidates])[order]
    rows = np.concatenate([each[1] for each in candidates])[order]
    sizes = np.concatenate([each[3] for each in candidates])[order]
    groups = np.concatenate([each[4].to_numpy() for each in candidates])[order]

    main = _prefix(sizes, budget)
    chosen = np.arange(len(order)) < main
    if top_up:
        sources = np.array([part.source for part in snapshot.parts])[parts]
        frequency = Counter(filter(None, groups))
        largest = sorted(frequency, key=lambda name: (-frequency[name], name))[:MAX_GROUPS]
        for values, wanted in ((sources, range(len(snapshot.sources))), (groups, largest)):
            for value in wanted:
                members = np.flatnonzero(values == value)
                chosen[members[: _prefix(sizes[members], budget * _LEAST_SLICE_SHARE)]] = True

    documents: dict[int, Document] = {}
    for index in np.unique(parts[chosen]):
        part, places = snapshot.parts[index], np.flatnonzero(chosen & (parts == index))
        mask = np.zeros(part.rows, bool)
        mask[rows[places]] = True
        source = snapshot.sources[part.source]
        texts = (text for array in shards.read_texts(store, part.shard, mask) for text in array.to_pylist())
        for place, text in zip(places.tolist(), texts, strict=True):
            documents[place] = Document(
                text[:longest], source.name, groups[place], source.weight, place >= main, int(digests[order[place]])
            )
    return [documents[place] for place in sorted(documents)]


def training_texts(store: Store, snapshot: Snapshot, budget: float = math.inf) -> Iterator[Any]:
    """All the training text as Arrow arrays; or, if that is over the budget, about that much with the lowest hashes."""
    corpus, share = snapshot.corpus, budget / max(snapshot.training_bytes, 1)
    held_out = corpus.held_out / corpus.documents
    for part in snapshot.parts:
        mask = part.mask(held_out=False)
        if share < 1 and mask.any():
            hashes = shards.hash_halves(shards.read_columns(store, part.shard, ["hash"])["hash"])[:, 0]
            mask &= hashes / 2.0**64 < held_out + share * (1 - held_out)
        if mask.any():
            yield from shards.read_texts(store, part.shard, mask)


def count_in_training(store: Store, snapshot: Snapshot, documents: list[Document]) -> int:
    """How many of these documents the snapshot trains on."""
    wanted = [document.digest for document in documents]
    found = 0
    for part in snapshot.parts:
        hashes = shards.hash_halves(shards.read_columns(store, part.shard, ["hash"])["hash"])
        found += int(np.isin(hashes[part.mask(held_out=False), 0], np.array(wanted, np.uint64)).sum())
    return found


class Reservoir:
    """Takes the sample that `draw` would, but from a stream of documents and in bounded memory."""

    def __init__(self, budget: int, longest: int | None = None) -> None:
        self._budget, self._longest, self._lock = budget, longest, Lock()
        self._kept: list[tuple[bytes, int, Document]] = []
        self._filled, self._highest = 0, b"\xff" * 17

    def add(self, documents: Iterable[Document]) -> None:
        with self._lock:
            for document in documents:
                data = document.text.encode()
                if (digest := xxh3_128_digest(data)) <= self._highest:
                    size = min(len(data), self._longest or len(data))
                    cut = Document(document.text[: self._longest], document.source, document.group)
                    self._kept.append((digest, size, cut))
                    self._filled += size
            if self._filled > 1.5 * self._budget:
                self._trim()

    def _trim(self) -> None:
        self._kept.sort(key=lambda entry: entry[0])
        del self._kept[_prefix([size for _, size, _ in self._kept], self._budget) :]
        self._filled = sum(size for _, size, _ in self._kept)
        if self._filled >= self._budget:
            self._highest = self._kept[-1][0]

    def documents(self) -> list[Document]:
        self._trim()
        return [document for _, _, document in self._kept]
