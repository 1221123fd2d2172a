"""Measures tokenizers on one sample of a corpus, and caches the results."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from functools import cached_property, partial
from typing import Any, TypeVar

from tokenloom.corpus import sample
from tokenloom.corpus.parallel import ParallelText
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.evaluation import metrics, overlap
from tokenloom.evaluation.gains import Measurement
from tokenloom.evaluation.metrics import Sample
from tokenloom.storage.records import Record, key_of, sha256
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle

R = TypeVar("R", bound=Record)
VERSION = 5


class _SampleKey(Record):
    key: str


class Evaluator:
    """The sample is read only if some result is not cached yet.

    It is from `own`, the text of `evaluate.sources`, where there is any, and else from the corpus's held-out text.
    """

    def __init__(
        self, store: Store, cache: ResultCache, corpus: Snapshot | None, own: Snapshot | None, sample_bytes: int
    ) -> None:
        self._store, self._cache, self._sample_bytes = store, cache, sample_bytes
        self.corpus, self.own, self._snapshot = corpus, own, own or corpus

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
        return partial(overlap.find, self._store, self.corpus) if self.corpus else None

    def cached(self, kind: type[R], compute: Callable[[], R], *key: object) -> R:
        """For a result that depends on the whole corpus."""
        scope = self._snapshot.key if self._snapshot else None
        return self._cache.get(kind, compute, scope, VERSION, self._sample_bytes, self.corpus and self.corpus.key, *key)

    @cached_property
    def sample_key(self) -> str:
        """Names the sample's documents, and what training held of them."""

        def compute() -> _SampleKey:
            seen = self.sample.seen
            return _SampleKey(
                key=key_of(list(map(astuple, self.documents)), seen is not None and sha256(seen.tobytes()))
            )

        return self.cached(_SampleKey, compute).key

    def measure(
        self, digest: str, load: Callable[[], Bundle], terms: Sequence[str] = (), parallel: ParallelText | None = None
    ) -> Measurement:
        """New files often leave the sample as it was. Then a tokenizer with this digest is not even loaded again."""

        def compute() -> Measurement:
            return metrics.measure(load(), self.sample, terms, parallel)

        languages = parallel and (parallel.digest, parallel.reference)
        return self._cache.get(Measurement, compute, self.sample_key, VERSION, digest, terms, languages)
