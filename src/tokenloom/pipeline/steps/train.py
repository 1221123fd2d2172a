"""Trains from stored counts, once for each corpus and recipe."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from tokenloom import stopping
from tokenloom.config.recipe import Recipe
from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.stored_counts import TrainingTables, pieces_for
from tokenloom.errors import DamageError, InputError
from tokenloom.machine import release_memory
from tokenloom.pipeline.plan import TrainingPlan
from tokenloom.pipeline.results import Candidate, Corpora, OtherSize
from tokenloom.pipeline.run import Services, log
from tokenloom.pipeline.sums import training_words
from tokenloom.records.manifest import NamedArtifact
from tokenloom.registry import artifacts
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import CONFIG, TOKENIZER
from tokenloom.training import trainer
from tokenloom.training.job import TrainingJob, auto_size
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.selection import TrainingWords

VERSION = 7


def _steered_by(plan: TrainingPlan) -> str | None:
    return plan.setup.parallel.digest if plan.setup.parallel else None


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


def job_for(setup: PreparedRecipe, snapshot: Snapshot | None, words: TrainingWords, store: Store) -> TrainingJob:
    def draw(budget: int) -> list[sample.Document]:
        return sample.draw(store, snapshot, budget, held_out=False) if snapshot else []

    return TrainingJob.of(setup, words, draw)


class _Trainer:
    """Trains the plan's recipe at any size. The words are loaded once, and only if some size is not cached."""

    def __init__(
        self, plan: TrainingPlan, snapshot: Snapshot | None, tables: TrainingTables, services: Services
    ) -> None:
        self._plan, self._snapshot, self._tables, self._executor = plan, snapshot, tables, services.executor
        self._workspace, self._scope = services.workspace, snapshot.key if snapshot else None

    @cached_property
    def _words(self) -> TrainingWords:
        words = training_words(self._executor, self._workspace.store, self._tables, self._plan.setup)
        release_memory()
        return words

    def _key(self, size: int | None) -> tuple[object, ...]:
        plan = self._plan
        base = plan.base and (plan.base.name, plan.base.commit, artifacts.describe(plan.base.bundle))
        return VERSION, plan.setup.recipe, base, _steered_by(plan), size

    def cached(self) -> Candidate | None:
        candidate = self._workspace.cache.read(Candidate, self._scope, *self._key(self._plan.kept_size))
        if candidate:
            with suppress(DamageError):  # gc removes an artifact that never became a version
                self._workspace.stored(candidate.artifact)
                if self._plan.base:
                    self._workspace.keep(self._plan.base.bundle)
                return candidate
        return None

    def _job(self) -> TrainingJob:
        job = job_for(self._plan.setup, self._snapshot, self._words, self._workspace.store)
        return replace(job, kept_size=self._plan.kept_size)

    def train(self, meanwhile: Callable[[], None]) -> Candidate:
        plan, workspace, words, job = self._plan, self._workspace, self._words, self._job()
        training = stopping.in_background(partial(trainer.train, job))
        # Beside a large training, the memory that this takes matters more than the seconds that it saves.
        if pieces_for(self._tables.words, self._tables.sizes) <= 2:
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
            training=words.summary and words.summary.model_copy(update={"size": trained.size or None}),
            fitting_size=auto_size(words.counts.occurrences) if plan.has_automatic_size else None,
        )
        workspace.cache.write(candidate, self._scope, *self._key(plan.kept_size))
        if (
            plan.has_automatic_size and plan.kept_size is None
        ):  # once it is in production, the next run asks for this size
            workspace.cache.write(candidate, self._scope, *self._key(trained.size))
        return candidate

    def _at(self, size: int) -> OtherSize | None:
        def compute() -> OtherSize:
            [bundle] = stopping.in_background(lambda: list(trainer.train_sizes(self._job(), [size]))).result()
            return OtherSize(files={name: bundle.files[name].decode() for name in (TOKENIZER, CONFIG)})

        with suppress(InputError):  # this recipe's special and added tokens need more
            return self._workspace.cache.get(OtherSize, compute, self._scope, *self._key(size))
        return None

    def with_other_sizes(self, candidate: Candidate) -> Candidate:
        """Adds the tokenizers that show what its size has to do with its gain."""
        plan, others = self._plan, {}
        size = self._workspace.stored(candidate.artifact).size
        if plan.production and plan.production.vocab_size != size and plan.base is None:
            others["at_production_size"] = self._at(plan.production.vocab_size)
        if plan.kept_size and candidate.fitting_size and candidate.fitting_size > size >= plan.kept_size:
            others["at_fitting_size"] = self._at(candidate.fitting_size)
        return candidate.model_copy(update=others)


def train(
    plan: TrainingPlan, corpora: Corpora, tables: TrainingTables, services: Services, meanwhile: Callable[[], None]
) -> Candidate:
    """Training leaves a core free, on which `meanwhile` is called."""
    services.begin("train")
    sizes = _Trainer(plan, corpora.training, tables, services)
    known = _parent_itself(plan, corpora.training) or sizes.cached()
    candidate = sizes.with_other_sizes(known or sizes.train(meanwhile))
    log.info(
        "%s a %s tokenizer of %s tokens.",
        "This corpus and recipe were trained before, and gave" if known else "Trained",
        candidate.algorithm,
        f"{services.workspace.stored(candidate.artifact).size:,}",
    )
    services.warn(candidate.warnings)
    return candidate
