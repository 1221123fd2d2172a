"""Checks a candidate, measures it beside its rivals on the same documents, and applies the gates."""

from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from typing import Literal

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
from tokenloom.records.manifest import Artifact, Compatibility, Manifest, NamedArtifact, Withdrawal
from tokenloom.records.metrics import Comparison, Corpus, Drift, Evaluation, GateReport
from tokenloom.registry import aliases, runs, versions, withdrawals
from tokenloom.reporting import wording
from tokenloom.tokenizer.fingerprint import fingerprint_of
from tokenloom.tokenizer.patterns import O200K

_CHECKED_CHARACTERS = 600_000


class _SampleFacts(Record):
    """What is true of the sample, whatever the tokenizer."""

    leaked: int  # documents of the evaluation sources that are trained on too
    pre_tokens: int  # with the default pattern
    is_code: bool


class _Examiner:
    """Evaluates a candidate against the domain's versions in use, its base and its baselines."""

    def __init__(self, plan: EvaluationPlan, corpora: Corpora, workspace: Workspace) -> None:
        self._plan = plan
        self._workspace = workspace
        self._store = workspace.store
        self._domain = workspace.domain
        self._evaluator = workspace.evaluator(corpora, plan.sample_bytes)
        state = aliases.state(self._store, self._domain)
        self._withdrawn = state.withdrawn
        self._in_use: dict[str, Manifest] = {}  # by alias
        for alias in (aliases.PRODUCTION, aliases.STAGING):
            if alias in state.aliases:
                self._in_use[alias] = versions.read(self._store, self._domain, state.aliases[alias])

    def _parallel_warnings(self) -> tuple[Notice, ...]:
        parallel = self._plan.parallel
        steering = self._plan.steering
        if not parallel:
            return ()

        def compute() -> WithWarnings:
            warnings = metrics.warnings_about_parallel_text(parallel, self._evaluator.find_seen, steering)
            return WithWarnings(**as_fields(warnings))

        steering_digest = steering.digest if steering else None
        return self._evaluator.cached(WithWarnings, compute, parallel.digest, steering_digest).notices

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
        documents = self._evaluator.documents
        corpus = self._evaluator.corpus
        if not documents and corpus:
            documents = sample.draw(
                self._store, corpus, _CHECKED_CHARACTERS, held_out=False, longest=sample.LONGEST_MEASURED
            )
        # The start of many documents tries more than the whole of a few.
        length = max(_CHECKED_CHARACTERS // (len(documents) + 1), 200)
        base = self._workspace.stored(candidate.base.artifact) if candidate.base else None
        texts = [document.text[:length] for document in documents[:5000]]
        recipe = self._plan.recipe
        change = None
        if base and recipe.mode != "retrain":
            change = BaseChange(recipe, base, self._plan.base_files or base.files)
        return checks.check(self._workspace.stored(candidate.artifact), texts, base, change)

    def _sensitive_tokens(self, candidate: Candidate) -> int:
        """Counts the sensitive tokens that this run learned.

        A base's own tokens, and protected terms, are somebody's choice.
        """
        bundle = self._workspace.stored(candidate.artifact)
        recipe = self._plan.recipe
        base = self._workspace.stored(candidate.base.artifact) if candidate.base else None
        first_id = base.size if base and recipe.mode != "retrain" else 0
        terms = [term.casefold() for term in recipe.add_tokens]
        sensitive = 0
        for token_id, token in audit.own_tokens(bundle, first_id).items():
            if token_id in bundle.added or not audit.looks_sensitive(token):
                continue
            folded = token.casefold()
            # A term also has entries with a space or a bracket before it.
            if folded not in terms and folded[1:] not in terms:
                sensitive += 1
        return sensitive

    def _flag_tokens(self, candidate: Candidate) -> FlaggedTokens:
        """Counts the tokens that an audit would point at.

        Without safeguards, it is as much of an audit as a run can afford: a large corpus is not encoded again.
        """
        sensitive = self._sensitive_tokens(candidate)
        corpus = self._evaluator.corpus
        if not self._plan.recipe.plain or corpus is None or corpus.training_bytes > sample.REFERENCE_BYTES:
            return FlaggedTokens(sensitive=sensitive)
        first_id = first_own_id(self._store, self._domain, self._plan.recipe.mode, candidate.base)
        bundle = self._workspace.stored(candidate.artifact)
        audited = audit.audit(bundle, first_id, sample.training_documents(self._store, corpus))
        memorised = sum(map(audit.looks_memorised, audited.few_documents))
        return FlaggedTokens(sensitive=sensitive, memorised=memorised)

    def _rivals(self, base: NamedArtifact | None) -> list[tuple[str, NamedArtifact]]:
        """Lists the tokenizers to compare with, each after its role."""
        rivals = []
        for alias, manifest in self._in_use.items():
            rivals.append((alias, NamedArtifact(name=manifest.ref, artifact=manifest.artifact)))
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
        """Measures the candidate, and compares it with each rival. A rival in several roles is measured once."""
        ours = self._measure(candidate)
        artifact_by_name = {rival.name: rival.artifact for _, rival in rivals}
        comparisons = {}
        for name, artifact in artifact_by_name.items():
            theirs = ours if artifact.digest == candidate.digest else self._measure(artifact)
            roles = tuple(role for role, rival in rivals if rival.name == name)
            comparisons[name] = gains.compare(ours, theirs, name, roles)
        return ours, comparisons

    def _to_beat(self, candidate: Candidate) -> Manifest | None:
        """Returns production, unless the candidate is that very version, which cannot gain on itself."""
        production = self._in_use.get(aliases.PRODUCTION)
        if production is None or production.artifact.identity != candidate.artifact.identity:
            return production
        if candidate.version or versions.latest(self._store, self._domain) == production:
            return None
        return production

    @cached_property
    def _added(self) -> AddedText | None:
        """The text that the corpus has gained since production was trained."""
        corpus = self._evaluator.corpus
        production = self._in_use.get(aliases.PRODUCTION)
        if corpus is None or production is None:
            return None
        workspace = self._workspace
        return AddedText(self._store, workspace.cache, corpus, production, workspace.stored, self._plan.sample_bytes)

    def _drift(self) -> Drift | None:
        if self._added is None:
            return None
        return self._added.drift(runs.last_success(self._store, self._domain, "retrain"))

    def _withdrawal_of(self, candidate: Candidate) -> Withdrawal | None:
        """Finds a withdrawal of the candidate's `tokenizer.json`, or else of its fingerprint.

        Under another chat template the same file is no twin, but it may well hold the token that was the trouble.
        """
        if not self._withdrawn:
            return None
        recorded = self._store.read_all(withdrawals.paths(self._store, self._domain), Withdrawal)
        for withdrawal in recorded:
            if withdrawal.digest == candidate.artifact.digest:
                return withdrawal
        fingerprint = fingerprint_of(self._workspace.stored(candidate.artifact))
        return self._withdrawn.of_fingerprint(fingerprint)

    def _gates(
        self, candidate: Candidate, ours: Measurement, comparisons: dict[str, Comparison], flagged: FlaggedTokens
    ) -> GateReport:
        to_beat = self._to_beat(candidate)
        corpus = self._evaluator.corpus
        findings = gates.Findings(
            production=to_beat,
            sizes=gates.size_changes(self._store, to_beat, corpus) if corpus and to_beat else (),
            encoded=self._added.encoded_shares() if self._added and to_beat else None,
            withdrawn=self._withdrawal_of(candidate),
            sensitive=None if self._plan.recipe.plain else flagged.sensitive,
        )
        comparison = comparisons[to_beat.ref] if to_beat else None
        return gates.judge(self._plan.gates, ours, comparison, findings)

    def _in_depth(self, candidate: Candidate, production: Manifest, comparison: Comparison) -> Comparison:
        """Adds figures that show what is left of the gain over production without more tokens, which always gain."""
        figures = {}
        if candidate.at_production_size:
            ours = self._measure_other(candidate.at_production_size)
            theirs = self._measure(production.artifact)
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

    def _measured_on(self, ours: Measurement) -> Literal["nothing", "evaluation_sources", "held_out"]:
        if not ours.costs.documents:
            return "nothing"
        return "evaluation_sources" if self._evaluator.own else "held_out"

    def _advice(
        self, candidate: Candidate, ours: Measurement, checked: checks.Checked, evaluation: Evaluation
    ) -> list[Notice]:
        recipe = self._plan.recipe
        corpus = self._evaluator.corpus
        bundle = self._workspace.stored(candidate.artifact)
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
        return [*self._advice_on_size(candidate, ours), *candidate.advice, *advice.advise(evaluation, situation)]

    def _compatibility(self, candidate: Candidate, production: Manifest | None) -> Compatibility | None:
        if production is None:
            return None
        workspace = self._workspace
        return compatibility.cached(workspace.cache, production.artifact, candidate.artifact, workspace.stored)

    def prepare(self) -> None:
        """Imports, samples and measures what `assess` will need, so that it finds all that cached."""
        _ = import_module("transformers").PreTrainedTokenizerFast
        self._sample_facts()
        for _, rival in self._rivals(None):
            self._measure(rival.artifact)
        _ = self._evaluator.sample
        if self._added:
            self._added.encoded_shares()
            self._drift()

    def assess(self, candidate: Candidate) -> Assessment:
        evaluator = self._evaluator
        rivals = self._rivals(candidate.base)
        production = self._in_use.get(aliases.PRODUCTION)
        cache_key = (candidate.artifact, candidate.base, self._plan.recipe)
        checked = evaluator.cached(checks.Checked, partial(self._check, candidate), *cache_key)
        ours, comparisons = self._compared(candidate.artifact, rivals)
        flagged = evaluator.cached(FlaggedTokens, partial(self._flag_tokens, candidate), *cache_key)
        if production:
            comparisons[production.ref] = self._in_depth(candidate, production, comparisons[production.ref])

        round_trip = checked.round_trip if ours.costs.documents else None
        evaluation = Evaluation(
            measured_on=self._measured_on(ours),
            metrics=ours.metrics.model_copy(update={"round_trip": round_trip}),
            slices=ours.slices,
            worst_terms=ours.worst_terms,
            comparisons=tuple(comparisons.values()),
            checks=checked.passed,
            gates=self._gates(candidate, ours, comparisons, flagged),
            advice=(),
        )
        notices = self._advice(candidate, ours, checked, evaluation)
        source_warnings = evaluator.own.corpus.notices if evaluator.own else ()
        return Assessment(
            evaluation=evaluation.model_copy(update=as_fields(notices, "advice", "advice_kinds")),
            flagged=flagged,
            sample=evaluator.sample_key,
            warnings=(*source_warnings, *checked.warnings, *self._parallel_warnings()),
            baselines=tuple(rival for role, rival in rivals if role == "baseline"),
            production=production.version if production else None,
            compatibility=self._compatibility(candidate, production),
            drift=self._drift(),
        )


def prepare_evaluation(plan: EvaluationPlan, corpora: Corpora, workspace: Workspace) -> None:
    """Does all that needs no candidate: the imports, the sample and the rivals."""
    with suppress(Exception):  # `evaluate` meets the error again, and tries again
        _Examiner(plan, corpora, workspace).prepare()


def _summary(evaluation: Evaluation) -> str:
    parts = [f"Measured it on {wording.several(evaluation.metrics.documents or 0, 'document')}"]
    parts += [f"{wording.change(rival.gain.value)} than {rival.name}" for rival in evaluation.comparisons if rival.gain]
    missed = ", ".join(gate.name for gate in evaluation.gates.missed)
    outcome = f"It missed {missed}." if missed else "It passed its gates."
    return f"{'; '.join(parts)}. {outcome}"


def evaluate(plan: EvaluationPlan, corpora: Corpora, candidate: Candidate, services: Services) -> Assessment:
    """Checks the candidate, measures it beside its rivals, and applies the gates."""
    services.begin("evaluate")
    assessment = _Examiner(plan, corpora, services.workspace).assess(candidate)
    log.info(_summary(assessment.evaluation))
    if assessment.drift:
        log.info("%s.", wording.drift(assessment.drift, "new"))
    services.warn(assessment.warnings)
    return assessment
