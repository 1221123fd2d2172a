"""Which files of a store are Tokenloom's, and which of them a version refers to."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from tokenloom.corpus import index_files, shards
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError
from tokenloom.records.manifest import Manifest
from tokenloom.registry import artifacts
from tokenloom.storage.store import Store

# Each comes before those that its files refer to.
CACHES = (
    *("corpus/snapshots", "results", "corpus/receipts", "corpus/shards", "corpus/rejects", "corpus/amendments"),
    *(index_files.FOLDER, "counts"),
)
# A store may share its folder with other things, which are none of our business.
_OURS = re.compile(
    r"(corpus/(snapshots|shards|rejects|amendments|index)/KEY\.\w+|(corpus/receipts|results)/(KEY|none)/KEY\.json"
    r"|counts/(KEY-[0-9a-f]{16}|sum-KEY)\.parquet|artifacts/KEY/[^/]+"
    r"|domains/[^/]+/((versions|aliases|runs|specs|withdrawn|uses)/[^/]+|erasure\.json)"
    r"|.*/\.[0-9a-f]{16}\.tmp)".replace("KEY", "[0-9a-f]{32}")
)


def sizes(store: Store, *folders: str) -> dict[str, int]:
    return {name: size for folder in folders for name, size in store.sizes(folder).items() if _OURS.fullmatch(name)}


def artifact_files(manifest: Manifest) -> dict[str, str]:
    """With the digest of each."""
    kept = [manifest.artifact, *(named.artifact for named in manifest.kept_with_it)]
    return {artifacts.path_of(it, name): digest for it in kept for name, digest in it.files.items()}


def receipts_of(store: Store, taken: Snapshot, known: Mapping[str, Receipt] | None = None) -> dict[str, Receipt]:
    """Those that are sound. A receipt only saves reading files again, so a version is whole without it."""
    found = {}
    for name in taken.receipts:
        with suppress(DamageError):
            found[name] = (known or {}).get(name) or store.need(name, Receipt)
    return found


def corpus_files(taken: Snapshot, receipts: dict[str, Receipt]) -> Iterator[str]:
    for name, receipt in receipts.items():
        yield name
        yield from map(shards.path_of, receipt.shards)
        yield from filter(None, [receipt.rejects])
    yield from (shards.path_of(part.shard) for part in (*taken.parts, *taken.near_copies))
    yield from taken.corpus.rejects
