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
    start: int
    stop: int
    fields: tuple[str, ...] | None  # of JSON Lines; None for plain text
    has_splits: bool = False  # its records are told apart by their split
    first_line: int = 1  # known only once the ranges before it have been counted


class _Window:
    """A stream of one range's lines."""

    def __init__(self, stream: Any, part: ByteRange) -> None:
        stream.seek(max(part.start - 1, 0))
        self._stream = stream = archives.buffered(stream)  # not every filesystem's `readline` takes a limit
        self._left, self._is_open = part.stop - part.start + bool(part.start), False
        if part.start:
            while self._left > 0 and (skipped := stream.readline(min(self._left, BATCH_CHARACTERS))):
                self._left -= len(skipped)
                if skipped.endswith(b"\n"):
                    break

    def read(self, size: int) -> bytes:
        if self._left > 0:
            data = self._stream.read(min(size, self._left))
            self._left -= len(data)
        else:  # the last line may end beyond the range
            data = self._stream.readline(size) if self._is_open else b""
        self._is_open = bool(data) and not data.endswith(b"\n")
        return bytes(data)


def window(stream: Any, part: ByteRange) -> Any:
    return archives.buffered(_Window(stream, part))


def count_lines(stream: Any, part: ByteRange) -> int:
    """As in Python's text files, a line ends in LF, CR LF or CR."""
    lines, source, last = 0, _Window(stream, part), b""
    while block := source.read(BATCH_CHARACTERS):
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) - (last + block[:1] == b"\r\n")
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
    chosen = fields.fields_for(sample, reading)
    # A guess other than "text" is judged by the whole file, and so is a field that the start does not show.
    is_sure = bool(reading.text) or folded(chosen[0]) == "text"
    is_shown = all(any(values_at(it, name) for it in sample) for name in (*chosen, reading.group_by) if name)
    return chosen if is_sure and is_shown else None


def split(stream: Any, kind: str, options: FileOptions, size: int, step: int) -> list[ByteRange]:
    """None at all if the file must be read in one piece."""
    head = _head(stream)
    start, found, has_splits = options.head(head), None, False
    if options.encoding(head) != "utf-8" or not start.strip() or sniffing.is_binary(start):
        return []
    if kind == "jsonl":
        try:
            if not sniffing.is_json_document(start):
                sample = sample_at_start(stream, options)
                found = _settled_fields(sample, options.reading)
                has_splits = splits.are_mixed(sample, is_named=options.placement.is_named)
        except InputError:  # reading it will say so
            return []
        if found is None:
            return []
    elif (
        not options.reading.format and (sniffing.markup_of(options.suffix, start) or sniffing.json_format(start))
    ) or plain.layout_of(head, options) != "line":
        return []
    return [ByteRange(at, min(at + step, size), found, has_splits) for at in range(0, size, step)]
