"""Tells a store that has vanished, as an unmounted disk does, from one that nobody has made yet."""

import os
from contextlib import suppress

from tokenloom.errors import StorageError
from tokenloom.machine import cache_folder, write_atomically
from tokenloom.storage.records import key_of
from tokenloom.storage.store import Store


def _disk_of(store: Store) -> bytes:
    """The mount point that the store's folder lies under, or would. A remote store has none."""
    if not store.is_local:
        return b""
    folder = os.path.realpath(store.url)
    while not os.path.ismount(folder):
        folder = os.path.dirname(folder)
    return os.fsencode(folder)


class Presence:
    """A store that goes while the dashboard runs has vanished. After a restart it counts as deleted on purpose,
    unless the disk that held it is no longer mounted.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mark = cache_folder() / "stores" / key_of(store.url) / "disk"
        self._was_seen = False

    def _has_lost_its_disk(self) -> bool:
        with suppress(OSError):
            return self._mark.read_bytes() != _disk_of(self._store)
        return False

    def check(self) -> bool:
        """Whether the store is there. Raises if it has vanished."""
        if self._store.exists():
            if not self._was_seen:
                with suppress(OSError):
                    write_atomically(self._mark, _disk_of(self._store))
            self._was_seen = True
            return True
        vanished = f"The store {self._store.url} has vanished."
        if self._has_lost_its_disk():
            raise StorageError(f"{vanished} Its disk is not mounted. If that is meant, remove {self._mark}.")
        if self._was_seen:
            raise StorageError(f"{vanished} If it was deleted on purpose, restart the dashboard.")
        return False
