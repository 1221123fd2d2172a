"""What the sources hold now, and what of it the store lacks."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Self

from tokenloom.config.sources import Clean, Source
from tokenloom.corpus import ingest, own_function, shards, snapshot
from tokenloom.corpus.listing import Files, SourceFile, listed_together
from tokenloom.corpus.reading import FileStats, Reader, check_source, empty_corpus
from tokenloom.records.base import Record, key_of
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store

VERSION = 1
# How many are looked through before a run.
_BATCHES = 20
_FILES = 50


def labels(sources: tuple[Source, ...]) -> list[str]:
    """A short, distinct name for each source."""
    short = [source.name or source.path.rstrip("/").rpartition("/")[2] for source in sources]
    long = [name if short.count(name) == 1 else source.path for name, source in zip(short, sources, strict=True)]
    return [name if long.count(name) == 1 else f"{name} #{number}" for number, name in enumerate(long, 1)]


class _Outcome(Record):
    snapshot: str


@dataclass(frozen=True)
class Survey:
    """The present files of some sources, with the settings that turn them into a snapshot."""

    sources: tuple[Source, ...]
    files: tuple[tuple[SourceFile, ...], ...]
    rules: Clean
    holdout: float
    shard_bytes: int

    @classmethod
    def take(cls, store: Store, sources: tuple[Source, ...], rules: Clean, holdout: float, shard_bytes: int) -> Self:
        """Lists the sources. A large file is cut into parts."""
        parts = tuple(
            tuple(part for file in listed for part in files.parts(file, 2 * shard_bytes))
            for files, listed in listed_together(sources, store.url)
        )
        return cls(sources, parts, rules, holdout, shard_bytes)

    @property
    def key(self) -> str:
        """A key of these files and settings."""
        folders = [ingest.receipts_folder(source, self.rules) for source in self.sources]
        settings = [(source.weight, source.max_errors) for source in self.sources]
        fingerprints = [[file.fingerprint for file in files] for files in self.files]
        return key_of(
            VERSION, folders, settings, labels(self.sources), fingerprints, self.holdout, self.rules.near_duplicates
        )

    def remember(self, store: Store, taken: snapshot.Snapshot) -> None:
        """Notes which snapshot these files gave, for `known_snapshot`."""
        ResultCache(store).write(_Outcome(snapshot=taken.key), self.key)

    def known_snapshot(self, store: Store) -> snapshot.Snapshot | None:
        """What a run made of just these files, unless the team's cleaning function would now do otherwise."""
        outcome = ResultCache(store).read(_Outcome, self.key)
        if not outcome:
            return None
        known = store.read(snapshot.path_of(outcome.snapshot), snapshot.Snapshot)
        if not known or own_function.changed_file(known.corpus.function_files, self.rules):
            return None
        return known

    def work(self, store: Store, *, force: bool, damaged: Collection[str] = ()) -> list[ingest.IngestBatch]:
        """The batches of files that must be ingested: those that the store lacks, or all with `force`.

        Files whose shards are `damaged` are read in their old batches, which gives the same shards again.
        """
        planned = []
        for source, files in zip(self.sources, self.files, strict=True):
            receipts = {} if force else ingest.read_receipts(store, source, self.rules)
            homes = ingest.homes_of(receipts)
            opened = Files(source)
            present = {file.fingerprint: file for file in files}
            new = [file for fingerprint, file in present.items() if fingerprint not in homes]
            planned += ingest.plan(opened, new, self.rules, self.shard_bytes)
            for name, receipt in receipts.items():
                paths = (*map(shards.path_of, receipt.shards), receipt.rejects or "")
                if not any(path in damaged for path in paths):
                    continue
                batch = []
                for account in receipt.files:
                    if account.fingerprint in present and homes[account.fingerprint] == name:
                        batch.append(present[account.fingerprint])
                if batch:
                    planned.append(
                        ingest.IngestBatch(source, opened.access, self.rules, tuple(batch), self.shard_bytes)
                    )
        return planned


def _has_text(work: ingest.IngestBatch, file: SourceFile, accounts: list[FileStats]) -> bool:
    """Whether a file gives a document, or may well. If not, its account is added."""
    if file.byte_range and file.byte_range.start:  # only the run knows its line numbers
        return True
    reader = Reader(work.source, work.rules)
    batches = Files(work.source, work.access).read(file)
    # What a condition or a sample keeps may lie far down, and the run searches on all its workers.
    is_thinned = bool(work.source.where or work.source.sample)
    most_batches = _BATCHES if is_thinned else None
    if next(reader.read(islice(batches, most_batches)), None) or next(batches, None):
        return True
    accounts.append(reader.account(file))
    return is_thinned and len(accounts) >= _FILES


def peek(work: list[ingest.IngestBatch], *, is_all: bool) -> None:
    """Reads the start of each source, to meet a wrong field or encoding, or an empty corpus, at once."""
    has_text = False
    accounts: list[FileStats] = []
    for source, batches in groupby(work, lambda batch: batch.source):
        source_accounts: list[FileStats] = []
        if any(_has_text(batch, file, source_accounts) for batch in batches for file in batch.files):
            has_text = True
        elif is_all:
            check_source(source, source_accounts)
        accounts += source_accounts
    if is_all and not has_text:
        raise empty_corpus(dict.fromkeys(batch.source.path for batch in work), accounts)
