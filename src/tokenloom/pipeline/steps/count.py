"""Counts the pre-tokens of the shards that have no count table yet, and adds the tables up."""

from dataclasses import dataclass

from tokenloom.corpus import sample
from tokenloom.corpus.snapshot import Part, Snapshot
from tokenloom.counting import stored_counts
from tokenloom.counting.stored_counts import ANCHORS, WEIGHT_UNIT, TableKind, TrainingTables, WeightedTable
from tokenloom.maintenance import sums_in_use
from tokenloom.pipeline.results import Corpora
from tokenloom.pipeline.run import Services, log
from tokenloom.pipeline.sums import SumTree
from tokenloom.reporting.wording import several
from tokenloom.storage.store import Store
from tokenloom.training.prepared_recipe import PreparedRecipe


@dataclass(frozen=True)
class _MissingTables:
    part: Part
    kinds: list[TableKind]


def count_shards(share: list[_MissingTables], store: Store) -> dict[str, int]:
    """Returns the size of each table that it wrote."""
    sizes: dict[str, int] = {}
    for missing in share:
        sizes |= stored_counts.count_shard(store, missing.part, missing.kinds)
    return sizes


def _count_missing(parts: list[Part], kinds: list[TableKind], services: Services) -> dict[str, int]:
    """Counts the tables that the store lacks. Returns the size of every table that it then has."""
    store = services.workspace.store
    executor = services.executor
    sizes = store.sizes("counts") if kinds and not services.workspace.force else {}
    missing = []
    for part in parts:
        missing_kinds = [kind for kind in kinds if kind.name_for(part) not in sizes]
        if missing_kinds:
            missing.append(_MissingTables(part, missing_kinds))
    services.begin("count", sum(tables.part.training_bytes for tables in missing))
    shares = executor.shares(missing, lambda tables: tables.part.training_bytes)
    for written in executor.map(count_shards, shares, store):
        sizes |= written
    reused = len(parts) - len(missing)
    services.journal.add_work(shards_counted=len(missing), shards_reused=reused)
    log.info("Counted the words of %s, and reused the counts of %d.", several(len(missing), "shard"), reused)
    return sizes


def _tables(setup: PreparedRecipe, snapshot: Snapshot, services: Services) -> TrainingTables:
    workspace = services.workspace
    parts = [part for part in snapshot.parts if part.training_bytes]
    to_learn_from = [setup.table] if setup.recipe.needs_corpus else []
    for_evaluation = [ANCHORS] if snapshot.training_bytes > sample.REFERENCE_BYTES else []
    sizes = _count_missing(parts, [*to_learn_from, *for_evaluation], services)
    weights = [round(source.weight * WEIGHT_UNIT) for source in snapshot.sources]
    words = [WeightedTable(kind.name_for(part), weights[part.source]) for kind in to_learn_from for part in parts]
    tree = SumTree(services.executor, workspace.store, sizes)
    tables = TrainingTables(tree.top_of(words), sizes, max(weights))
    if tree.in_use:
        sums_in_use.write(workspace.store, snapshot.key, workspace.domain, tree.in_use)
    return tables


def count(setup: PreparedRecipe, corpora: Corpora, services: Services) -> TrainingTables:
    """Counts the training corpus, and returns the few tables whose sum training learns from."""
    services.begin("count")
    if corpora.training is None:
        log.info("There is no corpus to count.")
        return TrainingTables([], {})
    return _tables(setup, corpora.training, services)
