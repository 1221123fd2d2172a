"""Counts each group's words apart, in one table: a word starts with its group's tag."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from tokenloom.corpus.arrow_buffers import column_of, numbers_in, string_buffers
from tokenloom.counting.counter import SpreadCounter, WordCounter
from tokenloom.counting.counts import TAG_BYTES, Counts
from tokenloom.errors import InputError

NO_GROUP = ""
MOST_GROUPS = 1000


def check_count(groups: int) -> None:
    """Refuses a corpus with too many groups."""
    if groups > MOST_GROUPS:
        raise InputError(
            f"balance and parity take up to {MOST_GROUPS:,} groups, and the corpus has more. "
            "Group it by a field with fewer values, such as its language."
        )


def _tag(name: str) -> bytes:
    return xxh3_64_digest(name.encode())[:TAG_BYTES]


def untagged(counts: Counts, names: Sequence[str]) -> tuple[Any, NDArray[Any]]:
    """The words without their tags, and the place of each one's group among the names."""
    tags = pa.array(list(map(_tag, names)), counts.words.type)
    places = numbers_in(pc.index_in(pc.binary_slice(counts.words, 0, TAG_BYTES), tags))
    return pc.binary_replace_slice(counts.words, 0, TAG_BYTES, b""), places


class GroupCounter:
    """Counts each group's documents with a counter of its own, and joins the tables at the end."""

    def __init__(self, new_counter: Callable[[], WordCounter | SpreadCounter]) -> None:
        self._new_counter = new_counter
        self._bytes = Counter[str]()
        self._counters: dict[str, WordCounter | SpreadCounter] = {}

    def add(self, documents: Any, owners: NDArray[np.int32] | None, groups: Any) -> None:
        """Counts documents by group. Both are Arrow string arrays, and a document with no group has a null."""
        indexed = groups.dictionary_encode("encode")
        places = numbers_in(indexed.indices)
        ends = np.cumsum(np.bincount(places))[:-1]
        rows_by_group = np.split(np.argsort(places, kind="stable"), ends) if len(places) else []
        for group, rows in zip(indexed.dictionary.to_pylist(), rows_by_group, strict=True):
            name = group or NO_GROUP
            if name not in self._counters:
                check_count(len(self._counters) + 1)
                self._counters[name] = self._new_counter()
            texts = documents.take(column_of(rows))
            self._counters[name].add(texts, None if owners is None else owners[rows])
            self._bytes[name] += len(string_buffers(texts)[0])

    def finish(self) -> Counts:
        parts = []
        while self._counters:
            name, counter = self._counters.popitem()
            counts = counter.finish()
            words = pc.binary_replace_slice(counts.words, 0, 0, _tag(name))
            parts.append(replace(counts, words=words, groups={name: self._bytes[name]}))
        return Counts.joined(parts or [self._new_counter().finish()])
