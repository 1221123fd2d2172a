"""Stopping within seconds, on Ctrl-C or SIGTERM.

Python raises a signal's exception on the main thread alone, and only between its own instructions. So the other
threads ask whether to stop, and a long call of compiled code runs beside the main thread, which only waits.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import NoReturn, TypeVar

T = TypeVar("T")
_is_stopping = threading.Event()  # a signal is meant for the whole process
_are_threads_abandoned = threading.Event()


class Stopped(BaseException):
    """Ends a worker thread when the process is stopping.

    Like KeyboardInterrupt it is no Exception, so nothing takes it for a bad record or tries again.
    """


def is_request_to_stop(error: BaseException) -> bool:
    return not isinstance(error, Exception)


def check() -> None:
    """Raises Stopped if the process is stopping. Loops on worker threads call this."""
    if _is_stopping.is_set():
        raise Stopped


@contextmanager
def stopping_threads() -> Iterator[None]:
    """Tells the worker threads to stop at their next `check`. Wait for them within this block."""
    _is_stopping.set()
    try:
        yield
    finally:
        _is_stopping.clear()


def in_background(function: Callable[[], T]) -> Future[T]:
    """Calls a function on a thread that the process does not wait for when it ends."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return future


@contextmanager
def alongside(function: Callable[[], None]) -> Iterator[None]:
    """Calls a function in the background during the block, and then waits for it, unless the process is stopping."""
    future = in_background(function)
    try:
        yield
    except Exception:
        wait([future])  # or it would still run when the block is tried again
        raise
    future.result()


def abandon_threads() -> None:
    """Tells `end_process` that the libraries' threads have nothing left to do that is worth waiting for."""
    _are_threads_abandoned.set()


def end_process(status: int) -> NoReturn:
    """Ends the command line's own process. A program that calls Tokenloom decides for itself how it ends."""
    if _are_threads_abandoned.is_set():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


def _exit(signal_number: int, _frame: object) -> None:
    raise SystemExit(128 + signal_number)


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Turns SIGTERM into SystemExit within the block, so that cleanup code runs.

    By default SIGTERM ends a process before it can record anything. A program's own handler is left alone.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
