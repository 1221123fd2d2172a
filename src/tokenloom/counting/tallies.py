"""Counts the same text into several kinds of table at once."""

from collections.abc import Sequence
from typing import Any

from tokenloom.counting.counter import DocumentCounter, WordCounter
from tokenloom.counting.counts import Counts
from tokenloom.counting.groups import GroupCounter
from tokenloom.counting.spans import AnchorCounter
from tokenloom.counting.table_names import TableKind


def _counter(kind: TableKind) -> WordCounter | GroupCounter | DocumentCounter | AnchorCounter:
    if kind.pipeline is None:
        return AnchorCounter()
    if kind.kind == "groups":
        return GroupCounter(kind.pipeline)
    return WordCounter(kind.pipeline) if kind.kind == "words" else DocumentCounter(kind.pipeline)


class Tally:
    """Each thread needs one of its own."""

    def __init__(self, kinds: Sequence[TableKind]) -> None:
        self._counters = list(map(_counter, kinds))
        self.needs_groups = any(kind.kind == "groups" for kind in kinds)

    def add(self, texts: Any, groups: Any = None) -> None:
        for counter in self._counters:
            counter.add(texts, groups) if isinstance(counter, GroupCounter) else counter.add(texts)

    def finish(self) -> list[Counts]:
        """Each counter's memory is freed as soon as it has given its table."""
        return [self._counters.pop(0).finish() for _ in range(len(self._counters))]
