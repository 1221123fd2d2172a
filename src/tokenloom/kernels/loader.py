"""Chooses how the kernels run: from the object file where that passes its test, and else through Numba."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from tokenloom.errors import InputError
from tokenloom.kernels import object_file

_LOCK = threading.Lock()
_notice_given = threading.Event()


def _why_not_the_object_file() -> str | None:
    chosen = os.environ.get("TOKENLOOM_KERNELS")
    if chosen:
        if chosen.strip().lower() != "numba":
            raise InputError(f"TOKENLOOM_KERNELS is {chosen!r}. Set it to numba, or unset it.")
        return "TOKENLOOM_KERNELS says so"
    return None


def _give_notice(reason: str) -> None:
    if not _notice_given.is_set():
        _notice_given.set()
        print(
            f"Notice: The kernels run through Numba, which is slower and gives the same results: {reason}.",
            file=sys.stderr,
        )


@cache
def _engine() -> Any:
    """None if Numba must take over."""
    reason = _why_not_the_object_file()
    if reason is None:
        try:
            return object_file.load()
        except Exception as error:  # private interfaces can fail in any way
            reason = f"their object file could not be compiled or loaded ({error})"
    _give_notice(reason)
    return None


def prepare() -> None:
    with _LOCK:
        _engine()


def compile_ahead() -> None:
    """On a machine that has never compiled the object file, starts to, so that other work can go on meanwhile."""
    if not _why_not_the_object_file() and not object_file.is_cached():
        threading.Thread(target=prepare, daemon=True).start()


def compiled(kernel: Any) -> Callable[..., Any]:
    with _LOCK:
        engine = _engine()
        if engine is not None:
            with suppress(RuntimeError):
                return object_file.caller(engine, kernel)
            _give_notice(f"their object file lacks {kernel.__name__}")
        from tokenloom.kernels import jit  # imports Numba

        return jit.compiled(kernel, object_file.sources_digest())
