"""The record of every run. It is written at the start and kept fresh, so that a killed run shows as crashed."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, get_args

from tokenloom.errors import DamageError, StorageError, TokenloomError
from tokenloom.registry import pack
from tokenloom.registry.versions import folder_of
from tokenloom.storage.manifest import Failure, PrefectRun, Run, RunKind
from tokenloom.storage.records import Record, now
from tokenloom.storage.store import Store

HEARTBEAT = timedelta(seconds=30)
SILENCE = timedelta(minutes=10)  # after which a run, or gc, is taken for dead
GC_LOCK = "gc.json"
KINDS: tuple[RunKind, ...] = get_args(RunKind)


class Heartbeat(Record):
    updated: datetime
    nonce: str
    host: str = ""
    process: int = 0


def _host() -> str:
    # Containers may share a name, and not their process numbers.
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return f"{socket.gethostname()}/{namespace}"


def heartbeat(nonce: str) -> Heartbeat:
    return Heartbeat(updated=now(), nonce=nonce, host=_host(), process=os.getpid())


def is_dead(run: Run | Heartbeat, silence: timedelta | None = None) -> bool:
    if now() - run.updated > (silence or SILENCE):
        return True
    if run.host != _host():
        return False
    try:
        os.kill(run.process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def as_of_now(run: Run) -> Run:
    if run.status != "running" or not is_dead(run):
        return run
    error = Failure(code="crashed", message="The process ended without a word: it was killed, or lost the store.")
    return run.model_copy(update={"status": "crashed", "error": error})


def path_of(run: Run) -> str:
    return f"{folder_of(run.domain, 'runs')}/{run.id}.json"


def names(store: Store, domain: str, kind: RunKind | None = None) -> list[str]:
    """The newest first. A name tells its kind, so that finding the last run of one reads no others."""
    folder = folder_of(domain, "runs")
    return [f"{folder}/{name}" for name in reversed(store.names(folder)) if kind in (None, _kind_in(name))]


def _kind_in(name: str) -> str:
    return next((kind for kind in KINDS if name.endswith(f"-{kind}.json")), "retrain")


def read(store: Store, domain: str, limit: int | None = None) -> list[Run]:
    return [as_of_now(run) for run in store.read_all(names(store, domain)[:limit], Run)]


def readable(store: Store, paths: list[str]) -> list[Run]:
    """Damaged records are passed over: `status` and `verify` report them."""

    def read_one(path: str) -> Run | None:
        with suppress(DamageError):
            return as_of_now(store.need(path, Run))
        return None

    return list(filter(None, store.each(read_one, paths)))


def newest(store: Store, domain: str, kind: RunKind | None = None) -> Iterator[Run]:
    """The readable ones, the newest first. They are read in growing batches as they are asked for."""
    left, size = names(store, domain, kind), 1
    while batch := left[:size]:
        yield from (run for run in readable(store, batch) if kind in (None, run.kind))
        left, size = left[size:], min(2 * size, 256)


def last_success(store: Store, domain: str) -> Run | None:
    """The last that read the sources."""
    return next((run for run in newest(store, domain) if run.has_succeeded and run.kind != "tokenize"), None)


def unreadable_ends(store: Store, domain: str) -> list[str]:
    """The damaged records that may be the last of their kind to have ended, and so may hide a failure."""
    found = []
    for kind in KINDS:
        for name in names(store, domain, kind):
            if not (run := next(iter(readable(store, [name])), None)):
                found.append(name)
            elif run.status != "running" and run.kind == kind:
                break
    return found


class RunJournal:
    """A run in progress. While its record says so, gc removes nothing."""

    def __init__(self, store: Store, domain: str, prefect: PrefectRun | None, kind: RunKind = "retrain") -> None:
        started = now()
        name = f"{started:%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}" + ("" if kind == "retrain" else f"-{kind}")
        self.run = Run(
            id=name, domain=domain, status="running", started=started, updated=started,
            host=_host(), process=os.getpid(), prefect=prefect, recorded_kind=kind,
        )  # fmt: skip
        self._store, self._lock, self._ended = store, threading.Lock(), threading.Event()
        self._step: tuple[str, float] | None = None
        self._beating = threading.Thread(target=self._beat, daemon=True)

    @property
    def is_open(self) -> bool:
        """Whether the store has its record, and that says that it is running."""
        return self._beating.ident is not None and not self._ended.is_set()

    def _write(self) -> None:
        with self._lock:
            fresh = self.run.model_copy(update={"updated": now()})
            self._store.write(path_of(self.run), fresh)

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT.total_seconds()):
            with suppress(StorageError):
                self._write()

    def start(self) -> None:
        """gc takes its lock and then looks for runs; a run shows itself and then looks for the lock.

        It may be called again after an error.
        """
        self._store.initialise()
        self._write()
        if not self.is_open:
            self._beating.start()
        while (lock := self._store.read(GC_LOCK, Heartbeat)) and not is_dead(lock):
            time.sleep(1)

    def note(self, **facts: Any) -> None:
        self.run = self.run.model_copy(update=facts)

    @property
    def current_step(self) -> str | None:
        return self._step[0] if self._step else None

    def step(self, name: str | None) -> None:
        if self._step:
            last, since = self._step
            spent = self.run.seconds.get(last, 0) + time.monotonic() - since
            self.note(seconds={**self.run.seconds, last: round(spent, 3)})
        self._step = (name, time.monotonic()) if name else None

    def finish(self, **facts: Any) -> None:
        self.step(None)
        self._ended.set()
        self.note(**facts)
        if not (self.run.error and self.run.error.code == StorageError.code):
            pack.update(self._store, self.run.domain)  # while this run still keeps gc away
        self._write()

    def fail(self, error: BaseException) -> None:
        if isinstance(error, TokenloomError):
            failure = Failure(code=error.code, message=str(error), ends_with_command=error.ends_with_command)
        else:
            failure = Failure(code="error", message=f"{type(error).__name__}: {error}")
        self.note(status="failed", error=failure)
        with suppress(TokenloomError, OSError):  # the first error is the one to report
            # A run that failed before it began leaves no new domain behind.
            if self._beating.ident is not None or self.run.domain in self._store.names("domains"):
                self.finish()
