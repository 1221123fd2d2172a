"""Trains and measures many vocabulary sizes from one count."""

from collections.abc import Sequence

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.table_names import TrainingTables
from tokenloom.errors import InputError
from tokenloom.evaluation import metrics
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Candidate
from tokenloom.pipeline.run import ActiveRun
from tokenloom.pipeline.steps.train import job_for
from tokenloom.pipeline.sums import training_words
from tokenloom.reporting.measurements import Point, Sweep
from tokenloom.training import trainer
from tokenloom.training.selection import TrainingWords


def knee(points: Sequence[tuple[int, int]]) -> int | None:
    """Takes sizes with their token counts. The knee lies furthest below the line between the two ends."""
    (first, most), (last, least) = points[0], points[-1]
    if len(points) < 3 or first == last:
        return None
    below = {size: most + (least - most) * (size - first) / (last - first) - tokens for size, tokens in points}
    return max(below, key=below.__getitem__)


def _sweep(plan: Plan, corpus: Snapshot, own: Snapshot | None, words: TrainingWords, sizes: Sequence[int]) -> Sweep:
    sample = plan.evaluator(corpus, own).sample
    if not sample.texts:
        raise InputError("A sweep needs held-out text. Raise evaluate.holdout, or give evaluate.sources.")
    points = []
    for size, bundle in zip(sizes, trainer.train_sizes(job_for(plan, corpus, words), sizes), strict=True):
        measured = metrics.measure(bundle, sample, plan.terms, plan.parallel).metrics.model_dump(
            include=set(Point.model_fields)
        )
        points.append(Point(size=size, vocab_size=bundle.size, **measured))
    recommended = knee([(point.vocab_size, point.tokens) for point in points])
    return Sweep(domain=plan.domain, documents=len(sample.main), sizes=tuple(points), recommended=recommended)


def compare_sizes(
    run: ActiveRun,
    corpus: Snapshot | None,
    own: Snapshot | None,
    counted: TrainingTables | Candidate,
    sizes: Sequence[int],
) -> Sweep:
    if corpus is None or isinstance(counted, Candidate):
        raise InputError("A sweep needs a recipe that learns from a corpus.")
    run.begin("train")
    words = training_words(run.executor, run.plan.store, counted, run.plan.setup)
    result = run.executor.call("sweep", _sweep, run.plan, corpus, own, words, sizes)
    run.journal.finish(status="swept")
    return result
