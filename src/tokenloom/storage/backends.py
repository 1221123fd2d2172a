"""What a store needs of the place where its files lie; the backend for a folder; and a cache of a backend's answers."""

import io
import os
import re
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from threading import Lock
from typing import IO, Protocol

from tokenloom.errors import InputError
from tokenloom.machine import write_atomically, writing_atomically

# The files that a run may cache. Only gc changes these, and it does not work during a run.
_SETTLED = re.compile(r"format\.json|(corpus|counts|results|artifacts)/.+|domains/[^/]+/(versions|aliases)/.+")
_RUN = re.compile(r"domains/[^/]+/runs/.+")
RUNNING = b'"status":"running"'  # a run's record is settled once it no longer has this
_MAX_CACHED_FILE_BYTES = 8_000_000
_MAX_CACHE_BYTES = 48_000_000


class Backend(Protocol):
    """What a store needs of the place where its files lie.

    Names are relative to the store's root. A missing file or folder raises FileNotFoundError.
    """

    def read(self, name: str) -> bytes: ...

    def size(self, name: str) -> int: ...

    def open(self, name: str) -> IO[bytes]:
        """Opens a file for reading parts of it."""

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        """Writes all of the data or none. Without `replace`, a name that is taken raises OSError."""

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Opens a file too large for memory. It appears, over any old copy, only if the block ends well."""

    def remove(self, name: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """The files and folders that lie directly in a folder."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file below a folder, by its name. A missing folder has none."""

    @property
    def parallel_reads(self) -> int:
        """How many small files are worth reading at once."""


class LocalBackend:
    """A store in a local folder. It does without fsspec, whose import would be a fifth of a lookup's time."""

    parallel_reads = 1

    def __init__(self, folder: str) -> None:
        if os.path.isfile(folder):
            raise InputError(f"The store {folder} is a file. Give a folder.")
        self._root = Path(folder)

    @contextmanager
    def _path(self, name: str) -> Iterator[Path]:
        """Yields a name's path. A path below a stray file counts as missing."""
        try:
            yield self._root / name
        except NotADirectoryError:
            if not self._root.is_dir():
                raise
            raise FileNotFoundError(name) from None

    def read(self, name: str) -> bytes:
        with self._path(name) as path:
            return path.read_bytes()

    def size(self, name: str) -> int:
        with self._path(name) as path:
            return path.stat().st_size

    def open(self, name: str) -> IO[bytes]:
        return (self._root / name).open("rb")

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        write_atomically(self._root / name, data, replace=replace)

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return writing_atomically(self._root / name)

    def remove(self, name: str) -> None:
        (self._root / name).unlink()

    def names(self, folder: str) -> list[str]:
        with self._path(folder) as path:
            return os.listdir(path)

    def sizes(self, folder: str) -> dict[str, int]:
        from fsspec.implementations.local import LocalFileSystem

        files = LocalFileSystem().find(str(self._root / folder), detail=True)
        return {os.path.relpath(path, self._root): info["size"] for path, info in files.items()}


class CachingBackend:
    """Spares a remote store the requests whose answers cannot have changed.

    It serves one run. With `everything` it serves one look at the store, which then seems to stand still.
    """

    def __init__(self, backend: Backend, *, everything: bool) -> None:
        self._backend = backend
        self._everything = everything
        self.parallel_reads = backend.parallel_reads
        self._files: OrderedDict[str, bytes] = OrderedDict()
        self._names: dict[str, list[str]] = {}
        self._absent: set[str] = set()
        self._small: set[str] = set()  # as listings showed, which spares asking for their sizes
        self._cached_bytes = 0
        self._lock = Lock()

    def _may_cache(self, name: str, data: bytes) -> bool:
        if len(data) > _MAX_CACHED_FILE_BYTES:
            return False
        if _RUN.fullmatch(name) and RUNNING not in data:
            return True
        return self._everything or bool(_SETTLED.fullmatch(name))

    def note(self, name: str, data: bytes | None) -> None:
        """Caches a file's content, or with None forgets it. When the cache is full, the oldest files go."""
        with self._lock:
            self._cached_bytes -= len(self._files.pop(name, b""))
            if data is not None and self._may_cache(name, data):
                self._files[name] = data
                self._cached_bytes += len(data)
            while self._cached_bytes > _MAX_CACHE_BYTES:
                _, oldest = self._files.popitem(last=False)
                self._cached_bytes -= len(oldest)

    def read(self, name: str) -> bytes:
        if name in self._absent:
            raise FileNotFoundError(name)
        data = self._files.get(name)
        if data is None:
            try:
                data = self._backend.read(name)
                self.note(name, data)
            except FileNotFoundError:
                if self._everything:
                    self._absent.add(name)
                raise
        return data

    def size(self, name: str) -> int:
        data = self._files.get(name)
        if data is None:
            return self._backend.size(name)
        return len(data)

    def open(self, name: str) -> IO[bytes]:
        """Opens a file for reading. A small one is fetched whole, since each part of it would be a request."""
        if name not in self._files and name not in self._small:
            file = self._backend.open(name)
            if file.seek(0, io.SEEK_END) > _MAX_CACHED_FILE_BYTES:
                file.seek(0)
                return file
            file.close()
        return io.BytesIO(self.read(name))

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        self.note(name, None)
        self._backend.write(name, data, replace=replace)
        if not name.startswith("artifacts/"):  # the checks must see a tokenizer as the store gives it back
            self.note(name, data)

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        self.note(name, None)
        return self._backend.writing(name)

    def remove(self, name: str) -> None:
        self.note(name, None)
        self._backend.remove(name)

    def names(self, folder: str) -> list[str]:
        if not self._everything:
            return self._backend.names(folder)
        if folder not in self._names:
            try:
                self._names[folder] = self._backend.names(folder)
            except FileNotFoundError:
                self._names[folder] = []
        return self._names[folder]

    def sizes(self, folder: str) -> dict[str, int]:
        sizes = self._backend.sizes(folder)
        self._small.update(name for name, size in sizes.items() if size <= _MAX_CACHED_FILE_BYTES)
        return sizes
