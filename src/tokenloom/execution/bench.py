"""The sample that a run measures and checks tokenizers on, and the cached results."""

from functools import cached_property

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.evaluation import checks, metrics
from tokenloom.evaluation.metrics import Measurement
from tokenloom.execution.plan import Plan
from tokenloom.execution.results import Candidate, result_name
from tokenloom.registry import artifacts
from tokenloom.storage.manifest import Artifact
from tokenloom.storage.records import Record

VERSION = 1
LONGEST_DOCUMENT = 100_000  # characters; one book must not be the whole sample
_CHECKED_CHARACTERS = 600_000


class _Tally(Record):
    count: int


class Bench:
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
        return sample.draw(store, self._snapshot, self._budget, held_out=True, top_up=True, longest=LONGEST_DOCUMENT)

    @cached_property
    def sample(self) -> metrics.Sample:
        return metrics.Sample(self._documents)

    def _name(self, *parts: object) -> str:
        return result_name(self._snapshot, VERSION, self._budget, *parts)

    def measure(self, artifact: Artifact) -> Measurement:
        plan = self._plan

        def compute() -> Measurement:
            return metrics.measure(artifacts.get(plan.store, artifact), self.sample, plan.terms)

        return plan.store.cached(
            self._name("measure", artifact.digest, plan.terms), Measurement, compute, force=plan.force
        )

    def check(self, candidate: Candidate) -> checks.Checked:
        """Checks the artifact as it comes back from the store, and not the one in memory."""
        store = self._plan.store

        def compute() -> checks.Checked:
            documents = self._documents
            if not documents and self._corpus:
                documents = sample.draw(
                    store, self._corpus, _CHECKED_CHARACTERS, held_out=False, longest=LONGEST_DOCUMENT
                )
            # The start of many documents tries more than the whole of a few.
            length = max(_CHECKED_CHARACTERS // (len(documents) + 1), 200)
            base = artifacts.get(store, candidate.base.artifact) if candidate.base else None
            return checks.check(
                artifacts.get(store, candidate.artifact), [it.text[:length] for it in documents[:5000]], base
            )

        return store.cached(self._name("check", candidate.artifact), checks.Checked, compute, force=self._plan.force)

    def leaked(self) -> int:
        store, corpus = self._plan.store, self._corpus
        if not (self._own and corpus):
            return 0
        name = self._name("leaked", corpus.key)
        return store.cached(
            name, _Tally, lambda: _Tally(count=sample.count_in_training(store, corpus, self._documents))
        ).count
