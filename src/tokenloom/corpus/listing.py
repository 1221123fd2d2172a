"""Which files a source means, and whether one has changed."""

import glob
import os
import posixpath
import re
import secrets
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatch
from glob import has_magic
from pathlib import Path
from typing import IO, Any

from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from tokenloom.config.credentials import Access
from tokenloom.config.sources import Source
from tokenloom.corpus import readers, source_errors
from tokenloom.corpus.documents import Bad, Batch, Dropped, check_unicode
from tokenloom.corpus.readers import file_names, filtering, placement, ranges
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.corpus.readers.placement import Placement
from tokenloom.errors import InputError, NotFoundError, TokenloomError
from tokenloom.records.base import key_of
from tokenloom.storage.retries import retried

_BROKEN_LINK = "broken-link"
_MANY_SOURCES = 5


@dataclass(frozen=True)
class SourceFile:
    """A file of a source as it was when it was listed, or one part of a large file."""

    name: str  # safe to show and store
    path: str  # for its filesystem; may hold a secret
    size: int
    stamp: str
    placement: Placement
    row_groups: range | None = None
    byte_range: ranges.ByteRange | None = None
    modified: datetime | None = None

    @property
    def fingerprint(self) -> str:
        """A key that changes when the file does, or the way in which it is read."""
        part = range(self.byte_range.start, self.byte_range.stop) if self.byte_range else self.row_groups
        return key_of(self.name, self.stamp, self.placement.as_it_bears_on(self.suffixes, self.size), str(part))

    @property
    def suffixes(self) -> tuple[str, str]:
        return file_names.suffixes(self.path)

    def __repr__(self) -> str:
        return f"SourceFile({self.name!r})"


def _first_value(info: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((info[key] for key in keys if info.get(key)), None)


def _stamp(info: dict[str, Any]) -> str:
    """A text that changes when the file does."""
    keys = ("ETag", "etag", "md5Hash", "sha", "blob_id", "Last-Modified", "mtime", "updated", "created", "CRC")
    # With nothing to tell a change by, the file must count as new every time.
    mark = _first_value(info, keys) or f"unknown-{secrets.token_hex(8)}"
    return f"{info['size']}:{mark}"


def _modified(info: dict[str, Any]) -> datetime | None:
    """When a file was last changed. Each filesystem has its own key for that, and its own type."""
    time = _first_value(info, ("LastModified", "last_modified", "mtime"))
    if isinstance(time, int | float):
        return datetime.fromtimestamp(time, UTC)
    return time.astimezone(UTC) if isinstance(time, datetime) else None


def _local_info(path: str) -> dict[str, Any]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        if os.path.islink(path):
            return {"size": 0, "etag": _BROKEN_LINK}
        raise
    if stat.S_ISREG(status.st_mode):
        kind = "file"
    elif stat.S_ISDIR(status.st_mode):
        kind = "directory"
    else:
        kind = "other"
    etag = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
    return {"size": status.st_size, "etag": etag, "type": kind, "mtime": status.st_mtime}


def _fail(error: OSError) -> None:
    raise error


def _walk(root: str, exclude: tuple[str, ...]) -> Iterator[str]:
    """The paths of the files below a local folder.

    fsspec's own walk follows no links, passes over folders that it may not read, and enters excluded ones.
    """

    def is_left_out(name: str) -> bool:
        return file_names.is_clutter(name) or any(fnmatch(name, pattern) for pattern in exclude)

    for folder, subfolders, names in os.walk(root, onerror=_fail, followlinks=True):
        if os.path.islink(folder) and any(os.path.samefile(folder, above) for above in Path(folder).parents):
            subfolders.clear()  # a link to a parent
            continue
        subfolders[:] = [name for name in subfolders if not is_left_out(name)]
        yield from (os.path.join(folder, name) for name in names)


class Files:
    """Lists and reads the files of one source."""

    def __init__(self, source: Source, access: Access | None = None) -> None:
        self.source = source
        self.access = access or Access.to(source.path, source.storage_options)
        self._reading = source.reading
        with self._reaching(source.path):  # SFTP and FTP log in here
            self._filesystem, self._path = self.access.connect()
        self._is_local = isinstance(self._filesystem, LocalFileSystem)
        self._is_web = self.access.url.startswith(("http://", "https://"))

    @contextmanager
    def _reaching(self, name: str) -> Iterator[None]:
        """Turns a filesystem's errors into ours. No cause is chained: a library's message may quote a credential."""
        try:
            yield
        except TokenloomError:
            raise
        except Exception as error:  # each backend has its own tree of exceptions
            raise source_errors.explained(error, name, self.access.scrub) from None

    def _info(self, path: str) -> dict[str, Any]:
        return _local_info(path) if self._is_local else dict(self._filesystem.info(path))

    def _below(self, folder: str) -> dict[str, Any]:
        if self._is_local:
            return dict.fromkeys(_walk(folder, self.source.exclude))
        return dict(self._filesystem.find(folder, detail=True))

    def _find(self) -> tuple[str, dict[str, Any]]:
        """The folder that names start at, and each file with its details, if known."""
        path = self._path
        # A name with brackets in it is first taken as it stands.
        if self._is_web or not has_magic(path) or self._filesystem.exists(path):
            kind = "file" if self._is_web else self._info(path).get("type")
            if kind == "other":
                raise InputError(f"{self.source.path} is a pipe or a device. Save its text to a file first.")
            if kind is None:
                raise FileNotFoundError(path)
            if kind == "directory":
                return path, self._below(path)
            return path, {path: None}
        return self._find_by_glob()

    def _find_by_glob(self) -> tuple[str, dict[str, Any]]:
        path = self._path
        filesystem = self._filesystem
        folder = posixpath.dirname(path)
        while has_magic(folder) and not filesystem.isdir(folder):
            folder = posixpath.dirname(folder)
        pattern = path[len(folder) :]
        if self._is_local and "**" in pattern:
            matches = re.compile(glob_translate(pattern)).match
            return folder, {name: None for name in self._below(folder) if matches(name[len(folder) :])}
        details: dict[str, Any] = {}
        for match, info in filesystem.glob(glob.escape(folder) + pattern, detail=True).items():
            if info["type"] == "file" or not filesystem.isdir(match):
                details[match] = None if self._is_local else info
            elif "**" not in path:
                details |= self._below(match)
        return folder, details

    def listed(self, store_url: str | None = None) -> list[SourceFile]:
        """The source's files, sorted by path. If the store lies among them, its files are left out."""
        with self._reaching(self.source.path):
            folder, details = self._find()
            about_data_sets = file_names.about_data_sets(details) - {folder}
            if store_url:
                store_url = self._as_listed(store_url)
            files = []
            for path in sorted(details.keys() - about_data_sets):
                url = path if self._is_local or self._is_web else self._filesystem.unstrip_protocol(path)
                if path != folder and self._is_left_out(path[len(folder) :].lstrip("/"), url, store_url):
                    continue
                info = details[path] or self._info(path)
                if self._is_local and info.get("type") == "other":  # a socket or a pipe holds no text
                    continue
                files.append(self._source_file(path, url, info))
        if not files:
            raise NotFoundError(f"No file matches {self.source.path}.")
        return self._placed(files, folder, details.keys())

    def _source_file(self, path: str, url: str, info: dict[str, Any]) -> SourceFile:
        name = os.fsencode(self.access.scrub(url) if self.access.references else url)
        shown = name.decode(errors="backslashreplace")
        return SourceFile(shown, path, info["size"] or 0, _stamp(info), Placement(), modified=_modified(info))

    def _placed(self, files: list[SourceFile], folder: str, all_paths: Collection[str]) -> list[SourceFile]:
        """The files, each with its placement among all that were found."""
        # The folders above the source's own say nothing about it. A source that is one file has that as its `folder`.
        own_folder = posixpath.dirname(folder) if folder in all_paths else folder
        above = len(posixpath.dirname(own_folder).rstrip("/"))
        sizes = {file.path[above:]: file.size for file in files}
        places = placement.of_files(sizes, {path[above:] for path in all_paths}, self._reading)
        return [
            replace(file, placement=replace(places[file.path[above:]], is_named=file.path == folder)) for file in files
        ]

    def _as_listed(self, url: str) -> str:
        """A URL as the filesystem lists it. One with several names, such as az and abfs, uses the first."""
        protocol = url.rpartition("://")[0]
        names = self._filesystem.protocol
        if isinstance(names, str):
            names = [names]
        if protocol not in names:
            return url
        return str(self._filesystem.unstrip_protocol(self._filesystem._strip_protocol(url)))

    def _is_left_out(self, relative: str, url: str, store_url: str | None) -> bool:
        if file_names.is_clutter(relative) or (store_url and url.startswith(store_url + "/")):
            return True
        return any(
            fnmatch(relative, pattern) or any(fnmatch(part, pattern) for part in relative.split("/"))
            for pattern in self.source.exclude
        )

    def has_changed(self, file: SourceFile) -> bool:
        """Whether a file has changed or gone since it was listed, as far as its stamp can tell."""
        try:
            with self._reaching(file.name):
                return ":unknown-" not in file.stamp and _stamp(self._info(file.path)) != file.stamp
        except NotFoundError:
            return True

    def _open(self, file: SourceFile) -> IO[bytes]:
        if self._is_local:
            return open(file.path, "rb")
        # Not every web server answers ranges, and a stream needs none.
        streamed = self._is_web and not readers.needs_seeking(*file.suffixes)
        opened: IO[bytes] = self._filesystem.open(file.path, "rb", block_size=0 if streamed else 8 << 20)
        return opened

    def read(self, file: SourceFile) -> Iterator[tuple[str, Batch]]:
        """Batches, each with the name of the file, or of the member of an archive, that it is from."""
        if file.stamp.endswith(_BROKEN_LINK):
            yield file.name, Batch([Dropped("broken_link")], [1])
            return

        def opened_and_read(options: FileOptions) -> Iterator[tuple[str, Batch]]:
            with self._reaching(file.name), self._open(file) as stream:
                if file.byte_range:
                    yield from readers.read_range(stream, options, file.byte_range)
                else:
                    yield from readers.read(stream, options)

        options = FileOptions(file.name, file.suffixes, self._reading, file.placement, file.row_groups)
        yield from filtering.with_fields_of_path(filtering.folder_fields(file.name), options, opened_and_read)

    def read_whole(self) -> bytes:
        """The bytes of a source that is one small file."""
        with self._reaching(self.source.path):
            return bytes(self._filesystem.cat_file(self._path))

    def _options(self, file: SourceFile) -> FileOptions:
        options = FileOptions(file.name, file.suffixes, self._reading, file.placement, file.row_groups)
        return filtering.left_to_the_file(filtering.folder_fields(file.name), options)

    def parts(self, file: SourceFile, size: int) -> list[SourceFile]:
        """A large file in parts for several workers. Before a range of bytes is read, its `first_line` must be set."""
        return [part for rows in self.row_groups(file, size) for part in self._line_ranges(rows, size)]

    def _line_ranges(self, file: SourceFile, size: int) -> list[SourceFile]:
        # A file with no stamp is new at every listing, and not every web server answers ranges.
        if (
            file.size <= size
            or self._is_web
            or ":unknown-" in file.stamp
            or not readers.holds_lines(self._options(file))
        ):
            return [file]
        with self._reaching(file.name), self._open(file) as stream:
            parts = readers.byte_ranges(stream, self._options(file), file.size, size)
        return [replace(file, byte_range=part, size=part.stop - part.start) for part in parts] or [file]

    def count_lines(self, file: SourceFile) -> int:
        """The number of lines in a part that is a range of bytes."""
        assert file.byte_range is not None
        with self._reaching(file.name), self._open(file) as stream:
            return ranges.count_lines(stream, file.byte_range)

    def row_groups(self, file: SourceFile, size: int) -> Iterator[SourceFile]:
        """A large Parquet file as ranges of row groups, which workers can read side by side."""
        if file.size <= size or file.suffixes != (".parquet", "") or self.source.format == "text":
            yield file
            return
        with self._reaching(file.name), self._open(file) as stream:
            groups = readers.row_group_ranges(stream, file.name, size)
        for rows, share in groups.items():
            yield replace(file, row_groups=rows, size=round(file.size * share))


def listed_together(sources: Sequence[Source], store_url: str) -> list[tuple[Files, list[SourceFile]]]:
    """Opens and lists each of some sources.

    A shell turns notes/*.txt into a source for each file. So with many sources, every file is one of several.
    """
    listings = [opened(source, store_url) for source in sources]
    if len(sources) < _MANY_SOURCES:
        return listings
    return [
        (files, [replace(file, placement=replace(file.placement, is_one_of_several=True)) for file in listed])
        for files, listed in listings
    ]


def opened(source: Source, store_url: str | None = None) -> tuple[Files, list[SourceFile]]:
    """Opens and lists a source, with retries. It is for callers outside a run, whose executor would retry for them."""

    def open_and_list() -> tuple[Files, list[SourceFile]]:
        files = Files(source)
        return files, files.listed(store_url)

    return retried(open_and_list)


def read_whole(path: str) -> bytes:
    """The bytes of a small file, here or at any fsspec URL."""
    files = Files(Source(path=path))
    return retried(files.read_whole)


def read_lines(path: str) -> tuple[str, ...]:
    """The distinct, non-empty lines of a small file, such as a list of terms."""
    files, listed = opened(Source.parse({"path": path, "format": "text", "split": "line"}))
    entries = [entry for file in listed for _, batch in files.read(file) for entry in batch.listed()]
    lines = [entry for entry in entries if isinstance(entry, str)]
    if isinstance(check_unicode("".join(lines)), Bad):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    terms = tuple(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not terms:
        raise InputError(f"{path} holds no terms. Write one a line.")
    return terms
