"""Lists of integers in two arrays, as the kernels take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from tokenloom.kernels import lists as kernel
from tokenloom.kernels.primitives import Array


def grown(array: Array, size: int) -> Array:
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


@dataclass(frozen=True)
class RaggedArray:
    """List i is values[offsets[i] : offsets[i + 1]]."""

    values: Array  # int32
    offsets: Array  # int64, from 0

    @classmethod
    def of(cls, lists: Sequence[Sequence[int]]) -> Self:
        return cls(np.fromiter(chain.from_iterable(lists), np.int32), np.cumsum([0, *map(len, lists)]))

    @classmethod
    def from_arrow(cls, array: Any) -> Self:
        offsets = array.offsets.to_numpy().astype(np.int64)
        return cls(np.array(array.flatten().to_numpy(), np.int32), offsets - offsets[0])

    def to_arrow(self) -> Any:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def between(self, first: int | None, last: int | None, dtype: Any) -> Self:
        """In another integer type, with `first` before each list and `last` after it, where they are not None."""
        values, offsets = self.values.astype(dtype), self.offsets
        for value, places in ((first, slice(None, -1)), (last, slice(1, None))):
            if value is not None:
                values, offsets = np.insert(values, offsets[places], value), offsets + np.arange(len(offsets))
        return type(self)(values, offsets)

    def sums(self, amounts: Array) -> Array:
        """For each list, the sum of the amounts, of which there is one for each value."""
        return np.diff(np.concatenate([[0], np.cumsum(amounts, dtype=np.int64)])[self.offsets])


class Pool:
    """What each numbered word stands for, such as its tokens. It grows as words are added."""

    def __init__(self) -> None:
        self._values, self._starts = np.zeros(0, np.int32), np.zeros(1, np.int64)
        self.size = 0

    def extend(self, more: RaggedArray) -> None:
        start, count = self._starts[self.size], len(more.offsets) - 1
        self._values = grown(self._values, start + len(more.values) + kernel.SPARE)
        self._starts = grown(self._starts, self.size + count + 1)
        self._values[start : start + len(more.values)] = more.values
        self._starts[self.size : self.size + count + 1] = more.offsets + start
        self.size += count

    def expand(self, words: RaggedArray) -> RaggedArray:
        """The lists with each word replaced by what it stands for."""
        offsets = np.zeros(len(words.offsets), np.int64)
        kernel.measure(words.values, words.offsets, self._starts, offsets)
        values = np.empty(offsets[-1] + kernel.SPARE, np.int32)
        kernel.expand(words.values, self._starts, self._values, values)
        return RaggedArray(values[: offsets[-1]], offsets)


class DocumentCounts:
    """For each value, the number of documents that hold it."""

    def __init__(self) -> None:
        self._counts, self._last_owner = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._documents = 0

    def add(self, lists: RaggedArray, owners: Array | None = None) -> None:
        """Each list is a document, unless `owners` gives each list's document, in ascending order."""
        owners = np.arange(len(lists.offsets) - 1) if owners is None else owners
        size = int(lists.values.max(initial=-1)) + 1
        self._counts, self._last_owner = grown(self._counts, size), grown(self._last_owner, size)
        kernel.count_lists(lists.values, lists.offsets, owners + self._documents + 1, self._last_owner, self._counts)
        self._documents += int(owners.max(initial=-1)) + 1

    def counts(self, size: int) -> Array:
        return grown(self._counts, size)[:size]
