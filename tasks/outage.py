"""A run outlives its Prefect server: the store has the result, and Prefect only hears of it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from tokenloom.errors import StorageError


@dataclass
class Outcome:
    """What a flow's body came to. Prefect raises in place of returning it, if it cannot record the final state."""

    result: Any = None
    error: BaseException | None = None


_outcome: ContextVar[Outcome | None] = ContextVar("outcome", default=None)


def outcome() -> Outcome:
    return _outcome.get() or Outcome()


def is_lost(error: BaseException) -> bool:
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
    return isinstance(error, httpx.TransportError) or status >= 500


def abandon_queues() -> None:
    """At exit, Prefect would try each waiting event and log for seconds. It has no public way to drop them."""
    kinds: list[Any] = [EventsWorker, APILogWorker]
    for service in [it for kind in kinds for it in kind._instances.values()]:
        if isinstance(task := getattr(service, "_task", None), asyncio.Task):
            task.get_loop().call_soon_threadsafe(task.cancel)


@contextmanager
def survived() -> Iterator[Outcome]:
    """Around the call of a flow. If only the server failed, the block ends quietly, and the outcome has the result."""
    token = _outcome.set(found := Outcome())
    try:
        yield found
    except Exception as error:
        if not is_lost(error):
            raise
        abandon_queues()
        if found.error:
            raise found.error from None
        if found.result is None:
            raise StorageError("The Prefect server was lost before the run began. No version was registered.") from None
    finally:
        _outcome.reset(token)
