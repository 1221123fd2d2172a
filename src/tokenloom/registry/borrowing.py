"""Cache files that are named by their content, and not by a snapshot: sums of counts, and measurements.

A run notes those that it used under its snapshot, so that gc keeps them and the next run checks them.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, get_args

from tokenloom.errors import DamageError
from tokenloom.storage.records import Record, key_of
from tokenloom.storage.store import Store

Kind = Literal["sums", "measurements"]


class _Note(Record):
    names: tuple[str, ...] = ()


def _path_of(snapshot: str, domain: str, kind: Kind) -> str:
    return f"results/{snapshot}/{key_of(kind, domain)}.json"


def note(store: Store, snapshot: str, domain: str, kind: Kind, names: Iterable[str]) -> None:
    store.write(_path_of(snapshot, domain, kind), _Note(names=tuple(names)))


def noted(store: Store, snapshot: str, domain: str, *kinds: Kind) -> set[str]:
    """Of all kinds, unless some are given."""
    names: set[str] = set()
    for kind in kinds or get_args(Kind):
        with suppress(DamageError):  # the files are then made again
            names.update((store.read(_path_of(snapshot, domain, kind), _Note) or _Note()).names)
    return names
