"""Drops duplicates and holds documents out. The workers index the new shards, and then settle each range of hashes."""

from collections.abc import Sequence

from tokenloom.corpus import index
from tokenloom.corpus.assembly import Assembly, Draft
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.execution.run import Run
from tokenloom.steps.ingesting import Listing
from tokenloom.storage.store import Store

_BYTES_A_ROW = 100  # indexing a row takes as long as counting this much text


def _index(share: list[Sequence[index.Member]], store: Store) -> None:
    for members in share:
        index.write(store, members)


def _snapshot(run: Run, survey: Survey) -> Snapshot:
    store, executor = run.plan.store, run.executor
    draft = executor.call("find shards", Draft, store, survey, force=run.plan.force)
    shares = executor.shares(draft.unindexed, lambda members: _BYTES_A_ROW * sum(it.rows for it in members))
    executor.map("index", _index, shares, store)
    assembly = Assembly(draft)
    for settled in executor.stream(
        "deduplicate", index.settle, index.ranges(draft.members), store, draft.index, draft.ranks
    ):
        assembly.add(settled)
    return executor.call("shard", assembly.store, store)


def shard(run: Run, listing: Listing | None) -> Snapshot | None:
    if listing is None:
        return None
    run.begin("shard")
    taken = listing.snapshot or _snapshot(run, listing.survey)
    run.journal.note(snapshots=(*run.journal.run.snapshots, taken.key))
    return taken
