"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module

from tokenloom.corpus import sample
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.evaluation import advice, audit, checks, compatibility, gains, gates, metrics
from tokenloom.evaluation.drift import AddedText
from tokenloom.evaluation.gains import Measurement
from tokenloom.evaluation.same_as_base import BaseChange
from tokenloom.maintenance.version_audit import first_own_id
from tokenloom.notices import OUTGROWN, Notice, as_fields
from tokenloom.pipeline.plan import EvaluationPlan
from tokenloom.pipeline.results import Assessment, Candidate, Corpora, FlaggedTokens, OtherSize
from tokenloom.pipeline.run import Services, Workspace, log
from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.manifest import Artifact, Manifest, NamedArtifact, Withdrawal
from tokenloom.records.metrics import Comparison, Corpus, Drift, Evaluation, GateReport
from tokenloom.registry import aliases, runs, versions, withdrawals
from tokenloom.reporting import wording
from tokenloom.tokenizer.fingerprint import fingerprint_of
from tokenloom.tokenizer.patterns import O200K

_CHECKED_CHARACTERS = 600_000


class _SampleFacts(Record):
    """About the sample, whatever the tokenizer."""

    leaked: int  # documents of the evaluation sources that are trained on too
    pre_tokens: int  # with the default pattern
    is_code: bool


class _Examiner:
    def __init__(self, plan: EvaluationPlan, corpora: Corpora, workspace: Workspace) -> None:
        self._plan, self._workspace = plan, workspace
        self._store, self._domain = workspace.store, workspace.domain
        self._evaluator = workspace.evaluator(corpora, plan.sample_bytes)
        state = aliases.state(self._store, self._domain)
        pointers, self._withdrawn = state.aliases, state.withdrawn
        self._in_use = {
            alias: versions.read(self._store, self._domain, pointers[alias])
            for alias in (aliases.PRODUCTION, aliases.STAGING)
            if alias in pointers
        }

    def _parallel_warnings(self) -> tuple[Notice, ...]:
        parallel, steering = self._plan.parallel, self._plan.steering
        if not parallel:
            return ()

        def compute() -> WithWarnings:
            warnings = metrics.warnings_about_parallel_text(parallel, self._evaluator.find_seen, steering)
            return WithWarnings(**as_fields(warnings))

        return self._evaluator.cached(WithWarnings, compute, parallel.digest, steering and steering.digest).notices

    def _sample_facts(self) -> _SampleFacts:
        evaluator = self._evaluator
        corpus = evaluator.corpus if evaluator.own else None

        def compute() -> _SampleFacts:
            return _SampleFacts(
                is_code=advice.looks_like_code(evaluator.sample.texts),
                leaked=sample.count_in_training(self._store, corpus, evaluator.documents) if corpus else 0,
                pre_tokens=evaluator.sample.pre_tokens(TextPipeline.splitting_by(O200K)) or 0,
            )

        return evaluator.cached(_SampleFacts, compute)

    def _check(self, candidate: Candidate) -> checks.Checked:
        """Checks the artifact as it comes back from the store, and not the one in memory."""
        documents, corpus = self._evaluator.documents, self._evaluator.corpus
        if not documents and corpus:
            documents = sample.draw(
                self._store, corpus, _CHECKED_CHARACTERS, held_out=False, longest=sample.LONGEST_MEASURED
            )
        # The start of many documents tries more than the whole of a few.
        length = max(_CHECKED_CHARACTERS // (len(documents) + 1), 200)
        base = self._workspace.stored(candidate.base.artifact) if candidate.base else None
        texts = [document.text[:length] for document in documents[:5000]]
        recipe, change = self._plan.recipe, None
        if base and recipe.mode != "retrain":
            change = BaseChange(recipe, base, self._plan.base_files or base.files)
        return checks.check(self._workspace.stored(candidate.artifact), texts, base, change)

    def _sensitive_tokens(self, candidate: Candidate) -> int:
        """Of those that this run learned. A base's own, and protected terms, are somebody's choice."""
        bundle, recipe = self._workspace.stored(candidate.artifact), self._plan.recipe
        base = self._workspace.stored(candidate.base.artifact) if candidate.base else None
        first_id = base.size if base and recipe.mode != "retrain" else 0
        terms = [term.casefold() for term in recipe.add_tokens]
        learned = (token for at, token in audit.own_tokens(bundle, first_id).items() if at not in bundle.added)
        suspects = map(str.casefold, filter(audit.looks_sensitive, learned))
        # A term also has entries with a space or a bracket before it.
        return sum(token not in terms and token[1:] not in terms for token in suspects)

    def _flag_tokens(self, candidate: Candidate) -> FlaggedTokens:
        """Without safeguards, it is as much of an audit as a run can afford: a large corpus is not encoded again."""
        sensitive, corpus = self._sensitive_tokens(candidate), self._evaluator.corpus
        if not self._plan.recipe.plain or corpus is None or corpus.training_bytes > sample.REFERENCE_BYTES:
            return FlaggedTokens(sensitive=sensitive)
        first_id = first_own_id(self._store, self._domain, self._plan.recipe.mode, candidate.base)
        bundle = self._workspace.stored(candidate.artifact)
        found = audit.audit(bundle, first_id, sample.training_documents(self._store, corpus))
        return FlaggedTokens(sensitive=sensitive, memorised=sum(map(audit.looks_memorised, found.few_documents)))

    def _rivals(self, base: NamedArtifact | None) -> list[tuple[str, NamedArtifact]]:
        """Each with its role."""
        rivals = [(alias, NamedArtifact(name=used.ref, artifact=used.artifact)) for alias, used in self._in_use.items()]
        if base:
            rivals.append(("base", base))
        for name, bundle in self._plan.baselines.items():
            rivals.append(("baseline", NamedArtifact(name=name, artifact=self._workspace.keep(bundle))))
        return rivals

    def _measure(self, artifact: Artifact) -> Measurement:
        load = partial(self._workspace.stored, artifact)
        return self._evaluator.measure(artifact.digest, load, self._plan.terms, self._plan.parallel)

    def _measure_other(self, other: OtherSize) -> Measurement:
        bundle = other.bundle
        return self._evaluator.measure(bundle.digest, lambda: bundle)

    def _compared(
        self, candidate: Artifact, rivals: list[tuple[str, NamedArtifact]]
    ) -> tuple[Measurement, dict[str, Comparison]]:
        """A rival may stand in several roles, and is measured once."""
        ours, comparisons = self._measure(candidate), {}
        for name, artifact in {rival.name: rival.artifact for _, rival in rivals}.items():
            theirs = ours if artifact.digest == candidate.digest else self._measure(artifact)
            roles = tuple(role for role, rival in rivals if rival.name == name)
            comparisons[name] = gains.compare(ours, theirs, name, roles)
        return ours, comparisons

    def _to_beat(self, candidate: Candidate) -> Manifest | None:
        """Production, unless the candidate is that very version, which cannot gain on itself."""
        production = self._in_use.get(aliases.PRODUCTION)
        if production is None or production.artifact.identity != candidate.artifact.identity:
            return production
        return None if candidate.version or versions.latest(self._store, self._domain) == production else production

    @cached_property
    def _added(self) -> AddedText | None:
        corpus, production = self._evaluator.corpus, self._in_use.get(aliases.PRODUCTION)
        if corpus is None or production is None:
            return None
        workspace = self._workspace
        return AddedText(self._store, workspace.cache, corpus, production, workspace.stored, self._plan.sample_bytes)

    def _drift(self) -> Drift | None:
        if self._added is None:
            return None
        return self._added.drift(runs.last_success(self._store, self._domain, "retrain"))

    def _withdrawal_of(self, candidate: Candidate) -> Withdrawal | None:
        """Under another chat template it is no twin, but it may well hold the token that was the trouble."""
        if not self._withdrawn:
            return None
        recorded = self._store.read_all(withdrawals.paths(self._store, self._domain), Withdrawal)
        same_file = next((each for each in recorded if each.digest == candidate.artifact.digest), None)
        return same_file or self._withdrawn.of_fingerprint(fingerprint_of(self._workspace.stored(candidate.artifact)))

    def _gates(
        self, candidate: Candidate, ours: Measurement, comparisons: dict[str, Comparison], flagged: FlaggedTokens
    ) -> GateReport:
        to_beat, corpus = self._to_beat(candidate), self._evaluator.corpus
        found = gates.Findings(
            production=to_beat,
            sizes=gates.size_changes(self._store, to_beat, corpus) if corpus and to_beat else (),
            encoded=self._added.encoded_shares() if self._added and to_beat else None,
            withdrawn=self._withdrawal_of(candidate),
            sensitive=None if self._plan.recipe.plain else flagged.sensitive,
        )
        return gates.judge(self._plan.gates, ours, comparisons[to_beat.ref] if to_beat else None, found)

    def _in_depth(self, candidate: Candidate, production: Manifest, comparison: Comparison) -> Comparison:
        """More tokens always gain. These figures show what is left of the gain over production without that."""
        figures = {}
        if candidate.at_production_size:
            ours, theirs = self._measure_other(candidate.at_production_size), self._measure(production.artifact)
            figures["gain_at_same_size"] = gains.gain(ours.costs, theirs.costs)
        if self._added and self._plan.recipe.continue_from:
            figures["extra_gain_on_added_text"] = self._added.extra_gain(candidate.artifact)
        return comparison.model_copy(update=figures)

    def _advice_on_size(self, candidate: Candidate, ours: Measurement) -> list[Notice]:
        if candidate.at_fitting_size is None:
            return []
        saved = gains.gain(self._measure_other(candidate.at_fitting_size).costs, ours.costs)
        if saved is None or saved.value <= 0:
            return []
        message = (
            f"The corpus has outgrown {ours.vocab_size:,} tokens: `vocab_size: {candidate.fitting_size}` would need "
            f"{wording.change(saved.value)}."
        )
        return [Notice(OUTGROWN, message)]

    def prepare(self) -> None:
        _ = import_module("transformers").PreTrainedTokenizerFast
        self._sample_facts()
        for _, rival in self._rivals(None):
            self._measure(rival.artifact)
        _ = self._evaluator.sample
        if self._added:
            self._added.encoded_shares()
            self._drift()

    def assess(self, candidate: Candidate) -> Assessment:
        evaluator, recipe, workspace = self._evaluator, self._plan.recipe, self._workspace
        corpus, own = evaluator.corpus, evaluator.own
        rivals, production = self._rivals(candidate.base), self._in_use.get(aliases.PRODUCTION)
        what = (candidate.artifact, candidate.base, recipe)
        checked = evaluator.cached(checks.Checked, partial(self._check, candidate), *what)
        ours, comparisons = self._compared(candidate.artifact, rivals)
        flagged = evaluator.cached(FlaggedTokens, partial(self._flag_tokens, candidate), *what)
        if production:
            comparisons[production.ref] = self._in_depth(candidate, production, comparisons[production.ref])
        is_measured = bool(ours.costs.documents)
        evaluation = Evaluation(
            measured_on="nothing" if not is_measured else "evaluation_sources" if own else "held_out",
            metrics=ours.metrics.model_copy(update={"round_trip": checked.round_trip if is_measured else None}),
            slices=ours.slices,
            worst_terms=ours.worst_terms,
            comparisons=tuple(comparisons.values()),
            checks=checked.passed,
            gates=self._gates(candidate, ours, comparisons, flagged),
            advice=(),
        )
        bundle = workspace.stored(candidate.artifact)
        situation = advice.Situation(
            corpus=corpus.corpus if corpus else Corpus(),
            vocab_size=ours.vocab_size,
            mode=recipe.mode,
            destroyed=checked.destroyed,
            names_a_size=recipe.names_a_size,
            takes_a_pattern=recipe.algorithm in (None, "bpe", "superword") and not recipe.base,
            composes=bundle.encode("é").ids == bundle.encode("e\u0301").ids,
            weighs_groups=recipe.uses_groups,
            collapses_whitespace=self._plan.collapses_whitespace,
            **dict(self._sample_facts()),
        )
        notices = [*self._advice_on_size(candidate, ours), *candidate.advice, *advice.advise(evaluation, situation)]
        advised = as_fields(notices, "advice", "advice_kinds")
        return Assessment(
            evaluation=evaluation.model_copy(update=advised),
            flagged=flagged,
            sample=evaluator.sample_key,
            warnings=(*(own.corpus.notices if own else ()), *checked.warnings, *self._parallel_warnings()),
            baselines=tuple(rival for role, rival in rivals if role == "baseline"),
            production=production.version if production else None,
            compatibility=production
            and compatibility.cached(workspace.cache, production.artifact, candidate.artifact, workspace.stored),
            drift=self._drift(),
        )


def prepare_evaluation(plan: EvaluationPlan, corpora: Corpora, workspace: Workspace) -> None:
    """Does all that needs no candidate: the imports, the sample and the rivals."""
    with suppress(Exception):  # `evaluate` meets the error again, and tries again
        _Examiner(plan, corpora, workspace).prepare()


def _account(evaluation: Evaluation) -> str:
    parts = [f"Measured it on {wording.several(evaluation.metrics.documents or 0, 'document')}"]
    parts += [f"{wording.change(rival.gain.value)} than {rival.name}" for rival in evaluation.comparisons if rival.gain]
    missed = ", ".join(gate.name for gate in evaluation.gates.missed)
    return "; ".join(parts) + (f". It missed {missed}." if missed else ". It passed its gates.")


def evaluate(plan: EvaluationPlan, corpora: Corpora, candidate: Candidate, services: Services) -> Assessment:
    services.begin("evaluate")
    assessment = _Examiner(plan, corpora, services.workspace).assess(candidate)
    log.info(_account(assessment.evaluation))
    if assessment.drift:
        log.info("%s.", wording.drift(assessment.drift, "new"))
    services.warn(assessment.warnings)
    return assessment
