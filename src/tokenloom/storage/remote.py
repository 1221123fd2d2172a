"""A store at any fsspec URL, such as a bucket."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO, Any

from tokenloom.errors import InputError, not_installed
from tokenloom.machine import TEMPORARY_SUFFIX

_S3_ATTEMPTS = 4
# On these, a small file appears whole or not at all, and "create if absent" is atomic. Others look, and then write.
ATOMIC = ("s3://", "s3a://", "gs://", "gcs://", "abfs://", "abfss://", "az://", "memory://")
_COMMITTING = ("s3://", "s3a://", "gs://", "gcs://")  # and these publish a large one only when they are told to
_WITHOUT_LISTINGS = ("http://", "https://", "sftp://", "ssh://")  # these have no such cache, and refuse the option


def _missing_package(package: str) -> InputError:
    install = "tokenloom-client[s3] @ git+URL#subdirectory=client"
    return not_installed("A store in a bucket", f"{package}, from the client's extra `s3`", install)


def connect(url: str, **options: Any) -> tuple[Any, str]:
    """The filesystem of a URL, and the path within it."""
    try:
        import fsspec
    except ModuleNotFoundError:
        raise _missing_package("fsspec") from None

    is_s3 = url.startswith(("s3://", "s3a://"))
    if is_s3:
        # s3fs tries again after throttling and lost connections, but not after a 500 or a 503. botocore does.
        retries = {"retries": {"mode": "standard", "total_max_attempts": _S3_ATTEMPTS}}
        options.setdefault("max_concurrency", 1)  # with more, s3fs asks for a file's size before each read
        options["config_kwargs"] = retries | options.get("config_kwargs", {})
    if "://" in url and not url.startswith(_WITHOUT_LISTINGS):
        options["use_listings_cache"] = False  # the cache would hide other writers
    try:
        filesystem, path = fsspec.url_to_fs(url, **options)
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and is_s3:
            raise _missing_package("s3fs") from None
        raise InputError(f"Cannot open {url.partition('://')[0]}:// addresses: {error}") from None
    if is_s3:
        filesystem.retries = 2  # for a body that breaks off; its usual five, on top of botocore's, would take minutes
    return filesystem, path


class RemoteBackend:
    """Reaches a store's files through fsspec."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._thread_local = threading.local()
        self._shared, self._root = connect(url)
        self.parallel_reads = 16 if self._shared.async_impl else 1

    @property
    def _filesystem(self) -> Any:
        """The filesystem for this thread, since a connection such as SFTP's serves only one."""
        if not (self._shared.async_impl or hasattr(self._thread_local, "filesystem")):
            self._thread_local.filesystem = connect(self._url)[0]
        return getattr(self._thread_local, "filesystem", self._shared)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def read(self, name: str) -> bytes:
        return bytes(self._filesystem.cat_file(self._path(name)))

    def size(self, name: str) -> int:
        return int(self._filesystem.info(self._path(name))["size"])

    def open(self, name: str) -> IO[bytes]:
        file: IO[bytes] = self._filesystem.open(self._path(name), "rb", cache_type="none")
        return file

    def write(self, name: str, data: bytes, *, replace: bool) -> None:
        if self._url.startswith(ATOMIC):
            self._filesystem.pipe_file(self._path(name), data, mode="overwrite" if replace else "create")
            return
        with self._renaming(name, replace=replace) as file:
            file.write(data)

    def writing(self, name: str) -> AbstractContextManager[IO[bytes]]:
        if self._url.startswith(_COMMITTING):
            return self._committing(name)
        return self._renaming(name, replace=True)

    def _make_folder(self, folder: str) -> None:
        """Makes a folder and its parents. Another writer may be making them too, which fails this one at any level."""
        for attempts_left in reversed(range(folder.count("/") + 1)):
            try:
                if not self._filesystem.isdir(folder):
                    self._filesystem.makedirs(folder, exist_ok=True)
                return
            except OSError:
                if not attempts_left:
                    raise

    @contextmanager
    def _renaming(self, name: str, *, replace: bool) -> Iterator[IO[bytes]]:
        """Writes under a hidden name, which no reader lists, and renames the file when it is complete."""
        filesystem = self._filesystem
        path = self._path(name)
        folder = path.rpartition("/")[0]
        self._make_folder(folder)
        temporary = f"{folder}/.{os.urandom(8).hex()}{TEMPORARY_SUFFIX}"
        try:
            with filesystem.open(temporary, "wb") as file:
                yield file
            if not replace and filesystem.exists(path):
                raise FileExistsError(path)
            filesystem.mv(temporary, path)
        except BaseException:
            with suppress(Exception):  # the first error is the one to report
                filesystem.rm_file(temporary)
            raise

    @contextmanager
    def _committing(self, name: str) -> Iterator[IO[bytes]]:
        """Uploads a file, and publishes it only when it is complete."""
        # Left to itself, a file that is closed by an exception publishes what it has.
        file = self._filesystem.open(self._path(name), "wb", autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            with suppress(Exception):  # the first error is the one to report
                file.discard()
            raise
        file.commit()

    def remove(self, name: str) -> None:
        self._filesystem.rm_file(self._path(name))

    def names(self, folder: str) -> list[str]:
        paths = self._filesystem.ls(self._path(folder), detail=False)
        return [path.rstrip("/").rpartition("/")[2] for path in paths]

    def sizes(self, folder: str) -> dict[str, int]:
        entries = self._filesystem.find(self._path(folder), detail=True)
        root = self._path("")
        # Some servers list an empty folder as if it were a file.
        return {path.removeprefix(root): info["size"] for path, info in entries.items() if info["type"] != "directory"}
