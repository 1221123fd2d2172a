"""Counts the pre-tokens of the shards that have no count table yet, and adds the tables up."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting import stored_tables
from tokenloom.counting.table_names import ANCHORS, WEIGHT_UNIT, TableKind, TrainingTables, WeightedTable, sum_of
from tokenloom.maintenance import sums_in_use
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Candidate
from tokenloom.pipeline.run import ActiveRun
from tokenloom.pipeline.steps import train
from tokenloom.storage.stable_groups import stable_groups
from tokenloom.storage.store import Store

_FAN_IN = 8  # how many tables a sum has, on average
# The tables of a small corpus are summed faster than a task starts.
_SMALL_BYTES, _SMALL_FAN_IN = 256_000_000, 64


@dataclass(frozen=True)
class _MissingTables:
    part: Part
    tallies: list[TableKind]


class _CountPlan:
    """The tables that the store lacks, and what to train from. It is no dataclass, which Prefect would search."""

    def __init__(self, plan: Plan, snapshot: Snapshot | None, always: bool) -> None:
        recipe, pipeline = plan.spec.tokenizer, plan.setup.blueprint.pipeline
        self.known = None if always else train.known(plan, snapshot)
        self.parts = [part for part in snapshot.parts if part.training_bytes] if snapshot else []
        self.tables, tallies = TrainingTables([], []), []
        if snapshot and recipe.needs_corpus and not self.known:
            tallies.append(words := TableKind("words", pipeline))
            weights = [round(source.weight * WEIGHT_UNIT) for source in snapshot.sources]
            self.tables.words.extend(WeightedTable(words.name_for(part), weights[part.source]) for part in self.parts)
            if recipe.least_documents > 1:
                tallies.append(documents := TableKind("documents", pipeline))
                self.tables.documents.extend(
                    WeightedTable(documents.name_for(part), WEIGHT_UNIT) for part in self.parts
                )
        if snapshot and snapshot.training_bytes > sample.REFERENCE_BYTES and not always:
            tallies.append(ANCHORS)
        present = set() if plan.force or not tallies else plan.store.paths("counts")
        self.present, self.sums = present, list[str]()
        lacking = (
            _MissingTables(part, [it for it in tallies if it.name_for(part) not in present]) for part in self.parts
        )
        self.missing = [each for each in lacking if each.tallies]


def _count(share: list[_MissingTables], store: Store) -> None:
    for each in share:
        stored_tables.count(store, each.part, each.tallies)


def _sum(share: list[Sequence[WeightedTable]], store: Store) -> None:
    for addends in share:
        stored_tables.add_up(store, addends)


def _summed(run: ActiveRun, addends: list[WeightedTable], needs: _CountPlan) -> list[WeightedTable]:
    """Adds tables up in a tree, until few enough are left for one process. Only the sums above a change are new."""
    is_small = not run.executor.is_cluster and sum(part.training_bytes for part in needs.parts) < _SMALL_BYTES

    def is_stored(some: Sequence[WeightedTable]) -> bool:
        return len(some) > 1 and sum_of(some).name in needs.present

    while len(addends) > (_SMALL_FAN_IN if is_small else _FAN_IN):
        groups = list(stable_groups(addends, lambda addend: addend.name, lambda _: 1 / _FAN_IN, is_stored))
        lacking = [group for group in groups if len(group) > 1 and not is_stored(group)]
        run.executor.map("sum", _sum, run.executor.shares(lacking, len), run.plan.store)
        addends = list(map(sum_of, groups))
        needs.sums += [sum_of(group).name for group in groups if len(group) > 1]
    return addends


def count(run: ActiveRun, snapshot: Snapshot | None, *, always: bool = False) -> TrainingTables | Candidate:
    """Returns the tables to train from. Unless `always`, it returns the tokenizer itself if that is cached."""
    run.begin("count")
    needs = run.executor.call("find counts", _CountPlan, run.plan, snapshot, always)
    run.begin("count", sum(each.part.training_bytes for each in needs.missing))
    shares = run.executor.shares(needs.missing, lambda each: each.part.training_bytes)
    run.executor.map("count", _count, shares, run.plan.store)
    run.add_work(shards_counted=len(needs.missing), shards_reused=len(needs.parts) - len(needs.missing))
    tables = TrainingTables(_summed(run, needs.tables.words, needs), _summed(run, needs.tables.documents, needs))
    if snapshot and needs.sums:
        run.executor.call("note sums", sums_in_use.write, run.plan.store, snapshot.key, run.plan.domain, needs.sums)
    return needs.known or tables
