"""Tells a store that has vanished, as an unmounted disk does, from one that nobody has made yet."""

from contextlib import suppress

from tokenloom.errors import StorageError
from tokenloom.machine import cache_folder, write_atomically
from tokenloom.storage.records import key_of
from tokenloom.storage.store import Store


class Presence:
    def __init__(self, store: Store) -> None:
        self._store, self._mark = store, cache_folder() / "stores" / key_of(store.url) / "seen"
        self._was_there = False
        with suppress(OSError):
            self._was_there = self._mark.exists()  # so that a restart does not forget

    def check(self) -> bool:
        """Whether the store is there. Raises if it has gone."""
        if not (is_there := self._store.exists()) and self._was_there:
            raise StorageError(f"The store {self._store.url} has vanished. Is its disk mounted, or was it deleted?")
        if is_there and not self._was_there:
            self._was_there = True
            with suppress(OSError):
                write_atomically(self._mark, b"")
        return is_there
