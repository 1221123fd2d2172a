"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.evaluation import advice, compatibility, gains, gates
from tokenloom.evaluation.gains import Measurement
from tokenloom.pipeline.evaluator import Evaluator
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Assessment, Candidate, result_name
from tokenloom.pipeline.run import ActiveRun
from tokenloom.registry import aliases, versions, withdrawals
from tokenloom.reporting.changes import Diff
from tokenloom.storage.manifest import Artifact, Compatibility, Manifest, NamedArtifact
from tokenloom.storage.summaries import Comparison, Corpus, Evaluation


def _in_use(plan: Plan) -> dict[str, Manifest]:
    pointers = aliases.state(plan.store, plan.domain).aliases
    wanted = (alias for alias in (aliases.PRODUCTION, aliases.STAGING) if alias in pointers)
    return {alias: versions.read(plan.store, plan.domain, pointers[alias]) for alias in wanted}


def _compatibility(plan: Plan, production: Artifact, candidate: Artifact) -> Compatibility:
    if production.identity == candidate.identity:
        return "identical"

    def compute() -> Diff:
        return compatibility.compare(plan.stored(production), plan.stored(candidate))

    return plan.store.cached(result_name(None, "diff", production, candidate), Diff, compute).compatibility


def _compared(
    bench: Evaluator, candidate: Artifact, rivals: list[tuple[str, NamedArtifact]]
) -> tuple[Measurement, dict[str, Comparison]]:
    """A rival may stand in several roles, and is measured once."""
    ours, comparisons = bench.measure(candidate), {}
    for name, artifact in {rival.name: rival.artifact for _, rival in rivals}.items():
        theirs = ours if artifact.digest == candidate.digest else bench.measure(artifact)
        comparisons[name] = gains.compare(ours, theirs, name, tuple(role for role, it in rivals if it.name == name))
    return ours, comparisons


def _to_beat(plan: Plan, candidate: Candidate, production: Manifest | None) -> Manifest | None:
    """Production, unless the candidate is that very version, which cannot gain on itself."""
    if production is None or production.artifact.identity != candidate.artifact.identity:
        return production
    return None if candidate.version or versions.latest(plan.store, plan.domain) == production else production


def _evaluate(plan: Plan, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Assessment:
    bench, in_use = Evaluator(plan, corpus, own), _in_use(plan)
    baselines = tuple(NamedArtifact(name=name, artifact=plan.keep(it)) for name, it in plan.baselines.items())
    rivals = [
        (alias, NamedArtifact(name=manifest.ref, artifact=manifest.artifact)) for alias, manifest in in_use.items()
    ]
    rivals += [("base", candidate.base)] if candidate.base else []
    rivals += [("baseline", baseline) for baseline in baselines]
    checked, production = bench.check(candidate), in_use.get(aliases.PRODUCTION)
    ours, comparisons = _compared(bench, candidate.artifact, rivals)
    to_beat, measured = _to_beat(plan, candidate, production), bool(ours.costs.documents)
    evaluation = Evaluation(
        measured_on="nothing" if not measured else "evaluation_sources" if own else "held_out",
        metrics=ours.metrics.model_copy(update={"round_trip": checked.round_trip if measured else None}),
        slices=ours.slices,
        worst_terms=ours.worst_terms,
        comparisons=tuple(comparisons.values()),
        checks=checked.passed,
        gates=gates.judge(
            plan.spec.gates,
            ours,
            comparisons[to_beat.ref] if to_beat else None,
            corpus.sources if corpus else (),
            to_beat,
            next(
                (it for it in withdrawals.read_all(plan.store, plan.domain) if it.digest == candidate.artifact.digest),
                None,
            ),
        ),
        advice=(),
    )
    situation = advice.Situation(
        corpus=corpus.corpus if corpus else Corpus(),
        vocab_size=ours.vocab_size,
        mode=plan.spec.tokenizer.mode,
        destroyed=checked.destroyed,
        production_at_release=production.evaluation.metrics.bytes_per_token if production else None,
        collapses_whitespace=plan.spec.clean.collapse_whitespace,
        **dict(bench.facts()),
    )
    return Assessment(
        evaluation=evaluation.model_copy(update={"advice": tuple(advice.advise(evaluation, situation))}),
        flagged=bench.flag(candidate),
        warnings=own.corpus.warnings if own else (),
        baselines=baselines,
        production=production.version if production else None,
        compatibility=_compatibility(plan, production.artifact, candidate.artifact) if production else None,
    )


def evaluate(run: ActiveRun, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Assessment:
    """`own` is the text of `evaluate.sources`. Where there is any, it replaces the held-out text."""
    run.begin("evaluate")
    return run.executor.call("evaluate", _evaluate, run.plan, candidate, corpus, own)
