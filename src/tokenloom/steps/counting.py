"""Counts the pre-tokens of the shards that have no count table yet, and adds the tables up."""

from dataclasses import dataclass

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting.addends import ANCHORS, WEIGHT_UNIT, Addend, Tables, Tally
from tokenloom.execution.plan import Plan
from tokenloom.execution.results import Candidate
from tokenloom.execution.run import Run
from tokenloom.steps import training
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class _Missing:
    part: Part
    tallies: list[Tally]


class _Needs:
    """The tables that the store lacks, and what to train from. It is no dataclass, which Prefect would search."""

    def __init__(self, plan: Plan, snapshot: Snapshot | None, always: bool) -> None:
        recipe, pipeline = plan.spec.tokenizer, plan.setup.blueprint.pipeline
        self.known = None if always else training.known(plan, snapshot)
        self.parts = [part for part in snapshot.parts if part.training_bytes] if snapshot else []
        self.tables, tallies = Tables([], []), []
        if snapshot and recipe.needs_corpus and not self.known:
            tallies.append(words := Tally("words", pipeline))
            weights = [round(source.weight * WEIGHT_UNIT) for source in snapshot.sources]
            self.tables.words.extend(Addend(words.name_for(part), weights[part.source]) for part in self.parts)
            if recipe.least_documents > 1:
                tallies.append(documents := Tally("documents", pipeline))
                self.tables.documents.extend(Addend(documents.name_for(part), WEIGHT_UNIT) for part in self.parts)
        if snapshot and snapshot.training_bytes > sample.REFERENCE_BYTES and not always:
            tallies.append(ANCHORS)
        present = set() if plan.force or not tallies else {f"counts/{name}" for name in plan.store.names("counts")}
        lacking = (_Missing(part, [it for it in tallies if it.name_for(part) not in present]) for part in self.parts)
        self.missing = [each for each in lacking if each.tallies]


def _count(share: list[_Missing], store: Store) -> None:
    from tokenloom.counting import stored  # loads Numba, which a run with nothing new does without

    for each in share:
        stored.count(store, each.part, each.tallies)


def _sum(share: list[Addend], store: Store, force: bool) -> Addend:
    from tokenloom.counting import stored

    return stored.add_up(store, share, force=force)


def _summed(run: Run, addends: list[Addend]) -> list[Addend]:
    """Adds tables up in a tree, until few enough are left for one process."""
    fan_in = run.executor.fan_in
    while len(addends) > fan_in:
        groups = [addends[start : start + fan_in] for start in range(0, len(addends), fan_in)]
        addends = run.executor.map("sum", _sum, groups, run.plan.store, run.plan.force)
    return addends


def count(run: Run, snapshot: Snapshot | None, *, always: bool = False) -> Tables | Candidate:
    """Returns the tables to train from. Unless `always`, it returns the tokenizer itself if that is cached."""
    run.begin("count")
    needs = run.executor.call("find counts", _Needs, run.plan, snapshot, always)
    run.begin("count", sum(each.part.training_bytes for each in needs.missing))
    shares = run.executor.shares(needs.missing, lambda each: each.part.training_bytes)
    run.executor.map("count", _count, shares, run.plan.store)
    run.add_work(shards_counted=len(needs.missing), shards_reused=len(needs.parts) - len(needs.missing))
    return needs.known or Tables(_summed(run, needs.tables.words), _summed(run, needs.tables.documents))
