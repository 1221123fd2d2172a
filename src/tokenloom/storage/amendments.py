"""Files that are named by their digest, and what erasure does to them.

Manifests name shards and rejects, and never change. So a file from which text is erased keeps its name, and a record
beside it has the digests that it may have from then on.
"""

from tokenloom.records.base import Record, sha256
from tokenloom.storage.store import Store

FOLDER = "corpus/amendments"


class Amendment(Record):
    """The digests that a file may have since text was erased from it."""

    digests: tuple[str, ...]


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def record_of(name: str) -> str:
    """The name in the store of a file's amendment."""
    return f"{FOLDER}/{_stem(name)}.json"


def _amended_digests(store: Store, name: str) -> tuple[str, ...]:
    amendment = store.read(record_of(name), Amendment)
    return amendment.digests if amendment else ()


def matches(store: Store, name: str, data: bytes) -> bool:
    """Whether the data has the digest in the file's name, or one that an amendment allows."""
    digest = sha256(data)
    if digest.startswith(_stem(name)):
        return True
    return digest in _amended_digests(store, name)


def amend(store: Store, name: str, data: bytes) -> None:
    """Replaces a file's content, and records the new digest.

    The record comes first, and keeps the earlier digests, so that the file is sound wherever this stops.
    """
    digests = (*_amended_digests(store, name), sha256(data))
    store.write(record_of(name), Amendment(digests=digests))
    store.put(name, data)
