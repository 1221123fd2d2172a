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
    "corpus/snapshots",
    "results",
    "corpus/receipts",
    "corpus/shards",
    "corpus/rejects",
    "corpus/amendments",
    index_files.FOLDER,
    "counts",
)
# A store may share its folder with other things, which are none of our business.
_OURS = re.compile(
    r"(corpus/(snapshots|shards|rejects|amendments|index)/KEY\.\w+|(corpus/receipts|results)/(KEY|none)/KEY\.json"
    r"|counts/(KEY-[0-9a-f]{16}|sum-KEY)\.parquet|artifacts/KEY/[^/]+"
    r"|domains/[^/]+/((versions|aliases|runs|specs|withdrawn|uses)/[^/]+|erasure\.json)"
    r"|.*/\.[0-9a-f]{16}\.tmp)".replace("KEY", "[0-9a-f]{32}")
)


def sizes(store: Store, *folders: str) -> dict[str, int]:
    """The size of each of Tokenloom's files in these folders, by its name."""
    return {name: size for folder in folders for name, size in store.sizes(folder).items() if _OURS.fullmatch(name)}


def artifact_files(manifest: Manifest) -> dict[str, str]:
    """The files of a version's tokenizer, base and baselines, with the digest of each."""
    kept = [manifest.artifact, *(named.artifact for named in manifest.kept_with_it)]
    return {artifacts.path_of(artifact, name): digest for artifact in kept for name, digest in artifact.files.items()}


def receipts_of(store: Store, snapshot: Snapshot, known: Mapping[str, Receipt] | None = None) -> dict[str, Receipt]:
    """Reads those receipts of a snapshot that are sound. Any that are `known` are not read again.

    A receipt only saves reading files again, so a version is whole without it.
    """
    receipts = {}
    for name in snapshot.receipts:
        with suppress(DamageError):
            receipts[name] = (known or {}).get(name) or store.need(name, Receipt)
    return receipts


def corpus_files(snapshot: Snapshot, receipts: dict[str, Receipt]) -> Iterator[str]:
    """Yields the names of a snapshot's receipts, shards and rejects. A name may come more than once."""
    for name, receipt in receipts.items():
        yield name
        yield from map(shards.path_of, receipt.shards)
        if receipt.rejects:
            yield receipt.rejects
    yield from (shards.path_of(part.shard) for part in (*snapshot.parts, *snapshot.near_copies))
    yield from snapshot.corpus.rejects
