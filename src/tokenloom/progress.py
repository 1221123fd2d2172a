"""How steps tell a terminal in the same process how far they are. With no listener, this does nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol


class Listener(Protocol):
    def begin(self, step: str, total: int | None) -> None: ...
    def advance(self, amount: int) -> None: ...
    def aside(self, work: str) -> AbstractContextManager[None]: ...


listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)


def begin(step: str, total: int | None = None) -> None:
    for listener in listeners:
        listener.begin(step, total)


def advance(amount: int) -> None:
    for listener in listeners:
        listener.advance(amount)


@contextmanager
def aside(work: str) -> Iterator[None]:
    """Shows work that goes on beside the current step."""
    with ExitStack() as stack:
        for listener in listeners:
            stack.enter_context(listener.aside(work))
        yield
