"""Compiles a kernel through `njit`, which works wherever Numba does. This is the way when the object file fails."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, get_args

import numba
import numpy as np

from tokenloom.kernels.instructions import INSTRUCTIONS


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
        callee = getattr(scope.get(name), "__wrapped__", scope.get(name))
        if isinstance(callee, FunctionType):
            scope[name] = compiled(callee)
    return FunctionType(function.__code__, scope)


@cache
def _options() -> dict[str, Any]:
    """Callers allocate every array, so references need not be counted. That would take a third of the time."""
    options: dict[str, Any] = {"error_model": "numpy"}
    with suppress(AttributeError):  # the option is private, so it is used only if this Numba still has it
        if numba.core.cpu.CPUTargetOptions._nrt:
            options["_nrt"] = False
    return options


@cache
def _inlined(function: Any) -> Any:
    """It is compiled only when a caller is, which a cached kernel never is."""
    if function in INSTRUCTIONS and not numba.config.BOUNDSCHECK:
        return INSTRUCTIONS[function]
    return numba.njit(forceinline=True, **_options())(with_callees(function, _inlined))


def _writable(argument: Any) -> Any:
    """Arrow's buffers are read-only, which to Numba is another type."""
    return np.require(argument, requirements="W") if isinstance(argument, np.ndarray) else argument


def compiled(function: Any, sources_digest: str) -> Callable[..., Any]:
    copy = with_callees(function, _inlined)
    # Numba's cache notices a change only in the function's own file, and knows nothing of bounds checks.
    copy.__qualname__ = f"{function.__name__}_{sources_digest}{'_checked' if numba.config.BOUNDSCHECK else ''}"
    options = {"nogil": True, **_options()}
    try:
        dispatcher = numba.njit(parameter_types(function), cache=True, **options)(copy)
    except (RuntimeError, OSError):  # it has no folder that it can write its cache to
        dispatcher = numba.njit(parameter_types(function), **options)(copy)

    def call(*arguments: Any) -> Any:
        return dispatcher(*map(_writable, arguments))

    return call
