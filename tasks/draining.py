"""Lets an embedded server record all of a run before it stops.

A server records task runs from events, after the fact. One that stops too soon loses them.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import UUID

from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker

_PATIENCE_SECONDS = 60


def wait_until_recorded(last: UUID) -> None:
    """Waits until the server has the last task's final state. Events are recorded in order, so it then has all."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                state = client.read_task_run(last).state
                if state and state.is_final():
                    return
            time.sleep(0.05)


def flush() -> None:
    """Sends what is still queued, while the server is there to take it."""
    # On a thread with a running event loop, as in a notebook, `drain_all` would not wait.
    with ThreadPoolExecutor(1) as pool:
        for worker in (EventsWorker, APILogWorker):
            pool.submit(worker.drain_all, timeout=_PATIENCE_SECONDS).result()
