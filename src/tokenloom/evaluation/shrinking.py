"""How large a corpus and its sources are, beside production's."""

from collections.abc import Sequence
from typing import NamedTuple

from tokenloom.corpus import snapshot
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.readers import file_names
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.store import Store
from tokenloom.storage.summaries import SourceSummary


class SizeChange(NamedTuple):
    what: str
    before: int
    now: int


def _bytes_of_files(store: Store, corpus: Snapshot) -> list[int]:
    """For each source, of the files that would be read today."""
    sizes = {
        account.fingerprint: account.size for name in corpus.receipts for account in store.need(name, Receipt).files
    }
    totals = []
    for files in corpus.files:
        about = file_names.about_data_sets(set(files.values()))
        read = (
            mark for mark, name in files.items() if name not in about and not file_names.is_clutter(name.split("/")[-1])
        )
        totals.append(sum(sizes.get(mark, 0) for mark in read))
    return totals


def _earlier_place(source: SourceSummary, earlier: Sequence[SourceSummary]) -> int | None:
    """A source is still the same one if it moved and kept its name, or the other way round."""
    likeness = [(other.path == source.path, other.name == source.name) for other in earlier]
    best = max(likeness, default=(False, False))
    return likeness.index(best) if any(best) else None


def size_changes(store: Store, production: Manifest, corpus: Snapshot) -> list[SizeChange]:
    """Of the kept text; but across an upgrade of the files, since other readers keep other text of the same files."""
    before, now = ([source.bytes for source in sources] for sources in (production.sources, corpus.sources))
    of_what = ""
    if any(source.readers != corpus.sources[0].readers for source in production.sources):
        try:
            before = _bytes_of_files(store, snapshot.load(store, production.snapshots[0]))
            now, of_what = _bytes_of_files(store, corpus), "the files of "
        except DamageError:  # its text was erased
            return []
    changes = [SizeChange(f"{of_what}the corpus", sum(before), sum(now))]
    for source, size in zip(corpus.sources, now, strict=True):
        place = _earlier_place(source, production.sources)
        if place is not None:
            changes.append(SizeChange(f"{of_what}the source {source.name}", before[place], size))
    return [change for change in changes if change.before]
