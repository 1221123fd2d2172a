"""Typed access to Numba, and the machine instructions that it does not expose."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

_BYTE_POINTER = ir.IntType(8).as_pointer()


@cache
def _sources_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


def _spare_caches() -> Iterator[str]:
    if chosen := os.environ.get("TOKENLOOM_CACHE"):
        yield str(Path(chosen, "numba").expanduser())
    with suppress(OSError):
        (folder := Path(tempfile.gettempdir(), f"tokenloom-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        # The cache holds code, so nobody else may have been able to write to it.
        if (status := folder.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            yield str(folder)


def kernel(function: F) -> F:
    """Compiles a function once, caches it on disk, and runs it without the GIL.

    Callers allocate every array. That lets reference counting be off, which would otherwise cost
    an atomic instruction for each array in each call of a helper.
    """
    # Numba watches only the kernel's own file, and would miss a change to a helper or constant in another.
    # It names the cache's file after the function, so with this suffix any change gives a new file.
    function.__qualname__ += f"_{_sources_digest()}"
    options = dict(nogil=True, error_model="numpy", _nrt=False)
    # Numba tries NUMBA_CACHE_DIR, the package's folder and the home folder, and raises if it can write to none.
    configured = config.CACHE_DIR
    try:
        for config.CACHE_DIR in chain([configured], _spare_caches()):
            with suppress(RuntimeError):
                return cast(F, njit(cache=True, **options)(function))
    finally:
        config.CACHE_DIR = configured
    return cast(F, njit(**options)(function))


def helper(function: F) -> F:
    """A part of a kernel, always inlined."""
    return cast(F, njit(error_model="numpy", _nrt=False, forceinline=True)(function))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments))
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), generate


def _load_word(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(array, types.int64), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, signature, arguments), _BYTE_POINTER)
        builder.call(function, [address, int32(1), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


def _trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


def _wrapping_add(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.add(*arguments)

    return types.int64(types.int64, types.int64), generate


# array[index] as an int64, without the test for a negative index.
load: Callable[[Array, int], int] = intrinsic(_load)
# The eight bytes from array[index] on, as a little-endian int64.
load_word: Callable[[Array, int], int] = intrinsic(_load_word)
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
trailing_zeros: Callable[[int], int] = intrinsic(_trailing_zeros)
# Numba's own + promises the compiler that it never overflows.
wrapping_add: Callable[[int, int], int] = intrinsic(_wrapping_add)
