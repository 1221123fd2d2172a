"""Kernel: a quick test of the object file, on whatever machine and Numba compiled it.

It uses every primitive, every kind of argument and result, and an error. Python runs the same code, and judges.

Example:

>>> check(exercise)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Ints,
    Longs,
    Triples,
    bits_between,
    copy_eight,
    copy_window,
    count_ones,
    kernel,
    leading_zeros,
    load,
    load_word,
    prefetch,
    store,
    store_word,
    trailing_zeros,
    wrapping_add,
    wrapping_multiply,
)

_ROUNDS = 16


@kernel
def exercise(data: Bytes, copied: Bytes, ints: Ints, longs: Longs, rows: Triples, rounds: int) -> tuple[int, int]:
    if rounds < 0:
        raise ValueError("rounds")
    total = 0
    for at in range(rounds):
        prefetch(longs, at)
        bits = bits_between(data, at, 16 * at, 16 * at + at % 3 * 7)
        rows[at, 0], rows[at, 1], rows[at, 2] = trailing_zeros(bits), leading_zeros(bits), count_ones(bits)
        total = wrapping_add(wrapping_multiply(total, load_word(data, at)), bits)
        store(longs, at, total)
        copy_window(copied, at, data, 3 * at)
        store_word(copied, WINDOW + at, total)
        store(ints, at, load(data, at) - 100)
    copy_eight(ints, rounds, ints, 1)
    return total, load(ints, 0)


def _results(function: Callable[..., Any]) -> list[Any]:
    data = (np.arange(2 * WINDOW) * 167 % 256).astype(np.uint8)
    outputs = (
        np.zeros(2 * WINDOW, np.uint8),
        np.zeros(2 * _ROUNDS, np.int32),
        np.zeros(_ROUNDS, np.int64),
        np.zeros((_ROUNDS, 3), np.int64),
    )
    results = [tuple(function(data, *outputs, _ROUNDS)), *(array.tolist() for array in outputs)]
    try:
        function(data, *outputs, -1)
    except ValueError as error:
        results.append(error.args)
    return results


def check(compiled: Callable[..., Any]) -> None:
    """Raises unless this form of `exercise` does what Python's does."""
    if _results(compiled) != _results(exercise.__wrapped__):  # type: ignore[attr-defined]
        raise RuntimeError("it gives wrong results")
