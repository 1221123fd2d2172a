"""Cuts a list into groups that stay the same when a little of it changes, so that work cached by group stays useful."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tokenloom.records.base import key_of

T = TypeVar("T")


def stable_groups(
    items: Sequence[T],
    name_of: Callable[[T], str],
    share_of: Callable[[T], float],
    is_cached: Callable[[Sequence[T]], bool],
) -> Iterator[Sequence[T]]:
    """The shares of a group's items add up to about 1, and to about 2 at most.

    An item's own name says whether a group ends with it, so one that comes or goes changes only the group around it.
    New items come last. The last group is still open, so it is cut wherever that lets cached work serve.
    """
    start, filled = 0, 0.0
    for stop, item in enumerate(items, 1):
        filled += (share := share_of(item))
        if filled >= 2 or (filled >= 0.5 and int(key_of(name_of(item))[:8], 16) < 2 * share * 2**32):
            yield items[start:stop]
            start, filled = stop, 0
    while start < len(items):
        stop = next((it for it in range(len(items), start, -1) if is_cached(items[start:it])), len(items))
        yield items[start:stop]
        start = stop
