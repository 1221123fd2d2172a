"""A store at any fsspec URL, such as a bucket."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from tokenloom.errors import InputError, not_installed

_S3_ATTEMPTS = 4
_WITHOUT_LISTINGS = ("http://", "https://", "sftp://", "ssh://")  # these have no such cache, and refuse the option


def _lacking(package: str) -> InputError:
    install = "tokenloom-client[s3] @ git+URL#subdirectory=client"
    return not_installed("A store in a bucket", f"{package}, from the client's extra `s3`", install)


def connect(url: str, **options: Any) -> tuple[Any, str]:
    """The filesystem of a URL, and the path within it."""
    try:
        import fsspec
    except ModuleNotFoundError:
        raise _lacking("fsspec") from None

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
            raise _lacking("s3fs") from None
        raise InputError(f"Cannot open {url.partition('://')[0]}:// addresses: {error}") from None
    if is_s3:
        filesystem.retries = 2  # for a body that breaks off; its usual five, on top of botocore's, would take minutes
    return filesystem, path


class RemoteBackend:
    parallel_reads = 16

    def __init__(self, url: str) -> None:
        self._filesystem, self._root = connect(url)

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
        self._filesystem.pipe_file(self._path(name), data, mode="overwrite" if replace else "create")

    @contextmanager
    def writing(self, name: str) -> Iterator[IO[bytes]]:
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
        return [path.rstrip("/").rpartition("/")[2] for path in self._filesystem.ls(self._path(folder), detail=False)]

    def sizes(self, folder: str) -> dict[str, int]:
        found = self._filesystem.find(self._path(folder), detail=True)
        return {path.removeprefix(self._path("")): info["size"] for path, info in found.items()}
