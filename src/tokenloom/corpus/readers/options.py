"""What a reader is told, and its one way from bytes to text."""

import codecs
import io
from dataclasses import dataclass
from typing import Any

import webencodings

from tokenloom.config.sources import Reading
from tokenloom.corpus.readers.placement import Placement

KEEP_BYTES = "tokenloom-keep-bytes"


def _keep_bytes(error: Any) -> tuple[str, int]:
    """Like `surrogateescape`, but for any byte, so that only the record that holds it is bad."""
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(KEEP_BYTES, _keep_bytes)


@dataclass(frozen=True)
class FileOptions:
    """All that a reader is told about one file, or about one part of it."""

    name: str
    suffixes: tuple[str, str]  # the name may be a variable's, which has none
    reading: Reading
    placement: Placement
    row_groups: range | None = None
    is_continued: bool = False  # the stream starts within a file of UTF-8, at `first_line`
    first_line: int = 1
    has_splits: bool = False  # for a later range of JSON Lines: its records are told apart by their split
    sample: list[Any] | None = None  # for the first range of JSON Lines, the file's first records; for others, []

    @property
    def suffix(self) -> str:
        return self.suffixes[0]

    def encoding(self, stream: Any) -> str:
        """The file's encoding: that of its byte-order mark, or else the one given."""
        _, encoding = webencodings.decode(stream.peek(3)[:3], self.reading.encoding)
        return str(encoding.codec_info.name)

    def head(self, stream: Any, size: int = 4096) -> str:
        """The start of the text, which stays in the stream."""
        return str(stream.peek(size)[:size].decode(self.encoding(stream), "replace").lstrip("\ufeff"))

    def skip_mark(self, stream: Any) -> str:
        """Reads past a byte-order mark, if the file starts with one. Returns the encoding."""
        if self.is_continued:
            return "utf-8"
        encoding = self.encoding(stream)
        mark = "\ufeff".encode(encoding, "ignore")
        if stream.peek(3).startswith(mark):
            stream.read(len(mark))
        return encoding

    def decoded(self, stream: Any, newline: str | None = None) -> io.TextIOWrapper:
        """The stream as text, without a byte-order mark. An invalid byte is kept as a surrogate."""
        return io.TextIOWrapper(stream, self.skip_mark(stream), KEEP_BYTES, newline)
