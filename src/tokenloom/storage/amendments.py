"""Files that are named by their digest, and what erasure does to them.

Manifests name shards and rejects, and never change. So a file from which text is erased keeps its name, and a record
beside it has the digests that it may have from then on.
"""

from tokenloom.records.base import Record, sha256
from tokenloom.storage.store import Store

FOLDER = "corpus/amendments"


class Amendment(Record):
    digests: tuple[str, ...]


def _stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0]


def record_of(name: str) -> str:
    return f"{FOLDER}/{_stem(name)}.json"


def matches(store: Store, name: str, data: bytes) -> bool:
    if (digest := sha256(data)).startswith(_stem(name)):
        return True
    return digest in (store.read(record_of(name), Amendment) or Amendment(digests=())).digests


def amend(store: Store, name: str, data: bytes) -> None:
    """The record comes first, and keeps the earlier digests, so that the file is sound wherever this stops."""
    earlier = store.read(record_of(name), Amendment)
    store.write(record_of(name), Amendment(digests=(*(earlier.digests if earlier else ()), sha256(data))))
    store.put(name, data)
