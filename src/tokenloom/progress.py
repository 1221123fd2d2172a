"""How steps tell a terminal in the same process how far they are. With no listener, this does nothing."""

from typing import Protocol


class Listener(Protocol):
    def begin(self, step: str, total: int | None) -> None: ...
    def advance(self, amount: int) -> None: ...


listeners: list[Listener] = []


def begin(step: str, total: int | None = None) -> None:
    for listener in listeners:
        listener.begin(step, total)


def advance(amount: int) -> None:
    for listener in listeners:
        listener.advance(amount)
