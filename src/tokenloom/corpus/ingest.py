"""Reads source files into shards, once each.

A receipt says which shards hold a batch of files. It is written after them, and only if no file
changed meanwhile, so a later run can trust it for every file whose fingerprint is still the same.
"""

import math
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from itertools import chain
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenloom import progress
from tokenloom.config.credentials import Access
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus import cleaning, near_duplicates, own_function, shards
from tokenloom.corpus.arrow_buffers import column_of, string_buffers, strings_in, strings_of
from tokenloom.corpus.listing import Files, SourceFile
from tokenloom.corpus.readers import extraction
from tokenloom.corpus.reading import Documents, FileStats, Reader, Reject
from tokenloom.errors import DamageError, TokenloomError, needing
from tokenloom.kernels.primitives import WINDOW
from tokenloom.records.base import Record, key_of, now, sha256
from tokenloom.storage.store import Store

VERSION = 4
# So that a change to one of many small files leaves most shards, and their counts, as they are.
_LEAST_BATCHES = 32
T = TypeVar("T")


class Receipt(Record):
    """Says which shards hold a batch of files, and what became of their records."""

    created: datetime
    files: tuple[FileStats, ...]  # a row's `input` is an index into these
    shards: tuple[str, ...]
    rejects: str | None
    signed: int = 0  # documents that are long enough to have near-duplicates
    function_files: dict[str, str] = {}  # that the team's cleaning function read, with their digests


@dataclass(frozen=True)
class FileGroup:
    """Files of one source, with all that a worker needs to read them."""

    source: Source
    access: Access
    rules: Clean
    files: tuple[SourceFile, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


@dataclass(frozen=True)
class IngestBatch(FileGroup):
    """Files that one task ingests. They become one receipt."""

    shard_bytes: int


@cache
def _libraries(detect_language: bool, rules: Clean) -> dict[str, str]:
    """The versions of the libraries that decide what text comes out of a file."""
    names = ["clevercsv", "openpyxl", *extraction.LIBRARIES]
    names += [rule.library for rule in cleaning.rules_for(rules) if rule.library]
    with needing("detect_language", extra="languages"):
        detector = {"py3langid": version("py3langid")} if detect_language else {}
    return detector | {name: version(name) for name in names}


def receipts_folder(source: Source, rules: Clean) -> str:
    """The folder of a source's receipts. Its name is a key of all that decides what the shards hold."""
    made_by = (VERSION, unicodedata.unidata_version, _libraries(source.detect_language, rules))
    reading = source.reading.model_dump(mode="json", exclude={"exclude"})  # that only chooses the files
    cleaned_by = rules.model_dump(mode="json", exclude={"function_folder", "near_duplicates"})
    return f"corpus/receipts/{key_of(made_by, source.path, source.group, source.is_for_training, reading, cleaned_by)}"


def read_receipts(store: Store, source: Source, rules: Clean) -> dict[str, Receipt]:
    """The source's receipts that still hold, by their names, the oldest first."""
    folder = receipts_folder(source, rules)

    def read(name: str) -> list[tuple[str, Receipt]]:
        with suppress(DamageError):  # its files are simply read again
            return [(name, store.need(name, Receipt))]
        return []

    @cache
    def is_cleaned_alike(files: tuple[tuple[str, str], ...]) -> bool:
        return not own_function.changed_file(dict(files), rules)

    stored = chain.from_iterable(store.each(read, [f"{folder}/{name}" for name in store.names(folder)]))
    receipts = [(name, receipt) for name, receipt in stored if is_cleaned_alike(tuple(receipt.function_files.items()))]
    return dict(sorted(receipts, key=lambda pair: pair[1].created))


def packed(items: Iterable[T], size_of: Callable[[T], int], size: float, most: float = math.inf) -> Iterator[list[T]]:
    """Groups neighbours, until a group reaches `size` or has `most` items."""
    pack: list[T] = []
    filled = 0
    for item in items:
        pack.append(item)
        filled += size_of(item)
        if filled >= size or len(pack) >= most:
            yield pack
            pack = []
            filled = 0
    if pack:
        yield pack


def plan(files: Files, new: list[SourceFile], rules: Clean, shard_bytes: int) -> list[IngestBatch]:
    """Packs a source's new files into batches of about one shard, or less if that would give too few batches."""
    batches = packed(new, lambda file: file.size, shard_bytes, math.ceil(len(new) / _LEAST_BATCHES))
    return [IngestBatch(files.source, files.access, rules, tuple(batch), shard_bytes) for batch in batches]


class _ShardBuffer:
    """The documents of a shard that is being filled."""

    def __init__(self) -> None:
        self._texts: list[NDArray[np.uint8]] = []
        self._sizes: list[NDArray[np.int64]] = []
        self._lines = array("q")
        self._hashes = bytearray()
        self._groups: list[str | None] = []
        self._owners: list[NDArray[np.int32]] = []
        self._origins: list[tuple[str, int]] = []  # for each batch, its file's name and place in the receipt
        self.size = 0

    def add(self, documents: Documents, index: int) -> None:
        data, offsets = string_buffers(documents.texts)
        self._hashes += documents.hashed()
        self._texts.append(data)
        self._sizes.append(offsets[1:] - offsets[:-1])
        self._lines.extend(documents.lines)
        self._groups += documents.groups
        self._owners.append(documents.hashed_owners())
        self._origins.append((documents.file, index))
        self.size += len(data) + 40 * len(documents.texts)

    def write(self, store: Store) -> tuple[str, int]:
        """Stores the shard. Returns its name, and how many of its documents have a signature."""
        sizes = np.concatenate(self._sizes)
        files, inputs = zip(*self._origins, strict=True)
        batches = np.repeat(np.arange(len(files), dtype=np.int32), list(map(len, self._sizes)))
        columns = {
            "text": strings_in(np.concatenate([*self._texts, np.zeros(WINDOW, np.uint8)]), np.r_[0, np.cumsum(sizes)]),
            "hash": pa.Array.from_buffers(pa.binary(16), len(sizes), [None, pa.py_buffer(self._hashes)]),
            "bytes": column_of(sizes.astype(np.int32)),
            "file": pa.DictionaryArray.from_arrays(column_of(batches), strings_of(files).cast(pa.string())),
            "line": column_of(np.frombuffer(self._lines, np.int64)),
            "group": pa.array(self._groups, pa.string()) if any(self._groups) else pa.nulls(len(sizes), pa.string()),
            "input": column_of(np.array(inputs, np.int32)[batches]),
            "owner": column_of(np.concatenate(self._owners)),
        }
        self._texts.clear()
        columns["signature"] = near_duplicates.signature_column(columns["text"])
        signed = len(string_buffers(columns["signature"])[0]) // near_duplicates.SIGNATURE.itemsize
        table = pa.Table.from_arrays(list(columns.values()), names=list(columns))
        return shards.write(store, table), signed


class _ShardWriter:
    """Fills one shard while another thread sorts, compresses and stores the one before."""

    def __init__(self, store: Store, shard_bytes: int, pool: ThreadPoolExecutor) -> None:
        self._store = store
        self._shard_bytes = shard_bytes
        self._pool = pool
        self._rows = _ShardBuffer()
        self._written: list[Future[tuple[str, int]]] = []

    def add(self, documents: Documents, index: int) -> None:
        self._rows.add(documents, index)
        if self._rows.size >= self._shard_bytes:
            self._flush()

    def _flush(self) -> None:
        if self._written:
            self._written[-1].result()  # at most one waits in memory
        if self._rows.size:
            self._written.append(self._pool.submit(self._rows.write, self._store))
            self._rows = _ShardBuffer()

    def finish(self) -> tuple[tuple[str, ...], int]:
        """Stores the last shard. Returns the names of all, and how many of their documents have a signature."""
        self._flush()
        written = [future.result() for future in self._written]
        return tuple(shard for shard, _ in written), sum(signed for _, signed in written)


def _store_rejects(store: Store, rejects: list[Reject]) -> str | None:
    if not rejects:
        return None
    data = "".join(reject.model_dump_json() + "\n" for reject in rejects).encode()
    name = f"corpus/rejects/{sha256(data)[:32]}.jsonl"
    store.put(name, data)
    return name


def ingest(store: Store, work: IngestBatch) -> str | None:
    """Reads a batch of files into shards, and writes their receipt.

    If a file changed while it was read, nothing is kept, and that file's name is returned.
    """
    files = Files(work.source, work.access)
    accounts: list[FileStats] = []
    rejects: list[Reject] = []
    function_files: dict[str, str] = {}
    with ThreadPoolExecutor(1) as pool:
        writer = _ShardWriter(store, work.shard_bytes, pool)
        for index, file in enumerate(work.files):
            reader = Reader(work.source, work.rules)
            left = file.size
            try:
                for documents in reader.read(files.read(file)):
                    writer.add(documents, index)
                    step = min(left // 2, documents.texts.nbytes)  # the size may be a compressed one
                    progress.advance(step)
                    left -= step
            except TokenloomError:
                if not files.has_changed(file):  # if it has, half-written text caused the error
                    raise
            if files.has_changed(file):
                return file.name
            progress.advance(left)
            accounts.append(reader.account(file))
            rejects += reader.rejects
            function_files = reader.function_files | function_files
        written, signed = writer.finish()
    changed = own_function.changed_file(function_files, work.rules)
    if changed:
        return changed
    receipt = Receipt(
        created=now(),
        files=tuple(accounts),
        shards=written,
        rejects=_store_rejects(store, rejects),
        signed=signed,
        function_files=function_files,
    )
    name = key_of(receipt.model_dump(mode="json", exclude={"created"}))  # so no other result takes its place
    store.write(f"{receipts_folder(work.source, work.rules)}/{name}.json", receipt)
    return None


def homes_of(receipts: dict[str, Receipt]) -> dict[str, str]:
    """The receipt for each file's fingerprint. The newest wins, so that a forced run replaces a damaged shard."""
    return {account.fingerprint: name for name, receipt in receipts.items() for account in receipt.files}
