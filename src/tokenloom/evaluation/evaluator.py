"""Measures tokenizers on one sample of a corpus, finds the parts of it that training held too, and caches results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from tokenloom.corpus import sample
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.parallel import ParallelText
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting import stored_counts
from tokenloom.counting.spans import ANCHOR_MASK, hashes_in, spans_of
from tokenloom.counting.stored_counts import ANCHORS
from tokenloom.evaluation import metrics
from tokenloom.evaluation.gains import Measurement
from tokenloom.evaluation.metrics import Sample
from tokenloom.kernels.primitives import Array
from tokenloom.records.base import Record, key_of, sha256
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle

R = TypeVar("R", bound=Record)
VERSION = 5  # part of the key of each cached result
_HASH, _START, _END = range(3)  # the columns of an array of spans


def _are_among(wanted: Array, batches: Iterable[Array]) -> Array:
    """For each wanted hash, whether any batch holds it. Only one batch is in memory at a time."""
    distinct, places = np.unique(wanted, return_inverse=True)
    is_held = np.zeros(len(distinct) + 1, bool)
    # A table of the hashes' top bits turns most others away before the slower search.
    shift = np.uint64(64 - (16 * len(distinct) + 1).bit_length())
    may_be_wanted = np.zeros(1 << 64 - int(shift), bool)
    may_be_wanted[distinct.view(np.uint64) >> shift] = True
    for hashes in batches:
        hashes = np.sort(hashes[may_be_wanted[hashes.view(np.uint64) >> shift]])
        nearest = np.minimum(np.searchsorted(distinct, hashes), len(distinct) - 1)
        is_held[nearest[distinct[nearest] == hashes]] = True
    return is_held[places]


def _anchors(store: Store, corpus: Snapshot) -> Iterator[Array]:
    """Yields the hashes of the anchors in each shard's training text."""
    present = store.paths("counts")
    for part in corpus.parts:
        if part.training_bytes:
            name = ANCHORS.name_for(part)  # gc keeps it only for the current corpus
            if name in present:
                yield hashes_in(stored_counts.read(store, name))
            else:
                yield hashes_in(stored_counts.tabulate(store, part, [ANCHORS])[0])


def _between_anchors(store: Store, corpus: Snapshot, spans: Array, offsets: Array) -> Array:
    """The stretches that the anchors show to be seen, as rows of start and end.

    Each anchor that the corpus holds is a stretch, which reaches to the next anchor if the corpus holds that too.
    """
    anchors = spans[spans[:, _HASH] & ANCHOR_MASK == 0]
    is_held = _are_among(anchors[:, _HASH], _anchors(store, corpus))
    documents = np.searchsorted(offsets, anchors[:, _START], "right")
    joined = np.flatnonzero(is_held[:-1] & is_held[1:] & (documents[:-1] == documents[1:]))
    anchors[joined, _END] = anchors[joined + 1, _END]
    return np.asarray(anchors[is_held, _START:])


def find_seen_text(store: Store, corpus: Snapshot, documents: Any) -> Array:
    """For each byte of the documents, an Arrow array, whether training held it too.

    A byte is seen if it lies in a span of eight words that stands in the training text. Every span is looked for in up
    to 32 MB of that text, which finds all that a small corpus holds, and whatever is common in a large one. For the
    rest of a large corpus, each shard's stored anchors stand in: the text between two neighbouring anchors that it
    holds is seen.
    """
    data, offsets = string_buffers(documents)
    spans = spans_of(documents)
    reference = (spans_of(texts)[:, _HASH] for texts in sample.training_texts(store, corpus, sample.REFERENCE_BYTES))
    stretches = spans[_are_among(spans[:, _HASH], reference), _START:]
    if corpus.training_bytes > sample.REFERENCE_BYTES:
        stretches = np.concatenate([stretches, _between_anchors(store, corpus, spans, offsets)])
    # The running sum of these changes is the number of stretches that cover a byte.
    starts, ends = stretches.T
    changes = np.zeros(len(data) + 1, np.int8)
    np.add.at(changes, starts, 1)
    np.add.at(changes, ends, -1)
    return np.cumsum(changes[:-1], dtype=np.int8) > 0


class _SampleKey(Record):
    key: str


class Evaluator:
    """Measures tokenizers on one sample, which is read only if some result is not cached yet.

    The sample is from `own`, the text of `evaluate.sources`, where there is any, and else from the corpus's held-out
    text.
    """

    def __init__(
        self, store: Store, cache: ResultCache, corpus: Snapshot | None, own: Snapshot | None, sample_bytes: int
    ) -> None:
        self._store = store
        self._cache = cache
        self._sample_bytes = sample_bytes
        self.corpus = corpus
        self.own = own
        self._snapshot = own or corpus

    @cached_property
    def documents(self) -> list[sample.Document]:
        if self._snapshot is None:
            return []
        return sample.draw(
            self._store, self._snapshot, self._sample_bytes, held_out=True, top_up=True, longest=sample.LONGEST_MEASURED
        )

    @cached_property
    def sample(self) -> Sample:
        return metrics.Sample(self.documents, self.find_seen)

    @property
    def find_seen(self) -> Callable[[Any], Any] | None:
        return partial(find_seen_text, self._store, self.corpus) if self.corpus else None

    def cached(self, kind: type[R], compute: Callable[[], R], *key: object) -> R:
        """Computes a result that depends on the whole corpus, or takes it from the cache."""
        scope = self._snapshot.key if self._snapshot else None
        corpus_key = self.corpus.key if self.corpus else None
        return self._cache.get(kind, compute, scope, VERSION, self._sample_bytes, corpus_key, *key)

    @cached_property
    def sample_key(self) -> str:
        """Names the sample's documents, and what training held of them."""

        def compute() -> _SampleKey:
            seen = self.sample.seen
            seen_digest = False if seen is None else sha256(seen.tobytes())
            return _SampleKey(key=key_of(list(map(astuple, self.documents)), seen_digest))

        return self.cached(_SampleKey, compute).key

    def measure(
        self, digest: str, load: Callable[[], Bundle], terms: Sequence[str] = (), parallel: ParallelText | None = None
    ) -> Measurement:
        """Measures the tokenizer with this digest on the sample.

        New files often leave the sample as it was. Then the tokenizer is not even loaded again.
        """

        def compute() -> Measurement:
            return metrics.measure(load(), self.sample, terms, parallel)

        languages = parallel and (parallel.digest, parallel.reference)
        return self._cache.get(Measurement, compute, self.sample_key, VERSION, digest, terms, languages)
