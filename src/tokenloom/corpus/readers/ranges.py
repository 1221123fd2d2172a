"""A large file of lines as ranges of bytes, which workers read side by side.

A range has the lines that start within it. What depends on the whole file, its format and its text's field, is settled
once from the file's start. A file for which that is not enough is not split.
"""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import BATCH_CHARACTERS, Bad, Dropped
from tokenloom.corpus.readers import archives, fields, json_records, plain, sniffing, splits
from tokenloom.corpus.readers.field_paths import folded, values_at
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.errors import InputError

_HEAD_BYTES = 8 << 20


@dataclass(frozen=True)
class ByteRange:
    """One range of a file, with what was settled for the whole file."""

    start: int
    stop: int
    fields: tuple[str, ...] | None  # of JSON Lines; None for plain text
    has_splits: bool = False  # its records are told apart by their split
    first_line: int = 1  # known only once the ranges before it have been counted


class _Window:
    """A stream of one range's lines."""

    def __init__(self, stream: Any, part: ByteRange) -> None:
        stream.seek(max(part.start - 1, 0))
        self._stream = archives.buffered(stream)  # not every filesystem's `readline` takes a limit
        self._left = part.stop - part.start
        self._is_within_line = False
        if part.start:
            self._left += 1  # the byte before the range shows whether a line starts with it
            self._skip_to_next_line()

    def _skip_to_next_line(self) -> None:
        while self._left > 0:
            skipped = self._stream.readline(min(self._left, BATCH_CHARACTERS))
            self._left -= len(skipped)
            if not skipped or skipped.endswith(b"\n"):
                break

    def read(self, size: int) -> bytes:
        if self._left > 0:
            data = self._stream.read(min(size, self._left))
            self._left -= len(data)
        else:  # the last line may end beyond the range
            data = self._stream.readline(size) if self._is_within_line else b""
        self._is_within_line = bool(data) and not data.endswith(b"\n")
        return bytes(data)


def window(stream: Any, part: ByteRange) -> Any:
    """A buffered stream of the lines that start within a range."""
    return archives.buffered(_Window(stream, part))


def count_lines(stream: Any, part: ByteRange) -> int:
    """Counts the lines of a range. As in Python's text files, a line ends in LF, CR LF or CR."""
    source = _Window(stream, part)
    lines = 0
    last = b""
    while block := source.read(BATCH_CHARACTERS):
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
        if last + block[:1] == b"\r\n":  # this line's end was counted with the block before
            lines -= 1
        if b"\r" in block:
            lines += block.count(b"\r") - block.count(b"\r\n")
        last = block[-1:]
    return lines


def _head(stream: Any) -> Any:
    data = stream.read(_HEAD_BYTES)
    return archives.buffered(io.BytesIO(data[: data.rfind(b"\n") + 1]))


def sample_at_start(stream: Any, options: FileOptions) -> list[Any]:
    """The records that a reader of the whole file would judge it by."""
    stream.seek(0)
    numbered = fields.sample_of(json_records.numbered_lines(_head(stream), options))
    return [record for _, record in numbered if not isinstance(record, Bad | Dropped)]


def _settled_fields(sample: list[Any], reading: Reading) -> tuple[str, ...] | None:
    """The text's fields, or None if the start of the file is not enough to settle them."""
    chosen = fields.fields_for(sample, reading)
    # A guess other than "text" is judged by the whole file, and so is a field that the start does not show.
    is_sure = bool(reading.text) or folded(chosen[0]) == "text"
    needed = filter(None, (*chosen, reading.group_by))
    is_shown = all(any(values_at(record, name) for record in sample) for name in needed)
    return chosen if is_sure and is_shown else None


def _is_list_of_lines(head: Any, start: str, options: FileOptions) -> bool:
    """Whether a text file has a document on each line. `start` is the first text of the stream `head`."""
    if not options.reading.format and (sniffing.markup_of(options.suffix, start) or sniffing.json_format(start)):
        return False
    return plain.layout_of(head, options) == "line"


def split(stream: Any, kind: str, options: FileOptions, size: int, step: int) -> list[ByteRange]:
    """Divides a file of `size` bytes into ranges of `step` bytes. There are none if it must be read in one piece."""
    head = _head(stream)
    start = options.head(head)
    if options.encoding(head) != "utf-8" or not start.strip() or sniffing.is_binary(start):
        return []
    text_fields = None
    has_splits = False
    if kind == "jsonl":
        if sniffing.is_json_document(start):
            return []
        try:
            sample = sample_at_start(stream, options)
            text_fields = _settled_fields(sample, options.reading)
            has_splits = splits.are_mixed(sample, is_named=options.placement.is_named)
        except InputError:  # reading it will say so
            return []
        if text_fields is None:
            return []
    elif not _is_list_of_lines(head, start, options):
        return []
    return [ByteRange(offset, min(offset + step, size), text_fields, has_splits) for offset in range(0, size, step)]
