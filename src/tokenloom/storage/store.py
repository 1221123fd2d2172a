"""A folder or bucket of named files. Writers coordinate in one way only: by creating a file if it is absent."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Generic, Literal, Self, TypeVar

from tokenloom.errors import DamageError, InputError, NotFoundError, RefusedError, StorageError, TokenloomError
from tokenloom.machine import expanded
from tokenloom.records.base import Record, damaged
from tokenloom.storage.backends import Backend, CachingBackend, LocalBackend
from tokenloom.storage.remote import ATOMIC, RemoteBackend

FORMAT = 1
_LEAST_ROOM = 1 << 20  # with fewer free bytes, a disk is full
R = TypeVar("R", bound=Record)
N = TypeVar("N")
T = TypeVar("T")
StoreArgument = str | os.PathLike[str] | None


def absolute(url: str, start: str | os.PathLike[str] = ".") -> str:
    """A URL as it is, or a path made absolute. Workers run in another folder, where a relative one means nothing."""
    url = url.removeprefix("file://")
    if "://" in url:
        return url
    return os.path.abspath(os.path.join(start, os.path.expanduser(url)))


def tokenizer_path(name: str, start: str | os.PathLike[str] = ".") -> str | None:
    """The path that a tokenizer's name means, if it is one."""
    if "://" in name:
        raise InputError("A tokenizer cannot be named by a URL. Download it, and give its path.")
    path = absolute(name, start)
    if name.startswith(("/", "./", "../", "~")) or name in (".", ".."):
        return path
    is_like_a_path = "/" in name or re.search(r"\.(json|txt|tiktoken|model(\.v\w+)?)$", name)
    return path if is_like_a_path and os.path.exists(path) else None


@dataclass(frozen=True)
class SoundRecords(Generic[R]):
    """The records of a list that could be read."""

    records: list[R]
    damaged: list[str]  # the names of the others


@dataclass(frozen=True)
class Store:
    """Reads and writes the files and records at one URL. `memory` says what a remote store caches: see `caching`."""

    url: str
    memory: Literal["none", "run", "look"] = field(default="none", compare=False)

    @classmethod
    def at(cls, location: StoreArgument = None) -> Self:
        """The store at a location. The default is `TOKENLOOM_STORE`, or else `~/.tokenloom`."""
        url = expanded(os.fspath(location or os.environ.get("TOKENLOOM_STORE") or "~/.tokenloom"))
        if re.match(r"[^/]+://([^/]*:[^@]*@|.*\?)", url):
            raise InputError(
                "The store's URL holds credentials, which would reach Prefect. "
                "Give them through the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return cls(absolute(url).rstrip("/"))

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)  # a connection does not survive the trip to another process

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def _backend(self) -> Backend:
        if self.is_local:
            return LocalBackend(self.url)
        backend = RemoteBackend(self.url)
        if self.memory == "none":
            return backend
        return CachingBackend(backend, everything=self.memory == "look")

    def caching(self, memory: Literal["run", "look"]) -> Self:
        """The same store with fewer requests: for one run, or for one look, in which nothing is fetched twice."""
        return type(self)(self.url, memory)

    def preload(self, files: dict[str, bytes]) -> None:
        """Fills the cache with copies of files that were fetched another way."""
        if isinstance(self._backend, CachingBackend):
            for name, data in files.items():
                self._backend.note(name, data)

    @contextmanager
    def _reaching(self, name: str) -> Iterator[Backend]:
        """Turns whatever a backend raises, but for a missing file, into a StorageError."""
        try:
            yield self._backend
        except (TokenloomError, FileNotFoundError):
            raise
        except Exception as error:  # each filesystem has its own tree of exceptions
            raise StorageError(f"The store {self.url} failed at {name}: {error}") from error

    def exists(self) -> bool:
        """Whether a store is here. One of a newer format is refused."""
        data = self.get("format.json")
        if data is None:
            return False
        try:
            stored_format = int(json.loads(data)["format"])
        except (ValueError, KeyError, TypeError):
            raise damaged("format.json") from None
        if stored_format > FORMAT:
            raise RefusedError(
                f"The store {self.url} has format {stored_format}, and this Tokenloom reads up to {FORMAT}. "
                "Upgrade Tokenloom."
            )
        return True

    def require(self) -> None:
        """Raises if no store is here. A wrong address must not pass for a sound and empty store."""
        if not self.exists():
            raise NotFoundError(f"There is no store at {self.url}.")

    def initialise(self) -> None:
        """Makes a store here, unless there is one."""
        if not self.exists():
            try:
                self.create("format.json", json.dumps({"format": FORMAT}).encode())
            except FileNotFoundError as error:
                raise NotFoundError(f"Cannot make a store at {self.url}: {error}. Create the bucket.") from None

    @property
    def is_safe_for_several_writers(self) -> bool:
        return self.is_local or self.url.startswith(ATOMIC)

    @property
    def is_full(self) -> bool:
        """Whether the store has no room left. Only a disk can tell, so a remote store is never full."""
        if not self.is_local:
            return False
        disk = os.statvfs(self.url)
        has_no_inodes = disk.f_files > 0 and disk.f_favail == 0
        has_no_room = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < _LEAST_ROOM
        return has_no_inodes or has_no_room

    def get(self, name: str) -> bytes | None:
        """Reads a file's bytes, or returns None if it is missing."""
        with suppress(FileNotFoundError), self._reaching(name) as backend:
            return backend.read(name)
        return None

    def size(self, name: str) -> int | None:
        """A file's size in bytes, or None if it is missing."""
        with suppress(FileNotFoundError), self._reaching(name) as backend:
            return backend.size(name)
        return None

    def has(self, name: str) -> bool:
        return self.size(name) is not None

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a file for reading parts of it. Something else refers to the file, so a missing one is damage."""
        try:
            with self._reaching(name) as backend, backend.open(name) as file:
                yield file
        except FileNotFoundError:
            raise damaged(name) from None

    def put(self, name: str, data: bytes) -> None:
        """Writes atomically, over any old copy. Where writers could disagree, use `create`."""
        with self._reaching(name) as backend:
            backend.write(name, data, replace=True)

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
        """As `put`, for a file that is written piece by piece."""
        with self._reaching(name) as backend, backend.writing(name) as file:
            yield file

    def create(self, name: str, data: bytes) -> bool:
        """Writes unless the name is taken, and says whether this writer won. No two writers may have equal data."""
        with self._reaching(name) as backend:
            try:
                backend.write(name, data, replace=False)
            except OSError:
                # Servers differ in how they report a lost race, and a retried write loses to itself.
                stored = self.get(name)
                if stored is None:
                    raise
                return stored == data
        return True

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted, without hidden and temporary files."""
        with suppress(FileNotFoundError), self._reaching(folder) as backend:
            return sorted(name for name in backend.names(folder) if not name.startswith("."))
        return []

    def paths(self, folder: str) -> set[str]:
        """What `names` lists, but with the folder in front of each name."""
        return {f"{folder}/{name}" for name in self.names(folder)}

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file below a folder, by its name in the store."""
        with self._reaching(folder) as backend:
            return backend.sizes(folder)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._reaching(name) as backend:
            backend.remove(name)

    def each(self, read: Callable[[N], T], names: Iterable[N]) -> list[T]:
        """Calls a function that reads from this store for each name, side by side where that is faster."""
        if self._backend.parallel_reads == 1:
            return list(map(read, names))
        with ThreadPoolExecutor(self._backend.parallel_reads) as pool:
            return list(pool.map(read, names))

    def read(self, name: str, kind: type[R]) -> R | None:
        """Reads a record and checks its digest, or returns None if it is missing."""
        data = self.get(name)
        return None if data is None else kind.unseal(data, name)

    def need(self, name: str, kind: type[R]) -> R:
        """Reads a record that something else refers to, so a missing one is damage."""
        record = self.read(name, kind)
        if record is None:
            raise damaged(name)
        return record

    def read_all(self, names: list[str], kind: type[R]) -> list[R]:
        """Reads several records. A missing one is damage."""
        return self.each(lambda name: self.need(name, kind), names)

    def read_sound(self, names: list[str], kind: type[R]) -> SoundRecords[R]:
        """Reads several records and sets the damaged ones aside, so that one of them does not hide a whole list."""

        def read_one(name: str) -> R | None:
            with suppress(DamageError):
                return self.need(name, kind)
            return None

        records = self.each(read_one, names)
        sound = [record for record in records if record is not None]
        damaged_names = [name for name, record in zip(names, records, strict=True) if record is None]
        return SoundRecords(sound, damaged_names)

    def write(self, name: str, record: Record) -> None:
        """Writes a record with its digest, over any old copy."""
        self.put(name, record.sealed())
