"""Counts the pre-tokens of the shards that have no count table yet, and adds the tables up."""

from dataclasses import dataclass

from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting.addends import WEIGHT_UNIT, Addend, name_of
from tokenloom.counting.pipeline import Pipeline
from tokenloom.execution.plan import Plan
from tokenloom.execution.results import Candidate
from tokenloom.execution.run import Run
from tokenloom.steps import training
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class _Needs:
    addends: list[Addend]
    missing: list[Part]


def _needs(plan: Plan, snapshot: Snapshot | None, always: bool) -> _Needs | Candidate:
    if not always and (known := training.known(plan, snapshot)):
        return known
    if snapshot is None or not plan.spec.tokenizer.needs_corpus:
        return _Needs([], [])
    present = set() if plan.force else {f"counts/{name}" for name in plan.store.names("counts")}
    pipeline, needs = plan.setup.blueprint.pipeline, _Needs([], [])
    for part in snapshot.parts:
        if part.training_bytes:
            name = name_of(part, pipeline)
            needs.addends.append(Addend(name, round(snapshot.sources[part.source].weight * WEIGHT_UNIT)))
            if name not in present:
                needs.missing.append(part)
    return needs


def _count(share: list[Part], store: Store, pipeline: Pipeline) -> None:
    from tokenloom.counting import stored  # loads Numba, which a run with nothing new does without

    for part in share:
        stored.count(store, part, pipeline)


def _sum(share: list[Addend], store: Store, force: bool) -> Addend:
    from tokenloom.counting import stored

    return stored.add_up(store, share, force=force)


def count(run: Run, snapshot: Snapshot | None, *, always: bool = False) -> list[Addend] | Candidate:
    """Returns the tables to train from. Unless `always`, it returns the tokenizer itself if that is cached."""
    plan, executor = run.plan, run.executor
    run.begin("count")
    needs = executor.call("find counts", _needs, plan, snapshot, always)
    if isinstance(needs, Candidate):
        run.add_work(shards_reused=sum(part.training_bytes > 0 for part in snapshot.parts) if snapshot else 0)
        return needs
    run.begin("count", sum(part.training_bytes for part in needs.missing))
    shares = executor.shares(needs.missing, lambda part: part.training_bytes)
    executor.map("count", _count, shares, plan.store, plan.setup.blueprint.pipeline)
    run.add_work(shards_counted=len(needs.missing), shards_reused=len(needs.addends) - len(needs.missing))
    addends = needs.addends
    while len(addends) > executor.fan_in:
        groups = [addends[start : start + executor.fan_in] for start in range(0, len(addends), executor.fan_in)]
        addends = executor.map("sum", _sum, groups, plan.store, plan.force)
    return addends
