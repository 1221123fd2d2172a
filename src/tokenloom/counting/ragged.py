"""Lists of integers in two arrays, as the kernels take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.kernels import lists as kernel
from tokenloom.kernels.primitives import Array


def grown(array: Array, size: int) -> Array:
    """The array itself if it has `size` cells, or else a copy of twice that size, padded with zeros."""
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


@dataclass(frozen=True)
class RaggedArray:
    """Lists of integers, laid back to back. List i is values[offsets[i] : offsets[i + 1]]."""

    values: Array  # int32
    offsets: Array  # int64, from 0

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Self:
        return cls(np.fromiter(chain.from_iterable(lists), np.int32), np.cumsum([0, *map(len, lists)]))

    @classmethod
    def from_arrow(cls, array: Any) -> Self:
        """The lists of an Arrow list array, whose values it shares."""
        offsets = numbers_in(array.offsets).astype(np.int64)
        return cls(numbers_in(array.flatten()).astype(np.int32, copy=False), offsets - offsets[0])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), np.r_[0, np.cumsum(lengths)])

    def to_arrow(self) -> Any:
        return pa.LargeListArray.from_arrays(column_of(self.offsets), column_of(self.values))

    def take(self, rows: Array) -> Self:
        return self.from_arrow(self.to_arrow().take(column_of(rows)))

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def between(self, first: int | None, last: int | None, dtype: Any) -> Self:
        """The lists in another integer type, with `first` before each and `last` after it, where they are not None."""
        marks = (first is not None) + (last is not None)
        offsets = self.offsets + marks * np.arange(len(self.offsets))
        size = offsets[-1] * dtype.itemsize
        packed = np.empty(size + 8, np.uint8)
        first = -1 if first is None else first
        last = -1 if last is None else last
        kernel.pack(self.values, self.offsets, first, last, dtype.itemsize, packed)
        return type(self)(packed[:size].view(dtype), offsets)

    def sums(self, amounts: Array) -> Array:
        """For each list, the sum of the amounts, of which there is one for each value."""
        return np.diff(np.concatenate([[0], np.cumsum(amounts, dtype=np.int64)])[self.offsets])


class Pool:
    """What each numbered word stands for, such as its tokens. It grows as words are added."""

    def __init__(self) -> None:
        self._values = np.zeros(kernel.SPARE, np.int32)
        self._starts = np.zeros(1, np.int64)
        self.size = 0

    def extend(self, more: RaggedArray) -> None:
        """Adds what the next words stand for, one list for each."""
        start = self._starts[self.size]
        count = len(more.offsets) - 1
        self._values = grown(self._values, start + len(more.values) + kernel.SPARE)
        self._starts = grown(self._starts, self.size + count + 1)
        self._values[start : start + len(more.values)] = more.values
        self._starts[self.size : self.size + count + 1] = more.offsets + start
        self.size += count

    def expand(self, words: RaggedArray) -> RaggedArray:
        """The lists with each word replaced by what it stands for."""
        offsets = np.zeros(len(words.offsets), np.int64)
        scratch = np.empty(kernel.SCRATCH, np.int64)
        room = 2 * len(words.values)  # a guess; the first try tells how many there are
        while True:
            values = np.empty(room + kernel.SPARE, np.int32)
            kernel.expand(words.values, words.offsets, self._starts, self._values, scratch, values, offsets)
            if offsets[-1] <= room:
                return RaggedArray(values[: offsets[-1]], offsets)
            room = offsets[-1]
