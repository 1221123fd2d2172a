"""Trains from stored counts, once for each corpus and recipe."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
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

VERSION = 7  # part of the key of each cached training


def _steered_by(plan: TrainingPlan) -> str | None:
    """Returns the digest of the parallel text that steers training, if there is any."""
    return plan.setup.parallel.digest if plan.setup.parallel else None


def _parent_itself(plan: TrainingPlan, snapshot: Snapshot | None) -> Candidate | None:
    """Makes a candidate of the version to continue from, if that was made from this very corpus and recipe."""
    parent = plan.parent
    if not parent:
        return None
    corpus_digest = snapshot.corpus.digest if snapshot else None
    if parent.corpus.digest != corpus_digest:
        return None
    if Recipe.parse(parent.recipe).model_dump() != plan.setup.recipe.model_dump():
        return None
    parent_steered_by = parent.training.parallel if parent.training else None
    if parent_steered_by != _steered_by(plan):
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
    """Makes a training job, which draws documents from the snapshot if it needs text as well as counts."""

    def draw(budget: int) -> list[sample.Document]:
        return sample.draw(store, snapshot, budget, held_out=False) if snapshot else []

    return TrainingJob.of(setup, words, draw)


class _Trainer:
    """Trains the plan's recipe at any size. The words are loaded once, and only if some size is not cached."""

    def __init__(
        self, plan: TrainingPlan, snapshot: Snapshot | None, tables: TrainingTables, services: Services
    ) -> None:
        self._plan = plan
        self._snapshot = snapshot
        self._tables = tables
        self._executor = services.executor
        self._workspace = services.workspace
        self._scope = snapshot.key if snapshot else None

    @cached_property
    def _words(self) -> TrainingWords:
        words = training_words(self._executor, self._workspace.store, self._tables, self._plan.setup)
        release_memory()
        return words

    def _key(self, size: int | None) -> tuple[object, ...]:
        plan = self._plan
        base = None
        if plan.base:
            base = (plan.base.name, plan.base.commit, artifacts.describe(plan.base.bundle))
        return VERSION, plan.setup.recipe, base, _steered_by(plan), size

    def cached(self) -> Candidate | None:
        """Returns the candidate that an earlier run trained from this corpus and recipe, if the store still has it."""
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
        """Trains the candidate in the background, and stores and caches it."""
        plan = self._plan
        workspace = self._workspace
        # Beside a large training, the memory that this takes matters more than the seconds that it saves.
        is_small = pieces_for(self._tables.words, self._tables.sizes) <= 2
        with stopping.alongside(meanwhile) if is_small else nullcontext():
            words = self._words
            trained = stopping.in_background(partial(trainer.train, self._job())).result()

        base = None
        if plan.base:
            base_artifact = workspace.keep(plan.base.bundle)
            base = NamedArtifact(name=plan.base.name, artifact=base_artifact, commit=plan.base.commit)
        summary = None
        if words.summary:
            summary = words.summary.model_copy(update={"size": trained.size or None})
        candidate = Candidate(
            artifact=workspace.keep(trained.bundle),
            algorithm=plan.setup.blueprint.algorithm,
            base=base,
            warnings=(*words.warnings, *trained.warnings),
            advice=trained.advice,
            training=summary,
            fitting_size=auto_size(words.counts.occurrences) if plan.has_automatic_size else None,
        )
        workspace.cache.write(candidate, self._scope, *self._key(plan.kept_size))
        if plan.has_automatic_size and plan.kept_size is None:
            # Once it is in production, the next run asks for this size.
            workspace.cache.write(candidate, self._scope, *self._key(trained.size))
        return candidate

    def _at_size(self, size: int) -> OtherSize | None:
        """Trains the recipe at another size, unless that is cached. Returns None if the size is too small."""

        def compute() -> OtherSize:
            [bundle] = stopping.in_background(lambda: list(trainer.train_sizes(self._job(), [size]))).result()
            return OtherSize(files={name: bundle.files[name].decode() for name in (TOKENIZER, CONFIG)})

        with suppress(InputError):  # this recipe's special and added tokens need more
            return self._workspace.cache.get(OtherSize, compute, self._scope, *self._key(size))
        return None

    def with_other_sizes(self, candidate: Candidate) -> Candidate:
        """Adds the tokenizers that show what its size has to do with its gain."""
        plan = self._plan
        others = {}
        size = self._workspace.stored(candidate.artifact).size
        if plan.production and plan.production.vocab_size != size and plan.base is None:
            others["at_production_size"] = self._at_size(plan.production.vocab_size)
        if plan.kept_size and candidate.fitting_size and candidate.fitting_size > size >= plan.kept_size:
            others["at_fitting_size"] = self._at_size(candidate.fitting_size)
        return candidate.model_copy(update=others)


def train(
    plan: TrainingPlan, corpora: Corpora, tables: TrainingTables, services: Services, meanwhile: Callable[[], None]
) -> Candidate:
    """Trains a candidate, or finds the one that this corpus and recipe gave before.

    Training leaves a core free, on which `meanwhile` is called.
    """
    services.begin("train")
    recipe_trainer = _Trainer(plan, corpora.training, tables, services)
    known = _parent_itself(plan, corpora.training) or recipe_trainer.cached()
    candidate = known or recipe_trainer.train(meanwhile)
    candidate = recipe_trainer.with_other_sizes(candidate)
    log.info(
        "%s a %s tokenizer of %s tokens.",
        "This corpus and recipe were trained before, and gave" if known else "Trained",
        candidate.algorithm,
        f"{services.workspace.stored(candidate.artifact).size:,}",
    )
    services.warn(candidate.warnings)
    return candidate
