"""Finds text that a version still holds and the latest run does not, whatever removed it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from tokenloom.corpus import snapshot
from tokenloom.corpus.changes import hashes_of, rows_by_shard
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError
from tokenloom.notices import TEXT_KEPT, Notice
from tokenloom.records.manifest import Manifest, Run
from tokenloom.registry import runs, versions
from tokenloom.reporting.wording import several
from tokenloom.storage.store import Store


def _documents_only_in(store: Store, old: Sequence[Snapshot], new: Sequence[Snapshot]) -> int:
    """Counts the documents that the old snapshots have and the new ones lack.

    Rows that both have are not read, so a corpus that only grew costs nothing.
    """
    present = rows_by_shard(new)
    old_hashes = []
    for shard, rows in rows_by_shard(old).items():
        only_old = rows & ~present.get(shard, np.False_)
        if only_old.any():
            old_hashes.append(hashes_of(store, shard, only_old))
    if not old_hashes:
        return 0
    # The same document may stand in another row now.
    wanted = np.unique(np.concatenate(old_hashes))
    is_present = np.zeros(len(wanted), bool)
    for shard, rows in present.items():
        hashes = hashes_of(store, shard, rows)
        places = np.minimum(np.searchsorted(wanted, hashes), len(wanted) - 1)
        is_present[places[wanted[places] == hashes]] = True
    return int((~is_present).sum())


def _bad_records(store: Store, snapshots: Sequence[Snapshot]) -> set[bytes]:
    names = {name for stored in snapshots for name in stored.corpus.rejects}
    return {line.rpartition(b'"record":')[2] for name in names for line in (store.get(name) or b"").splitlines()}


def _held_by(store: Store, keys: Sequence[str], latest: Sequence[str]) -> Iterator[str]:
    """Yields what only the snapshots with these `keys` hold, in words such as "3 documents"."""
    own = [snapshot.load(store, key) for key in keys]
    current = [snapshot.load(store, key) for key in latest]
    documents = _documents_only_in(store, own, current)
    if documents:
        yield several(documents, "document")
    records = _bad_records(store, own)
    if records:
        records -= _bad_records(store, current)
    if records:
        yield several(len(records), "bad record")


def warnings_about(store: Store, manifests: Sequence[Manifest], latest: Sequence[str] | None = None) -> list[Notice]:
    """Warns about the newest of a domain's versions that holds such text. `latest` are the last run's snapshots."""
    if latest is None:
        run = runs.last_to_read_sources(store, manifests[0].domain) if manifests else None
        latest = run.snapshots if run else ()
    for manifest in reversed(manifests):
        if not latest or set(manifest.snapshots) <= set(latest) or versions.why_no_text(store, manifest):
            continue
        with suppress(DamageError):  # `verify` reports that
            held = " and ".join(_held_by(store, manifest.snapshots, latest))
            if held:
                newer = versions.numbers(store, manifest.domain)[-1] - manifest.version
                message = (
                    f"{manifest.ref} keeps {held} that the latest run has removed or cleaned otherwise. To erase the "
                    "text of it and of all before it: "
                    f"tokenloom gc --domain {manifest.domain} --keep-text {newer} --delete"
                )
                return [Notice(TEXT_KEPT, message)]
    return []


def warnings_since(store: Store, previous: Run | None, latest: Sequence[str]) -> list[Notice]:
    """Warns about text that came and went with no new version, as a near-duplicate can.

    Only an earlier run holds such text.
    """
    if previous and previous.status == "unchanged" and not set(previous.snapshots) <= set(latest):
        with suppress(DamageError):  # gc has removed it
            held = " and ".join(_held_by(store, previous.snapshots, latest))
            if held:
                every_version = versions.numbers(store, previous.domain)[-1]
                message = (
                    f"The store keeps {held} that this run has removed or cleaned otherwise. To erase that text: "
                    f"tokenloom gc --domain {previous.domain} --keep-text {every_version} --delete"
                )
                return [Notice(TEXT_KEPT, message)]
    return []
