"""Compiles a kernel through Numba's public interface alone. It works wherever Numba does."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, get_args

import numba
import numpy as np


def numba_type(annotation: Any) -> Any:
    if annotation in (int, bool):
        return numba.int64 if annotation is int else numba.boolean
    _, item, shape = get_args(annotation)
    return numba.typeof(np.empty((2, *shape), item))


def parameter_types(function: Any) -> tuple[Any, ...]:
    return tuple(numba_type(kind) for name, kind in function.__annotations__.items() if name != "return")


def with_callees(function: Any, compiled: Callable[[Any], Any]) -> Any:
    """A copy of a function that calls the compiled form of each function or kernel that it names."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(callee := getattr(scope.get(name), "__wrapped__", scope.get(name)), FunctionType):
            scope[name] = compiled(callee)
    return FunctionType(function.__code__, scope)


@cache
def _inlined(function: Any) -> Any:
    """It is compiled only when a caller is, which a cached kernel never is."""
    return numba.njit(forceinline=True, error_model="numpy")(with_callees(function, _inlined))


def compiled(function: Any, sources_digest: str) -> Callable[..., Any]:
    copy = with_callees(function, _inlined)
    # Numba's cache notices a change only in the function's own file, and knows nothing of bounds checks.
    copy.__qualname__ = f"{function.__name__}_{sources_digest}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    options = dict(nogil=True, error_model="numpy")
    try:
        dispatcher = numba.njit(parameter_types(function), cache=True, **options)(copy)
    except (RuntimeError, OSError):  # it has no folder that it can write its cache to
        dispatcher = numba.njit(parameter_types(function), **options)(copy)

    def call(*arguments: Any) -> Any:
        # Arrow's buffers are read-only, which to Numba is another type.
        return dispatcher(*(np.require(it, requirements="W") if isinstance(it, np.ndarray) else it for it in arguments))

    return call
