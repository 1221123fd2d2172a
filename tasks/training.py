"""Count and train."""

import threading
from importlib import import_module

from tokenloom.tasks.engine import Parcel, step
from tokenloom.tasks.run import Run

from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting.addends import Addend
from tokenloom.counting.pipeline import Pipeline
from tokenloom.execution.plan import Plan
from tokenloom.steps import counting, training
from tokenloom.steps.training import Candidate
from tokenloom.storage.store import Store


@step("count", "count {number}")
def _count(number: int, share: Parcel[Part], store: Store, pipeline: Pipeline) -> None:
    from tokenloom.counting import stored  # loads Numba, which a run with nothing new does without

    for part in share.items:
        stored.count(store, part, pipeline)


@step("sum", "sum {number}")
def _sum(number: int, share: Parcel[Addend], store: Store, force: bool) -> Addend:
    from tokenloom.counting import stored

    return stored.add_up(store, share.items, force=force)


@step("find counts")
def _needs(plan: Plan, snapshot: Snapshot | None, always: bool) -> counting.Needs | Candidate:
    return (None if always else training.known(plan, snapshot)) or counting.needs(plan, snapshot)


@step("train")
def _train(plan: Plan, snapshot: Snapshot | None, addends: list[Addend]) -> Candidate:
    # The checks will need transformers, and training leaves a core free to import it.
    warming = threading.Thread(target=lambda: import_module("transformers").PreTrainedTokenizerFast)
    import_module("tokenloom.training.trainer")
    warming.start()
    try:
        return training.train(plan, snapshot, addends)
    finally:
        warming.join()


def count(run: Run, snapshot: Snapshot | None, *, always: bool = False) -> list[Addend] | Candidate:
    """The tables to train from or, unless `always`, the tokenizer itself if it is known already."""
    run.begin("count")
    plan, engine, needs = run.plan, run.engine, _needs(run.plan, snapshot, always)
    if isinstance(needs, Candidate):
        run.add_work(shards_reused=sum(bool(part.training_bytes) for part in snapshot.parts) if snapshot else 0)
        return needs
    run.begin("count", sum(part.training_bytes for part in needs.missing))
    shares = engine.shares(needs.missing, lambda part: part.training_bytes)
    engine.map(_count, shares, store=plan.store, pipeline=needs.pipeline)
    run.add_work(shards_counted=len(needs.missing), shards_reused=len(needs.addends) - len(needs.missing))
    addends = needs.addends
    while len(addends) > engine.fan_in:
        groups = [addends[start : start + engine.fan_in] for start in range(0, len(addends), engine.fan_in)]
        addends = engine.map(_sum, groups, store=plan.store, force=plan.force)
    return addends


def train(run: Run, snapshot: Snapshot | None, counted: list[Addend] | Candidate) -> Candidate:
    if isinstance(counted, Candidate):
        return counted
    run.begin("train")
    return _train(run.plan, snapshot, counted)
