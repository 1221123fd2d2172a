"""Part of a kernel: numbers that have a bit for each byte of a window, the first lowest.

A loop over bytes mispredicts a branch at the end of nearly every word. With such numbers there is no loop.

Example: the bits 1, 2, 3 and 6 are set, and only the first starts a run of three.

>>> import numpy as np
>>> places = np.zeros(8, np.int64)
>>> places[: list_places(0b1001110, 100, places, 0)].tolist(), bin(long_runs(0b1001110, 3))
([101, 102, 103, 106], '0b10')
"""

from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Longs,
    bits_between,
    count_ones,
    store,
    trailing_zeros,
    wrapping_add,
)

_ALL_BUT_SIGN = (1 << 63) - 1


def bits_equal(data: Bytes, at: int, byte: int) -> int:
    return bits_between(data, at, byte, byte)


def first_bits(count: int) -> int:
    return -1 if count >= WINDOW else ~(-1 << count)


def long_runs(bits: int, length: int) -> int:
    """Where `length` set bits in a row start."""
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        bits &= (bits >> 1 & _ALL_BUT_SIGN) >> step - 1
        covered += step
    return bits


def list_places(bits: int, base: int, places: Longs, filled: int) -> int:
    """Appends base + the place of each set bit, and returns the new length. It may write up to 7 cells more."""
    length = filled + count_ones(bits)
    while filled < length:
        for step in range(8):  # writing too much is faster than a loop whose length is unknown
            store(places, filled + step, base + trailing_zeros(bits))
            bits &= wrapping_add(bits, -1)
        filled += 8
    return length
