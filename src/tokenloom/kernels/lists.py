"""Kernel: lists of integers, such as each document's words or each word's tokens.

Layout: the lists lie back to back in `values`, and list i is values[offsets[i] : offsets[i + 1]].

Example: word 0 has the tokens [7, 8] and word 1 the token [9]. The documents [1, 0] and [1] are then
[9, 7, 8] and [9].

>>> import numpy as np
>>> words, bounds = np.array([1, 0, 1], np.int32), np.array([0, 2, 3])
>>> starts, tokens, offsets = np.array([0, 2, 3]), np.zeros(8, np.int32), np.zeros(3, np.int64)
>>> measure(words, bounds, starts, offsets)
>>> expand(words, starts, np.array([7, 8, 9, 0, 0, 0, 0], np.int32), tokens)
>>> tokens[:4].tolist(), offsets.tolist()
([9, 7, 8, 9], [0, 3, 4])
"""

from tokenloom.kernels.primitives import Ints, Longs, kernel, load

SPARE = 4


@kernel
def measure(values: Ints, offsets: Longs, starts: Longs, expanded: Longs) -> None:
    """Fill `expanded` with the offsets that the lists have once `expand` has replaced their values."""
    total = 0
    for index in range(len(offsets) - 1):
        for at in range(load(offsets, index), load(offsets, index + 1)):
            total += load(starts, load(values, at) + 1) - load(starts, load(values, at))
        expanded[index + 1] = total


@kernel
def expand(values: Ints, starts: Longs, pool: Ints, out: Ints) -> None:
    """Replace each value v by pool[starts[v] : starts[v + 1]]. `pool` and `out` end in SPARE unused cells."""
    filled = 0
    for at in range(len(values)):
        start = load(starts, load(values, at))
        length = load(starts, load(values, at) + 1) - start
        # Nearly every list is this short, and copying too much is faster than a loop whose length is unknown.
        for step in range(SPARE):
            out[filled + step] = load(pool, start + step)
        for step in range(SPARE, length):
            out[filled + step] = load(pool, start + step)
        filled += length
