"""What a kernel is written with: the types of its arrays, a few machine instructions, and `@kernel`.

A kernel allocates nothing, so an error that it raises has a constant message. It may call any annotated function of
this folder, which is inlined.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Annotated, Any, TypeVar, cast, get_args

import numpy as np
from numpy.typing import NDArray

from tokenloom.kernels import loader

Array = NDArray[Any]
# Each with the type of its items, and its shape after the first axis.
Bytes = Annotated[Array, np.uint8, ()]
Ints = Annotated[Array, np.int32, ()]
Longs = Annotated[Array, np.int64, ()]
Triples = Annotated[Array, np.int64, (3,)]
WINDOW = 64  # bytes that are looked at in one go. As many must be readable after any text
F = TypeVar("F", bound=Callable[..., Any])
_signed: Callable[[Any], int] = cast(Any, np.int64)
_unsigned: Callable[[Any], int] = cast(Any, np.uint64)


# Numba can compile these as they are, with bounds checks too. `instructions.py` replaces each by an instruction or two.


def load(array: Array, index: int) -> int:
    """array[index], without the test for a negative index."""
    return _signed(array[_unsigned(index)])


def store(array: Array, index: int, value: int) -> None:
    """array[index] = value, without that test."""
    array[_unsigned(index)] = value


def load_word(data: Bytes, at: int) -> int:
    """Eight bytes, the first lowest."""
    word = _unsigned(0)
    for place in range(8):
        word |= _unsigned(data[_unsigned(at + place)]) << _unsigned(8 * place)
    return _signed(word)


def store_word(data: Bytes, at: int, word: int) -> None:
    for place in range(8):
        data[_unsigned(at + place)] = word >> 8 * place & 0xFF


def copy_window(target: Bytes, to: int, source: Bytes, at: int) -> None:
    for place in range(WINDOW):
        target[_unsigned(to + place)] = source[_unsigned(at + place)]


def copy_eight(target: Ints, to: int, source: Ints, at: int) -> None:
    for place in range(8):
        target[_unsigned(to + place)] = source[_unsigned(at + place)]


def bits_between(data: Bytes, at: int, low: int, high: int) -> int:
    """A bit for each of the 64 bytes from data[at] on, the first lowest. It is set if low <= byte <= high."""
    bits = _unsigned(0)
    for place in range(WINDOW):
        byte = data[_unsigned(at + place)]
        bits |= _unsigned((low <= byte) & (byte <= high)) << _unsigned(place)
    return _signed(bits)


def prefetch(array: Array, index: int) -> None:
    """Asks the processor to fetch array[index] into its cache."""


def trailing_zeros(word: int) -> int:
    zeros = 0
    for width in (32, 16, 8, 4, 2, 1):
        step = width * (word & (1 << width) - 1 == 0)
        word, zeros = word >> step, zeros + step
    return zeros + (word == 0)


def leading_zeros(word: int) -> int:
    zeros = 0
    while zeros < 64 and not word >> 63 - zeros & 1:
        zeros += 1
    return zeros


def count_ones(word: int) -> int:
    ones = 0
    for place in range(64):
        ones += word >> place & 1
    return ones


def wrapping_add(left: int, right: int) -> int:
    """On signed numbers, Numba's + and * promise the compiler that they never overflow."""
    return _signed(np.add(_unsigned(_signed(left)), _unsigned(_signed(right))))


def wrapping_multiply(left: int, right: int) -> int:
    return _signed(np.multiply(_unsigned(left), _unsigned(right)))


class Kernel:
    """Calls a function's machine code, without the GIL. That code trusts its arguments, so they are checked here."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function
        *parameters, _ = function.__annotations__.values()
        self._layouts = [get_args(parameter)[1:] for parameter in parameters]

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        return loader.compiled(self.function)

    def __call__(self, *arguments: Any) -> Any:
        for value, layout in zip(arguments, self._layouts, strict=True):
            if layout and not ((value.dtype, value.shape[1:]) == layout and value.flags.c_contiguous):
                raise TypeError(
                    f"{self.function.__name__} takes a contiguous array of {layout}, not {value.dtype} {value.shape}."
                )
        return self._compiled(*arguments)


def kernel(function: F) -> F:
    return cast(F, Kernel(function))
