"""What a store needs of the place where its files lie."""

from contextlib import AbstractContextManager
from typing import IO, Protocol


class Backend(Protocol):
    """Names are relative to the store's root. A missing file or folder raises FileNotFoundError."""

    def read(self, name: str) -> bytes: ...

    def size(self, name: str) -> int: ...

    def open(self, name: str) -> IO[bytes]:
        """For reading parts of a file."""

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        """Writes all of the data or none. Without `replace`, a name that is taken raises OSError."""

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """For a file too large for memory. It appears, over any old copy, only if the block ends well."""

    def remove(self, name: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """The files and folders that lie directly in a folder."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file below a folder, by its name. A missing folder has none."""

    @property
    def parallel_reads(self) -> int:
        """How many small files are worth reading at once."""
