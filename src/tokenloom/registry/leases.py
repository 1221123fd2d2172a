"""Leases: records that last while their holder renews them, so that a killed process holds nothing for long.

A run's record is one. So are the locks of `gc` and of a folder that `tokenize` writes to.
"""

import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from tokenloom.errors import DamageError, RefusedError, StorageError
from tokenloom.records.base import Record, now
from tokenloom.records.manifest import Run
from tokenloom.storage.store import Store

_RENEWALS = 20  # in the time after which a silent holder is taken for dead
_ATTEMPTS = 5  # to claim a lock
_PAUSE_SECONDS = 0.4  # at most, between two attempts


class Holder(Record):
    """The process that holds a lease, and when it last renewed it."""

    updated: datetime
    host: str
    process: int


def this_process() -> Holder:
    # Containers may share a name, and not their process numbers.
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return Holder(updated=now(), host=f"{socket.gethostname()}/{namespace}", process=os.getpid())


def is_dead(holder: Holder | Run, silence: timedelta) -> bool:
    """Whether a holder has been silent for too long, or was a process on this host that has ended."""
    if now() - holder.updated > silence:
        return True
    if holder.host != this_process().host:
        return False
    try:
        os.kill(holder.process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class Lease:
    """Writes what `record` gives, again and again. After `silence` without that, others take its holder for dead."""

    def __init__(self, store: Store, name: str, record: Callable[[], Record], silence: timedelta) -> None:
        self._store = store
        self._name = name
        self._record = record
        self._seconds = silence.total_seconds()
        self._renewed = time.time()
        self._longest_gap = 0.0
        self._writing = threading.Lock()
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    @property
    def has_started(self) -> bool:
        return self._renewer.ident is not None

    @property
    def has_lapsed(self) -> bool:
        """Whether it was ever silent for so long that others may have taken its holder for dead."""
        return max(self._longest_gap, time.time() - self._renewed) >= self._seconds

    def renew(self) -> None:
        with self._writing:
            self._store.write(self._name, self._record())
            self._longest_gap = max(self._longest_gap, time.time() - self._renewed)
            self._renewed = time.time()

    def start(self) -> None:
        """Writes the record, and keeps renewing it in a thread. It may be called again after an error."""
        self.renew()
        if not self.has_started:
            self._renewer.start()

    def stop(self) -> None:
        self._ended.set()
        if self.has_started:
            self._renewer.join()

    def _keep_renewing(self) -> None:
        while not self._ended.wait(self._seconds / _RENEWALS):
            with suppress(StorageError):
                self.renew()


@dataclass(frozen=True)
class Lock:
    """A folder of leases, in which only one may be alive.

    Each claimant shows itself and then looks for others, which needs no atomic write. Two that meet both step back.
    """

    store: Store
    folder: str
    silence: timedelta

    def holder(self, besides: str = "") -> Holder | None:
        """Finds a live holder, other than the lease named `besides`. Dead leases are removed on the way."""
        for name in self.store.paths(self.folder) - {besides}:
            with suppress(DamageError):
                holder = self.store.read(name, Holder)
                if holder and not is_dead(holder, self.silence):
                    return holder
            self.store.remove(name)
        return None

    def _claim(self, name: str, lease: Lease) -> Holder | None:
        """Tries to take the lock. Returns the holder that is in the way, if there is one."""
        for _ in range(_ATTEMPTS):
            lease.renew()
            other = self.holder(besides=name)
            if other is None:
                break
            self.store.remove(name)
            time.sleep(random.Random().uniform(0, _PAUSE_SECONDS))
        return other

    @contextmanager
    def held(self, if_taken: Callable[[Holder], str], if_lapsed: str) -> Iterator[Callable[[], None]]:
        """Holds the lock for a `with` block, and gives a function that raises if another may have taken it since.

        The arguments are the messages of the two errors.
        """
        name = f"{self.folder}/{secrets.token_hex(8)}.json"
        lease = Lease(self.store, name, this_process, self.silence)

        def check() -> None:
            if lease.has_lapsed:
                raise RefusedError(if_lapsed)

        try:
            other = self._claim(name, lease)
            if other:
                raise RefusedError(if_taken(other))
            lease.start()
            yield check
        finally:
            lease.stop()
            with suppress(StorageError):
                self.store.remove(name)
