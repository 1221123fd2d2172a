"""What a kernel is written with: the types of its arrays, a few machine instructions, and `@kernel`.

A kernel allocates nothing and raises nothing. It may call any annotated function of this folder, which is inlined.
"""

import ctypes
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
F = TypeVar("F", bound=Callable[..., Any])


# These say what they mean. `compiler.py` replaces each by an instruction or two.


def load(array: Array, index: int) -> int:
    """array[index], without the test for a negative index."""
    return int(array[index])


def load_word(data: Bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 8].tobytes(), "little", signed=True)


def bits_between(data: Bytes, at: int, low: int, high: int) -> int:
    """A bit for each of the 64 bytes from data[at] on, the first lowest. It is set if low <= byte <= high."""
    bits = sum(1 << place for place in range(64) if low <= data[at + place] <= high)
    return wrapping_add(bits, 0)


def prefetch(array: Array, index: int) -> None:
    """Asks the processor to fetch array[index] into its cache."""


def trailing_zeros(word: int) -> int:
    return (word & -word).bit_length() - 1 if word else 64


def wrapping_add(left: int, right: int) -> int:
    """Numba's own + and * promise the compiler that they never overflow."""
    return (left + right + 2**63) % 2**64 - 2**63


def wrapping_multiply(left: int, right: int) -> int:
    return wrapping_add(left * right, 0)


class Kernel:
    """Calls a function's machine code, without the GIL.

    The code takes one frame of 64-bit cells: a cell for each number, and an address and a length for each array.
    It writes its results over the first cells.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function, self.symbol = function, f"{function.__module__}.{function.__name__}"
        *parameters, self._result = function.__annotations__.values()
        self._layouts = [get_args(parameter)[1:] for parameter in parameters]
        self._frame = ctypes.c_int64 * (2 * len(parameters))

    @cached_property
    def _code(self) -> Callable[[Any], None]:
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(loader.address_of(self.symbol))

    def __call__(self, *arguments: Any) -> Any:
        cells: list[int] = []
        for value, layout in zip(arguments, self._layouts, strict=True):
            if not layout:
                cells.append(value)
            elif (value.dtype, value.shape[1:]) == layout and value.flags.c_contiguous:
                cells += value.ctypes.data, len(value)
            else:
                raise TypeError(f"{self.symbol} takes a contiguous array of {layout}, not {value.dtype} {value.shape}.")
        self._code(frame := self._frame(*cells))
        if results := get_args(self._result):
            return tuple(frame[: len(results)])
        return self._result and self._result(frame[0])


def kernel(function: F) -> F:
    return cast(F, Kernel(function))
