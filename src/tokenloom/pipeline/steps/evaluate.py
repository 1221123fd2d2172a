"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.table_names import TrainingTables, pieces_for
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.evaluation import advice, audit, checks, compatibility, gains, gates, language_costs
from tokenloom.evaluation.evaluator import Evaluator
from tokenloom.evaluation.gains import Measurement
from tokenloom.evaluation.same_as_base import BaseChange
from tokenloom.maintenance.version_audit import first_own_id
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Assessment, Candidate, FlaggedTokens
from tokenloom.pipeline.run import ActiveRun
from tokenloom.registry import aliases, versions, withdrawals
from tokenloom.storage.manifest import Artifact, Manifest, NamedArtifact
from tokenloom.storage.records import Record, WithWarnings
from tokenloom.storage.summaries import Comparison, Corpus, Evaluation
from tokenloom.tokenizer.patterns import NAMED

_CHECKED_CHARACTERS = 600_000


class _SampleFacts(Record):
    """About the sample, whatever the tokenizer."""

    leaked: int  # documents of the evaluation sources that are trained on too
    pre_tokens: dict[str, int]  # with each named pattern
    is_code: bool


def _parallel_warnings(plan: Plan, evaluator: Evaluator) -> tuple[Notice, ...]:
    if not (parallel := plan.parallel):
        return ()

    def compute() -> WithWarnings:
        return WithWarnings(**as_fields(language_costs.warnings_about(parallel, evaluator.find_seen, steering)))

    steering = plan.setup.parallel
    return evaluator.cached(WithWarnings, compute, parallel.digest, steering and steering.digest).notices


def _sample_facts(plan: Plan, evaluator: Evaluator) -> _SampleFacts:
    corpus = evaluator.corpus if evaluator.own else None
    return _SampleFacts(
        is_code=advice.looks_like_code(evaluator.sample.texts),
        leaked=sample.count_in_training(plan.store, corpus, evaluator.documents) if corpus else 0,
        pre_tokens={
            name: evaluator.sample.pre_tokens(TextPipeline.splitting_by(it)) or 0 for name, it in NAMED.items()
        },
    )


def _check(plan: Plan, evaluator: Evaluator, candidate: Candidate) -> checks.Checked:
    """Checks the artifact as it comes back from the store, and not the one in memory."""
    documents = evaluator.documents
    if not documents and evaluator.corpus:
        documents = sample.draw(
            plan.store, evaluator.corpus, _CHECKED_CHARACTERS, held_out=False, longest=sample.LONGEST_MEASURED
        )
    # The start of many documents tries more than the whole of a few.
    length = max(_CHECKED_CHARACTERS // (len(documents) + 1), 200)
    base = plan.stored(candidate.base.artifact) if candidate.base else None
    texts = [document.text[:length] for document in documents[:5000]]
    recipe, change = plan.spec.tokenizer, None
    if base and recipe.mode != "retrain":
        change = BaseChange(recipe, base, (plan.base and plan.base.original) or base.files)
    return checks.check(plan.stored(candidate.artifact), texts, base, change)


def _flag_tokens(plan: Plan, corpus: Snapshot | None, candidate: Candidate) -> FlaggedTokens:
    """As much of an audit as a run can afford: a large corpus is not encoded again."""
    first_id = first_own_id(plan.store, plan.domain, plan.spec.tokenizer.mode, candidate.base)
    bundle = plan.stored(candidate.artifact)
    if corpus is None or corpus.training_bytes > sample.REFERENCE_BYTES:
        return FlaggedTokens(sensitive=sum(map(audit.looks_sensitive, audit.own_tokens(bundle, first_id).values())))
    found = audit.audit(bundle, first_id, sample.training_texts(plan.store, corpus))
    return FlaggedTokens(sensitive=len(found.sensitive), memorised=sum(map(audit.looks_memorised, found.few_documents)))


def _in_use(plan: Plan) -> dict[str, Manifest]:
    pointers = aliases.state(plan.store, plan.domain).aliases
    wanted = (alias for alias in (aliases.PRODUCTION, aliases.STAGING) if alias in pointers)
    return {alias: versions.read(plan.store, plan.domain, pointers[alias]) for alias in wanted}


def _rivals(plan: Plan, in_use: dict[str, Manifest], base: NamedArtifact | None) -> list[tuple[str, NamedArtifact]]:
    """Each with its role."""
    return [
        *((alias, NamedArtifact(name=it.ref, artifact=it.artifact)) for alias, it in in_use.items()),
        *([("base", base)] if base else []),
        *(("baseline", NamedArtifact(name=name, artifact=plan.keep(it))) for name, it in plan.baselines.items()),
    ]


def _measure(plan: Plan, evaluator: Evaluator, artifact: Artifact) -> Measurement:
    return evaluator.measure(artifact.digest, partial(plan.stored, artifact), plan.terms, plan.parallel)


def _compared(
    plan: Plan, evaluator: Evaluator, candidate: Artifact, rivals: list[tuple[str, NamedArtifact]]
) -> tuple[Measurement, dict[str, Comparison]]:
    """A rival may stand in several roles, and is measured once."""
    measure = partial(_measure, plan, evaluator)
    ours, comparisons = measure(candidate), {}
    for name, artifact in {rival.name: rival.artifact for _, rival in rivals}.items():
        theirs = ours if artifact.digest == candidate.digest else measure(artifact)
        roles = tuple(role for role, rival in rivals if rival.name == name)
        comparisons[name] = gains.compare(ours, theirs, name, roles)
    return ours, comparisons


def _to_beat(plan: Plan, candidate: Candidate, production: Manifest | None) -> Manifest | None:
    """Production, unless the candidate is that very version, which cannot gain on itself."""
    if production is None or production.artifact.identity != candidate.artifact.identity:
        return production
    return None if candidate.version or versions.latest(plan.store, plan.domain) == production else production


def _evaluate(plan: Plan, evaluator: Evaluator, candidate: Candidate) -> Assessment:
    corpus, own, in_use = evaluator.corpus, evaluator.own, _in_use(plan)
    rivals, production = _rivals(plan, in_use, candidate.base), in_use.get(aliases.PRODUCTION)
    check = partial(_check, plan, evaluator, candidate)
    checked = evaluator.cached(checks.Checked, check, candidate, plan.spec.tokenizer)
    ours, comparisons = _compared(plan, evaluator, candidate.artifact, rivals)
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
        weighs_groups=plan.spec.tokenizer.uses_groups,
        collapses_whitespace=plan.spec.clean.collapse_whitespace,
        **dict(evaluator.cached(_SampleFacts, partial(_sample_facts, plan, evaluator))),
    )
    return Assessment(
        evaluation=evaluation.model_copy(
            update=as_fields(advice.advise(evaluation, situation), "advice", "advice_kinds")
        ),
        flagged=evaluator.cached(FlaggedTokens, partial(_flag_tokens, plan, corpus, candidate), candidate),
        sample=evaluator.sample_key,
        warnings=(*(own.corpus.notices if own else ()), *checked.warnings, *_parallel_warnings(plan, evaluator)),
        baselines=tuple(rival for role, rival in rivals if role == "baseline"),
        production=production.version if production else None,
        compatibility=production
        and compatibility.cached(plan.cache, production.artifact, candidate.artifact, plan.stored),
    )


def _prepare(plan: Plan, evaluator: Evaluator) -> None:
    _ = import_module("transformers").PreTrainedTokenizerFast
    evaluator.cached(_SampleFacts, partial(_sample_facts, plan, evaluator))
    for _, rival in _rivals(plan, _in_use(plan), None):
        _measure(plan, evaluator, rival.artifact)
    _ = evaluator.sample


@contextmanager
def preparing_evaluation(
    run: ActiveRun, corpus: Snapshot | None, own: Snapshot | None, counted: TrainingTables | Candidate
) -> Iterator[Evaluator]:
    """Training leaves a core free, which does all that needs no candidate: the imports, the sample and the rivals.

    `own` is the text of `evaluate.sources`. An error here is dropped, since `evaluate` meets it again, and retries.
    """
    evaluator = run.plan.evaluator(corpus, own)
    with ThreadPoolExecutor(1) as pool:
        # Beside a large training, the memory that this takes matters more than the seconds that it saves.
        if isinstance(counted, TrainingTables) and pieces_for(counted.words, counted.sizes) <= 2:
            pool.submit(_prepare, run.plan, evaluator)
        yield evaluator


def evaluate(run: ActiveRun, evaluator: Evaluator, candidate: Candidate) -> Assessment:
    run.begin("evaluate")
    return run.executor.call("evaluate", _evaluate, run.plan, evaluator, candidate)
