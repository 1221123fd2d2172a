"""The count tables that a snapshot needs, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tokenloom.corpus.snapshot import Part
from tokenloom.counting.counts import ALL_HASHES, ranges_of
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.storage.records import key_of

VERSION = 1
PIECE_BYTES = 32_000_000  # of the files that one task adds up
WEIGHT_UNIT = 1000  # weights are whole thousandths, so that sums are exact in any order


@dataclass(frozen=True)
class WeightedTable:
    """A table, and its weight in a sum."""

    name: str
    factor: int = 1
    pieces: int = 1  # a large sum is in several files

    @property
    def files(self) -> dict[str, range]:
        """Each with its range of hashes."""
        if self.pieces == 1:
            return {self.name: ALL_HASHES}
        ranges = ranges_of(ALL_HASHES, self.pieces)
        return {f"counts/sum-{key_of(self.name, it.start, it.stop)}.parquet": it for it in ranges}


def pieces_for(addends: Sequence[WeightedTable], sizes: Mapping[str, int]) -> int:
    """Into how many ranges a sum is cut, so that the memory for each is bounded. `sizes` are those of the files."""
    total = sum(sizes.get(name, 0) for addend in addends for name in addend.files)
    return 1 << (total // PIECE_BYTES).bit_length()


def sum_of(addends: Sequence[WeightedTable], sizes: Mapping[str, int]) -> WeightedTable:
    if len(addends) == 1:
        return addends[0]
    name = f"counts/sum-{key_of([(addend.name, addend.factor) for addend in addends])}.parquet"
    return WeightedTable(name, pieces=pieces_for(addends, sizes))


def rounded(thousandths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Weighted counts as whole ones. Nothing that occurs is rounded away."""
    return np.maximum((thousandths + WEIGHT_UNIT // 2) // WEIGHT_UNIT, 1)


@dataclass(frozen=True)
class TableKind:
    """A kind of table that each shard has: each word's count, in all or by group; or the anchors."""

    kind: Literal["words", "groups", "anchors"]
    pipeline: TextPipeline | None = None
    most_owners: int = 0  # that are listed for a word. With 0, it is a plain count of all the text

    def name_for(self, part: Part) -> str:
        settings = key_of(VERSION, tokenizers.__version__, self.pipeline, self.kind, self.most_owners)
        return f"counts/{part.key}-{settings[:16]}.parquet"


ANCHORS = TableKind("anchors")


@dataclass(frozen=True)
class TrainingTables:
    """What training sums."""

    words: list[WeightedTable]
    sizes: Mapping[str, int]  # of their files
    heaviest: int = WEIGHT_UNIT  # the largest weight of a source
