"""The growing count table that the kernels fill."""

from collections import Counter
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, TEXT, column_of, padded, strings_in
from tokenloom.counting.character_classes import class_table
from tokenloom.counting.counts import Counts
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels import hashing
from tokenloom.kernels.primitives import Array
from tokenloom.kernels.scanners import scan

_BLOCK = 2048  # words scanned before they are added; their bounds and keys stay in the first-level cache


def bounds_of(data: Array, offsets: Array, scanner: int, room: Array | None = None) -> Array:
    bounds = np.empty(len(data), np.int64) if room is None else room
    bounds[0] = 0
    found, _ = scan(data, offsets, 0, scanner, class_table(scanner), bounds)
    return bounds[: found + 1]


def split(documents: Any, scanner: int) -> tuple[Any, Array]:
    """The pre-tokens themselves, in order, and the index of each document's first."""
    data, offsets = padded(documents)
    bounds = bounds_of(data, offsets, scanner)
    return strings_in(data, bounds), np.searchsorted(bounds, offsets)


class CountTable:
    def __init__(self) -> None:
        self._slots = np.zeros(2 << 14, np.int64)
        self._arena = np.empty(1 << 14, np.int64)
        self._state = np.array([0, 1, 0, 0], np.int64)  # cell 0 stays unused: a position is never 0
        self._bounds = np.empty(_BLOCK + 1, np.int64)
        self._scratch = np.empty((2, _BLOCK), np.int64)
        self._uncounted = 0  # occurrences less the sum of the counts, which weights make differ
        self.tokens_cut = 0
        self._groups: Counter[str] = Counter()

    def __len__(self) -> int:
        return int(self._state[hashing.USED])

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """For a kernel. They are others after `make_room`."""
        return self._slots, self._arena, self._state

    def hold(self, words: int) -> None:
        """Grow until this many words fill at most two thirds of the slots."""
        if 3 * words > len(self._slots):
            old, self._slots = self._slots, np.zeros(1 << int(3 * words).bit_length(), np.int64)
            hashing.move(old, self._slots)

    def make_room(self, bounds: Array) -> None:
        words = len(bounds) - 1
        self.hold(self._state[hashing.USED] + words)
        used = self._state[hashing.ARENA_USED]
        if (needed := used + 2 * words + (bounds[-1] - bounds[0]) // 8) > len(self._arena):
            old, self._arena = self._arena, np.empty(2 * needed, np.int64)
            self._arena[:used] = old[:used]

    def scan(self, documents: Any, scanner: int) -> None:
        """Count the pre-tokens of an Arrow string array."""
        data, offsets = padded(documents)
        bounds, classes = self._bounds, class_table(scanner)
        self._state[hashing.DOCUMENT] = bounds[0] = 0
        while not hashing.count(*self.arrays, data, offsets, scanner, classes, bounds, *self._scratch):
            self.make_room(bounds[: self._state[hashing.PENDING] + 1])

    def number(self, documents: Any, scanner: int) -> tuple[RaggedArray, Any]:
        """Each document's pre-tokens as numbers, and the pre-tokens that are new, in the order of their numbers.

        A table either numbers or counts.
        """
        data, offsets = padded(documents)
        bounds = bounds_of(data, offsets, scanner)
        numbers, new = self.number_words(data, bounds)
        return RaggedArray(numbers, np.searchsorted(bounds, offsets)), new.view(TEXT)

    def number_words(self, data: Array, bounds: Array) -> tuple[Array, Any]:
        """The number of each word between the bounds, and the new words as a binary array."""
        numbers, new = np.empty(len(bounds) - 1, np.int32), [np.zeros(0, np.int64)]
        keys, fresh = np.empty((2, 8 * _BLOCK), np.int64)
        for start in range(0, len(numbers), len(keys)):
            block = bounds[start : start + len(keys) + 1]
            self.make_room(block)
            found = hashing.number(self._slots, self._arena, self._state, data, block, keys, numbers[start:], fresh)
            new.append(fresh[:found] + start)
        return numbers, strings_in(data, bounds, BINARY).take(column_of(np.concatenate(new)))

    def add(self, other: Counts, factor: int = 1) -> None:
        data, offsets = padded(other.words)
        counts = other.counts * factor
        # Words that come in another table's slot order would pile up in a table that grows meanwhile.
        self.hold(len(counts) + self._state[hashing.USED])
        keys = np.empty(16 * _BLOCK, np.int64)
        for start in range(0, len(counts), len(keys)):
            bounds = offsets[start : start + len(keys) + 1]
            self.make_room(bounds)
            hashing.add(self._slots, self._arena, self._state, data, bounds, counts[start:], keys)
        self._uncounted += other.occurrences - int(counts.sum())
        self.tokens_cut += other.tokens_cut
        self._groups.update({name: size * factor for name, size in other.groups.items()})

    def finish(self) -> Counts:
        words = int(self._state[hashing.USED])
        data = np.empty(8 * (words + self._state[hashing.ARENA_USED]), np.uint8)
        offsets, counts = np.zeros(words + 1, np.int64), np.empty(words, np.int64)
        hashing.export(self._slots, self._arena, data, offsets, counts)
        array = strings_in(data[: offsets[-1]], offsets, BINARY)
        return Counts(array, counts, int(counts.sum()) + self._uncounted, self.tokens_cut, dict(self._groups))
