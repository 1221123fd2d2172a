"""The sample that a run measures and checks tokenizers on, and the cached results."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.text_pipeline import DEFAULT_PIPELINE
from tokenloom.evaluation import checks
from tokenloom.evaluation.gains import Measurement
from tokenloom.maintenance.version_audit import first_own_id
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Candidate, FlaggedTokens, result_name
from tokenloom.registry import borrowing
from tokenloom.storage.manifest import Artifact
from tokenloom.storage.records import Record, key_of, sha256

if TYPE_CHECKING:
    from tokenloom.evaluation.metrics import Sample

R = TypeVar("R", bound=Record)
VERSION = 2
_CHECKED_CHARACTERS = 600_000


class SampleFacts(Record):
    """About the sample, whatever the tokenizer."""

    leaked: int  # documents of the evaluation sources that are trained on too
    default_pre_tokens: int | None


class Evaluator:
    """The documents that everything is measured on. They are read only if some result is not stored yet."""

    def __init__(self, plan: Plan, corpus: Snapshot | None, own: Snapshot | None) -> None:
        self._plan, self._corpus, self._own = plan, corpus, own
        self._snapshot = own or corpus
        self._budget = round(plan.spec.evaluate.sample_mb * 1e6)

    @cached_property
    def _documents(self) -> list[sample.Document]:
        if self._snapshot is None:
            return []
        store = self._plan.store
        return sample.draw(
            store, self._snapshot, self._budget, held_out=True, top_up=True, longest=sample.LONGEST_MEASURED
        )

    @cached_property
    def sample(self) -> "Sample":
        from tokenloom.evaluation import metrics, overlap  # a run with nothing new does without their kernels

        find_seen = partial(overlap.find, self._plan.store, self._corpus) if self._corpus else None
        return metrics.Sample(self._documents, find_seen)

    def _cached(self, kind: type[R], compute: Callable[[], R], *parts: object) -> R:
        name = result_name(self._snapshot, VERSION, self._budget, self._corpus and self._corpus.key, *parts)
        return self._plan.store.cached(name, kind, compute, force=self._plan.force)

    @cached_property
    def _content(self) -> str:
        """Names the sample with what training held of it."""
        seen = self.sample.seen
        return key_of([astuple(it) for it in self._documents], seen is not None and sha256(seen.tobytes()))

    def measure(self, artifact: Artifact) -> Measurement:
        """New files often leave the sample as it was. Then a rival is not measured again."""
        parts = ("measure", artifact.digest, self._plan.terms)

        def compute() -> Measurement:
            from tokenloom.evaluation import metrics

            return metrics.measure(self._plan.stored(artifact), self.sample, self._plan.terms)

        def by_content() -> Measurement:
            plan, name = self._plan, result_name(None, VERSION, self._content, *parts)
            if self._snapshot:
                names = borrowing.noted(plan.store, self._snapshot.key, plan.domain, "measurements") | {name}
                borrowing.note(plan.store, self._snapshot.key, plan.domain, "measurements", sorted(names))
            return plan.store.cached(name, Measurement, compute, force=plan.force)

        return self._cached(Measurement, by_content, *parts)

    def check(self, candidate: Candidate) -> checks.Checked:
        """Checks the artifact as it comes back from the store, and not the one in memory."""
        store = self._plan.store

        def compute() -> checks.Checked:
            documents = self._documents
            if not documents and self._corpus:
                documents = sample.draw(
                    store, self._corpus, _CHECKED_CHARACTERS, held_out=False, longest=sample.LONGEST_MEASURED
                )
            # The start of many documents tries more than the whole of a few.
            length = max(_CHECKED_CHARACTERS // (len(documents) + 1), 200)
            base = self._plan.stored(candidate.base.artifact) if candidate.base else None
            texts = [it.text[:length] for it in documents[:5000]]
            with ThreadPoolExecutor(1) as pool:
                checking = pool.submit(checks.check, self._plan.stored(candidate.artifact), texts, base)
                _ = self.sample  # it is needed next, and is made on the other core
                return checking.result()

        return self._cached(checks.Checked, compute, "check", candidate.artifact)

    def facts(self) -> SampleFacts:
        def compute() -> SampleFacts:
            corpus = self._corpus if self._own else None
            return SampleFacts(
                leaked=sample.count_in_training(self._plan.store, corpus, self._documents) if corpus else 0,
                default_pre_tokens=self.sample.pre_tokens(DEFAULT_PIPELINE),
            )

        return self._cached(SampleFacts, compute, "facts")

    def flag(self, candidate: Candidate) -> FlaggedTokens:
        """As much of an audit as a run can afford: a large corpus is not encoded again."""
        plan, corpus = self._plan, self._corpus

        def compute() -> FlaggedTokens:
            from tokenloom.evaluation import audit

            first_id = first_own_id(plan.store, plan.domain, plan.spec.tokenizer.mode, candidate.base)
            bundle = self._plan.stored(candidate.artifact)
            if corpus is None or corpus.training_bytes > sample.REFERENCE_BYTES:
                return FlaggedTokens(
                    sensitive=sum(map(audit.looks_sensitive, audit.own_tokens(bundle, first_id).values()))
                )
            found = audit.audit(bundle, first_id, sample.training_texts(plan.store, corpus))
            return FlaggedTokens(
                sensitive=len(found.sensitive), memorised=sum(map(audit.looks_memorised, found.few_documents))
            )

        return self._cached(FlaggedTokens, compute, "flag", candidate.artifact)
