"""Kernel: lists of integers, such as each document's words or each word's tokens.

Layout: the lists lie back to back in `values`, and list i is values[offsets[i] : offsets[i + 1]].

Example: word 0 has the tokens [7, 8] and word 1 the token [9]. The documents [1, 0] and [1] are then
[9, 7, 8] and [9].

>>> import numpy as np
>>> words, bounds = np.array([1, 0, 1], np.int32), np.array([0, 2, 3])
>>> starts, tokens, offsets = np.array([0, 2, 3]), np.zeros(12, np.int32), np.zeros(3, np.int64)
>>> pool, scratch = np.array([7, 8, 9, *[0] * SPARE], np.int32), np.zeros(SCRATCH, np.int64)
>>> expand(words, bounds, starts, pool, scratch, tokens, offsets)
>>> tokens[:4].tolist(), offsets.tolist()
([9, 7, 8, 9], [0, 3, 4])
"""

from tokenloom.kernels.primitives import Bytes, Ints, Longs, copy_eight, kernel, load, prefetch, store, store_word

SPARE = 8
_BLOCK = 256
SCRATCH = 2 * _BLOCK + 1


@kernel
def expand(values: Ints, offsets: Longs, starts: Longs, pool: Ints, scratch: Longs, out: Ints, expanded: Longs) -> None:
    """Replace each value v by pool[starts[v] : starts[v + 1]], and fill `expanded` with the new offsets.

    `pool` and `out` end in SPARE unused cells. If `out` is too short for that, only the offsets are right.
    """
    sources, targets = scratch[:_BLOCK], scratch[_BLOCK:]
    filled, finished = 0, 0
    for base in range(0, len(values), _BLOCK):
        # All the addresses are found before any is written to, so that their lookups can overlap.
        count = min(_BLOCK, len(values) - base)
        for at in range(count):
            start = load(starts, load(values, base + at))
            prefetch(pool, start)
            store(sources, at, start)
            store(targets, at, filled)
            filled += load(starts, load(values, base + at) + 1) - start
        store(targets, count, filled)
        while finished < len(offsets) and load(offsets, finished) <= base + count:
            store(expanded, finished, load(targets, load(offsets, finished) - base))
            finished += 1
        if filled + SPARE > len(out):
            continue
        for at in range(count):
            # Nearly every list is this short, and copying too much is faster than a loop whose length is unknown.
            source, target = load(sources, at), load(targets, at)
            copy_eight(out, target, pool, source)
            for step in range(SPARE, load(targets, at + 1) - target, SPARE):
                copy_eight(out, target + step, pool, source + step)


@kernel
def pack(values: Ints, offsets: Longs, first: int, last: int, width: int, out: Bytes) -> None:
    """Writes each value in `width` bytes. Unless they are negative, `first` and `last` enclose each list.

    `out` ends in 8 unused bytes.
    """
    filled = 0
    for index in range(len(offsets) - 1):
        store_word(out, filled, first)
        filled += width if first >= 0 else 0
        for at in range(load(offsets, index), load(offsets, index + 1)):
            store_word(out, filled, load(values, at))
            filled += width
        store_word(out, filled, last)
        filled += width if last >= 0 else 0
