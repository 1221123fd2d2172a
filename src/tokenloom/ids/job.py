"""What `tokenize` is asked to do, and the units that the work falls into."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import AfterValidator, Field

from tokenloom.config.paths import Location, TokenizerName
from tokenloom.config.section import Keyword, Many
from tokenloom.config.sources import Clean, Reading, Source
from tokenloom.corpus import own_function, shards
from tokenloom.corpus.ingest import FileGroup, packed, receipts_folder
from tokenloom.corpus.listing import Files, listed_together
from tokenloom.corpus.reading import FileStats, Reader
from tokenloom.corpus.snapshot import Part
from tokenloom.errors import InputError
from tokenloom.ids.growing_file import GrowingFile
from tokenloom.records.base import key_of
from tokenloom.registry import fingerprints, stale_text
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.registry.lineage import IDS_SUMMARY
from tokenloom.registry.version_text import snapshots_of
from tokenloom.storage.retries import resumed
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle

VERSION = 2
WORK = ".tokenize"  # the folder of an unfinished job's files
SPLITS = ("train", "held_out")
SUMMARY = IDS_SUMMARY
OUTPUT = re.compile(rf"{re.escape(SUMMARY)}|(train|held_out)(\.bin|\.idx|/part-\d+\.parquet)")
_UNIT_BYTES = 32_000_000
OutputFormat = Literal["parquet", "megatron", "bin"]


class TokenizeRequest(Reading):
    """The parameters of the flow. The reading options are for the sources in `on`."""

    reference: TokenizerName
    out: Annotated[str, Field(min_length=1), AfterValidator(lambda url: Store.at(url).url)]
    store: str | None = None
    on: Annotated[tuple[Location, ...], Many] = ()
    output_format: Annotated[OutputFormat, Keyword] = "parquet"
    eos: bool = True
    dask: str | None = None
    bos: bool | None = None  # None follows the tokenizer's template
    parse_special: bool = False

    @property
    def reading(self) -> dict[str, Any]:
        return self.model_dump(include=set(Reading.model_fields), exclude_unset=True)

    @property
    def sources(self) -> list[Source]:
        return [Source.parse({"path": path, **self.reading}) for path in self.on]


@dataclass(frozen=True)
class _ShardSplit:
    """The training documents of a shard, or its held-out ones."""

    store: Store
    part: Part
    split: str
    size: int

    @property
    def key(self) -> str:
        return key_of(self.part, self.split)

    def read(self, accounts: list[FileStats]) -> Iterator[Any]:
        return shards.read_texts(self.store, self.part.shard, self.part.mask(held_out=self.split == "held_out"))


@dataclass(frozen=True)
class _SourceFiles(FileGroup):
    """Some files of a source in `on`, which are read as one unit."""

    split: str = "train"

    @property
    def key(self) -> str:
        return key_of(receipts_folder(self.source, self.rules), [file.fingerprint for file in self.files])

    def read(self, accounts: list[FileStats]) -> Iterator[Any]:
        """Yields the files' texts in batches, and adds an account of each file to `accounts`."""
        files = Files(self.source, self.access)
        for file in self.files:
            reader = Reader(self.source, self.rules)
            for documents in reader.read(resumed(partial(files.read, file))):
                yield documents.texts.cast(pa.large_string())
            # Parts of two states of a file would lose some documents, and repeat others.
            if (file.byte_range or file.row_groups) and files.has_changed(file):
                raise InputError(f"{file.name} changed while it was read. Run again once it is complete.")
            accounts.append(reader.account(file))


@dataclass(frozen=True)
class Unit:
    """A share of the text that is encoded, proved and stored on its own."""

    name: str  # such as train/part-00003
    text: _ShardSplit | _SourceFiles

    @property
    def part(self) -> str:
        """The name of its share of a flat file."""
        return f"{WORK}/{self.name}.bin"


def _corpus(store: Store, found: FoundTokenizer) -> Iterator[_ShardSplit]:
    """The version's own corpus, cut into the texts of units."""
    corpus = snapshots_of(store, found.manifest)[0]
    if not corpus:
        raise InputError(f"{found.name} has no corpus of its own. Name the text with --on.")
    held_out_bytes = (corpus.corpus.bytes - corpus.training_bytes) // len(corpus.parts)
    for part in corpus.parts:
        for split, size in zip(SPLITS, (part.training_bytes, held_out_bytes), strict=True):
            if part.mask(held_out=split == "held_out").any():
                yield _ShardSplit(store, part, split, size)


def _files(order: TokenizeRequest, found: FoundTokenizer) -> Iterator[_SourceFiles]:
    """The sources in `on`, cut into the texts of units. They are cleaned as the version's corpus was."""
    rules = Clean.parse(found.manifest.clean if found.manifest else {})
    if rules.function:
        own_function.load(rules)
        assert found.manifest is not None
        changed = own_function.changed_file(found.manifest.corpus.function_files, rules)
        if changed:
            raise own_function.refusal(rules, changed)
    store_url = Store.at(order.store).url
    within_out = Store.at(order.out).url + "/"

    def is_output(name: str) -> bool:
        return name.startswith(within_out) and bool(OUTPUT.fullmatch(name.removeprefix(within_out)))

    for files, all_listed in listed_together(order.sources, store_url):
        listed = [file for file in all_listed if not is_output(file.name)]
        parts = [part for file in listed for part in files.parts(file, _UNIT_BYTES)]
        for group in packed(parts, lambda file: file.size, _UNIT_BYTES):
            yield _SourceFiles(files.source, files.access, rules, tuple(group))


def _eos_id(order: TokenizeRequest, found: FoundTokenizer) -> int | None:
    """The token that ends each document, if any."""
    eos = found.bundle.role_id("eos")
    if not order.eos:
        return None
    if eos is None:
        raise InputError(f"{found.name} has no EOS token to end documents with. Pass --no-eos.")
    return eos


def _bos_id(order: TokenizeRequest, found: FoundTokenizer) -> int | None:
    """The token that starts each document, if any."""
    bos = found.bundle.role_id("bos")
    template_adds_bos = found.bundle.encode("", add_special_tokens=True).ids[:1] == [bos]
    if order.bos and bos is None:
        raise InputError(f"{found.name} has no BOS token to start documents with. Leave out --bos.")
    adds_bos = template_adds_bos if order.bos is None else order.bos
    return bos if adds_bos else None


def _numbered_units(texts: list[_ShardSplit | _SourceFiles]) -> list[Unit]:
    width = max(len(str(len(texts))), 5)
    units = []
    for split in SPLITS:
        in_split = [text for text in texts if text.split == split]
        for number, text in enumerate(in_split):
            units.append(Unit(f"{split}/part-{number:0{width}}", text))
    return units


class TokenizeJob:
    """A request with its tokenizer loaded and its text cut into units. It travels to the workers.

    Making one checks all that can be checked without reading the text.
    """

    def __init__(self, order: TokenizeRequest) -> None:
        store = Store.at(order.store)
        self.order = order
        self.out = Store.at(order.out)
        if os.path.isfile(self.out.url):
            raise InputError(f"{self.out.url} is a file. Give a folder.")
        found = find_tokenizer(order.reference, store, whole=False)
        bundle = found.bundle
        self.ref = found.name
        self.bundle = bundle
        self.digest = bundle.digest
        self.vocab_size = bundle.size
        self.manifest = found.manifest
        self.fingerprint = fingerprints.of_manifest(store, found.manifest) if found.manifest else None
        self.warnings = stale_text.warnings_about(store, [found.manifest] if found.manifest and not order.on else [])
        self.eos = _eos_id(order, found)
        self.bos = _bos_id(order, found)
        self.dtype = np.min_scalar_type(bundle.size - 1).newbyteorder("<")
        if self.dtype.itemsize == 4 and order.output_format == "megatron":  # its index has no code for uint32
            self.dtype = np.dtype("<i4")
        texts: list[_ShardSplit | _SourceFiles] = list(_files(order, found) if order.on else _corpus(store, found))
        marks = (self.bos, self.eos, order.parse_special)
        self.key = key_of(VERSION, self.digest, marks, order.output_format, [text.key for text in texts])
        self.workers: dict[int, Any] = {}  # by thread, so that each keeps the words that it has encoded
        self.growing: dict[str, GrowingFile] = {}  # by split, for a flat file on a disk
        self.units = _numbered_units(texts)

    def units_of(self, source: Source | None) -> list[Unit]:
        """The units of one source in `on`; or with None, those of the version's corpus."""
        return [unit for unit in self.units if getattr(unit.text, "source", None) == source]

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what stays in this process. A worker is given its own units, and writes each to a file."""
        local: dict[str, Any] = {
            "manifest": None,
            "units": [],
            "workers": {},
            "growing": {},
            "bundle": Bundle(self.bundle.files),
        }
        return self.__dict__ | local
