"""Ingest and shard."""

from tokenloom.tasks.engine import Parcel, step
from tokenloom.tasks.run import Run

from tokenloom.corpus import ingest, snapshot
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.errors import StorageError
from tokenloom.execution.plan import Plan
from tokenloom.storage.store import Store

_ATTEMPTS = 3


class Listing:
    """Not a dataclass, which Prefect would search file by file."""

    def __init__(self, plan: Plan, for_evaluation: bool) -> None:
        self.survey: Survey = plan.survey(for_evaluation=for_evaluation)
        is_stored = plan.is_stored(self.survey)
        self.snapshot = snapshot.load(plan.store, self.survey.key) if is_stored else None
        self.work = [] if is_stored else self.survey.work(plan.store, force=plan.force)


@step("list sources")
def _list(plan: Plan, for_evaluation: bool) -> Listing:
    return Listing(plan, for_evaluation)


@step("ingest", "ingest {number}")
def _ingest(number: int, share: Parcel[ingest.Work], store: Store) -> list[str]:
    return [changed for work in share.items if (changed := ingest.ingest(store, work))]


@step("shard")
def _shard(plan: Plan, listing: Listing) -> Snapshot:
    return snapshot.build(plan.store, listing.survey)


def ingest_sources(run: Run, *, for_evaluation: bool = False) -> Listing | None:
    """Reads the files that the store lacks. If one changes meanwhile, the sources are listed again."""
    if not run.plan.sources(for_evaluation=for_evaluation):
        return None
    for _ in range(_ATTEMPTS):
        run.begin("ingest")
        listing = _list(run.plan, for_evaluation)
        size = sum(work.size for work in listing.work)
        run.begin("ingest", size)
        run.add_work(files_read=len({file.name for work in listing.work for file in work.files}), bytes_read=size)
        shares = run.engine.shares(listing.work, lambda work: work.size + 4000 * len(work.files))
        if not (changed := [name for names in run.engine.map(_ingest, shares, store=run.plan.store) for name in names]):
            return listing
    raise StorageError(
        f"{changed[0]} changed each of the {_ATTEMPTS} times it was read. Run again once it is complete."
    )


def shard(run: Run, listing: Listing | None) -> Snapshot | None:
    """Drops duplicates and holds documents out."""
    if listing is None:
        return None
    run.begin("shard")
    taken = listing.snapshot or _shard(run.plan, listing)
    run.journal.note(snapshots=(*run.journal.run.snapshots, taken.key))
    return taken
