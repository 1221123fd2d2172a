"""The count tables that a snapshot needs, by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import tokenizers
from numpy.typing import NDArray

from tokenloom.corpus.snapshot import Part
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.storage.records import key_of

VERSION = 1
WEIGHT_UNIT = 1000  # weights are whole thousandths, so that sums are exact in any order


@dataclass(frozen=True)
class WeightedTable:
    """A table, and its weight in a sum."""

    name: str
    factor: int = 1


def sum_of(addends: Sequence[WeightedTable]) -> WeightedTable:
    if len(addends) == 1:
        return addends[0]
    return WeightedTable(f"counts/sum-{key_of([(addend.name, addend.factor) for addend in addends])}.parquet")


def rounded(thousandths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Weighted counts as whole ones. Nothing that occurs is rounded away."""
    return np.maximum((thousandths + WEIGHT_UNIT // 2) // WEIGHT_UNIT, 1)


@dataclass(frozen=True)
class TableKind:
    """A kind of table that each shard has: how often each word occurs, in how many documents, or its anchors."""

    kind: Literal["words", "documents", "anchors"]
    pipeline: TextPipeline | None = None

    def name_for(self, part: Part) -> str:
        settings = (self.pipeline,) if self.kind == "words" else (self.pipeline, self.kind)
        return f"counts/{part.key}-{key_of(VERSION, tokenizers.__version__, *settings)[:16]}.parquet"


ANCHORS = TableKind("anchors")


@dataclass(frozen=True)
class TrainingTables:
    """What training sums."""

    words: list[WeightedTable]
    documents: list[WeightedTable]  # empty unless the recipe has `min_documents`
