"""Trains from stored counts, once for each corpus and recipe."""

from contextlib import suppress

from tokenloom.config.recipe import Recipe
from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.table_names import TrainingTables
from tokenloom.errors import DamageError
from tokenloom.evaluation.same_as_base import behaves_as
from tokenloom.machine import release_memory
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Candidate
from tokenloom.pipeline.run import ActiveRun
from tokenloom.pipeline.sums import training_words
from tokenloom.registry import artifacts, versions
from tokenloom.storage.manifest import NamedArtifact
from tokenloom.training import trainer
from tokenloom.training.job import TrainingJob
from tokenloom.training.selection import TrainingWords

VERSION = 5
_RELEASES_THAT_REBUILT_BASES = "0.1.0"  # both 0.1 and 0.2 call themselves that


def _cache_key(plan: Plan) -> tuple[object, ...]:
    base = plan.base and (plan.base.name, plan.base.commit, artifacts.describe(plan.base.bundle))
    return VERSION, plan.spec.tokenizer, base, _steered_by(plan)


def _steered_by(plan: Plan) -> str | None:
    return plan.setup.parallel.digest if plan.setup.parallel else None


def known(plan: Plan, snapshot: Snapshot | None) -> Candidate | None:
    """The result, if no counting or training is needed for it."""
    parent, corpus = plan.parent, snapshot.corpus.digest if snapshot else None
    if parent and Recipe.parse(parent.recipe) == plan.spec.tokenizer and parent.corpus.digest == corpus:
        same = Candidate(
            artifact=parent.artifact, base=parent.base, warnings=(), training=parent.training, version=parent.version
        )
        if (parent.training and parent.training.parallel) == _steered_by(plan):
            return same
    if candidate := plan.cache.read(Candidate, snapshot.key if snapshot else None, *_cache_key(plan)):
        with suppress(DamageError):  # gc removes an artifact that never became a version
            artifacts.get(plan.store, candidate.artifact)
            if plan.base:
                plan.keep(plan.base.bundle)
            return candidate
    return None


def job_for(plan: Plan, snapshot: Snapshot | None, words: TrainingWords) -> TrainingJob:
    def draw(budget: int) -> list[sample.Document]:
        return sample.draw(plan.store, snapshot, budget, held_out=False) if snapshot else []

    return TrainingJob.of(plan.setup, words, draw)


def _train(plan: Plan, snapshot: Snapshot | None, words: TrainingWords) -> Candidate:
    release_memory()
    trained = trainer.train(job_for(plan, snapshot, words))
    base = plan.base and NamedArtifact(
        name=plan.base.name, artifact=plan.keep(plan.base.bundle), commit=plan.base.commit
    )
    candidate = Candidate(
        artifact=plan.keep(trained.bundle),
        base=base,
        warnings=(*words.warnings, *trained.warnings),
        training=words.summary,
    )
    plan.cache.write(candidate, snapshot.key if snapshot else None, *_cache_key(plan))
    return candidate


def _or_the_latest(plan: Plan, candidate: Candidate) -> Candidate:
    """Earlier releases kept fewer of a base's settings. Their version stands if it behaves as the candidate does."""
    latest = versions.latest(plan.store, plan.domain)
    if not latest or latest.libraries.get("tokenloom") != _RELEASES_THAT_REBUILT_BASES:
        return candidate
    if latest.artifact.digest != candidate.artifact.digest or Recipe.parse(latest.recipe) != plan.spec.tokenizer:
        return candidate
    if behaves_as(plan.stored(latest.artifact), plan.stored(candidate.artifact)):
        return candidate.model_copy(update={"artifact": latest.artifact})
    return candidate


def train(run: ActiveRun, snapshot: Snapshot | None, counted: TrainingTables | Candidate) -> Candidate:
    if isinstance(counted, TrainingTables):
        run.begin("train")
        words = training_words(run.executor, run.plan.store, counted, run.plan.setup)
        counted = run.executor.call("train", _train, run.plan, snapshot, words)
    if counted.base and not counted.version:
        return run.executor.call("compare with latest", _or_the_latest, run.plan, counted)
    return counted
