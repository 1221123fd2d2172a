"""A finished count table, and its file in the store."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenloom.corpus.arrow_buffers import column_of, numbers_in, string_buffers
from tokenloom.storage.records import damaged
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class Counts:
    """Distinct words as an Arrow binary array, in no meaningful order, and how often each occurs."""

    words: Any
    counts: NDArray[Any]
    occurrences: int = 0  # of all words, whatever their weights
    tokens_cut: int = 0

    @classmethod
    def of(cls, counted: Mapping[bytes, int], tokens_cut: int = 0) -> Self:
        counts = np.fromiter(counted.values(), np.int64, len(counted))
        return cls(pa.array(list(counted), pa.large_binary()), counts, int(counts.sum()), tokens_cut)

    def among(self, documents: "Counts", least: int) -> Self:
        """Only the words that stand in `least` documents or more."""
        is_kept = pc.is_in(self.words, documents.words.filter(documents.counts >= least))
        return replace(
            self, words=self.words.filter(is_kept), counts=self.counts[is_kept.to_numpy(zero_copy_only=False)]
        )

    def strings(self) -> list[str]:
        return list(self.words.cast(pa.large_string()).to_pylist())


def _checksum(counts: Counts) -> str:
    digest = hashlib.sha256(f"{counts.occurrences} {counts.tokens_cut}".encode())
    for array in (*string_buffers(counts.words), counts.counts):
        digest.update(array.data)
    return digest.hexdigest()


def write(store: Store, name: str, counts: Counts) -> None:
    facts = json.dumps([counts.occurrences, counts.tokens_cut, _checksum(counts)])
    table = pa.table({"word": counts.words, "count": column_of(counts.counts)}, metadata={"tokenloom": facts})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="lz4", use_dictionary=False, write_statistics=False)
    store.put(name, buffer.getvalue())


def read(store: Store, name: str) -> Counts:
    data = store.get(name) or b""
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        occurrences, cut, checksum = json.loads(table.schema.metadata[b"tokenloom"])
        counts = Counts(table["word"].combine_chunks(), numbers_in(table["count"]), occurrences, cut)
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        raise damaged(name) from None
    if _checksum(counts) != checksum:
        raise damaged(name)
    return counts
