"""The growing tables that number words, and that count them."""

from collections import Counter
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, TEXT, padded, strings_in
from tokenloom.counting.character_classes import class_table
from tokenloom.counting.counts import Counts
from tokenloom.counting.ragged import RaggedArray, grown
from tokenloom.kernels import hashing
from tokenloom.kernels.primitives import WINDOW, Array
from tokenloom.kernels.scanners import scan

_BLOCK = 2048  # words that are numbered at once; their bounds stay in the first-level cache
_MOST_RECENT = 1 << 15


def split(documents: Any, scanner: int) -> tuple[Any, Array]:
    """The pre-tokens themselves, in order, and the index of each document's first."""
    data, offsets = padded(documents)
    bounds, firsts = np.zeros(len(data) + WINDOW, np.int64), np.zeros(len(offsets), np.int64)
    found, _ = scan(data, offsets, 0, scanner, class_table(scanner), bounds, firsts)
    return strings_in(data, bounds[: found + 1]), firsts


class WordTable:
    """Gives each distinct word a number, in the order of first sight."""

    def __init__(self) -> None:
        self._slots = np.zeros(4 * _BLOCK, np.int64)
        self._text = np.zeros(WINDOW, np.uint8)
        self._ends = np.zeros(1, np.int64)
        self._recent = np.zeros(hashing.RECENT_CELLS * _BLOCK, np.int64)
        self._distinct = 0

    def __len__(self) -> int:
        return self._distinct

    def words(self, first: int = 0) -> Any:
        """Those from this number on, as a binary array. It shares the table's memory."""
        return strings_in(self._text, self._ends[first : self._distinct + 1], BINARY)

    def _make_room(self, bounds: Array) -> tuple[Array, Array, Array, Array]:
        """For these words, as if all were new. Returns the kernels' first arguments."""
        needed = self._distinct + len(bounds) - 1
        if 3 * needed > 2 * len(self._slots):
            old, self._slots = self._slots, np.zeros(1 << (3 * needed // 2).bit_length(), np.int64)
            hashing.move(old, self._slots)
            if len(self._recent) < hashing.RECENT_CELLS * _MOST_RECENT:  # a corpus may have a table for each group
                self._recent = np.zeros(4 * len(self._recent), np.int64)
        self._text = grown(self._text, self._ends[self._distinct] + bounds[-1] - bounds[0] + WINDOW)
        self._ends = grown(self._ends, needed + 1)
        return self._slots, self._text, self._ends, self._recent

    def number(self, documents: Any, scanner: int) -> tuple[RaggedArray, Any]:
        """Each document's pre-tokens as numbers, and the pre-tokens that are new, in the order of their numbers."""
        data, offsets = padded(documents)
        numbers, firsts = np.empty(offsets[-1], np.int32), np.zeros(len(offsets), np.int64)
        bounds, scratch = np.zeros(_BLOCK + 1, np.int64), np.empty(2 * _BLOCK + 8, np.int64)
        known, state = self._distinct, np.array([self._distinct, 0, 0, 0])
        is_done = False
        while not is_done:
            table = self._make_room(bounds[: state[hashing.PENDING] + 1])
            is_done = hashing.scan_and_number(
                *table, state, data, offsets, scanner, class_table(scanner), bounds, scratch, numbers, firsts
            )
            self._distinct = int(state[hashing.DISTINCT])
        return RaggedArray(numbers[: firsts[-1]], firsts), self.words(known).view(TEXT)

    def number_words(self, data: Array, bounds: Array) -> tuple[Array, Any]:
        """The number of each word between the bounds, and the new words as a binary array."""
        numbers, scratch, known = (
            np.empty(len(bounds) - 1, np.int32),
            np.empty(4 * _BLOCK + 8, np.int64),
            self._distinct,
        )
        for start in range(0, len(numbers), 2 * _BLOCK):
            block = bounds[start : start + 2 * _BLOCK + 1]
            table = self._make_room(block)
            self._distinct = hashing.number(*table, self._distinct, data, block, scratch, numbers[start:])
        return numbers, self.words(known)


class CountTable:
    """How often each word occurs."""

    def __init__(self) -> None:
        self._words = WordTable()
        self._counts = np.zeros(0, np.int64)
        self._occurrences = 0  # weights make this differ from the sum of the counts
        self._groups: Counter[str] = Counter()
        self.tokens_cut = 0

    def scan(self, documents: Any, scanner: int) -> None:
        """Count the pre-tokens of an Arrow string array."""
        numbers, _ = self._words.number(documents, scanner)
        self._counts = grown(self._counts, len(self._words))
        hashing.count(numbers.values, self._counts)
        self._occurrences += len(numbers.values)

    def add(self, other: Counts, factor: int = 1) -> None:
        numbers, _ = self._words.number_words(*padded(other.words))
        self._counts = grown(self._counts, len(self._words))
        np.add.at(self._counts, numbers, other.counts * factor)
        self._occurrences += other.occurrences
        self.tokens_cut += other.tokens_cut
        self._groups.update({name: size * factor for name, size in other.groups.items()})

    def finish(self) -> Counts:
        counts = self._counts[: len(self._words)]
        return Counts(self._words.words(), counts, self._occurrences, self.tokens_cut, dict(self._groups))
