"""Trains from stored counts, once for each corpus and recipe."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tokenloom import stopping
from tokenloom.config.recipe import Recipe
from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.table_names import TrainingTables, pieces_for
from tokenloom.errors import DamageError
from tokenloom.machine import release_memory
from tokenloom.pipeline.plan import TrainingPlan
from tokenloom.pipeline.results import Candidate, Corpora
from tokenloom.pipeline.run import Services, log
from tokenloom.pipeline.sums import training_words
from tokenloom.pipeline.workspace import Workspace
from tokenloom.registry import artifacts
from tokenloom.storage.manifest import NamedArtifact
from tokenloom.storage.store import Store
from tokenloom.training import trainer
from tokenloom.training.job import TrainingJob
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.selection import TrainingWords

VERSION = 6


def _steered_by(plan: TrainingPlan) -> str | None:
    return plan.setup.parallel.digest if plan.setup.parallel else None


def _cache_key(plan: TrainingPlan) -> tuple[object, ...]:
    base = plan.base and (plan.base.name, plan.base.commit, artifacts.describe(plan.base.bundle))
    return VERSION, plan.setup.recipe, base, _steered_by(plan)


def _parent_itself(plan: TrainingPlan, snapshot: Snapshot | None) -> Candidate | None:
    """The version to continue from, if it was made from this very corpus and recipe."""
    parent = plan.parent
    if not parent or parent.corpus.digest != (snapshot.corpus.digest if snapshot else None):
        return None
    if Recipe.parse(parent.recipe).model_dump() != plan.setup.recipe.model_dump():
        return None
    if (parent.training and parent.training.parallel) != _steered_by(plan):
        return None
    return Candidate(
        artifact=parent.artifact,
        algorithm=parent.algorithm,
        base=parent.base,
        warnings=(),
        training=parent.training,
        version=parent.version,
    )


def _cached(plan: TrainingPlan, snapshot: Snapshot | None, workspace: Workspace) -> Candidate | None:
    candidate = workspace.cache.read(Candidate, snapshot.key if snapshot else None, *_cache_key(plan))
    if candidate:
        with suppress(DamageError):  # gc removes an artifact that never became a version
            workspace.stored(candidate.artifact)
            if plan.base:
                workspace.keep(plan.base.bundle)
            return candidate
    return None


def job_for(setup: PreparedRecipe, snapshot: Snapshot | None, words: TrainingWords, store: Store) -> TrainingJob:
    def draw(budget: int) -> list[sample.Document]:
        return sample.draw(store, snapshot, budget, held_out=False) if snapshot else []

    return TrainingJob.of(setup, words, draw)


def _train(
    plan: TrainingPlan,
    snapshot: Snapshot | None,
    tables: TrainingTables,
    services: Services,
    meanwhile: Callable[[], None],
) -> Candidate:
    workspace = services.workspace
    words = training_words(services.executor, workspace.store, tables, plan.setup)
    release_memory()
    training = stopping.in_background(partial(trainer.train, job_for(plan.setup, snapshot, words, workspace.store)))
    # Beside a large training, the memory that this takes matters more than the seconds that it saves.
    if pieces_for(tables.words, tables.sizes) <= 2:
        meanwhile()
    trained = training.result()
    base = plan.base and NamedArtifact(
        name=plan.base.name, artifact=workspace.keep(plan.base.bundle), commit=plan.base.commit
    )
    candidate = Candidate(
        artifact=workspace.keep(trained.bundle),
        algorithm=plan.setup.blueprint.algorithm,
        base=base,
        warnings=(*words.warnings, *trained.warnings),
        advice=trained.advice,
        training=words.summary,
    )
    workspace.cache.write(candidate, snapshot.key if snapshot else None, *_cache_key(plan))
    return candidate


def train(
    plan: TrainingPlan, corpora: Corpora, tables: TrainingTables, services: Services, meanwhile: Callable[[], None]
) -> Candidate:
    """Training leaves a core free, on which `meanwhile` is called."""
    services.begin("train")
    known = _parent_itself(plan, corpora.training) or _cached(plan, corpora.training, services.workspace)
    candidate = known or _train(plan, corpora.training, tables, services, meanwhile)
    log.info(
        "%s a %s tokenizer of %s tokens.",
        "This corpus and recipe were trained before, and gave" if known else "Trained",
        candidate.algorithm,
        f"{services.workspace.stored(candidate.artifact).size:,}",
    )
    services.warn(candidate.warnings)
    return candidate
