"""Lines of UTF-8, split and parsed by kernels, so that other threads can work meanwhile."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenloom.corpus.arrow_buffers import strings_in
from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, too_long
from tokenloom.corpus.readers.options import KEEP_BYTES, FileOptions
from tokenloom.kernels import lines as kernel
from tokenloom.kernels.primitives import WINDOW

_MOST_BYTES = 4 * MAX_CHARACTERS  # of a line that may be within the limit
_SHORTEST_RECORD = len('{"":""}\n')


def _if_valid(texts: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        texts.validate(full=True)
        return texts
    return None


class Block:
    """Some whole lines, as bytes. The data must end in a line feed and a spare window."""

    def __init__(self, data: bytes, first: int) -> None:
        self.first = first  # the number of its first line
        self._data = np.frombuffer(data, np.uint8)
        self._size = len(data) - WINDOW
        self._count: int | None = None

    def __len__(self) -> int:
        if self._count is None:
            self._count = int(np.count_nonzero(self._data[: self._size] == ord("\n")))
        return self._count

    def text(self) -> str:
        """The decoded lines as one string, without the last line's end."""
        return str(self._data[: self._size - 1].data, "utf-8", KEEP_BYTES)

    def lines(self) -> Any:
        """The lines as an Arrow array, or None if a byte is not valid UTF-8."""
        out = np.empty(len(self._data), np.uint8)
        offsets = np.empty(self._size + 1, np.int64)
        offsets[0] = 0
        self._count = kernel.split(self._data, self._size, out, offsets)
        return _if_valid(strings_in(out, offsets[: self._count + 1].copy()))

    def field(self, name: str) -> tuple[Any, NDArray[np.int64]] | None:
        """Each JSON record's string under a name, and each one's line; or None if some line is out of the ordinary."""
        out = np.empty(len(self._data), np.uint8)
        offsets, lines = np.empty((2, self._size // _SHORTEST_RECORD + 2), np.int64)
        offsets[0] = 0
        key = np.frombuffer(name.encode(errors="surrogatepass"), np.uint8)
        records, count = kernel.take_field(self._data, self._size, key, out, offsets, lines)
        if records == kernel.UNUSUAL:
            return None
        self._count = count
        texts = _if_valid(strings_in(out, offsets[: records + 1].copy()))
        return None if texts is None else (texts, lines[:records] + self.first)


def is_utf8(stream: Any, options: FileOptions) -> bool:
    """Whether the file is in UTF-8, which `blocks` needs."""
    return options.is_continued or options.encoding(stream) == "utf-8"


def _chunks(stream: Any) -> Iterator[bytes]:
    """The bytes of a file, a batch at a time, with a line feed for each line end and after the last line."""
    last = b"\n"
    while chunk := stream.read(BATCH_CHARACTERS):
        if b"\r" in chunk:
            if chunk.endswith(b"\r") and stream.peek(1).startswith(b"\n"):
                stream.read(1)
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk
        last = chunk[-1:]
    if last != b"\n":
        yield b"\n"


def _is_too_long(line: bytearray) -> bool:
    return len(line) > MAX_CHARACTERS and len(line.decode(errors=KEEP_BYTES)) > MAX_CHARACTERS


def blocks(stream: Any, options: FileOptions) -> Iterator[Block]:
    """Reads a file of UTF-8 in blocks of whole lines, each about as large as a batch."""
    options.skip_mark(stream)
    first = options.first_line
    line = bytearray()  # that began in an earlier chunk
    for chunk in _chunks(stream):
        start = chunk.find(b"\n")
        line += chunk if start < 0 else chunk[:start]
        if len(line) > _MOST_BYTES or (start >= 0 and _is_too_long(line)):
            raise too_long(first)
        if start >= 0:
            stop = chunk.rfind(b"\n") + 1
            block = Block(b"".join([line, memoryview(chunk)[start:stop], b" " * WINDOW]), first)
            line = bytearray(chunk[stop:])
            yield block
            first += len(block)
