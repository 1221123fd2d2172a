"""A store in a local folder. It does without fsspec, whose import would be a fifth of a lookup's time."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

from tokenloom.errors import InputError
from tokenloom.machine import write_atomically, writing_atomically


class LocalBackend:
    parallel_reads = 1

    def __init__(self, folder: str) -> None:
        if os.path.isfile(folder):
            raise InputError(f"The store {folder} is a file. Give a folder.")
        self._root = Path(folder)

    @contextmanager
    def _path(self, name: str) -> Iterator[Path]:
        """Nothing lies below a stray file."""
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

        found = LocalFileSystem().find(str(self._root / folder), detail=True)
        return {os.path.relpath(path, self._root): info["size"] for path, info in found.items()}
