"""Counts the pre-tokens of the shards that have no count table yet, and adds the tables up."""

from dataclasses import dataclass

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting import stored_tables
from tokenloom.counting.table_names import ANCHORS, WEIGHT_UNIT, TableKind, TrainingTables, WeightedTable
from tokenloom.maintenance import sums_in_use
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.results import Candidate
from tokenloom.pipeline.run import ActiveRun
from tokenloom.pipeline.steps import train
from tokenloom.pipeline.sums import SumTree
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class _MissingTables:
    part: Part
    tallies: list[TableKind]


class _CountPlan:
    """The tables that the store lacks, and what to train from. It is no dataclass, which Prefect would search."""

    def __init__(self, plan: Plan, snapshot: Snapshot | None, always: bool) -> None:
        self.known = None if always else train.known(plan, snapshot)
        self.parts = [part for part in snapshot.parts if part.training_bytes] if snapshot else []
        self.words, self.documents, tallies = list[WeightedTable](), list[WeightedTable](), []
        if snapshot and plan.spec.tokenizer.needs_corpus and not self.known:
            words, *documents = tallies = plan.setup.tables
            weights = [round(source.weight * WEIGHT_UNIT) for source in snapshot.sources]
            self.words += [WeightedTable(words.name_for(part), weights[part.source]) for part in self.parts]
            self.documents += [WeightedTable(it.name_for(part), WEIGHT_UNIT) for it in documents for part in self.parts]
        if snapshot and snapshot.training_bytes > sample.REFERENCE_BYTES and not always:
            tallies.append(ANCHORS)
        self.sizes = present = {} if plan.force or not tallies else plan.store.sizes("counts")
        lacking = (
            _MissingTables(part, [it for it in tallies if it.name_for(part) not in present]) for part in self.parts
        )
        self.missing = [each for each in lacking if each.tallies]


def _count(share: list[_MissingTables], store: Store) -> dict[str, int]:
    return {name: size for it in share for name, size in stored_tables.count(store, it.part, it.tallies).items()}


def count(run: ActiveRun, snapshot: Snapshot | None, *, always: bool = False) -> TrainingTables | Candidate:
    """Returns the tables to train from. Unless `always`, it returns the tokenizer itself if that is cached."""
    run.begin("count")
    needs = run.executor.call("find counts", _CountPlan, run.plan, snapshot, always)
    run.begin("count", sum(each.part.training_bytes for each in needs.missing))
    shares = run.executor.shares(needs.missing, lambda each: each.part.training_bytes)
    for written in run.executor.map("count", _count, shares, run.plan.store):
        needs.sizes |= written
    run.add_work(shards_counted=len(needs.missing), shards_reused=len(needs.parts) - len(needs.missing))
    tree = SumTree(run.executor, run.plan.store, needs.sizes)
    tables = TrainingTables(tree.top_of(needs.words), tree.top_of(needs.documents), needs.sizes)
    if snapshot and tree.in_use:
        run.executor.call("note sums", sums_in_use.write, run.plan.store, snapshot.key, run.plan.domain, tree.in_use)
    return needs.known or tables
