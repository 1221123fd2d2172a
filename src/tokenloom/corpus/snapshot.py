"""The corpus of one run: which rows of which shards, after duplicates are dropped."""

import base64
import hashlib
import zlib

import numpy as np
from numpy.typing import NDArray

from tokenloom.records.base import Record, key_of
from tokenloom.records.metrics import Corpus, SourceSummary
from tokenloom.storage.store import Store

Mask = NDArray[np.bool_]


class Part(Record):
    """One shard's share. Its first `held_out` rows, those with the lowest hashes, are held out."""

    shard: str
    source: int
    rows: int
    kept: str  # a bit a row, deflated, in base 64
    held_out: int
    training_bytes: int

    def mask(self, *, held_out: bool) -> Mask:
        """Which of the shard's rows are held out; or, without `held_out`, which are trained on."""
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.kept)), np.uint8)
        mask = np.unpackbits(bits, count=self.rows).astype(bool)
        if held_out:
            mask[self.held_out :] = False
        else:
            mask[: self.held_out] = False
        return mask

    @property
    def all_rows(self) -> Mask:
        return self.mask(held_out=False) | self.mask(held_out=True)

    def with_only(self, rows: Mask) -> "Part":
        bits = np.packbits(self.all_rows & rows)
        return self.model_copy(update={"kept": base64.b64encode(zlib.compress(bits.tobytes())).decode()})

    @property
    def key(self) -> str:
        """A key of the text that this part trains on."""
        return key_of(self.shard, hashlib.sha256(self.mask(held_out=False).tobytes()).hexdigest())


class Snapshot(Record):
    """The files, shards and masks of one corpus."""

    key: str  # of what it holds, so that a version's corpus never changes
    survey: str | None = None  # the key of the files and settings that gave it
    corpus: Corpus
    sources: tuple[SourceSummary, ...]
    parts: tuple[Part, ...]
    near_copies: tuple[Part, ...] = ()  # the rows that gave way to a near-duplicate
    receipts: tuple[str, ...]
    files: tuple[dict[str, str], ...]  # for each source, the names of its files by their fingerprints
    index: tuple[str, ...] = ()  # the files that its duplicates were found by, which the next snapshot can reuse

    @property
    def training_bytes(self) -> int:
        return sum(part.training_bytes for part in self.parts)

    def with_only(self, rows: list[Mask]) -> "Snapshot":
        """The snapshot with only some rows, to draw a sample from. Its key and totals are still those of the whole."""
        parts = tuple(part.with_only(mask) for part, mask in zip(self.parts, rows, strict=True))
        return self.model_copy(update={"parts": parts})

    def all_held_out(self) -> "Snapshot":
        """The snapshot with every row held out, to draw a sample from both sides."""
        parts = tuple(part.model_copy(update={"held_out": part.rows}) for part in self.parts)
        return self.model_copy(update={"parts": parts})


def path_of(key: str) -> str:
    return f"corpus/snapshots/{key}.json"


def load(store: Store, key: str) -> Snapshot:
    return store.need(path_of(key), Snapshot)
