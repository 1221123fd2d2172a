"""Many vocabulary sizes from one count."""

from collections.abc import Sequence

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.counting.addends import Addend
from tokenloom.errors import InputError
from tokenloom.evaluation import metrics
from tokenloom.execution.plan import Plan
from tokenloom.steps.evaluating import Bench
from tokenloom.steps.training import job_for
from tokenloom.storage.records import Record
from tokenloom.training import trainer


class Point(Record):
    size: int  # asked for
    vocab_size: int
    tokens: int
    bytes_per_token: float | None
    fertility: float | None
    term_coverage: float | None


class Sweep(Record):
    domain: str
    documents: int
    sizes: tuple[Point, ...]
    recommended: int | None


def knee(points: Sequence[tuple[int, int]]) -> int | None:
    """Of sizes and token counts, the size that lies furthest below the line between the two ends."""
    (first, most), (last, least) = points[0], points[-1]
    if len(points) < 3 or first == last:
        return None
    below = {size: most + (least - most) * (size - first) / (last - first) - tokens for size, tokens in points}
    return max(below, key=below.__getitem__)


def sweep(plan: Plan, corpus: Snapshot, own: Snapshot | None, addends: Sequence[Addend], sizes: Sequence[int]) -> Sweep:
    sample = Bench(plan, corpus, own).sample
    if not sample.texts:
        raise InputError("A sweep needs held-out text. Raise evaluate.holdout, or give evaluate.sources.")
    points = []
    for size, bundle in zip(sizes, trainer.train_sizes(job_for(plan, corpus, addends), sizes), strict=True):
        measured = metrics.measure(bundle, sample, plan.terms).metrics.model_dump(include=set(Point.model_fields))
        points.append(Point(size=size, vocab_size=bundle.size, **measured))
    recommended = knee([(point.vocab_size, point.tokens) for point in points])
    return Sweep(domain=plan.domain, documents=len(sample.main), sizes=tuple(points), recommended=recommended)
