"""Part of a kernel: a binary heap of the pairs of `learner.py`, the best first.

Layout: entry i is heap[2i], the pair's count when it was last looked at, and heap[2i + 1], its number.

Invariant: the highest count wins, then the lowest left token, then the lowest right token, as in `tokenizers`.

Example: pair 0 occurs twice, and pair 1 five times.

>>> import numpy as np
>>> heap, pairs = np.zeros(4, np.int64), np.zeros(8, np.int64)
>>> push(heap, pairs, 0, 2, 0), push(heap, pairs, 1, 5, 1)
(None, None)
>>> heap.tolist()
[5, 1, 2, 0]
"""

from tokenloom.kernels.primitives import Longs, load

COUNT, TOKENS, FIRST, LAST = 0, 1, 2, 3  # pairs[4 * pair + ...]


def _beats(heap: Longs, pairs: Longs, count: int, pair: int, entry: int) -> bool:
    if count != load(heap, 2 * entry):
        return count > load(heap, 2 * entry)
    return load(pairs, 4 * pair + TOKENS) < load(pairs, 4 * load(heap, 2 * entry + 1) + TOKENS)


def push(heap: Longs, pairs: Longs, entry: int, count: int, pair: int) -> None:
    """`entry` is the number of entries so far."""
    while entry and _beats(heap, pairs, count, pair, entry - 1 >> 1):
        parent = entry - 1 >> 1
        heap[2 * entry], heap[2 * entry + 1] = heap[2 * parent], heap[2 * parent + 1]
        entry = parent
    heap[2 * entry], heap[2 * entry + 1] = count, pair


def replace_top(heap: Longs, pairs: Longs, size: int, count: int, pair: int) -> None:
    entry = 0
    while 2 * entry + 1 < size:
        child = 2 * entry + 1
        if child + 1 < size and _beats(heap, pairs, load(heap, 2 * child + 2), load(heap, 2 * child + 3), child):
            child += 1
        if _beats(heap, pairs, count, pair, child):
            break
        heap[2 * entry], heap[2 * entry + 1] = heap[2 * child], heap[2 * child + 1]
        entry = child
    heap[2 * entry], heap[2 * entry + 1] = count, pair


def pop(heap: Longs, pairs: Longs, size: int) -> None:
    """`size` is the number of entries that stay."""
    replace_top(heap, pairs, size, load(heap, 2 * size), load(heap, 2 * size + 1))
