"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from functools import cached_property

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.evaluation import advice, checks, gates, metrics
from tokenloom.evaluation.metrics import Measurement
from tokenloom.execution.plan import Plan
from tokenloom.registry import aliases, artifacts, diff, versions
from tokenloom.steps.training import Candidate, result_name
from tokenloom.storage.manifest import Artifact, Compatibility, Manifest, Named
from tokenloom.storage.records import Record
from tokenloom.storage.summaries import Comparison, Corpus, Evaluation

VERSION = 1
LONGEST_DOCUMENT = 100_000  # characters; one book must not be the whole sample
_CHECKED_CHARACTERS = 600_000


class Verdict(Record):
    evaluation: Evaluation
    baselines: tuple[Named, ...]
    production: int | None
    compatibility: Compatibility | None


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
        """On the artifact as it comes back from the store."""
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


def _in_use(plan: Plan) -> dict[str, Manifest]:
    pointers = aliases.state(plan.store, plan.domain).aliases
    wanted = (alias for alias in (aliases.PRODUCTION, aliases.STAGING) if alias in pointers)
    return {alias: versions.read(plan.store, plan.domain, pointers[alias]) for alias in wanted}


def _compatibility(plan: Plan, production: Artifact, candidate: Artifact) -> Compatibility:
    if production.identity == candidate.identity:
        return "identical"

    def compute() -> diff.Diff:
        return diff.compare(artifacts.get(plan.store, production), artifacts.get(plan.store, candidate))

    return plan.store.cached(result_name(None, "diff", production, candidate), diff.Diff, compute).compatibility


def evaluate(plan: Plan, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Verdict:
    bench, in_use = Bench(plan, corpus, own), _in_use(plan)
    baselines = tuple(Named(name=name, artifact=artifacts.put(plan.store, it)) for name, it in plan.baselines.items())
    rivals = [(alias, Named(name=manifest.ref, artifact=manifest.artifact)) for alias, manifest in in_use.items()]
    rivals += [("base", candidate.base)] if candidate.base else []
    rivals += [("baseline", baseline) for baseline in baselines]

    ours = bench.measure(candidate.artifact)
    comparisons = {}
    for _, rival in rivals:
        if rival.name not in comparisons:
            theirs = ours if rival.artifact.digest == candidate.artifact.digest else bench.measure(rival.artifact)
            comparisons[rival.name] = Comparison(
                name=rival.name,
                roles=tuple(role for role, other in rivals if other.name == rival.name),
                vocab_size=theirs.vocab_size,
                metrics=theirs.metrics,
                slices=theirs.slices,
                gain=metrics.gain(ours, theirs),
            )
    checked = bench.check(candidate)
    production = in_use.get(aliases.PRODUCTION)
    # An unchanged production version cannot gain on itself.
    is_production = production and production.artifact.identity == candidate.artifact.identity
    is_production = is_production and bool(candidate.version or versions.latest(plan.store, plan.domain) == production)
    evaluation = Evaluation(
        measured_on="nothing" if not ours.costs else "evaluation_sources" if own else "held_out",
        metrics=ours.metrics.model_copy(update={"round_trip": checked.round_trip if ours.costs else None}),
        slices=ours.slices,
        worst_terms=ours.worst_terms,
        comparisons=tuple(comparisons.values()),
        checks=checked.passed,
        gates=gates.judge(
            plan.spec.gates, ours, comparisons[production.ref] if production and not is_production else None
        ),
        advice=(),
    )
    situation = advice.Situation(
        corpus=corpus.corpus if corpus else Corpus(),
        vocab_size=ours.vocab_size,
        is_extension=plan.spec.tokenizer.mode == "extend",
        destroyed=checked.destroyed,
        leaked=bench.leaked(),
        production_at_release=production.evaluation.metrics.bytes_per_token if production else None,
    )
    return Verdict(
        evaluation=evaluation.model_copy(update={"advice": tuple(advice.advise(evaluation, situation))}),
        baselines=baselines,
        production=production.version if production else None,
        compatibility=_compatibility(plan, production.artifact, candidate.artifact) if production else None,
    )
