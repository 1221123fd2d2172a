"""One reader a format. This module picks the reader, unpacks, and names the file in errors."""

import csv
import errno
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO, Any

import pyarrow as pa

from tokenloom.corpus.documents import Bad, Batch, CutShortError, Dropped, FileError, noted, storable
from tokenloom.corpus.readers import (
    archives,
    chats,
    columnar,
    extraction,
    file_names,
    filtering,
    json_records,
    placement,
    plain,
    ranges,
    sniffing,
    tables,
)
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.errors import InputError
from tokenloom.notices import Notice

READERS: dict[str, Callable[[Any, FileOptions], Iterator[Batch]]] = {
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
_NOT_TEXT = frozenset(
    [".pdf", ".doc", ".docx", ".xls", ".ods", ".odt", ".pptx", ".png", ".jpg", ".jpeg", ".gif", ".7z", ".rar"]
)
_SEEKING = ("parquet", "xlsx", "arrow")
_MAX_ARCHIVE_DEPTH = 3
_CORRUPT = (
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    CutShortError,
    UnicodeDecodeError,
)


def holds_records(suffixes: tuple[str, str]) -> bool:
    """Whether a file's name says that it holds records with fields, and not plain text."""
    return _FORMATS.get(suffixes[0], "text") != "text"


def needs_seeking(suffix: str, compression: str) -> bool:
    """Whether the reader jumps about in the file itself. A compressed file is unpacked into a copy first."""
    if compression:
        return False
    return suffix in (".zip", *extraction.BINARY) or _FORMATS.get(suffix) in _SEEKING


@contextmanager
def _naming(name: str) -> Iterator[None]:
    """Turns what a reader raises into an InputError that names the file."""
    try:
        yield
    except FileError as error:
        raise InputError(f"{name}{':' if error.line is None else ','} {error}.") from None
    except (*_CORRUPT, pa.ArrowException, csv.Error, NotImplementedError) as error:
        raise InputError(f"{name} is cut short, damaged, or not what its name says: {error}") from None
    except OSError as error:
        # bz2 and Arrow report bad data as a plain OSError, and a damaged offset makes a seek invalid.
        # A failed connection has another number, or a cause.
        if type(error) is not OSError or error.errno not in (None, errno.EINVAL) or error.__cause__:
            raise
        raise InputError(f"{name} is cut short, damaged, or not what its name says: {error}") from None


def row_group_ranges(stream: IO[bytes], name: str, size: int) -> dict[range, float]:
    """Divides a Parquet file's row groups into ranges of about `size` bytes, each with its share of the data."""
    with _naming(name):
        return columnar.row_group_ranges(stream, size)


def _seekable(stream: Any, stack: ExitStack) -> Any:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _zip_placements(stream: Any, options: FileOptions) -> dict[str, placement.Placement]:
    sizes = {f"/./{name}": size for name, size in archives.zip_sizes(stream).items()}
    left_out = file_names.about_data_sets(sizes)
    to_read = {path: size for path, size in sizes.items() if path not in left_out and not file_names.is_clutter(path)}
    places = placement.of_files(to_read, set(sizes), options.reading)
    return {path.removeprefix("/./"): place for path, place in places.items()}


def _archive(stream: Any, options: FileOptions, depth: int) -> Iterator[tuple[str, Batch]]:
    if depth == _MAX_ARCHIVE_DEPTH:
        raise FileError(f"archives are nested more than {_MAX_ARCHIVE_DEPTH} deep")
    is_zip = options.suffix == ".zip"
    places = _zip_placements(stream, options) if is_zip else {}
    members = archives.zip_members(stream) if is_zip else archives.tar_members(stream)
    for name, member in members:
        place = places.get(name) if is_zip else placement.IN_A_STREAM
        if place and not file_names.is_clutter(name):
            shown = f"{options.name}/{storable(name)}"
            inner = replace(options, name=shown, suffixes=file_names.suffixes(name), placement=place)
            yield from filtering.with_fields_of_path({}, inner, partial(read, member, depth=depth + 1))


def _not_text(options: FileOptions, head: str) -> Batch:
    """Drops a binary file that was merely found in a folder, and refuses one that was meant to be read."""
    if head.startswith("SQLite format 3\0"):
        problem = "is an SQLite database. Export the table with the text, as CSV or JSON Lines"
        if options.placement.is_named:
            raise FileError(f"this {problem}")
        return Batch([Dropped("binary_file")], [1], notes=(Notice("database_left_out", f"{problem}."),))
    if options.placement.is_named and options.suffix in extraction.BINARY:
        raise FileError("this is not text. To take its text, leave out --no-extract (`extract: false`)")
    if options.placement.is_named or options.suffix in _FORMATS:
        raise FileError(
            "this is not text, or not in that encoding. Convert it, give it the suffix of its format, or, "
            "if it is UTF-16 without a byte-order mark, pass --encoding utf-16le"
        )
    return Batch([Dropped("binary_file")], [1])


def _records(stream: Any, kind: str, options: FileOptions) -> Iterator[Batch]:
    """Reads a file of records, and warns if its first texts look like JSON or HTML."""
    is_first = not (options.row_groups and options.row_groups.start)  # a part from the middle says little of the file
    for batch in map(chats.with_cells_decoded, READERS[kind](stream, options)):
        if is_first and len(batch.entries):
            is_first = False
            first_entries = replace(batch, entries=batch.entries[:20]).listed()
            yield noted(*sniffing.notes_on_fields(first_entries))
        yield batch


def _text_with_warning(stream: Any, options: FileOptions, warning: Notice) -> Iterator[Batch]:
    return chain([noted(warning)], plain.read(stream, options))


def _unannounced_json(stream: Any, kind: str, options: FileOptions) -> Iterator[Batch]:
    """Reads a file that holds JSON records, though its name does not say so."""
    if not sniffing.may_be_records(options.suffixes):
        note = f"is JSON, and its keys are read as text. To take its texts alone, pass --format {kind}."
        return _text_with_warning(stream, options, Notice("json_as_text", note))
    if options.reading.extract is not False or options.reading.text:
        return _records(stream, kind, options)
    raise FileError(
        f"this looks like JSON. Pass --format {kind} to take its texts (`format:` in a domain file), "
        "or --format text to train on it as it stands"
    )


def _textual(stream: Any, kind: str, options: FileOptions) -> Iterator[Batch]:
    """Reads a file of characters as what it holds, which its name may not say."""
    head = options.head(stream)
    if options.suffix in _NOT_TEXT or sniffing.is_binary(head):
        return iter([_not_text(options, head)])
    if kind == "jsonl" and sniffing.is_json_document(head):
        kind = "json"
    if kind != "text":
        return _records(stream, kind, options)
    if options.reading.format is not None:
        return plain.read(stream, options)

    if options.suffix in sniffing.ANNOTATED:
        annotations = sniffing.ANNOTATED[options.suffix]
        note = f"is markup, and its {annotations} are read as text. Convert it to plain text first."
        return _text_with_warning(stream, options, Notice("annotations_as_text", note))
    markup = sniffing.markup_of(options.suffix, head)
    if markup:
        is_extracted = extraction.is_wanted(markup, options)
        return extraction.read(stream, markup, options) if is_extracted else plain.read(stream, options)
    json_kind = None if options.placement.json_is_code else sniffing.json_format(head)
    if json_kind:
        return _unannounced_json(stream, json_kind, options)
    return plain.read(stream, options)


def _kind(options: FileOptions) -> str:
    """The key in READERS that the file's options or its name call for."""
    if options.reading.format:
        return options.reading.format
    is_settings = options.placement.json_is_code and options.suffixes == (".json", "")
    return "text" if is_settings else _FORMATS.get(options.suffix, "text")


def holds_lines(options: FileOptions) -> bool:
    """Whether, by its name and options, the file may have a document a line. It can then be entered anywhere."""
    _, compression = options.suffixes
    if compression or options.suffix in (".zip", ".tar", *_NOT_TEXT):
        return False
    kind = _kind(options)
    return kind == "jsonl" or (kind == "text" and plain.may_hold_lines(options))


def byte_ranges(stream: Any, options: FileOptions, size: int, step: int) -> list[ranges.ByteRange]:
    """Divides a file of `size` bytes into ranges of `step` bytes. There are none if it must be read in one piece."""
    return ranges.split(stream, _kind(options), options, size, step)


def read_range(stream: Any, options: FileOptions, part: ranges.ByteRange) -> Iterator[tuple[str, Batch]]:
    """Reads one of a file's `byte_ranges`, as `read` does a whole file."""
    if not part.start:
        sample = ranges.sample_at_start(stream, options) if part.fields else None
        reading = options.reading.model_copy(update={"split": "line"})
        yield from read(ranges.window(stream, part), replace(options, reading=reading, sample=sample))
        return
    stream = ranges.window(stream, part)
    reading = options.reading.model_copy(update={"text": part.fields or (), "split": "line"})
    later = replace(
        options, reading=reading, is_continued=True, first_line=part.first_line, sample=[], has_splits=part.has_splits
    )
    with _naming(options.name):
        for batch in READERS[_kind(options)](stream, later):
            yield options.name, batch if part.fields is None else chats.with_cells_decoded(batch)


def read(stream: Any, options: FileOptions, depth: int = 0) -> Iterator[tuple[str, Batch]]:
    """Yields a file's batches, each with the name of the file or archive member that it came from.

    `depth` is the number of archives that the file lies within.
    """
    suffix, compression = options.suffixes
    kind = _kind(options)
    is_document = suffix in extraction.BINARY and extraction.is_wanted(suffix[1:], options)
    with _naming(options.name), ExitStack() as stack:
        original = stream
        stream = archives.buffered(stream)
        tool = sniffing.pointer_of(stream.peek(1024))
        if tool and (is_document or suffix not in _NOT_TEXT or options.placement.is_named):
            yield options.name, Batch([Bad(f"this is only a {tool} pointer. Fetch the file itself first")], [1])
            return
        if compression:
            stream = archives.unpacked(stream, compression)
        if suffix == ".zip" or is_document or (kind in _SEEKING and suffix != ".tar"):
            stream = _seekable(stream, stack) if compression or depth else original
            stream.seek(0)
        if suffix in (".zip", ".tar"):
            yield from _archive(stream, options, depth)
            return
        if is_document:
            batches = extraction.read(stream, suffix[1:], options)
        elif kind in _SEEKING:
            batches = _records(stream, kind, options)
        else:
            batches = _textual(stream, kind, options)
        for batch in batches:
            yield options.name, batch
