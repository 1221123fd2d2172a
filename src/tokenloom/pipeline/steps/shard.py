"""Drops duplicates and holds documents out. The workers index the new shards, and then settle each range of hashes."""

from collections.abc import Sequence

from tokenloom.corpus import duplicates
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.snapshot_builder import SnapshotBuilder, SnapshotDraft
from tokenloom.corpus.survey import Survey
from tokenloom.pipeline.run import ActiveRun
from tokenloom.pipeline.steps.ingest import Listing
from tokenloom.storage.store import Store

_BYTES_A_ROW = 100  # indexing a row takes as long as counting this much text


def _index(share: list[Sequence[duplicates.IndexedShard]], store: Store) -> None:
    for members in share:
        duplicates.write(store, members)


def _snapshot(run: ActiveRun, survey: Survey) -> Snapshot:
    store, executor = run.plan.store, run.executor
    draft = executor.call("find shards", SnapshotDraft, store, survey, force=run.plan.force)
    shares = executor.shares(draft.unindexed, lambda members: _BYTES_A_ROW * sum(it.rows for it in members))
    executor.map("index", _index, shares, store)
    assembly = SnapshotBuilder(draft)
    for settled in executor.stream(
        "deduplicate", duplicates.deduplicate, duplicates.ranges(draft.members), store, draft.index, draft.ranks
    ):
        assembly.add(settled)
    return executor.call("shard", assembly.store, store)


def shard(run: ActiveRun, listing: Listing | None) -> Snapshot | None:
    if listing is None:
        return None
    run.begin("shard")
    taken = listing.snapshot or _snapshot(run, listing.survey)
    run.journal.note(snapshots=(*run.journal.run.snapshots, taken.key))
    return taken
