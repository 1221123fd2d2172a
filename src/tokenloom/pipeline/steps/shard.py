"""Drops duplicates and holds documents out. The workers index the new shards, and then settle each range of hashes."""

from collections.abc import Sequence

from tokenloom.corpus import duplicates, near_duplicates
from tokenloom.corpus.index_files import IndexedShard
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.snapshot_builder import SnapshotBuilder, SnapshotDraft
from tokenloom.corpus.survey import Survey
from tokenloom.pipeline.results import Corpora, Listing, Listings
from tokenloom.pipeline.run import Services, log
from tokenloom.reporting import wording
from tokenloom.storage.store import Store

_BYTES_A_ROW = 100  # indexing a row takes as long as counting this much text


def index_shards(share: list[Sequence[IndexedShard]], store: Store) -> None:
    for members in share:
        duplicates.write(store, members)


def index_signatures(share: list[Sequence[IndexedShard]], store: Store) -> None:
    for members in share:
        near_duplicates.write(store, members)


def _size(members: Sequence[IndexedShard]) -> int:
    return _BYTES_A_ROW * sum(member.rows for member in members)


def _build(survey: Survey, services: Services) -> Snapshot:
    """Indexes the new shards, chooses among the copies of each document, and stores the snapshot."""
    store = services.workspace.store
    executor = services.executor
    draft = SnapshotDraft(store, survey, force=services.workspace.force)
    executor.map(index_shards, executor.shares(draft.unindexed, _size), store)
    executor.map(index_signatures, executor.shares(draft.unsigned, _size), store)
    builder = SnapshotBuilder(draft)
    near_ranges = near_duplicates.ranges(draft.members) if draft.near_index else []
    near_copies = executor.stream(
        near_duplicates.find_near_duplicates, near_ranges, store, draft.near_index, draft.ranks
    )
    for copies in near_copies:
        builder.give_way(copies)
    ranges = duplicates.ranges(draft.members)
    for settled in executor.stream(duplicates.deduplicate, ranges, store, draft.index, draft.ranks):
        builder.add(settled)
    return builder.store(store)


def _snapshot(listing: Listing | None, services: Services) -> Snapshot | None:
    if listing is None:
        return None
    return listing.snapshot or _build(listing.survey, services)


def _summary(snapshot: Snapshot) -> str:
    corpus = snapshot.corpus
    return (
        f"kept {corpus.documents:,} of {wording.several(corpus.read, 'document')} ({wording.size(corpus.bytes)}), "
        f"and held {corpus.held_out:,} of those out. Dropped: {wording.tally(corpus.dropped) or 'none'}."
    )


def shard(listings: Listings, services: Services) -> Corpora:
    """Makes a snapshot of each listing: its documents without duplicates, and with some held out."""
    services.begin("shard")
    corpora = Corpora(_snapshot(listings.training, services), _snapshot(listings.evaluation, services))
    labelled = {"Corpus": corpora.training, "Evaluation sources": corpora.evaluation}
    services.journal.note(snapshots=tuple(snapshot.key for snapshot in labelled.values() if snapshot))
    for label, snapshot in labelled.items():
        if snapshot:
            log.info("%s: %s", label, _summary(snapshot))
            services.warn(snapshot.corpus.notices)
    return corpora
