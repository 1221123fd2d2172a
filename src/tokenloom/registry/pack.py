"""A copy of a domain's finished records in one file, so that a page costs a remote store few requests.

It is only a cache: a reader still lists the folders, and fetches whatever the pack lacks.
"""

import gzip
import zlib
from contextlib import suppress

from tokenloom.errors import StorageError
from tokenloom.registry import versions
from tokenloom.storage.backends import RUNNING
from tokenloom.storage.store import Store

NEWEST = 1000  # of each kind


def _path(domain: str) -> str:
    return versions.folder_of(domain, "pack.gz")


def read(store: Store, domain: str) -> dict[str, bytes]:
    """Reads the packed records, by name. A pack that is missing or damaged gives none.

    Its lines are a name and a record in turn.
    """
    if store.is_local:
        return {}
    with suppress(zlib.error, EOFError, ValueError, gzip.BadGzipFile):
        lines = gzip.decompress(store.get(_path(domain)) or b"").splitlines()
        return dict(zip(map(bytes.decode, lines[::2]), lines[1::2], strict=True))
    return {}


def _newest_records(store: Store, domain: str) -> list[str]:
    """The names of the records that belong in the pack."""
    folder = versions.folder_of(domain, "runs")
    names = [f"{folder}/{name}" for name in store.names(folder)[-NEWEST:]]
    for kind in ("versions", "aliases", "withdrawn"):
        folder = versions.folder_of(domain, kind)
        names += [f"{folder}/{number}.json" for number in versions.numbers(store, domain, kind)[-NEWEST:]]
    return names


def update(store: Store, domain: str, *, afresh: bool = False) -> None:
    """Brings a remote store's pack up to date. With `afresh`, nothing is taken from the old pack."""
    if store.is_local:
        return
    if afresh:
        store.remove(_path(domain))
    with suppress(StorageError):
        packed = read(store, domain)
        names = _newest_records(store, domain)
        lacking = [name for name in names if name not in packed]
        for name, data in zip(lacking, store.each(store.get, lacking), strict=True):
            # The record of a running run will change, and a line break would spoil the pack's format.
            if data and RUNNING not in data and b"\n" not in data:
                packed[name] = data
        lines = [b"%s\n%s\n" % (name.encode(), packed[name]) for name in names if name in packed]
        if lines:
            store.put(_path(domain), gzip.compress(b"".join(lines), 1))


def opened(store: Store, domain: str) -> Store:
    """The store for one look at a domain, with the pack's records at hand."""
    look = store.caching("look")
    look.preload(read(look, domain))
    return look
