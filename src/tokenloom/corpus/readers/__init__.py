"""One reader a format. This module picks the reader, unpacks, and names the file in errors."""

import bz2
import csv
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any

import pyarrow as pa

from tokenloom.corpus.documents import Batch, Dropped, FileError
from tokenloom.corpus.readers import columnar, json_records, plain, tables
from tokenloom.corpus.readers.options import Options, suffixes
from tokenloom.errors import InputError

READERS: dict[str, Callable[[Any, Options], Iterator[Batch]]] = {
    "text": plain.read,
    "csv": tables.read_csv,
    "xlsx": tables.read_xlsx,
    "jsonl": json_records.read_lines,
    "json": json_records.read,
    "parquet": columnar.read_parquet,
    "arrow": columnar.read_arrow,
}
_FORMATS = {f".{name}": name for name in READERS} | {
    **dict.fromkeys([".tsv", ".tab"], "csv"),
    **dict.fromkeys([".ndjson", ".jsonlines"], "jsonl"),
    ".txt": "text",
    ".xlsm": "xlsx",
    ".feather": "arrow",
}
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    ".zstd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_NOT_TEXT = frozenset(
    [".pdf", ".doc", ".docx", ".xls", ".ods", ".odt", ".pptx", ".png", ".jpg", ".jpeg", ".gif", ".7z", ".rar"]
)
_CODE = re.compile(r"\.(c|cc|cpp|cs|css|go|h|hpp|java|jsx?|kt|lua|m|php|pl|py|r|rb|rs|scala|sh|sql|swift|tsx?|vue)")
_SEEKING = ("parquet", "xlsx", "arrow")
_MAX_ARCHIVE_DEPTH = 3
_CORRUPT = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile)


def is_clutter(relative: str) -> bool:
    """Hidden files, and what tools leave beside data."""
    parts = relative.split("/")
    if parts[-1] in ("dataset_info.json", "dataset_dict.json", "_SUCCESS", "Thumbs.db", ""):
        return True
    hidden = (part.startswith((".", "~$")) and part != "." for part in parts)
    return any(hidden) or "__MACOSX" in parts or "__pycache__" in parts


def is_code(suffix: str) -> bool:
    return bool(_CODE.fullmatch(suffix))


def needs_seeking(suffix: str, compression: str) -> bool:
    return not compression and (suffix == ".zip" or _FORMATS.get(suffix) in _SEEKING)


class _Raw(io.RawIOBase):
    """Lets any stream be buffered, and so be peeked at."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise InputError(f"{name}{',' if str(error).startswith('line') else ':'} {error}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{name}: {plain.encoding_problem(error)}.") from None
    except (*_CORRUPT, pa.ArrowException, csv.Error, NotImplementedError) as error:
        raise InputError(f"{name} is cut short, damaged, or not what its name says: {error}") from None
    except OSError as error:
        # bz2 and Arrow report bad data as a plain OSError; a failed connection has a number or a cause.
        if type(error) is not OSError or error.errno or error.__cause__:
            raise
        raise InputError(f"{name} is cut short, damaged, or not what its name says: {error}") from None


def row_group_ranges(stream: IO[bytes], name: str, size: int) -> list[range]:
    with _naming(name):
        return columnar.row_group_ranges(stream, size)


def _members(stream: Any, suffix: str) -> Iterator[tuple[str, Any]]:
    if suffix == ".tar":
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            yield from ((entry.name, tar.extractfile(entry)) for entry in tar if entry.isfile())
        return
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise FileError("the archive is encrypted. Unpack it first")
            with archive.open(member) as opened:
                yield member.filename, opened


def _is_binary(stream: Any, options: Options) -> bool:
    head, encoding = stream.peek(4096)[:4096], options.encoding(stream)
    text = head.decode(encoding, "replace")
    # One stray NUL is a control character, which cleaning removes.
    return "\0" in text and 10 * (text.count("\0") + text.count("\ufffd")) > len(text) > 20


def read(stream: Any, options: Options, depth: int = 0) -> Iterator[tuple[str, Batch]]:
    suffix, compression = options.suffixes
    kind = options.reading.format or _FORMATS.get(suffix, "text")
    with _naming(options.name), ExitStack() as stack:
        if compression:
            stream = _UNPACKERS[compression](stream)
        if suffix != ".zip" and kind not in _SEEKING:
            stream = stream if type(stream) is io.BufferedReader else io.BufferedReader(_Raw(stream), 1 << 18)
        elif compression or depth:
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, unpacked)
            unpacked.seek(0)
            stream = unpacked

        if suffix in (".zip", ".tar"):
            if depth == _MAX_ARCHIVE_DEPTH:
                raise FileError(f"archives are nested more than {_MAX_ARCHIVE_DEPTH} deep")
            for name, member in _members(stream, suffix):
                if not is_clutter(name):
                    yield from read(
                        member,
                        replace(options, name=f"{options.name}/{name}", suffixes=suffixes(name), named=False),
                        depth + 1,
                    )
        elif kind not in _SEEKING and (suffix in _NOT_TEXT or _is_binary(stream, options)):
            if options.named or _FORMATS.get(suffix) in ("text", "csv", "json", "jsonl"):
                raise FileError(
                    "this is not text. Convert it, give it the suffix of its format, or, "
                    "if it is UTF-16 without a byte-order mark, pass --encoding utf-16le"
                )
            yield options.name, Batch([Dropped("binary_file")], [1])
        else:
            yield from ((options.name, batch) for batch in READERS[kind](stream, options))
