"""A flat file of ids on a disk, which grows as its parts are finished. So most ids are written only once."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from tokenloom.errors import StorageError
from tokenloom.ids.checksums import Checksum, FileSum, chunks_of
from tokenloom.storage.store import Store

MOST_WAITING_BYTES = 128_000_000  # in memory, of parts that were finished before their turn


class GrowingFile:
    """Joins parts into one file, in their order, though threads may bring them in any.

    Each part comes from memory, or from a file of its own.
    """

    def __init__(self, out: Store, name: str, parts: Sequence[str], known: Mapping[str, FileSum]) -> None:
        """Keeps the parts at the start of an interrupted run's file, as far as they match the `known` sums."""
        self._out = out
        self._path = Path(out.url, name)
        self._parts = parts
        self._lock = threading.Lock()
        self._waiting: dict[str, Sequence[Any] | None] = {}  # None stands for the part's own file
        self._waiting_bytes = 0
        self._sum = Checksum()
        self.appended: set[str] = set()
        with self._opened("a+b") as file:
            file.seek(0)
            for part in parts:
                if part not in known or not self._take_over(file, known[part]):
                    break
                self.appended.add(part)
            file.truncate(self._sum.size)

    @contextmanager
    def _opened(self, mode: str) -> Iterator[IO[bytes]]:
        try:
            with self._path.open(mode) as file:
                yield file
        except OSError as error:
            raise StorageError(f"Could not write to {self._out.url}: {error}") from error

    def _take_over(self, file: IO[bytes], expected: FileSum) -> bool:
        """Reads the next part of an interrupted run's file, and keeps it if it is as expected."""
        own = Checksum()
        whole = self._sum.copy()
        for chunk in chunks_of(file, expected.size):
            own.add(chunk)
            whole.add(chunk)
        if own.result() != expected:
            return False
        self._sum = whole
        return True

    def _append(self, chunks: Iterable[Any]) -> None:
        whole = self._sum.copy()  # an append that fails leaves all as it was
        with self._opened("r+b") as file:
            file.seek(whole.size)
            for chunk in chunks:
                file.write(chunk)
                whole.add(chunk)
            file.flush()
            if hasattr(os, "posix_fadvise"):  # the disk starts on it now, and not only at the end
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self._sum = whole

    def _append_those_in_turn(self) -> None:
        for part in self._parts[len(self.appended) :]:
            if part not in self._waiting:
                return
            chunks = self._waiting[part]
            if chunks is None:
                with self._out.open(part) as file:
                    self._append(chunks_of(file))
            else:
                self._append(chunks)
                self._waiting_bytes -= sum(map(len, chunks))
            self.appended.add(part)
            del self._waiting[part]
            self._out.remove(part)

    def offer(self, part: str, chunks: Sequence[Any]) -> bool:
        """Takes a part from memory, unless too much is waiting already. Then it must go to its own file."""
        with self._lock:
            if part not in self.appended and part not in self._waiting:
                is_next = part == self._parts[len(self.appended)]
                if not is_next and self._waiting_bytes >= MOST_WAITING_BYTES:
                    return False
                self._waiting[part] = chunks
                self._waiting_bytes += sum(map(len, chunks))
            self._append_those_in_turn()
            return True

    def add_files(self, parts: Iterable[str]) -> None:
        """Takes parts that are whole in their own files."""
        with self._lock:
            for part in parts:
                if part not in self.appended:
                    self._waiting.setdefault(part, None)
            self._append_those_in_turn()

    def publish(self, name: str) -> FileSum:
        """Gives the whole file its final name too. The first name stays, in case the run must go on once more."""
        self.add_files(self._parts)
        with self._opened("r+b") as file:
            file.truncate(self._sum.size)
            os.fsync(file.fileno())
            self._out.remove(name)
            os.link(self._path, Path(self._out.url, name))
        return self._sum.result()
