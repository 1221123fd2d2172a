"""A folder or bucket behind fsspec. Its one coordinating primitive is atomic create-if-absent."""

import json
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from tokenloom.errors import InputError, NotFoundError, RefusedError, StorageError, TokenloomError
from tokenloom.machine import write_atomically
from tokenloom.storage.records import Record, damaged

FORMAT = 1
R = TypeVar("R", bound=Record)
StoreArgument = str | os.PathLike[str] | None


def connect(url: str, **options: Any) -> tuple[Any, str]:
    """The filesystem of a URL, and the path within it."""
    import fsspec

    if url.startswith(("s3://", "s3a://")):
        # s3fs repeats each call five times; botocore's own retries on top would take minutes to give up.
        options = {"config_kwargs": {"retries": {"total_max_attempts": 1}}, **options}
    if "://" in url and not url.startswith(("http://", "https://")):
        options["use_listings_cache"] = False  # the cache would hide other writers
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url.partition('://')[0]}:// addresses: {error}") from None
    return filesystem, path


def absolute(url: str, start: str | os.PathLike[str] = ".") -> str:
    """Workers run in another folder, so no relative path may travel."""
    url = url.removeprefix("file://")
    return url if "://" in url else os.path.abspath(os.path.join(start, os.path.expanduser(url)))


@dataclass(frozen=True)
class Store:
    url: str

    @classmethod
    def at(cls, location: StoreArgument = None) -> Self:
        url = os.fspath(location or os.environ.get("TOKENLOOM_STORE") or "~/.tokenloom")
        if re.match(r"[^/]+://([^/]*:[^@]*@|.*\?)", url):
            raise InputError(
                "The store's URL holds credentials, which would reach Prefect. "
                "Give them through the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        return cls(absolute(url).rstrip("/"))

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.url,)  # a connection does not survive the trip to another process

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def _connection(self) -> tuple[Any, str]:
        # A local lookup needs no filesystem object, and importing fsspec would be a fifth of its time.
        return (None, self.url) if self.is_local else connect(self.url)

    @contextmanager
    def _at(self, name: str) -> Iterator[tuple[Any, str]]:
        filesystem, root = self._connection
        try:
            yield filesystem, f"{root}/{name}"
        except (TokenloomError, FileNotFoundError):
            raise
        except Exception as error:  # each backend has its own tree of exceptions
            raise StorageError(f"The store {self.url} failed at {name}: {error}") from error

    def exists(self) -> bool:
        """Whether a store is here. One of a newer format is refused."""
        if self.is_local and os.path.isfile(self.url):
            raise InputError(f"The store {self.url} is a file. Give a folder.")
        data = self.get("format.json")
        if data is None:
            return False
        try:
            found = int(json.loads(data)["format"])
        except (ValueError, KeyError, TypeError):
            raise damaged("format.json") from None
        if found > FORMAT:
            raise RefusedError(
                f"The store {self.url} has format {found}, and this Tokenloom reads up to {FORMAT}. Upgrade Tokenloom."
            )
        return True

    def initialise(self) -> None:
        if not self.exists():
            try:
                self.create("format.json", json.dumps({"format": FORMAT}).encode())
            except FileNotFoundError as error:
                raise NotFoundError(f"Cannot make a store at {self.url}: {error}. Create the bucket.") from None

    def get(self, name: str) -> bytes | None:
        try:
            with self._at(name) as (filesystem, path):
                return Path(path).read_bytes() if self.is_local else bytes(filesystem.cat_file(path))
        except FileNotFoundError:
            return None

    def has(self, name: str) -> bool:
        try:
            with self._at(name) as (filesystem, path):
                return bool(os.stat(path) if self.is_local else filesystem.info(path))
        except FileNotFoundError:
            return False

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """For reading parts of a file."""
        try:
            with (
                self._at(name) as (filesystem, path),
                open(path, "rb") if self.is_local else filesystem.open(path, "rb", cache_type="none") as file,
            ):
                yield file
        except FileNotFoundError:
            raise damaged(name) from None

    def put(self, name: str, data: bytes) -> None:
        """Write atomically, over any old copy. Only for names that determine their content."""
        with self._at(name) as (filesystem, path):
            if self.is_local:
                write_atomically(Path(path), data)
            else:
                filesystem.pipe_file(path, data)

    def create(self, name: str, data: bytes) -> bool:
        """Write unless the name is taken, and say whether `data` is what is there. It must be unique."""
        with self._at(name) as (filesystem, path):
            try:
                if self.is_local:
                    write_atomically(Path(path), data, replace=False)
                else:
                    filesystem.pipe_file(path, data, mode="create")
            except OSError:
                # Servers differ in how they report a lost race, and a retried write loses to itself.
                if (found := self.get(name)) is None:
                    raise
                return found == data
        return True

    def names(self, folder: str) -> list[str]:
        """What lies directly in a folder, sorted, without hidden and temporary files."""
        try:
            with self._at(folder) as (filesystem, path):
                found = os.listdir(path) if self.is_local else filesystem.ls(path, detail=False)
        except FileNotFoundError:
            return []
        names = (entry.rstrip("/").rpartition("/")[2] for entry in found)
        return sorted(name for name in names if not name.startswith("."))

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every file below a folder, by its name in the store."""
        with self._at(folder) as (filesystem, path):
            found = (filesystem or connect(path)[0]).find(path, detail=True)
        return {folder + entry.removeprefix(path): info["size"] for entry, info in found.items()}

    def remove(self, name: str) -> None:
        try:
            with self._at(name) as (filesystem, path):
                (os.remove if self.is_local else filesystem.rm_file)(path)
        except FileNotFoundError:
            pass

    def read(self, name: str, kind: type[R]) -> R | None:
        data = self.get(name)
        return None if data is None else kind.unseal(data, name)

    def need(self, name: str, kind: type[R]) -> R:
        """A record that something else refers to."""
        if (record := self.read(name, kind)) is None:
            raise damaged(name)
        return record

    def read_all(self, names: list[str], kind: type[R]) -> list[R]:
        if self.is_local:
            return [self.need(name, kind) for name in names]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(lambda name: self.need(name, kind), names))

    def write(self, name: str, record: Record) -> None:
        self.put(name, record.sealed())

    def cached(self, name: str, kind: type[R], compute: Callable[[], R], *, force: bool = False) -> R:
        if force or (record := self.read(name, kind)) is None:
            record = compute()
            self.write(name, record)
        return record
