"""Growing tables that know how widely each word is spread: over how many documents, and over whose."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

from tokenloom.corpus.arrow_buffers import padded
from tokenloom.counting.count_table import CountTable, WordTable
from tokenloom.counting.counts import ENOUGH_OWNERS, Counts, Spread
from tokenloom.counting.ragged import RaggedArray, grown
from tokenloom.kernels import spread as kernel
from tokenloom.kernels.primitives import Array


class SpreadTally:
    """For words, or tokens, that have numbers."""

    def __init__(self, most: int) -> None:
        """It lists up to `most` owners of each."""
        self._most = most
        self._rows, self._links = np.zeros(0, np.int64), np.zeros(1, np.int64)
        self._used_links, self._documents = 1, 0
        self._everyone: set[int] = set()

    def _make_room(self, numbers: Array, links: int, owners: Iterable[int]) -> tuple[Array, Array, int, int]:
        """Returns the kernels' last arguments."""
        self._rows = grown(self._rows, 4 * (int(numbers.max(initial=-1)) + 1))
        self._links = grown(self._links, self._used_links + links)
        if len(self._everyone) < ENOUGH_OWNERS:
            self._everyone.update(islice(set(owners), ENOUGH_OWNERS))
        return self._rows, self._links, self._used_links, self._most

    def add(self, lists: RaggedArray, owners: Array, origins: Array | None = None) -> None:
        """`owners` has each document's. Each list is a document, unless `origins` gives its document, in order."""
        origins = np.arange(len(owners)) if origins is None else origins
        room = self._make_room(lists.values, len(lists.values), map(int, owners))
        documents = origins + self._documents + 1
        self._used_links = kernel.tally(lists.values, lists.offsets, documents, owners[origins], *room)
        self._documents += len(owners)

    def add_table(self, numbers: Array, counts: Array, spread: Spread, factor: int) -> None:
        owners = spread.owners
        room = self._make_room(numbers, len(owners.values), spread.everyone)
        counts, documents = counts * factor, spread.documents * factor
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
        self._numbering, self._tally = WordTable(), SpreadTally(most)
        self._occurrences = self._tokens_cut = 0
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
    """Takes tables of one kind, each with its factor. A word may stand in a table more than once."""
    table: CountTable | _SpreadSum | None = None
    for counts, factor in addends:
        if table is None:
            table = _SpreadSum(counts.spread.most) if counts.spread else CountTable()
        table.add(counts, factor)
    return Counts.of({}) if table is None else table.finish()
