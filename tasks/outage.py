"""A run outlives its Prefect server: the store has the result, and Prefect only hears of it.

Two functions here reach into Prefect's private attributes. Without those, a lost server only costs more waiting.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx
from prefect import get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from tokenloom.errors import StorageError

_PROBE_SECONDS, _SILENT_SECONDS = 3, 10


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


def is_back() -> bool:
    with (
        temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client(sync_client=True, httpx_settings={"timeout": _PROBE_SECONDS}) as client,
    ):
        return client.api_healthcheck() is None


def stop_asking() -> None:
    """Prefect makes four more calls to end a flow, and each would wait in full. For a while, they fail at once."""
    deadline = time.monotonic() + _SILENT_SECONDS

    def refuse(_: httpx.Request) -> None:
        if time.monotonic() < deadline:
            raise httpx.TransportError("The Prefect server stopped answering.")

    with suppress(Exception):
        if context := FlowRunContext.get():
            context.client._client.event_hooks["request"].append(refuse)


def abandon_queues() -> None:
    """At exit, Prefect would try each waiting event and log for seconds. It has no public way to drop them."""
    workers: list[Any] = [EventsWorker, APILogWorker]
    for worker in workers:
        with suppress(Exception):
            for service in list(worker._instances.values()):
                service._task.get_loop().call_soon_threadsafe(service._task.cancel)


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
