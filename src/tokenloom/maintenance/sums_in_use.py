"""Records which sums of count tables a run used, so that gc keeps them and the next run checks them.

Sums are named by their content, and not by a snapshot. So a run lists those that it used under its snapshot.
"""

from collections.abc import Iterable
from contextlib import suppress

from tokenloom.errors import DamageError
from tokenloom.records.base import Record, key_of
from tokenloom.storage.result_cache import folder_of
from tokenloom.storage.store import Store


class _SumsInUse(Record):
    names: tuple[str, ...] = ()


def _path_of(snapshot: str, domain: str) -> str:
    return f"{folder_of(snapshot)}/{key_of('sums', domain)}.json"


def write(store: Store, snapshot: str, domain: str, names: Iterable[str]) -> None:
    store.write(_path_of(snapshot, domain), _SumsInUse(names=tuple(names)))


def read(store: Store, snapshot: str, domain: str) -> tuple[str, ...]:
    with suppress(DamageError):  # the sums are then made again
        record = store.read(_path_of(snapshot, domain), _SumsInUse)
        if record:
            return record.names
    return ()
