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
_BATCHES, _FILES = 20, 50  # that are looked through before a run


def labels(sources: tuple[Source, ...]) -> list[str]:
    """A short, distinct name for each source."""
    short = [source.name or source.path.rstrip("/").rpartition("/")[2] for source in sources]
    long = [name if short.count(name) == 1 else source.path for name, source in zip(short, sources, strict=True)]
    return [name if long.count(name) == 1 else f"{name} #{at}" for at, name in enumerate(long, 1)]


class _Outcome(Record):
    snapshot: str


@dataclass(frozen=True)
class Survey:
    sources: tuple[Source, ...]
    files: tuple[tuple[SourceFile, ...], ...]
    rules: Clean
    holdout: float
    shard_bytes: int

    @classmethod
    def take(cls, store: Store, sources: tuple[Source, ...], rules: Clean, holdout: float, shard_bytes: int) -> Self:
        parts = tuple(
            tuple(part for file in listed for part in files.parts(file, 2 * shard_bytes))
            for files, listed in listed_together(sources, store.url)
        )
        return cls(sources, parts, rules, holdout, shard_bytes)

    @property
    def key(self) -> str:
        """Of these files and settings."""
        folders = [ingest.receipts_folder(source, self.rules) for source in self.sources]
        settings = [(source.weight, source.max_errors) for source in self.sources]
        prints = [[file.fingerprint for file in files] for files in self.files]
        return key_of(
            VERSION, folders, settings, labels(self.sources), prints, self.holdout, self.rules.near_duplicates
        )

    def remember(self, store: Store, taken: snapshot.Snapshot) -> None:
        ResultCache(store).write(_Outcome(snapshot=taken.key), self.key)

    def known_snapshot(self, store: Store) -> snapshot.Snapshot | None:
        """What a run made of just these files, unless the team's cleaning function would now do otherwise."""
        outcome = ResultCache(store).read(_Outcome, self.key)
        taken = outcome and store.read(snapshot.path_of(outcome.snapshot), snapshot.Snapshot)
        return None if not taken or own_function.changed_file(taken.corpus.function_files, self.rules) else taken

    def work(self, store: Store, *, force: bool, damaged: Collection[str] = ()) -> list[ingest.IngestBatch]:
        """Files whose shards are `damaged` are read in their old batches, which gives the same shards again."""
        planned = []
        for source, files in zip(self.sources, self.files, strict=True):
            receipts = {} if force else ingest.read_receipts(store, source, self.rules)
            homes = ingest.homes_of(receipts)
            opened, present = Files(source), {file.fingerprint: file for file in files}
            planned += ingest.plan(
                opened, [it for mark, it in present.items() if mark not in homes], self.rules, self.shard_bytes
            )
            for name, receipt in receipts.items():
                if any(path in damaged for path in (*map(shards.path_of, receipt.shards), receipt.rejects or "")):
                    marks = (account.fingerprint for account in receipt.files)
                    if batch := tuple(present[mark] for mark in marks if mark in present and homes[mark] == name):
                        planned.append(ingest.IngestBatch(source, opened.access, self.rules, batch, self.shard_bytes))
        return planned


def _has_text(each: ingest.IngestBatch, file: SourceFile, accounts: list[FileStats]) -> bool:
    """Whether a file gives a document, or may well. If not, its account is added."""
    if file.byte_range and file.byte_range.start:  # only the run knows its line numbers
        return True
    reader, batches = Reader(each.source, each.rules), Files(each.source, each.access).read(file)
    # What a condition or a sample keeps may lie far down, and the run searches on all its workers.
    is_thinned = each.source.where or each.source.sample
    if next(reader.read(islice(batches, _BATCHES if is_thinned else None)), None) or next(batches, None):
        return True
    accounts.append(reader.account(file))
    return bool(is_thinned) and len(accounts) >= _FILES


def peek(work: list[ingest.IngestBatch], *, is_all: bool) -> None:
    """Reads the start of each source, to meet a wrong field or encoding, or an empty corpus, at once."""
    found, accounts = False, list[FileStats]()
    for source, batches in groupby(work, lambda each: each.source):
        own: list[FileStats] = []
        if any(_has_text(batch, file, own) for batch in batches for file in batch.files):
            found = True
        elif is_all:
            check_source(source, own)
        accounts += own
    if is_all and not found:
        raise empty_corpus(dict.fromkeys(each.source.path for each in work), accounts)
