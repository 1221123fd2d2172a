"""What a reader works out about a store is cached on its own machine, since it may not write to the store."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import TypeVar

from tokenloom.errors import DamageError, StorageError
from tokenloom.machine import cache_folder
from tokenloom.storage.records import Record, key_of
from tokenloom.storage.store import Store

R = TypeVar("R", bound=Record)
VERSION = 1
_locks: dict[str, Lock] = defaultdict(Lock)
_unwritten: dict[str, bytes] = {}  # where the cache is read-only, a server must still measure only once


def remembered(kind: type[R], compute: Callable[[], R], *key: object) -> R:
    cache, name = Store(str(cache_folder())), f"measured/{key_of(VERSION, kind.__name__, *key)}.json"
    with _locks[name]:
        with suppress(DamageError, StorageError):
            if data := _unwritten.get(name) or cache.get(name):
                return kind.unseal(data, name)
        record = compute()
        try:
            cache.write(name, record)
        except StorageError:
            _unwritten[name] = record.sealed()
        return record
