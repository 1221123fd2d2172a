"""`max_distinct_mb`: keeps the common words, and a weighted sample of the rest.

A word with the count c and the hash u, in (0, 1], has the priority c / u. The words above a threshold t stay, and count
max(c, t) times, which leaves each pair's expected count as it was (priority sampling; Duffield, Lund and Thorup, 2007).
The threshold is the lowest at which the words fit, so it depends on no order.
"""

import numpy as np

from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.counting.counts import Counts
from tokenloom.kernels.primitives import Array


def above(counts: Counts, scales: Array | float, threshold: float, budget: int) -> tuple[Array, float]:
    """The rows that stay, and the threshold, which rises until they fit. `scales` multiply the priorities."""
    priorities = counts.counts * scales / ((counts.hashes().astype(np.uint32) + 1.0) / 2**32)
    rows = np.flatnonzero(priorities > threshold)
    sizes = np.diff(string_buffers(counts.words)[1])[rows]
    if sizes.sum() <= budget:
        return rows, threshold
    order = np.argsort(-priorities[rows])
    threshold = float(priorities[rows[order[np.searchsorted(np.cumsum(sizes[order]), budget, "right")]]])
    return rows[priorities[rows] > threshold], threshold


def raised(counts: Counts, scales: Array | float, threshold: float) -> Array:
    """The counts of the words that stay. Other bits of the hash round the threshold up or down, without bias."""
    chances = ((counts.hashes() >> np.uint64(32)).astype(np.uint8) + 0.5) / 256
    return np.asarray(np.maximum(counts.counts, (threshold / scales + chances).astype(np.int64)))
