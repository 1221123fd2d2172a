"""Compressed files and archives. Each must end properly; left to themselves, the libraries pass over some damage."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, Self

import pyarrow as pa

from tokenloom.corpus.documents import CutShortError, FileError

_CHUNK = 1 << 18


class _Raw(io.RawIOBase):
    """Lets any stream be buffered, and so be peeked at."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._is_first = True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        while self._is_first and len(data) < len(buffer):
            more = self._stream.read(len(buffer) - len(data))
            if not more:
                break
            data += more
        self._is_first = False
        buffer[: len(data)] = data
        return len(data)


class _Buffered(io.BufferedReader):
    """A stream whose first `peek` always gives a whole chunk, so that a file is judged the same everywhere."""


def buffered(stream: Any) -> Any:
    """Wraps a stream so that it can be peeked at, unless it is wrapped already."""
    return stream if type(stream) is _Buffered else _Buffered(_Raw(stream), _CHUNK)


class _Streams:
    """Decompresses streams that follow one another. `bz2.open` and `lzma.open` take a damaged one for the end."""

    def __init__(self, stream: Any, decompressor: Callable[[], Any]) -> None:
        self._stream = stream
        self._new_decompressor = decompressor
        self._current = decompressor()

    def _start_of_next_stream(self) -> Any:
        """The first bytes after the current stream and its padding. There are none at the end of the file."""
        data = self._current.unused_data.lstrip(b"\0")
        while not data:
            more = self._stream.read(_CHUNK)
            if not more:
                break
            data = more.lstrip(b"\0")
        return data

    def read(self, size: int) -> bytes:
        while True:
            if self._current.eof:
                data = self._start_of_next_stream()
                if not data:
                    return b""
                self._current = self._new_decompressor()
            elif self._current.needs_input:
                data = self._stream.read(_CHUNK)
                if not data:
                    raise CutShortError("it ends within a compressed stream")
            else:
                data = b""
            decompressed = self._current.decompress(data, size)
            if decompressed:
                return bytes(decompressed)


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": lambda stream: _Streams(stream, bz2.BZ2Decompressor),
    ".xz": lambda stream: _Streams(stream, lzma.LZMADecompressor),
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    ".zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def unpacked(stream: Any, compression: str) -> Any:
    """The decompressed stream. `compression` is a suffix, such as ".gz"."""
    if not stream.peek(1):
        raise CutShortError("it is empty")
    return buffered(_UNPACKERS[compression](stream))


class _StrictHeader(tarfile.TarInfo):
    """Refuses a damaged or missing header, which `tarfile` takes for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: Any) -> Self:
        try:
            header = super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                tar.is_closed_properly = True
            elif type(error).__name__ != "EmptyHeaderError" or not getattr(tar, "is_closed_properly", False):
                raise CutShortError(f"{error}, at byte {tar.offset:,}") from None
            raise
        tar.is_closed_properly = False
        return header


def tar_members(stream: Any) -> Iterator[tuple[str, Any]]:
    """Yields the name and stream of each file in a tar archive."""
    # Reading on past the end mark finds archives that were joined, and lets a compression check its sum.
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader, ignore_zeros=True) as tar:
        yield from ((entry.name, tar.extractfile(entry)) for entry in tar if entry.isfile())


def zip_members(stream: Any) -> Iterator[tuple[str, Any]]:
    """Yields the name and stream of each member of a zip archive, after checking that all are listed."""
    stream.seek(max(stream.seek(0, io.SEEK_END) - (1 << 17), 0))
    end_record = stream.read().rpartition(b"PK\5\6")[2]
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        stated = int.from_bytes(end_record[6:8], "little")
        if stated not in (len(members) & 0xFFFF, 0xFFFF):
            raise CutShortError(f"it lists {len(members):,} of its {stated:,} members")
        stream.seek(0)
        if stream.read(4) == b"PK\3\4" and min((member.header_offset for member in members), default=1):
            raise CutShortError("its first members are not listed; were two archives joined?")
        for member in members:
            if member.flag_bits & 1:
                raise FileError("the archive is encrypted. Unpack it first")
            with archive.open(member) as opened:
                yield member.filename, opened


def zip_sizes(stream: Any) -> dict[str, int]:
    """The unpacked size of each file in a zip archive."""
    with zipfile.ZipFile(stream) as archive:
        return {member.filename: member.file_size for member in archive.infolist() if not member.is_dir()}


def check_zip(stream: Any) -> None:
    """Reads every member of a zip file, to find any damage.

    It is for formats that are zip files inside, whose libraries do without a part that they cannot find.
    """
    for _, member in zip_members(stream):
        while member.read(_CHUNK):
            pass
    stream.seek(0)
