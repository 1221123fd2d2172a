"""Checksums, by which `tokenize` knows that a file is still what it wrote."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, Self

from xxhash import xxh3_128

from tokenloom.errors import DamageError
from tokenloom.records.base import Record
from tokenloom.storage.store import Store

_CHUNK_BYTES = 4 << 20


class FileSum(Record):
    """A file's size and checksum."""

    size: int
    checksum: str


class Checksum:
    """A running checksum of the bytes that have been added so far."""

    def __init__(self) -> None:
        self._hash = xxh3_128()
        self.size = 0

    def add(self, data: Any) -> None:
        self._hash.update(data)
        self.size += len(data)

    def copy(self) -> Self:
        other = type(self)()
        other._hash = self._hash.copy()
        other.size = self.size
        return other

    def result(self) -> FileSum:
        return FileSum(size=self.size, checksum=self._hash.hexdigest())


def chunks_of(file: IO[bytes], size: float = math.inf) -> Iterator[bytes]:
    """Reads up to `size` bytes in chunks, from where the file stands."""
    while size and (chunk := file.read(int(min(size, _CHUNK_BYTES)))):
        size -= len(chunk)
        yield chunk


def matches(store: Store, name: str, expected: FileSum) -> bool:
    """Whether a file is there, with the expected size and checksum."""
    actual = Checksum()
    if store.size(name) == expected.size:
        with suppress(DamageError), store.open(name) as file:  # it may have gone since
            for chunk in chunks_of(file):
                actual.add(chunk)
            return actual.result() == expected
    return False


class SummingFile(io.RawIOBase):
    """Writes to a file, and keeps the checksum of what it wrote."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.sum = Checksum()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data)
        self.sum.add(data)
        return len(data)

    def tell(self) -> int:
        return self.sum.size


@contextmanager
def writing(store: Store, name: str) -> Iterator[SummingFile]:
    """Opens a file of the store for writing. Its checksum is in `sum` afterwards."""
    with store.writing(name) as file:
        yield SummingFile(file)
