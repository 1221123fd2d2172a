"""Drops duplicates and holds documents out."""

from tokenloom.corpus import snapshot
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.execution.run import Run
from tokenloom.steps.ingesting import Listing


def shard(run: Run, listing: Listing | None) -> Snapshot | None:
    if listing is None:
        return None
    run.begin("shard")
    taken = listing.snapshot or run.executor.call("shard", snapshot.build, run.plan.store, listing.survey)
    run.journal.note(snapshots=(*run.journal.run.snapshots, taken.key))
    return taken
