"""What readers give, and the limits on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.errors import InputError

MAX_CHARACTERS = 64 << 20  # of one document, line or record
BATCH_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Dropped:
    reason: str


@dataclass(frozen=True)
class Bad:
    """A record that cannot be read."""

    problem: str
    record: str = ""


Entry = str | Dropped | Bad
EMPTY = Dropped("empty")


@dataclass(frozen=True)
class Batch:
    entries: Any  # a list of Entry, or an Arrow string array, which spares a trainer two conversions
    lines: Sequence[int]
    groups: Sequence[str | None] | None = None
    fields: tuple[str, ...] = ()  # those chosen for the user
    candidates: tuple[str, ...] = ()  # those that they were chosen from

    def listed(self) -> list[Entry]:
        if isinstance(self.entries, list):
            return self.entries
        return list(self.entries.fill_null("").to_pylist())


class FileError(InputError):
    """Raised without the file's name, which `readers.read` adds."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")


def too_long(line: int) -> FileError:
    return FileError(f"a document is over the limit of {MAX_CHARACTERS:,} characters. Split it", line)
