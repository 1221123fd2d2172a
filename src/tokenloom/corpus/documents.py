"""What readers give, and the limits on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenloom.errors import InputError
from tokenloom.notices import Notice

MAX_CHARACTERS = 64 << 20  # of one document, line or record
BATCH_CHARACTERS = 1 << 20


@dataclass(frozen=True)
class Dropped:
    """A record that gives no document, and is counted under this reason."""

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
    """Some consecutive records of a file, with what the reader learned about the file."""

    entries: Any  # a list of Entry, or an Arrow string array, which spares two conversions
    lines: Sequence[int]
    groups: Sequence[str | None] | None = None
    fields: tuple[str, ...] = ()  # those chosen for the user
    candidates: tuple[str, ...] = ()  # those that they were chosen from
    notes: tuple[Notice, ...] = ()  # warnings about the file, which is named before them
    changed: Mapping[str, int] | None = None  # what a reader could not take as it stood
    found: frozenset[str] | None = None  # the fields of `where` that were met so far; None if that was not applied
    known: tuple[str, ...] = ()  # the fields that the file has, for when those of `where` are not among them
    owners: Sequence[str | None] | None = None

    def listed(self) -> list[Entry]:
        """The entries as a list, in which a null is an empty text."""
        if isinstance(self.entries, list):
            return self.entries
        return [text or "" for text in self.entries.to_pylist()]


def noted(*notes: Notice) -> Batch:
    """A batch that holds only warnings."""
    return Batch([], [], notes=notes)


def check_unicode(text: str) -> Entry:
    """Gives the text back if it is valid Unicode, and else a `Bad` that says why it is not.

    A byte that the encoding does not allow is read as a surrogate, U+DC00 plus its value, and is met here.
    """
    try:
        text.encode()
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) - 0xDC00
        if 0 <= byte < 256:
            return Bad(
                f"the byte 0x{byte:02X} is not valid in the file's encoding. If that is not UTF-8, name it with "
                "--encoding (`encoding:` in a domain file), such as windows-1252",
                text,
            )
        return Bad("the text holds half of a surrogate pair, which is no character", text)
    return text


def storable(text: str) -> str:
    """The text with its surrogates escaped, so that it can be written as UTF-8."""
    return text.encode(errors="backslashreplace").decode()


class FileError(InputError):
    """A file cannot be read. It is raised without the file's name, which `readers.read` adds."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem if line is None else f"line {line}: {problem}")
        self.line = line


def too_long(line: int, remedy: str = "Split it") -> FileError:
    """The error for a document that is over `MAX_CHARACTERS`."""
    return FileError(f"a document is over the limit of {MAX_CHARACTERS:,} characters. {remedy}", line)


class Metered:
    """A stream that refuses to give one record more than its limit, before a parser holds that record whole."""

    def __init__(self, stream: Any, what: str, limit: int = MAX_CHARACTERS) -> None:
        self._stream = stream
        self._what = what
        self._limit = limit
        self._left = float(limit)

    def allow(self, size: float | None = None) -> None:
        """Starts a record."""
        self._left = size or self._limit

    def read(self, size: int) -> bytes:
        try:
            data = bytes(self._stream.read(size))
        except EOFError as error:  # from a cut gzip file; warcio would take it for the end
            raise CutShortError(error) from None
        self._left -= len(data)
        if self._left < 0:
            raise FileError(f"{self._what} is over the limit of {self._limit:,} bytes")
        return data


class CutShortError(Exception):
    """A file does not end as its format says that it must."""
