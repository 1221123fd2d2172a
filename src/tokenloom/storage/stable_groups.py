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
    """Cuts the items into groups. The shares of a group's items add up to about 1, and to about 2 at most.

    An item's own name says whether a group ends with it, so one that comes or goes changes only the group around it.
    New items come last. The last group is still open, so it is cut wherever that lets cached work serve.
    """
    start = 0
    filled = 0.0
    for stop, item in enumerate(items, 1):
        share = share_of(item)
        filled += share
        if filled >= 2 or (filled >= 0.5 and _ends_group(name_of(item), share)):
            yield items[start:stop]
            start = stop
            filled = 0
    while start < len(items):
        longest_first = range(len(items), start, -1)
        stop = next((end for end in longest_first if is_cached(items[start:end])), len(items))
        yield items[start:stop]
        start = stop


def _ends_group(name: str, share: float) -> bool:
    """Draws lots by the hash of an item's name. The chance is twice the item's share."""
    hash_32_bits = int(key_of(name)[:8], 16)
    return hash_32_bits < 2 * share * 2**32
