"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.evaluation import advice, gates, metrics
from tokenloom.execution.bench import Bench
from tokenloom.execution.plan import Plan
from tokenloom.execution.results import Candidate, Verdict, result_name
from tokenloom.execution.run import Run
from tokenloom.registry import aliases, artifacts, diff, versions
from tokenloom.reporting.changes import Diff
from tokenloom.storage.manifest import Artifact, Compatibility, Manifest, Named
from tokenloom.storage.summaries import Comparison, Corpus, Evaluation


def _in_use(plan: Plan) -> dict[str, Manifest]:
    pointers = aliases.state(plan.store, plan.domain).aliases
    wanted = (alias for alias in (aliases.PRODUCTION, aliases.STAGING) if alias in pointers)
    return {alias: versions.read(plan.store, plan.domain, pointers[alias]) for alias in wanted}


def _compatibility(plan: Plan, production: Artifact, candidate: Artifact) -> Compatibility:
    if production.identity == candidate.identity:
        return "identical"

    def compute() -> Diff:
        return diff.compare(artifacts.get(plan.store, production), artifacts.get(plan.store, candidate))

    return plan.store.cached(result_name(None, "diff", production, candidate), Diff, compute).compatibility


def _evaluate(plan: Plan, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Verdict:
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


def evaluate(run: Run, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Verdict:
    """`own` is the text of `evaluate.sources`. Where there is any, it replaces the held-out text."""
    run.begin("evaluate")
    return run.executor.call("evaluate", _evaluate, run.plan, candidate, corpus, own)
