"""Trains and measures many vocabulary sizes from one count."""

from collections.abc import Sequence
from functools import partial

from tokenloom import stopping
from tokenloom.counting.stored_counts import TrainingTables
from tokenloom.errors import InputError
from tokenloom.evaluation import metrics
from tokenloom.pipeline.plan import EvaluationPlan
from tokenloom.pipeline.results import Corpora
from tokenloom.pipeline.run import Services, log
from tokenloom.pipeline.steps.train import job_for
from tokenloom.pipeline.sums import training_words
from tokenloom.reporting.measurements import Point, Sweep
from tokenloom.reporting.wording import several
from tokenloom.training import trainer
from tokenloom.training.job import TrainingJob
from tokenloom.training.prepared_recipe import PreparedRecipe


def knee(points: Sequence[tuple[int, int]]) -> int | None:
    """Finds the size after which more tokens gain little, from pairs of a size and its token count.

    The knee lies furthest below the line between the two ends.
    """
    first_size, first_tokens = points[0]
    last_size, last_tokens = points[-1]
    if len(points) < 3 or first_size == last_size:
        return None
    below_line = {}
    for size, tokens in points:
        on_line = first_tokens + (last_tokens - first_tokens) * (size - first_size) / (last_size - first_size)
        below_line[size] = on_line - tokens
    return max(below_line, key=below_line.__getitem__)


def _points(job: TrainingJob, sizes: Sequence[int], sample: metrics.Sample, plan: EvaluationPlan) -> list[Point]:
    points = []
    for size, bundle in zip(sizes, trainer.train_sizes(job, sizes), strict=True):
        measured = metrics.measure(bundle, sample, plan.terms, plan.parallel).metrics
        figures = measured.model_dump(include=set(Point.model_fields))
        points.append(Point(size=size, vocab_size=bundle.size, **figures))
    return points


def compare_sizes(
    setup: PreparedRecipe,
    plan: EvaluationPlan,
    corpora: Corpora,
    tables: TrainingTables,
    sizes: Sequence[int],
    services: Services,
) -> Sweep:
    """Trains each size, measures it on the evaluation sample, and recommends the one at the knee."""
    if not setup.recipe.needs_corpus:
        raise InputError("A sweep needs a recipe that learns from a corpus.")
    services.begin("train")
    workspace = services.workspace
    sample = workspace.evaluator(corpora, plan.sample_bytes).sample
    if not sample.texts:
        raise InputError("A sweep needs held-out text. Raise evaluate.holdout, or give evaluate.sources.")
    words = training_words(services.executor, workspace.store, tables, setup)
    job = job_for(setup, corpora.training, words, workspace.store)
    points = stopping.in_background(partial(_points, job, sizes, sample, plan)).result()
    recommended = knee([(point.vocab_size, point.tokens) for point in points])
    services.journal.finish(status="swept")
    log.info(
        "Compared %s. Recommended: %s.", several(len(points), "size"), f"{recommended:,}" if recommended else "none"
    )
    return Sweep(domain=workspace.domain, documents=len(sample.main), sizes=tuple(points), recommended=recommended)
