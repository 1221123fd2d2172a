"""The documents that a run would keep, straight from the sources: no store, no shards."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom import progress
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus import duplicates, near_duplicates
from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.corpus.documents import Batch
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.index_files import Entries
from tokenloom.corpus.listing import Files, SourceFile, listed_together
from tokenloom.corpus.reading import Documents, FileStats, Reader, Reject, check_owners, check_source, read_stats_of
from tokenloom.corpus.sample import Document
from tokenloom.corpus.survey import labels
from tokenloom.records.base import Record
from tokenloom.records.metrics import ReadStats
from tokenloom.storage.retries import resumed

_SCHEMA = pa.schema({"text": pa.large_string(), "line": pa.int64()})
_Read = Iterator[tuple[int, Documents]]  # each batch with the rank of its source


class Excerpt(Record):
    """A document, with the place where it stands."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class FileShare:
    """How much of one file a sample takes."""

    source: Files
    parts: list[SourceFile]  # of one file, in the order in which to read them
    size: int  # the bytes of text that are wanted of it


class Preview:
    """Reads, cleans and deduplicates documents as a run would.

    Once the documents have been asked for, `stats`, `groups`, `rejects` and `near_pair` are complete.
    """

    def __init__(self, rules: Clean, *, longest: int | None = None) -> None:
        """With `longest`, the documents that it gives are cut to so many characters."""
        self._rules = rules
        self._longest = longest
        self.accounts: list[FileStats] = []
        self.rejects: list[Reject] = []
        self._group_numbers: dict[str | None, int] = {None: 0}
        self._group_names: list[str | None] = []  # in the order in which a run prefers them
        self._kept: Entries = np.empty(0, duplicates.ENTRY)
        self._signed = [np.empty(0, near_duplicates.ENTRY)]
        self._read = 0
        self._near_duplicates = 0
        self.near_pair: dict[str, Excerpt] = {}  # one that was `dropped`, and the one that it is `like`
        self._pair_rows: dict[str, int] = {}

    def _cleaned(
        self, source: Source, batches: Iterable[tuple[str, Batch]], file: SourceFile | None = None
    ) -> Iterator[Documents]:
        reader = Reader(source, self._rules)
        yield from reader.read(batches)
        self.accounts.append(reader.account(file))
        self.rejects += reader.rejects

    def _entries(self, rank: int, documents: Documents) -> Entries:
        """The index entries of a batch. A `member` is a source's rank, and rows are numbered through all batches."""
        entries = np.empty(len(documents.texts), duplicates.ENTRY)
        entries["high"], entries["low"] = np.frombuffer(documents.hashed(), ">u8").reshape(-1, 2).T
        entries["member"] = rank
        entries["row"] = self._read + np.arange(len(entries))
        entries["bytes"] = numbers_in(pc.binary_length(documents.texts))
        entries["owner"] = documents.hashed_owners()
        numbers = self._group_numbers
        entries["group"] = [numbers.setdefault(group, len(numbers)) for group in documents.groups]
        if self._rules.near_duplicates == "drop":
            rows, signatures = near_duplicates.signatures_of(documents.texts)
            self._signed.append(near_duplicates.entries_of(signatures, entries["low"][rows], rank, self._read + rows))
        self._read += len(entries)
        return entries

    def _settle(self, entries: Entries, sources: int) -> None:
        """Decides which of all the documents stay."""
        self._group_names = [*sorted(filter(None, self._group_numbers)), None]
        places = {name: place for place, name in enumerate(self._group_names)}
        entries["group"] = np.array([places[name or None] for name in self._group_numbers])[entries["group"]]
        ranks = np.arange(sources, dtype=np.int32)
        distinct = duplicates.first_copies(entries, ranks)
        copies, originals = near_duplicates.pairs_among(np.concatenate(self._signed), ranks)
        kept = distinct[~np.isin(distinct["row"], copies["row"])]
        self._near_duplicates = len(distinct) - len(kept)
        if len(copies):
            shown = np.argmax(np.isin(originals["row"], kept["row"]))
            self._pair_rows = {"dropped": int(copies["row"][shown]), "like": int(originals["row"][shown])}
        self._kept = kept.take(np.argsort(kept["row"]))

    def _kept_of(self, spooled: Iterable[Any], files: list[str], source_labels: list[str]) -> Iterator[Document]:
        """The documents that stay, from the spooled batches. It notes `near_pair` on the way."""
        rows = self._kept["row"].astype(np.int64)
        start = 0
        for batch, file in zip(spooled, files, strict=True):
            for role, row in self._pair_rows.items():
                if start <= row < start + len(batch):
                    self.near_pair[role] = Excerpt(file=file, **batch.slice(row - start, 1).to_pylist()[0])
            first, last = np.searchsorted(rows, [start, start + len(batch)])
            texts = batch["text"].take(column_of(rows[first:last] - start))
            kept = self._kept[first:last]
            for text, rank, group in zip(texts.to_pylist(), kept["member"], kept["group"], strict=True):
                yield Document(text, source_labels[rank], self._group_names[group])
            start += len(batch)

    def _distinct(self, read: _Read, source_labels: list[str]) -> Iterator[Document]:
        """The documents without their copies.

        Which copy stays is known only at the end. Until then the text waits in a file that has no name.
        """
        with tempfile.TemporaryFile() as spool:
            entries = [np.empty(0, duplicates.ENTRY)]
            files = []
            with pa.ipc.new_stream(spool, _SCHEMA, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                for rank, documents in read:
                    texts = documents.texts.cast(pa.large_string())
                    if self._longest:
                        texts = pc.utf8_slice_codeunits(texts, 0, self._longest)
                    writer.write_batch(
                        pa.record_batch([texts, column_of(np.array(documents.lines, np.int64))], _SCHEMA)
                    )
                    files.append(documents.file)
                    entries.append(self._entries(rank, documents))
            self._settle(np.concatenate(entries), len(source_labels))
            spool.seek(0)
            yield from self._kept_of(pa.ipc.open_stream(spool), files, source_labels)

    def of_texts(self, texts: InMemoryTexts) -> Iterator[Document]:
        """The documents of some texts in memory."""
        return self._distinct(((0, batch) for batch in self._cleaned(texts.source, texts)), [texts.source.path])

    def _of_files(self, sources: list[Source], store_url: str) -> _Read:
        listings = listed_together(sources, store_url)
        progress.begin("Reading", sum(file.size for _, listed in listings for file in listed))
        read: list[tuple[Source, FileStats]] = []
        for rank, (files, listed) in enumerate(listings):
            earlier = len(self.accounts)
            for file in listed:
                for documents in self._cleaned(files.source, resumed(partial(files.read, file)), file):
                    yield rank, documents
                progress.advance(file.size)
            check_source(files.source, self.accounts[earlier:])
            read += ((files.source, account) for account in self.accounts[earlier:])
        check_owners(read)

    def of_sources(self, sources: tuple[Source, ...], store_url: str) -> Iterator[Document]:
        """The documents of some sources. A store that lies inside one is left out, as a run leaves it out."""
        ranked = sorted(zip(sources, labels(sources), strict=True), key=lambda pair: -pair[0].weight)
        read = self._of_files([source for source, _ in ranked], store_url)
        return self._distinct(read, [label for _, label in ranked])

    def _start_of(self, share: FileShare) -> Iterator[tuple[Documents, int]]:
        """Batches with their sizes, until the share is reached."""
        left = share.size
        for part in share.parts:
            for documents in self._cleaned(share.source.source, resumed(partial(share.source.read, part)), part):
                sizes = numbers_in(pc.binary_length(documents.texts))
                ends = np.cumsum(np.minimum(sizes, self._longest or sizes))
                count = min(int(np.searchsorted(ends, left)) + 1, len(ends))
                size = int(ends[count - 1])
                yield documents.first(count), size
                left -= size
                if left <= 0:
                    return

    def of_shares(self, shares: Iterable[FileShare], budget: int) -> Iterator[Document]:
        """The documents at the start of each file. No further file is read once it has `budget` bytes."""

        def read() -> _Read:
            left = budget
            for share in shares:
                for documents, size in self._start_of(share):
                    yield 0, documents
                    left -= size
                if left <= 0:
                    return

        return self._distinct(read(), [""])

    @property
    def stats(self) -> ReadStats:
        kept = self._kept
        copies = {"duplicate": self._read - len(kept) - self._near_duplicates, "near_duplicate": self._near_duplicates}
        return read_stats_of(self.accounts, len(kept), int(kept["bytes"].sum(dtype=np.int64)), copies)

    @property
    def groups(self) -> dict[str | None, Counter[str]]:
        """The documents and bytes of each group."""
        documents = np.bincount(self._kept["group"])
        sizes = np.bincount(self._kept["group"], self._kept["bytes"])
        return {
            self._group_names[place]: Counter(documents=int(documents[place]), bytes=int(sizes[place]))
            for place in np.flatnonzero(documents)
        }
