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
        self._stream, self._is_first = stream, True

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        while self._is_first and len(data) < len(buffer) and (more := self._stream.read(len(buffer) - len(data))):
            data += more
        self._is_first = False
        buffer[: len(data)] = data
        return len(data)


class _Buffered(io.BufferedReader):
    """Its first `peek` gives a whole chunk, whatever the stream, so that a file is judged the same everywhere."""


def buffered(stream: Any) -> Any:
    return stream if type(stream) is _Buffered else _Buffered(_Raw(stream), _CHUNK)


class _Streams:
    """Decompresses streams that follow one another. `bz2.open` and `lzma.open` take a damaged one for the end."""

    def __init__(self, stream: Any, decompressor: Callable[[], Any]) -> None:
        self._stream, self._new, self._current = stream, decompressor, decompressor()

    def read(self, size: int) -> bytes:
        while True:
            if self._current.eof:
                data = self._current.unused_data.lstrip(b"\0")  # streams may be padded
                while not data and (more := self._stream.read(_CHUNK)):
                    data = more.lstrip(b"\0")
                if not data:
                    return b""
                self._current = self._new()
            elif not self._current.needs_input:
                data = b""
            elif not (data := self._stream.read(_CHUNK)):
                raise CutShortError("it ends within a compressed stream")
            if found := self._current.decompress(data, size):
                return bytes(found)


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": lambda stream: _Streams(stream, bz2.BZ2Decompressor),
    ".xz": lambda stream: _Streams(stream, lzma.LZMADecompressor),
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    ".zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}


def unpacked(stream: Any, compression: str) -> Any:
    if not stream.peek(1):
        raise CutShortError("it is empty")
    return buffered(_UNPACKERS[compression](stream))


class _StrictHeader(tarfile.TarInfo):
    """`tarfile` takes a damaged or missing header for the end of the archive."""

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
    # Reading on past the end mark finds archives that were joined, and lets a compression check its sum.
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader, ignore_zeros=True) as tar:
        yield from ((entry.name, tar.extractfile(entry)) for entry in tar if entry.isfile())


def zip_members(stream: Any) -> Iterator[tuple[str, Any]]:
    stream.seek(max(stream.seek(0, io.SEEK_END) - (1 << 17), 0))
    ending = stream.read().rpartition(b"PK\5\6")[2]
    with zipfile.ZipFile(stream) as archive:
        members, stated = archive.infolist(), int.from_bytes(ending[6:8], "little")
        if stated not in (len(members) & 0xFFFF, 0xFFFF):
            raise CutShortError(f"it lists {len(members):,} of its {stated:,} members")
        stream.seek(0)
        if stream.read(4) == b"PK\3\4" and min((it.header_offset for it in members), default=1):
            raise CutShortError("its first members are not listed; were two archives joined?")
        for member in members:
            if member.flag_bits & 1:
                raise FileError("the archive is encrypted. Unpack it first")
            with archive.open(member) as opened:
                yield member.filename, opened


def zip_sizes(stream: Any) -> dict[str, int]:
    with zipfile.ZipFile(stream) as archive:
        return {member.filename: member.file_size for member in archive.infolist() if not member.is_dir()}


def check_zip(stream: Any) -> None:
    """For formats that are zip files inside, whose libraries do without a part that they cannot find."""
    for _, member in zip_members(stream):
        while member.read(_CHUNK):
            pass
    stream.seek(0)
