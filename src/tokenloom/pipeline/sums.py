"""Adds count tables up on the workers, a range of hashes at a time, so that no process holds a whole large table."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from tokenloom.counting import stored_counts
from tokenloom.counting.counts import ALL_HASHES, ranges_of
from tokenloom.counting.stored_counts import TrainingTables, WeightedTable, pieces_for, sum_of
from tokenloom.pipeline.executor import Executor
from tokenloom.storage.stable_groups import stable_groups
from tokenloom.storage.store import Store
from tokenloom.training import memory
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.selection import Selection, TrainingWords

_FAN_IN = 8  # how many tables a sum has, on average
# Small tables are summed faster than a task starts.
_SMALL_BYTES = 24_000_000
_SMALL_FAN_IN = 64
_SLACK = 0.5  # by which the words may exceed their bound until the last range is in, since each trimming sorts them

# One file of a sum: the tables to add, the name to write, and the range of hashes that it holds.
_Piece = tuple[Sequence[WeightedTable], str, range]


def add_counts(share: list[_Piece], store: Store) -> dict[str, int]:
    return {name: stored_counts.add_up(store, addends, name, hashes) for addends, name, hashes in share}


class SumTree:
    """Adds many tables up in groups, level by level, and stores each sum for later runs to reuse."""

    def __init__(self, executor: Executor, store: Store, sizes: dict[str, int]) -> None:
        """`sizes` has every table's file that the store holds. The new ones are added to it."""
        self._executor = executor
        self._store = store
        self._sizes = sizes
        self.in_use: list[str] = []  # the files of the sums in the tree

    def _lacking(self, addends: Sequence[WeightedTable]) -> list[_Piece]:
        files = sum_of(addends, self._sizes).files
        return [(addends, name, hashes) for name, hashes in files.items() if name not in self._sizes]

    def top_of(self, addends: list[WeightedTable]) -> list[WeightedTable]:
        """Adds tables up until few are left. Only the sums above a change are new."""
        executor = self._executor
        is_small = not executor.is_cluster and sum(self._sizes[table.name] for table in addends) < _SMALL_BYTES
        most_left = _SMALL_FAN_IN if is_small else _FAN_IN

        def is_stored(group: Sequence[WeightedTable]) -> bool:
            return len(group) > 1 and not self._lacking(group)

        while len(addends) > most_left:
            groups = list(stable_groups(addends, lambda addend: addend.name, lambda _: 1 / _FAN_IN, is_stored))
            lacking = [piece for group in groups for piece in self._lacking(group)]
            shares = executor.shares(lacking, lambda _: 1)
            for written in executor.map(add_counts, shares, self._store):
                self._sizes |= written
            addends = [sum_of(group, self._sizes) for group in groups]
            for group in groups:
                if len(group) > 1:
                    self.in_use.extend(sum_of(group, self._sizes).files)
        return addends


def select_words(
    hashes: range, store: Store, tables: TrainingTables, selection: Selection, least: float
) -> TrainingWords:
    return selection.of(stored_counts.sum_within(store, tables.words, hashes), least)


def _group_sizes(store: Store, tables: Sequence[WeightedTable]) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    first_files = [next(iter(table.files)) for table in tables]
    groups_by_table = store.each(partial(stored_counts.groups_in, store), first_files)
    for table, groups in zip(tables, groups_by_table, strict=True):
        sizes.update({name: size * table.factor for name, size in groups.items()})
    return sizes


def training_words(executor: Executor, store: Store, tables: TrainingTables, setup: PreparedRecipe) -> TrainingWords:
    """Takes the last sum, and selects the words that training learns from.

    Of each range of hashes, only those words come to this process.
    """
    group_sizes = _group_sizes(store, tables.words) if setup.recipe.uses_groups else {}
    selection = Selection(setup, group_sizes, tables.heaviest)
    pieces = pieces_for(tables.words, tables.sizes)
    tables = TrainingTables(tables.words, {})  # the workers need no sizes
    if pieces == 1:
        parts = [select_words(ALL_HASHES, store, tables, selection, 0)]
        memory.check(setup, parts)
        return selection.finish(parts)

    ranges = ranges_of(ALL_HASHES, pieces)
    parts = []
    for start in range(0, pieces, executor.workers):
        wave = ranges[start : start + executor.workers]
        threshold = max((part.threshold for part in parts), default=0)
        parts += executor.map(select_words, wave, store, tables, selection, threshold)
        done = start + len(wave)
        parts = selection.trimmed(parts, slack=_SLACK if done < pieces else 0)
        memory.check(setup, parts, share=done / pieces)
    return selection.finish(parts)
