"""How steps tell a terminal in the same process how far they are. With no listener, this does nothing."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol


class Listener(Protocol):
    """Something that shows progress, such as a terminal's progress bar."""

    def begin(self, step: str, total: int | None) -> None: ...
    def advance(self, amount: int) -> None: ...
    def aside(self, work: str) -> AbstractContextManager[None]: ...


listeners: list[Listener] = []


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends all progress within the block to this listener."""
    listeners.append(listener)
    try:
        yield
    finally:
        listeners.remove(listener)


def begin(step: str, total: int | None = None) -> None:
    """Announces a new step, with its total amount of work if that is known."""
    for listener in listeners:
        listener.begin(step, total)


def advance(amount: int) -> None:
    """Reports that this much more of the current step is done."""
    for listener in listeners:
        listener.advance(amount)


@contextmanager
def aside(work: str) -> Iterator[None]:
    """Shows work that goes on beside the current step."""
    with ExitStack() as stack:
        for listener in listeners:
            stack.enter_context(listener.aside(work))
        yield
