"""Bounded samples in the order of the hashes, which neither files nor shards can change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from tokenloom.corpus import shards
from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.storage.store import Store

MAX_GROUPS = 200
REFERENCE_BYTES = 32_000_000  # of training text that a run reads again, to judge spans and tokens by
LONGEST_MEASURED = 100_000  # characters of a document; one book must not be the whole sample
_LEAST_SLICE_SHARE = 0.02
_SHARDS_AT_ONCE = 16
_WAITING_ROWS = 200_000
_CANDIDATE = np.dtype([("digest", "u8"), ("size", "i8"), ("part", "i4"), ("row", "i4"), ("group", "i4")])
T = TypeVar("T")


@dataclass(frozen=True)
class Document:
    """A document of a sample, with where it is from."""

    text: str
    source: str = ""
    group: str | None = None
    weight: float = 1
    is_top_up: bool = False  # taken only so that a small source or group can be measured
    digest: int = 0  # the first half of the whole text's hash, if it is from a shard
    owner: int = 0  # a hash; or, if it has none, a part of its own


def _prefix(sizes: Any, budget: float) -> int:
    """How many documents it takes to reach the budget."""
    return int(np.searchsorted(np.cumsum(sizes, dtype=np.int64), budget)) + 1


class _Candidates:
    """Rows that a sample may take. Those that it no longer can are forgotten, so memory follows the budget."""

    def __init__(self, snapshot: Snapshot, budget: int, *, top_up: bool) -> None:
        self._budget = budget
        self._top_up = top_up
        self._sources = np.array([part.source for part in snapshot.parts])
        self._pieces = [np.zeros(0, _CANDIDATE)]  # the rows that were last chosen, and then those added since
        self._waiting = 0
        self.numbers: dict[str | None, int] = {None: 0}  # of the groups
        self._frequency: Counter[str] = Counter()

    def add(self, rows: NDArray[Any], groups: Any) -> None:
        if groups.null_count < len(groups):
            names = groups.to_pylist()
            rows["group"] = [self.numbers.setdefault(name, len(self.numbers)) for name in names]
            self._frequency.update(filter(None, names))
        self._pieces.append(rows)
        self._waiting += len(rows)
        if self._waiting > max(_WAITING_ROWS, len(self._pieces[0])):
            named_groups = list(self.numbers.values())[1:]
            self._pieces = [self._chosen(named_groups)]
            self._waiting = 0

    def _chosen(self, groups: list[int]) -> NDArray[Any]:
        rows = np.concatenate(self._pieces)
        rows = rows.take(np.argsort(rows["digest"], kind="stable"))
        chosen = np.arange(len(rows)) < _prefix(rows["size"], self._budget)
        if self._top_up:
            least = self._budget * _LEAST_SLICE_SHARE
            chosen |= _are_first(self._sources[rows["part"]], rows["size"], least)
            chosen |= _are_first(rows["group"], rows["size"], least) & np.isin(rows["group"], groups)
        return rows[chosen]

    def chosen(self) -> NDArray[Any]:
        """The rows that the sample takes, in the order of their hashes."""
        largest = sorted(self._frequency, key=lambda name: (-self._frequency[name], name))[:MAX_GROUPS]
        return self._chosen([self.numbers[name] for name in largest])


def _are_first(kinds: NDArray[Any], sizes: NDArray[Any], budget: float) -> NDArray[np.bool_]:
    """For each row, whether the rows of its kind before it have not yet reached the budget."""
    order = np.argsort(kinds, kind="stable")
    before = np.cumsum(sizes[order]) - sizes[order]
    are_first = np.empty(len(kinds), bool)
    are_first[order] = before - before[np.searchsorted(kinds[order], kinds[order])] < budget
    return are_first


def _in_waves(store: Store, read: Callable[[int], T], places: Sequence[int]) -> Iterator[T]:
    """Reads some parts of a snapshot side by side, `_SHARDS_AT_ONCE` at a time."""
    for start in range(0, len(places), _SHARDS_AT_ONCE):
        yield from store.each(read, places[start : start + _SHARDS_AT_ONCE])


def draw(
    store: Store, snapshot: Snapshot, budget: int, *, held_out: bool, top_up: bool = False, longest: int | None = None
) -> list[Document]:
    """The documents with the lowest hashes, up to `budget` bytes. Each is cut to `longest` characters."""

    def rows_of(index: int) -> tuple[NDArray[Any], Any]:
        part = snapshot.parts[index]
        places = np.flatnonzero(part.mask(held_out=held_out))
        table = shards.read_start(store, part.shard, ["hash", "bytes", "group"], lambda head: len(head) > places[-1])
        rows = np.zeros(len(places), _CANDIDATE)
        rows["digest"] = shards.hash_halves(table["hash"])[places, 0]
        rows["part"] = index
        rows["row"] = places
        rows["size"] = np.minimum(numbers_in(table["bytes"])[places], longest or 2**31 - 1)
        return rows, table["group"].take(column_of(places))

    candidates = _Candidates(snapshot, budget, top_up=top_up)
    filled = [index for index, part in enumerate(snapshot.parts) if part.mask(held_out=held_out).any()]
    for rows, groups in _in_waves(store, rows_of, filled):
        candidates.add(rows, groups)
    chosen = candidates.chosen()
    group_names = list(candidates.numbers)
    first_top_up = _prefix(chosen["size"], budget)

    def documents_of(index: int) -> dict[int, Document]:
        """The chosen documents of one part, by their places in the sample."""
        part = snapshot.parts[index]
        source = snapshot.sources[part.source]
        places = np.flatnonzero(chosen["part"] == index)
        mask = np.zeros(part.rows, bool)
        mask[chosen["row"][places]] = True
        texts_and_owners = chain.from_iterable(
            zip(texts.to_pylist(), owners.tolist(), strict=True)
            for texts, owners, _ in shards.read_documents(store, part.shard, mask)
        )
        digests_and_groups = chosen[["digest", "group"]][places].tolist()
        by_place = {}
        for place, (digest, group), (text, owner) in zip(
            places.tolist(), digests_and_groups, texts_and_owners, strict=True
        ):
            is_top_up = place >= first_top_up
            by_place[place] = Document(
                text[:longest], source.name, group_names[group], source.weight, is_top_up, digest, owner
            )
        return by_place

    documents: dict[int, Document] = {}
    for of_part in _in_waves(store, documents_of, sorted(set(chosen["part"].tolist()))):
        documents |= of_part
    return [documents[place] for place in sorted(documents)]


def training_texts(store: Store, snapshot: Snapshot, budget: float) -> Iterator[Any]:
    """All the training text as Arrow arrays; or, if that is over the budget, about that much with the lowest hashes."""
    share = budget / max(snapshot.training_bytes, 1)
    held_out = snapshot.corpus.held_out / snapshot.corpus.documents

    def are_low(table: Any) -> NDArray[np.bool_]:
        return shards.hash_halves(table["hash"])[:, 0] / 2.0**64 < held_out + share * (1 - held_out)

    def mask_of(index: int) -> NDArray[np.bool_]:
        part = snapshot.parts[index]
        mask = part.mask(held_out=False)
        if share < 1 and mask.any():
            low = are_low(shards.read_start(store, part.shard, ["hash"], lambda head: not are_low(head)[-1]))
            mask &= np.r_[low, np.zeros(len(mask) - len(low), bool)]
        return mask

    for part, mask in zip(snapshot.parts, _in_waves(store, mask_of, range(len(snapshot.parts))), strict=True):
        if mask.any():
            yield from shards.read_texts(store, part.shard, mask)


def count_in_training(store: Store, snapshot: Snapshot, documents: list[Document]) -> int:
    """How many of these documents the snapshot trains on."""
    wanted = [document.digest for document in documents]
    count = 0
    for part in snapshot.parts:
        hashes = shards.hash_halves(shards.read_columns(store, part.shard, ["hash"])["hash"])
        count += int(np.isin(hashes[part.mask(held_out=False), 0], np.array(wanted, np.uint64)).sum())
    return count


class Reservoir:
    """Takes the sample that `draw` would, but from a stream of documents and in bounded memory."""

    def __init__(self, budget: int, longest: int | None = None) -> None:
        self._budget = budget
        self._longest = longest
        self._lock = Lock()
        self._kept: list[tuple[bytes, int, Document]] = []  # each with its hash and its size
        self._filled = 0
        self._highest = b"\xff" * 17  # above every hash, until the budget is reached

    def add(self, documents: Iterable[Document]) -> None:
        with self._lock:
            for document in documents:
                data = document.text.encode()
                digest = xxh3_128_digest(data)
                if digest <= self._highest:
                    size = min(len(data), self._longest or len(data))
                    cut = replace(document, text=document.text[: self._longest]) if self._longest else document
                    self._kept.append((digest, size, cut))
                    self._filled += size
            if self._filled > 1.5 * self._budget:
                self._trim()

    def _trim(self) -> None:
        self._kept.sort(key=lambda entry: (entry[0], entry[2].owner))
        del self._kept[_prefix([size for _, size, _ in self._kept], self._budget) :]
        self._filled = sum(size for _, size, _ in self._kept)
        if self._filled >= self._budget:
            self._highest = self._kept[-1][0]

    def documents(self) -> list[Document]:
        """The sample, in the order of the hashes."""
        self._trim()
        return [document for _, _, document in self._kept]


def training_documents(store: Store, snapshot: Snapshot) -> Iterator[tuple[Any, NDArray[np.int32], Any]]:
    """All the training text, in the batches of `shards.read_documents`."""
    for part in snapshot.parts:
        mask = part.mask(held_out=False)
        if mask.any():
            yield from shards.read_documents(store, part.shard, mask)
