"""Hashes of spans of eight words, by which text is recognised wherever it stands."""

from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, padded, string_buffers, strings_in
from tokenloom.counting.counts import Counts
from tokenloom.kernels import spans
from tokenloom.kernels.primitives import Array

ANCHOR_MASK = 63  # a span is an anchor if its hash has none of these bits, as one in 64 does


def spans_of(documents: Any, mask: int = 0) -> Array:
    """The spans whose hashes have none of the mask's bits, as rows of hash, start and end.

    The positions count the documents' bytes, laid back to back.
    """
    data, offsets = padded(documents)
    rows = np.empty((len(data) // 2 + len(offsets), 3), np.int64)  # pages that stay untouched cost nothing
    filled = spans.hash_spans(data, offsets, mask, np.empty(spans.SCRATCH, np.int64), rows)
    return rows[:filled]


class AnchorCounter:
    """Collects the anchors of a shard's text. They are stored as a count table whose words are their hashes."""

    def __init__(self) -> None:
        self._hashes = [np.zeros(0, np.int64)]

    def add(self, documents: Any) -> None:
        self._hashes.append(spans_of(documents, ANCHOR_MASK)[:, 0].copy())

    def finish(self) -> Counts:
        hashes, counts = np.unique(np.concatenate(self._hashes), return_counts=True)
        return Counts(strings_in(hashes, 8 * np.arange(len(hashes) + 1), BINARY), counts)


def hashes_in(anchors: Counts) -> Array:
    """The hashes that a table of anchors holds as its words."""
    return np.frombuffer(string_buffers(anchors.words)[0].tobytes(), np.int64)
