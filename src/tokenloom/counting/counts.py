"""Tables of words and their counts: the finished one, and those that grow while text is counted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenloom.corpus.arrow_buffers import BINARY, TEXT, column_of, padded, string_buffers, strings_in
from tokenloom.counting.character_classes import class_table
from tokenloom.counting.ragged import RaggedArray, grown
from tokenloom.kernels import hashing
from tokenloom.kernels import spread as kernel
from tokenloom.kernels.hashing import lasting_hashes
from tokenloom.kernels.primitives import WINDOW, Array
from tokenloom.kernels.scanners import scan

TAG_BYTES = 6
ENOUGH_OWNERS = 30  # to know that a corpus is not small
ALL_HASHES = range(1 << 24)  # tables are summed by ranges of the hashes' top 24 bits
_WORDS_IN_CACHE = 20_000
_BLOCK = 2048  # words that are numbered at once; their bounds stay in the first-level cache
_MOST_RECENT = 1 << 15


# A finished count table.


def ranges_of(hashes: range, count: int) -> list[range]:
    """Cuts a range of hashes into `count` equal ones. `count` is a power of two."""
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
        """The spread of words that are added to a table, and stand in nobody's text."""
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
        """Joins tables that share no word."""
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
        words = self.words.take(column_of(rows))
        spread = self.spread.take(rows) if self.spread else None
        return replace(self, words=words, counts=self.counts[rows], spread=spread)

    def blocks(self) -> Iterator["Counts"]:
        """The words and their counts, in parts that are small enough for the processor's cache."""
        for start in range(0, len(self.counts), _WORDS_IN_CACHE):
            yield Counts(self.words[start : start + _WORDS_IN_CACHE], self.counts[start : start + _WORDS_IN_CACHE])

    @property
    def owners(self) -> RaggedArray | None:
        return self.spread.owners if self.spread else None

    @property
    def size(self) -> int:
        """The bytes of the distinct words."""
        return len(string_buffers(self.words)[0])

    def hashes(self) -> NDArray[np.uint64]:
        """The hash of each word. A word has the same one in every group."""
        hashes = np.empty(len(self.counts), np.int64)
        lasting_hashes(*padded(self.words), TAG_BYTES if self.groups else 0, hashes)
        return hashes.view(np.uint64)

    def short_hashes(self) -> NDArray[np.uint64]:
        """The top bits of each word's hash, which ALL_HASHES ranges over."""
        return self.hashes() >> np.uint64(40)

    def strings(self) -> list[str]:
        return list(self.words.cast(pa.large_string()).to_pylist())


# The growing tables that number words, and that count them.


def split(documents: Any, scanner: int) -> tuple[Any, Array]:
    """The pre-tokens themselves, in order, and the index of each document's first."""
    data, offsets = padded(documents)
    bounds = np.zeros(len(data) + WINDOW, np.int64)
    firsts = np.zeros(len(offsets), np.int64)
    word_count, _ = scan(data, offsets, 0, scanner, class_table(scanner), bounds, firsts)
    return strings_in(data, bounds[: word_count + 1]), firsts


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
        """The words from this number on, as a binary array. It shares the table's memory."""
        return strings_in(self._text, self._ends[first : self._distinct + 1], BINARY)

    def _make_room(self, bounds: Array) -> tuple[Array, Array, Array, Array]:
        """Grows the table for these words, as if all were new. Returns the kernels' first arguments."""
        needed = self._distinct + len(bounds) - 1
        if 3 * needed > 2 * len(self._slots):
            old_slots = self._slots
            self._slots = np.zeros(1 << (3 * needed // 2).bit_length(), np.int64)
            hashing.move(old_slots, self._slots)
            if len(self._recent) < hashing.RECENT_CELLS * _MOST_RECENT:  # a corpus may have a table for each group
                self._recent = np.zeros(4 * len(self._recent), np.int64)
        self._text = grown(self._text, self._ends[self._distinct] + bounds[-1] - bounds[0] + WINDOW)
        self._ends = grown(self._ends, needed + 1)
        return self._slots, self._text, self._ends, self._recent

    def number(self, documents: Any, scanner: int) -> tuple[RaggedArray, Any]:
        """Each document's pre-tokens as numbers, and the pre-tokens that are new, in the order of their numbers."""
        data, offsets = padded(documents)
        numbers = np.empty(offsets[-1], np.int32)
        firsts = np.zeros(len(offsets), np.int64)
        bounds = np.zeros(_BLOCK + 1, np.int64)
        scratch = np.empty(2 * _BLOCK + 8, np.int64)
        known = self._distinct
        state = np.array([known, 0, 0, 0])  # DISTINCT, DOCUMENT, NUMBERED and PENDING, as `hashing` names them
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
        numbers = np.empty(len(bounds) - 1, np.int32)
        scratch = np.empty(4 * _BLOCK + 8, np.int64)
        known = self._distinct
        for start in range(0, len(numbers), 2 * _BLOCK):
            block = bounds[start : start + 2 * _BLOCK + 1]
            table = self._make_room(block)
            self._distinct = hashing.number(*table, self._distinct, data, block, scratch, numbers[start:])
        return numbers, self.words(known)


class CountTable:
    """A growing table of how often each word occurs."""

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
        """Adds a finished table, with its counts multiplied by `factor`."""
        numbers, _ = self._words.number_words(*padded(other.words))
        self._counts = grown(self._counts, len(self._words))
        np.add.at(self._counts, numbers, other.counts * factor)
        self._occurrences += other.occurrences
        self.tokens_cut += other.tokens_cut
        self._groups.update({name: size * factor for name, size in other.groups.items()})

    def finish(self) -> Counts:
        counts = self._counts[: len(self._words)]
        return Counts(self._words.words(), counts, self._occurrences, self.tokens_cut, dict(self._groups))


# Growing tables that know how widely each word is spread: over how many documents, and over whose.


class SpreadTally:
    """Tallies the count, the documents and the owners of words, or tokens, that have numbers."""

    def __init__(self, most: int) -> None:
        """It lists up to `most` owners of each."""
        self._most = most
        self._rows = np.zeros(0, np.int64)
        self._links = np.zeros(1, np.int64)
        self._used_links = 1
        self._documents = 0
        self._everyone: set[int] = set()

    def _make_room(self, numbers: Array, links: int, owners: Iterable[int]) -> tuple[Array, Array, int, int]:
        """Grows the arrays for these numbers and links, and notes the owners. Returns the kernels' last arguments."""
        self._rows = grown(self._rows, 4 * (int(numbers.max(initial=-1)) + 1))
        self._links = grown(self._links, self._used_links + links)
        if len(self._everyone) < ENOUGH_OWNERS:
            self._everyone.update(islice(set(owners), ENOUGH_OWNERS))
        return self._rows, self._links, self._used_links, self._most

    def add(self, lists: RaggedArray, owners: Array, origins: Array | None = None) -> None:
        """Tallies lists of numbers.

        `owners` has each document's owner. Each list is a document, unless `origins` gives its document, in order.
        """
        if origins is None:
            origins = np.arange(len(owners))
        room = self._make_room(lists.values, len(lists.values), map(int, owners))
        documents = origins + self._documents + 1
        self._used_links = kernel.tally(lists.values, lists.offsets, documents, owners[origins], *room)
        self._documents += len(owners)

    def add_table(self, numbers: Array, counts: Array, spread: Spread, factor: int) -> None:
        """Adds a finished table, whose words have these numbers, weighted by `factor`."""
        owners = spread.owners
        room = self._make_room(numbers, len(owners.values), spread.everyone)
        counts = counts * factor
        documents = spread.documents * factor
        self._used_links = kernel.add_rows(numbers, counts, documents, owners.offsets, owners.values, *room)

    def finish(self, words: int) -> tuple[Array, Spread]:
        """The count of each of so many words, and their spread."""
        rows = grown(self._rows, 4 * words)[: 4 * words]
        offsets = np.r_[0, np.cumsum(rows[kernel.OWNERS :: 4] >> 32)]
        owners = RaggedArray(np.empty(offsets[-1], np.int32), offsets)
        kernel.list_owners(rows, self._links, owners.values)
        documents = rows[kernel.DOCUMENTS :: 4].copy()
        return rows[kernel.COUNT :: 4].copy(), Spread(documents, owners, self._most, frozenset(self._everyone))


class _SpreadSum:
    """As CountTable, for tables that have a spread."""

    def __init__(self, most: int) -> None:
        self._numbering = WordTable()
        self._tally = SpreadTally(most)
        self._occurrences = 0
        self._tokens_cut = 0
        self._groups: Counter[str] = Counter()

    def add(self, other: Counts, factor: int) -> None:
        assert other.spread is not None
        numbers, _ = self._numbering.number_words(*padded(other.words))
        self._tally.add_table(numbers, other.counts, other.spread, factor)
        self._occurrences += other.occurrences
        self._tokens_cut += other.tokens_cut
        self._groups.update({name: size * factor for name, size in other.groups.items()})

    def finish(self) -> Counts:
        counts, spread = self._tally.finish(len(self._numbering))
        words = self._numbering.words()
        return Counts(words, counts, self._occurrences, self._tokens_cut, dict(self._groups), spread)


def summed(addends: Iterable[tuple[Counts, int]]) -> Counts:
    """Adds up tables of one kind, each with its factor. A word may stand in a table more than once."""
    table: CountTable | _SpreadSum | None = None
    for counts, factor in addends:
        if table is None:
            table = _SpreadSum(counts.spread.most) if counts.spread else CountTable()
        table.add(counts, factor)
    return Counts.of({}) if table is None else table.finish()
