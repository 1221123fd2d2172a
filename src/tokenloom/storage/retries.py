"""Trying again after a failure that may pass."""

import errno
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from tokenloom.errors import StorageError

T = TypeVar("T")
RETRY_SECONDS: tuple[float, ...] = (2, 5, 15)


def may_pass(error: object) -> bool:
    """Whether trying again can help. It cannot on a full or read-only disk."""
    if not isinstance(error, StorageError) or error.is_final:
        return False
    return getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EROFS)


def retried(function: Callable[[], T]) -> T:
    """Calls a function, and calls it again after a pause for each storage error that may pass."""
    for seconds in RETRY_SECONDS:
        try:
            return function()
        except StorageError as error:
            if not may_pass(error):
                raise
        time.sleep(seconds)
    try:
        return function()
    except StorageError as error:
        error.is_final = True  # a caller that tries again too would multiply the wait
        raise


def resumed(start: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Yields a stream's items. After a storage error it starts the stream again, and skips those already given.

    The stream must give the same items each time.
    """
    given = 0
    for seconds in (*RETRY_SECONDS, None):
        try:
            for item in islice(start(), given, None):
                yield item
                given += 1
            return
        except StorageError as error:
            if seconds is None or not may_pass(error):
                error.is_final = True
                raise
            time.sleep(seconds)
