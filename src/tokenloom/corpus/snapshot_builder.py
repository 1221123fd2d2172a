"""Makes a snapshot: finds the present files' shards, and takes in their documents, a range of hashes at a time."""

import base64
import hashlib
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus import duplicates, index_files, ingest, near_duplicates, snapshot
from tokenloom.corpus.index_files import IndexedShard
from tokenloom.corpus.owners import NOBODY
from tokenloom.corpus.reading import FileStats, check_owners, check_source, empty_corpus, read_stats_of
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.corpus.survey import Survey, labels
from tokenloom.errors import StorageError
from tokenloom.records.base import key_of
from tokenloom.records.metrics import Corpus, SourceSummary
from tokenloom.storage.store import Store

_LISTED_FILES = 100


@dataclass(frozen=True)
class _StoredSource:
    """What the store holds of one source's present files."""

    accounts: list[FileStats]
    receipts: dict[str, ingest.Receipt]
    members: list[IndexedShard]  # the oldest first

    @property
    def files(self) -> dict[str, str]:
        return {account.fingerprint: account.name for account in self.accounts}


def _documents(account: FileStats) -> int:
    return account.read - sum(account.dropped.values())


def _members_of(receipt: ingest.Receipt, live: dict[int, FileStats]) -> list[IndexedShard]:
    """A receipt's shards, unless they hold no document of the `live` files, which are given by their places in it."""
    rows = sum(map(_documents, live.values()))
    if not rows:
        return []
    gone = tuple(place for place in range(len(receipt.files)) if place not in live)
    count = len(receipt.shards)
    return [
        IndexedShard(shard=shard, gone=gone, rows=rows // count, signed=receipt.signed // count)
        for shard in receipt.shards
    ]


def _gather(store: Store, survey: Survey, number: int) -> _StoredSource:
    """Finds the receipts and shards of one source's present files."""
    source = survey.sources[number]
    wanted = {file.fingerprint for file in survey.files[number]}
    receipts = ingest.read_receipts(store, source, survey.rules)
    homes = ingest.homes_of(receipts)
    if not wanted <= homes.keys():
        if survey.rules.function:
            raise StorageError(
                f"A file that {survey.rules.function} reads has changed during the run, or is not the same on every "
                "worker. Make them alike, and run again."
            )
        raise StorageError(f"Shards of {source.path} vanished from the store during the run. Run again.")
    accounts: list[FileStats] = []
    used = {}
    members = []
    for name, receipt in receipts.items():
        live = {}
        for place, account in enumerate(receipt.files):
            if account.fingerprint in wanted and homes[account.fingerprint] == name:
                live[place] = account
        if live:
            used[name] = receipt
            accounts += live.values()
            members += _members_of(receipt, live)
    check_source(source, accounts)
    return _StoredSource(sorted(accounts, key=lambda account: account.name), used, members)


class SnapshotDraft:
    """The shards of a survey's files, and the index that they need."""

    def __init__(self, store: Store, survey: Survey, *, force: bool) -> None:
        self.survey = survey
        self.gathered = [_gather(store, survey, number) for number in range(len(survey.sources))]
        self.accounts = [account for stored in self.gathered for account in stored.accounts]
        by_source = zip(survey.sources, self.gathered, strict=True)
        check_owners((source, account) for source, stored in by_source for account in stored.accounts)
        self.members = [member for stored in self.gathered for member in stored.members]
        if not self.members:
            raise empty_corpus([source.path for source in survey.sources], self.accounts)
        present = set() if force else store.paths(index_files.FOLDER)
        # Each source by itself, since each grows at its own end.
        groups = [group for stored in self.gathered for group in duplicates.grouped(stored.members, present)]
        self.index = tuple(map(duplicates.name_of, groups))
        drops_near = survey.rules.near_duplicates == "drop" and any(member.signed for member in self.members)
        self.near_index = tuple(map(near_duplicates.name_of, groups)) if drops_near else ()
        self.unindexed = [group for group, name in zip(groups, self.index, strict=True) if name not in present]
        self.unsigned = [group for group, name in zip(groups, self.near_index, strict=False) if name not in present]
        # For each member, its source's number and rank. A duplicate stays in the heaviest source.
        member_counts = [len(stored.members) for stored in self.gathered]
        self.sources = np.repeat(np.arange(len(self.gathered), dtype=np.int32), member_counts)
        self.weights = np.array([source.weight for source in survey.sources], np.float64)
        heaviest_first = np.argsort(-self.weights, kind="stable")
        self.ranks = np.argsort(heaviest_first).astype(np.int32)[self.sources]


class _RowBits:
    """A bit for each row of each member. A member's bits start at a whole byte."""

    def __init__(self) -> None:
        self.rows = np.zeros(0, np.int64)
        self._starts = np.zeros(0, np.int64)
        self._bits = np.zeros(0, np.uint8)

    def make_room(self, rows: NDArray[np.int64]) -> None:
        if not len(self.rows):
            self.rows = rows
            self._starts = np.r_[0, np.cumsum((rows + 7) // 8)]
            self._bits = np.zeros(self._starts[-1], np.uint8)

    def set(self, members: NDArray[Any], rows: NDArray[Any]) -> None:
        np.bitwise_or.at(self._bits, self._starts[members] + rows // 8, (0x80 >> rows % 8).astype(np.uint8))

    def are_set(self, members: NDArray[Any], rows: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(self._bits[self._starts[members] + rows // 8] & (0x80 >> rows % 8) > 0)

    def of(self, member: int) -> NDArray[np.uint8]:
        return self._bits[self._starts[member] : self._starts[member + 1]]


class SnapshotBuilder:
    """Builds a snapshot from the settled ranges. It holds two bits for each row.

    It takes all near-duplicates first, and then the ranges of hashes in ascending order.
    """

    def __init__(self, draft: SnapshotDraft) -> None:
        self._draft = draft
        self._limit = min(int(draft.survey.holdout * 2**64), 2**64 - 1)  # lower hashes are held out
        self._kept = _RowBits()
        self._near_copies = _RowBits()
        # Totals for each member.
        self._documents = np.zeros(len(draft.members), np.int64)
        self._bytes = np.zeros(len(draft.members), np.int64)
        self._held_out_bytes = np.zeros(len(draft.members), np.int64)
        self._held_out_rows = np.zeros(len(draft.members), np.int64)
        # Counts of documents in the whole corpus.
        self._duplicates = 0
        self._near_duplicates = 0
        self._held_out = 0
        self._owned = 0
        self._owners = hashlib.sha256()
        # The corpus's digest is of all the hashes and then of all the weights, so the sources wait, deflated.
        self._content = hashlib.sha256()
        self._sources: list[bytes] = []

    def give_way(self, copies: near_duplicates.NearCopies) -> None:
        """Marks the rows that give way to a near-duplicate."""
        self._near_copies.make_room(copies.rows)
        self._near_copies.set(copies.members, copies.places)

    def add(self, settled: duplicates.DeduplicatedRange) -> None:
        """Takes in the documents of the next range of hashes, except for those that gave way."""
        self._kept.make_room(settled.rows)
        self._near_copies.make_room(settled.rows)
        kept = settled.kept[~self._near_copies.are_set(settled.kept["member"], settled.kept["row"])]
        self._near_duplicates += len(settled.kept) - len(kept)
        members, rows, sizes = (kept[name].astype(np.int64) for name in ("member", "row", "bytes"))
        self._kept.set(members, rows)
        np.add.at(self._documents, members, 1)
        np.add.at(self._bytes, members, sizes)
        held_out = int((kept["high"] < self._limit).sum())
        np.add.at(self._held_out_bytes, members[:held_out], sizes[:held_out])
        np.maximum.at(self._held_out_rows, members[:held_out], rows[:held_out] + 1)
        self._duplicates += settled.duplicates
        self._held_out += held_out
        self._content.update(np.stack([kept["high"], kept["low"]], axis=1).astype(">u8").tobytes())
        owned = kept[kept["owner"] != NOBODY]
        self._owners.update(np.stack([owned["high"], owned["owner"]], axis=1).astype(">u8").tobytes())
        self._owned += len(owned)
        self._sources.append(zlib.compress(self._draft.sources[members].tobytes(), 1))

    def _part(self, member: int, bits: _RowBits, held_out: int = 0, training_bytes: int = 0) -> Part:
        return Part(
            shard=self._draft.members[member].shard,
            source=int(self._draft.sources[member]),
            rows=int(bits.rows[member]),
            kept=base64.b64encode(zlib.compress(bits.of(member).tobytes())).decode(),
            held_out=held_out,
            training_bytes=training_bytes,
        )

    def _kept_part(self, member: int) -> Part:
        training_bytes = int(self._bytes[member] - self._held_out_bytes[member])
        return self._part(member, self._kept, int(self._held_out_rows[member]), training_bytes)

    def _source(self, number: int, label: str) -> SourceSummary:
        source = self._draft.survey.sources[number]
        files = self._draft.gathered[number].files
        return SourceSummary(
            name=label,
            path=source.path,
            weight=source.weight,
            documents=int(self._documents[self._draft.sources == number].sum()),
            bytes=int(self._bytes[self._draft.sources == number].sum()),
            file_count=len(set(files.values())),
            readers=ingest.VERSION,
            fingerprint=key_of(sorted(files)),
            files={name: fingerprint for fingerprint, name in list(files.items())[:_LISTED_FILES]},
        )

    def _corpus(self, receipts: dict[str, ingest.Receipt]) -> Corpus:
        draft = self._draft
        content = self._content.copy()
        for sources in self._sources:
            content.update(draft.weights[np.frombuffer(zlib.decompress(sources), np.int32)].tobytes())
        if self._owned:
            content.update(self._owners.digest())
        copies = {"duplicate": self._duplicates, "near_duplicate": self._near_duplicates}
        return Corpus(
            **dict(read_stats_of(draft.accounts, int(self._documents.sum()), int(self._bytes.sum()), copies)),
            held_out=self._held_out,
            owned=self._owned if any(source.owner for source in draft.survey.sources) else 0,
            function_files={
                name: digest for receipt in receipts.values() for name, digest in receipt.function_files.items()
            },
            digest=key_of(content.hexdigest(), self._held_out),
            rejects=tuple(receipt.rejects for receipt in receipts.values() if receipt.rejects),
        )

    def store(self, store: Store) -> Snapshot:
        """Completes the snapshot, and writes it to the store."""
        survey = self._draft.survey
        gathered = self._draft.gathered
        if survey.holdout < 1 and self._held_out == self._documents.sum():  # nothing would be left to train on
            self._held_out = 0
            self._held_out_bytes[:] = 0
            self._held_out_rows[:] = 0
        receipts = {name: receipt for stored in gathered for name, receipt in stored.receipts.items()}
        with_copies = [member for member in range(len(self._draft.members)) if self._near_copies.of(member).any()]
        taken = Snapshot(
            key="",
            survey=survey.key,
            corpus=self._corpus(receipts),
            sources=tuple(self._source(number, label) for number, label in enumerate(labels(survey.sources))),
            parts=tuple(map(self._kept_part, np.flatnonzero(self._documents).tolist())),
            near_copies=tuple(self._part(member, self._near_copies) for member in with_copies),
            receipts=tuple(receipts),
            files=tuple(stored.files for stored in gathered),
            index=(*self._draft.index, *self._draft.near_index),
        )
        content = taken.model_dump(mode="json", exclude={"receipts", "index"})  # those two are only caches
        taken = taken.model_copy(update={"key": key_of(content)})
        store.write(snapshot.path_of(taken.key), taken)
        survey.remember(store, taken)
        return taken
