"""A finished count table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenloom.corpus.arrow_buffers import BINARY, column_of, padded, string_buffers
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels.hashing import lasting_hashes

_BLOCK = 20_000
TAG_BYTES = 6
ENOUGH_OWNERS = 30  # to know that a corpus is not small
ALL_HASHES = range(1 << 24)  # tables are summed by ranges of the hashes' top 24 bits


def ranges_of(hashes: range, count: int) -> list[range]:
    """`count` is a power of two."""
    step = max(len(hashes) // count, 1)
    return [hashes[start : start + step] for start in range(0, len(hashes), step)]


@dataclass(frozen=True)
class Spread:
    """How widely each word of a table is used. A document that has no owner is its own."""

    documents: NDArray[np.int64]  # in how many it stands; they are weighted as its count is
    owners: RaggedArray  # all of them; or, if there are more, any `most`
    most: int
    everyone: frozenset[int]  # the owners of the table's text; or, if there are more, at least ENOUGH_OWNERS

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.documents for part in parts]),
            RaggedArray.joined([part.owners for part in parts]),
            max(part.most for part in parts),
            frozenset().union(*(part.everyone for part in parts)),
        )

    @classmethod
    def nowhere(cls, counts: NDArray[np.int64]) -> Self:
        """For words that are added to a table, and stand in nobody's text."""
        return cls(counts, RaggedArray(np.zeros(0, np.int32), np.zeros(len(counts) + 1, np.int64)), 0, frozenset())

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, documents=self.documents[rows], owners=self.owners.take(rows))


@dataclass(frozen=True)
class Counts:
    """Distinct words as an Arrow binary array, in no meaningful order, and how often each occurs.

    In a table with `groups`, each word starts with its group's tag, so groups stay apart in any sum.
    """

    words: Any
    counts: NDArray[Any]
    occurrences: int = 0  # of all words, whatever their weights
    tokens_cut: int = 0
    groups: Mapping[str, int] = field(default_factory=dict)  # the bytes of each one's text
    spread: Spread | None = None  # a plain recipe needs none

    @classmethod
    def of(cls, counted: Mapping[bytes, int], tokens_cut: int = 0) -> Self:
        counts = np.fromiter(counted.values(), np.int64, len(counted))
        return cls(pa.array(list(counted), BINARY), counts, int(counts.sum()), tokens_cut)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of tables that share no word."""
        if len(parts) == 1:
            return parts[0]
        has_spread = any(part.spread for part in parts)
        return cls(
            pa.concat_arrays([part.words for part in parts]),
            np.concatenate([part.counts for part in parts]),
            sum(part.occurrences for part in parts),
            sum(part.tokens_cut for part in parts),
            {name: size for part in parts for name, size in part.groups.items()},
            Spread.joined([part.spread or Spread.nowhere(part.counts) for part in parts]) if has_spread else None,
        )

    def take(self, rows: NDArray[Any]) -> Self:
        words, spread = self.words.take(column_of(rows)), self.spread and self.spread.take(rows)
        return replace(self, words=words, counts=self.counts[rows], spread=spread)

    def blocks(self) -> Iterator["Counts"]:
        """The words and their counts, in parts that are small enough for the processor's cache."""
        for start in range(0, len(self.counts), _BLOCK):
            yield Counts(self.words[start : start + _BLOCK], self.counts[start : start + _BLOCK])

    @property
    def owners(self) -> RaggedArray | None:
        return self.spread.owners if self.spread else None

    @property
    def size(self) -> int:
        """The bytes of the distinct words."""
        return len(string_buffers(self.words)[0])

    def hashes(self) -> NDArray[np.uint64]:
        """A word has the same one in every group."""
        hashes = np.empty(len(self.counts), np.int64)
        lasting_hashes(*padded(self.words), TAG_BYTES if self.groups else 0, hashes)
        return hashes.view(np.uint64)

    def short_hashes(self) -> NDArray[np.uint64]:
        """Those that ALL_HASHES ranges over."""
        return self.hashes() >> np.uint64(40)

    def strings(self) -> list[str]:
        return list(self.words.cast(pa.large_string()).to_pylist())
