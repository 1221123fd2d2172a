"""What this machine offers: cores, memory, variables, a cache folder, and atomic files."""

import gc
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tokenloom.errors import InputError

TEMPORARY_SUFFIX = ".tmp"
OWN_GROUPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all above it, in both versions of Linux's interface."""
    if not OWN_GROUPS.exists():
        return
    for line in OWN_GROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            for folder in (Path(group), *Path(group).parents):
                yield CONTROL_GROUPS / controllers / folder.relative_to("/")


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """For each control group that sets a limit, the numbers in its files of these names."""
    for folder in _control_groups(controller):
        with suppress(OSError, ValueError):  # with no limit, a file is missing, or says "max" or -1
            numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
            if min(numbers) > 0:
                yield numbers


def cores() -> int:
    """Counts the cores that this process may run on, or as many as its container's CPU limit pays for."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else (os.cpu_count() or 1)
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([available, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_limit() -> int:
    """The bytes of memory that this process may use: all that is installed, or its container's limit."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([installed, *(limit for (limit,) in limits)])


@contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the garbage collector.

    This is for work that makes many objects and no garbage, where the collector takes a tenth of the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def release_memory() -> None:
    """Hands freed memory back. Allocators keep it for the thread that freed it, where it adds to a later peak."""
    import ctypes

    arrow = sys.modules.get("pyarrow")
    if arrow:
        arrow.default_memory_pool().release_unused()
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # only glibc has it
    if trim:
        trim(0)


def cache_folder() -> Path:
    """Tokenloom's cache on this machine: `TOKENLOOM_CACHE`, or else a folder in the user's cache."""
    chosen = os.environ.get("TOKENLOOM_CACHE")
    if chosen:
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tokenloom"


def expanded(path: str) -> str:
    """The path with each `${NAME}` replaced by that environment variable."""

    def value_of(reference: re.Match[str]) -> str:
        name = reference[1]
        if name not in os.environ:
            raise InputError(f"The path {path} needs the environment variable {name}.")
        return os.environ[name]

    return VARIABLE.sub(value_of, path)


@contextmanager
def writing_atomically(path: Path, *, replace: bool = True) -> Iterator[IO[bytes]]:
    """Opens a file that appears with all that is written, or not at all.

    Without `replace`, an existing file raises FileExistsError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if replace:
            os.replace(temporary, path)
        else:
            os.link(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, *, replace: bool = True) -> None:
    with writing_atomically(path, replace=replace) as file:
        file.write(data)
