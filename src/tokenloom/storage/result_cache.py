"""The one cache of measurements, checks and trained tokenizers. A result is named by all that determines it."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import TypeVar

from tokenloom import __version__
from tokenloom.errors import DamageError, StorageError
from tokenloom.machine import cache_folder
from tokenloom.records.base import Record, key_of
from tokenloom.storage.store import Store

R = TypeVar("R", bound=Record)


@cache
def libraries() -> dict[str, str]:
    """The installed versions of the libraries that can change a result."""
    from importlib.metadata import PackageNotFoundError, version  # slow to import, and most lookups do without

    versions = {"tokenloom": __version__}
    for name in ("tokenizers", "transformers", "sentencepiece", "pyarrow", "numba", "prefect"):
        with suppress(PackageNotFoundError):  # the light client lacks most
            versions[name] = version(name)
    return versions


def folder_of(scope: str | None) -> str:
    """The folder that holds a scope's results.

    A scope is the key of a snapshot or a sample. gc keeps its results while a domain's last run uses it.
    """
    return f"results/{scope or 'none'}"


def _name(kind: type[Record], scope: str | None, key: tuple[object, ...]) -> str:
    return f"{folder_of(scope)}/{key_of(libraries(), kind.__name__, *key)}.json"


class ResultCache:
    """A run's cache, in its store. With `force`, nothing is read from it."""

    def __init__(self, store: Store, *, force: bool = False) -> None:
        self._store = store
        self._force = force

    def read(self, kind: type[R], scope: str | None, *key: object) -> R | None:
        if self._force:
            return None
        return self._store.read(_name(kind, scope, key), kind)

    def write(self, result: Record, scope: str | None, *key: object) -> None:
        self._store.write(_name(type(result), scope, key), result)

    def get(self, kind: type[R], compute: Callable[[], R], scope: str | None, *key: object) -> R:
        """Returns the cached result, or computes it and caches it."""
        result = self.read(kind, scope, *key)
        if result is None:
            result = compute()
            self.write(result, scope, *key)
        return result


class LocalResultCache(ResultCache):
    """A reader's cache, on its own machine, since it may not write to the store. Trouble there only costs time."""

    _locks: dict[str, Lock] = defaultdict(Lock)  # two requests for one page must not both measure
    _in_memory: dict[str, bytes] = {}  # for a home that is read-only

    def __init__(self) -> None:
        super().__init__(Store(str(cache_folder())))

    def read(self, kind: type[R], scope: str | None, *key: object) -> R | None:
        name = _name(kind, scope, key)
        data = self._in_memory.get(name)
        if data:
            return kind.unseal(data, name)
        with suppress(DamageError, StorageError):
            return super().read(kind, scope, *key)
        return None

    def write(self, result: Record, scope: str | None, *key: object) -> None:
        try:
            super().write(result, scope, *key)
        except StorageError:
            self._in_memory[_name(type(result), scope, key)] = result.sealed()

    def get(self, kind: type[R], compute: Callable[[], R], scope: str | None, *key: object) -> R:
        with self._locks[_name(kind, scope, key)]:
            return super().get(kind, compute, scope, *key)
