"""Reads and cleans the files that the store lacks."""

from tokenloom.corpus import ingest as ingestion
from tokenloom.corpus import snapshot
from tokenloom.corpus.ingest import IngestBatch
from tokenloom.errors import StorageError
from tokenloom.pipeline.line_numbers import numbered
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.run import ActiveRun
from tokenloom.storage.store import Store

_ATTEMPTS = 3
_BYTES_TO_OPEN = 4000  # opening a file takes as long as reading this much of it


class Listing:
    """The sources' files, with their snapshot if the store has it, and else the work to do.

    It is no dataclass, because Prefect would search one file by file.
    """

    def __init__(self, plan: Plan, for_evaluation: bool) -> None:
        self.survey = plan.survey(for_evaluation=for_evaluation)
        is_stored = plan.is_stored(self.survey)
        self.snapshot = snapshot.load(plan.store, self.survey.key) if is_stored else None
        self.work = [] if is_stored else self.survey.work(plan.store, force=plan.force, damaged=plan.repair.damaged)


def _ingest(share: list[IngestBatch], store: Store) -> list[str]:
    """Returns the names of the files that changed while they were read."""
    return [changed for work in share if (changed := ingestion.ingest(store, work))]


def ingest(run: ActiveRun, *, for_evaluation: bool = False) -> Listing | None:
    """If a file changes meanwhile, the sources are listed again."""
    plan, executor = run.plan, run.executor
    if not plan.sources(for_evaluation=for_evaluation):
        return None
    for _ in range(_ATTEMPTS):
        run.begin("ingest")
        listing = executor.call("list sources", Listing, plan, for_evaluation)
        size = sum(work.size for work in listing.work)
        run.begin("ingest", size)
        run.add_work(files_read=len({file.name for work in listing.work for file in work.files}), bytes_read=size)
        planned = numbered(executor, listing.work, zip(listing.survey.sources, listing.survey.files, strict=True))
        shares = executor.shares(planned, lambda work: work.size + _BYTES_TO_OPEN * len(work.files))
        changed = [name for names in executor.map("ingest", _ingest, shares, plan.store) for name in names]
        if not changed:
            return listing
    raise StorageError(
        f"{changed[0]} changed each of the {_ATTEMPTS} times it was read. Run again once it is complete."
    )
