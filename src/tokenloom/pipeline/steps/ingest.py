"""Reads and cleans the files that the store lacks."""

from tokenloom.corpus import ingest as ingestion
from tokenloom.corpus.ingest import IngestBatch
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.errors import StorageError
from tokenloom.pipeline.line_numbers import numbered
from tokenloom.pipeline.plan import TextPlan
from tokenloom.pipeline.results import Listing, Listings
from tokenloom.pipeline.run import Services, Workspace, log
from tokenloom.reporting import wording
from tokenloom.storage.store import Store

_ATTEMPTS = 3
_BYTES_TO_OPEN = 4000  # opening a file takes as long as reading this much of it


def read_files(share: list[IngestBatch], store: Store) -> list[str]:
    """Returns the names of the files that changed while they were read."""
    changed = []
    for batch in share:
        name = ingestion.ingest(store, batch)
        if name:
            changed.append(name)
    return changed


def _known_snapshot(survey: Survey, workspace: Workspace) -> Snapshot | None:
    is_damaged = any(name.startswith("corpus/") for name in workspace.repair.damaged)
    if workspace.force or is_damaged:
        return None
    return survey.known_snapshot(workspace.store)


def _read_new_files(survey: Survey, services: Services) -> list[str]:
    """Reads the files that the store lacks. Returns the names of those that changed meanwhile."""
    workspace = services.workspace
    executor = services.executor
    batches = survey.work(workspace.store, force=workspace.force, damaged=workspace.repair.damaged)
    size = sum(batch.size for batch in batches)
    services.begin("ingest", size)
    batches = numbered(executor, batches, zip(survey.sources, survey.files, strict=True))
    shares = executor.shares(batches, lambda batch: batch.size + _BYTES_TO_OPEN * len(batch.files))
    changed = [name for names in executor.map(read_files, shares, workspace.store) for name in names]
    names_read = {file.name for batch in batches for file in batch.files}
    services.journal.add_work(files_read=len(names_read), bytes_read=size)
    return changed


def _ingest(survey: Survey, services: Services) -> Listing:
    """Brings a survey's files into the store. If a file changes meanwhile, the sources are listed again."""
    store = services.workspace.store
    for _ in range(_ATTEMPTS):
        known = _known_snapshot(survey, services.workspace)
        if known:
            return Listing(survey, known)
        changed = _read_new_files(survey, services)
        if not changed:
            return Listing(survey, None)
        survey = Survey.take(store, survey.sources, survey.rules, survey.holdout, survey.shard_bytes)
    error = StorageError(
        f"{changed[0]} changed each of the {_ATTEMPTS} times it was read. Run again once it is complete."
    )
    error.is_final = True
    raise error


def ingest(text: TextPlan, services: Services) -> Listings:
    """Brings the files of the training and evaluation sources into the store, as cleaned shards."""
    services.begin("ingest")
    training = _ingest(text.training, services) if text.training else None
    evaluation = _ingest(text.evaluation, services) if text.evaluation else None
    surveys = [listing.survey for listing in (training, evaluation) if listing]
    listed = {file.name for survey in surveys for files in survey.files for file in files}
    work = services.journal.run.work
    log.info(
        "Found %s, of which %s had to be read (%s).",
        wording.several(len(listed), "file"),
        f"{work.files_read:,}",
        wording.size(work.bytes_read),
    )
    return Listings(training, evaluation)
