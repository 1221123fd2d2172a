"""Counts the same text into several kinds of table at once."""

from collections.abc import Sequence
from typing import Any

from tokenloom.counting.counter import SpreadCounter, WordCounter
from tokenloom.counting.counts import Counts
from tokenloom.counting.groups import GroupCounter
from tokenloom.counting.spans import AnchorCounter
from tokenloom.counting.table_names import TableKind
from tokenloom.kernels.primitives import Array


def _counter(kind: TableKind) -> WordCounter | SpreadCounter | GroupCounter | AnchorCounter:
    pipeline = kind.pipeline
    if pipeline is None:
        return AnchorCounter()

    def word_counter() -> WordCounter | SpreadCounter:
        return SpreadCounter(pipeline, kind.most_owners) if kind.most_owners else WordCounter(pipeline)

    return GroupCounter(word_counter) if kind.kind == "groups" else word_counter()


class Tally:
    """Each thread needs one of its own."""

    def __init__(self, kinds: Sequence[TableKind]) -> None:
        self._counters = list(map(_counter, kinds))
        self.needs_groups = any(kind.kind == "groups" for kind in kinds)
        self.needs_owners = any(kind.most_owners for kind in kinds)

    def add(self, texts: Any, owners: Array | None = None, groups: Any = None) -> None:
        for counter in self._counters:
            if isinstance(counter, GroupCounter):
                counter.add(texts, owners, groups)
            elif isinstance(counter, AnchorCounter):
                counter.add(texts)
            else:
                counter.add(texts, owners)

    def finish(self) -> list[Counts]:
        """Each counter's memory is freed as soon as it has given its table."""
        return [self._counters.pop(0).finish() for _ in range(len(self._counters))]
