"""The record of every run. It is written at the start and kept fresh, so that a killed run shows as crashed."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from typing import Any, get_args

from tokenloom import stopping
from tokenloom.errors import StorageError, TokenloomError
from tokenloom.records.base import is_name, now
from tokenloom.records.manifest import Failure, PrefectRun, Run, RunKind
from tokenloom.registry import pack
from tokenloom.registry.leases import Lease, Lock, is_dead, this_process
from tokenloom.registry.versions import folder_of
from tokenloom.storage.store import Store

SILENCE = timedelta(minutes=10)  # after which a run, or gc, is taken for dead
KINDS: tuple[RunKind, ...] = get_args(RunKind)


def gc_lock(store: Store) -> Lock:
    """The lock that a running gc holds, and for which runs wait."""
    return Lock(store, "gc.lock", SILENCE)


def as_of_now(run: Run) -> Run:
    """The run as it stands now: one that says it is running, but whose process is dead, has crashed."""
    if run.status != "running" or not is_dead(run, SILENCE):
        return run
    error = Failure(code="crashed", message="The process ended without a word: it was killed, or lost the store.")
    return run.model_copy(update={"status": "crashed", "error": error})


def path_of(run: Run) -> str:
    return f"{folder_of(run.domain, 'runs')}/{run.id}.json"


def names(store: Store, domain: str, kind: RunKind | None = None) -> list[str]:
    """The paths of a domain's run records, the newest first.

    A name tells its kind, so that finding the last run of one kind reads no others.
    """
    folder = folder_of(domain, "runs")
    return [f"{folder}/{name}" for name in reversed(store.names(folder)) if kind in (None, _kind_in(name))]


def _kind_in(name: str) -> str:
    return next((kind for kind in KINDS if name.endswith(f"-{kind}.json")), "retrain")


def readable(store: Store, paths: list[str]) -> list[Run]:
    """Reads the runs at these paths. Damaged records are passed over: `status` and `verify` report them."""
    return [as_of_now(run) for run in store.read_sound(paths, Run).records]


def newest(store: Store, domain: str, kind: RunKind | None = None) -> Iterator[Run]:
    """Yields a domain's readable runs, the newest first. They are read in growing batches as they are asked for."""
    left = names(store, domain, kind)
    size = 1
    while batch := left[:size]:
        yield from (run for run in readable(store, batch) if kind in (None, run.kind))
        left = left[size:]
        size = min(2 * size, 256)


def last_success(store: Store, domain: str, kind: RunKind) -> Run | None:
    return next((run for run in newest(store, domain, kind) if run.has_succeeded), None)


def last_to_read_sources(store: Store, domain: str) -> Run | None:
    """The successful retrain or sweep whose corpus and caches are the domain's current ones."""
    successes = filter(None, [last_success(store, domain, "retrain"), last_success(store, domain, "sweep")])
    return max(successes, key=lambda run: run.started, default=None)


def unreadable_ends(store: Store, domain: str) -> list[str]:
    """The damaged records that may be the last of their kind to have ended, and so may hide a failure."""
    damaged = []
    for kind in KINDS:
        for name in names(store, domain, kind):
            sound = readable(store, [name])
            if not sound:
                damaged.append(name)
            elif sound[0].has_outcome and sound[0].kind == kind:
                break
    return damaged


class RunJournal:
    """A run in progress. While its record says so, gc removes nothing."""

    def __init__(self, store: Store, domain: str, prefect: PrefectRun | None, kind: RunKind = "retrain") -> None:
        started = now()
        name = f"{started:%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}"
        if kind != "retrain":
            name += f"-{kind}"
        self.run = Run(
            id=name,
            domain=domain,
            kind=kind,
            status="running",
            started=started,
            prefect=prefect,
            **dict(this_process()),
        )
        self._store = store
        self._step: tuple[str, float] | None = None

    @cached_property
    def _lease(self) -> Lease:
        """The lease on the run's record. It is made late, since the domain is known only once its file is read."""
        return Lease(self._store, path_of(self.run), lambda: self.run.model_copy(update={"updated": now()}), SILENCE)

    @property
    def has_started(self) -> bool:
        """Whether the store has its record."""
        return is_name(self.run.domain) and self._lease.has_started

    def start(self) -> None:
        """Records that the run has begun, and waits for any gc to end. It may be called again after an error.

        gc takes its lock and then looks for runs; a run shows itself and then looks for the lock.
        """
        self._store.initialise()
        self._lease.start()
        while gc_lock(self._store).holder():
            time.sleep(1)

    def note(self, **facts: Any) -> None:
        """Sets fields of the record. They reach the store with its next renewal."""
        self.run = self.run.model_copy(update=facts)

    def add_work(self, **amounts: int) -> None:
        """Adds to the record's counts of work done."""
        done = self.run.work
        self.note(work=done.model_copy(update={key: getattr(done, key) + more for key, more in amounts.items()}))

    def step(self, name: str | None) -> None:
        """Books the time of the step that ends now, and starts timing the one called `name`, if any."""
        if self._step:
            last, since = self._step
            spent = self.run.seconds.get(last, 0) + time.monotonic() - since
            self.note(seconds={**self.run.seconds, last: round(spent, 3)})
        self._step = (name, time.monotonic()) if name else None

    def finish(self, **facts: Any) -> None:
        """Stops renewing the record, and writes it for the last time, with these fields."""
        self.step(None)
        self._lease.stop()
        self.note(**facts)
        if not (self.run.error and self.run.error.code == StorageError.code):
            pack.update(self._store, self.run.domain)  # while this run still keeps gc away
        self._lease.renew()

    def fail(self, error: BaseException) -> None:
        if isinstance(error, TokenloomError):
            failure = Failure(code=error.code, message=str(error), ends_with_command=error.ends_with_command)
        elif stopping.is_request_to_stop(error):
            failure = Failure(code="terminated", message="Its process was told to end, and nobody had cancelled it.")
        else:
            failure = Failure(code="error", message=f"{type(error).__name__}: {error}")
        self._end(status="failed", error=failure)

    def cancel(self) -> None:
        self._end(status="cancelled")

    def _end(self, **facts: Any) -> None:
        self.note(**facts)
        with suppress(TokenloomError, OSError):  # the first error is the one to report
            # A run that ended before it began leaves no new domain behind.
            if self.has_started or self.run.domain in self._store.names("domains"):
                self.finish()
