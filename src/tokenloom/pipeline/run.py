"""A run in progress, as each step is given it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenloom import progress
from tokenloom.config.credentials import handed_over
from tokenloom.machine import release_memory
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan
from tokenloom.registry.runs import RunJournal

# How far along a run typically is when each step starts, in per cent.
_STEPS = {"ingest": 0, "shard": 35, "count": 40, "train": 70, "evaluate": 80, "register": 95}


@dataclass(frozen=True)
class RunRequest:
    """What a flow is asked to do."""

    domain: str  # a name in the store, or the path of a domain file
    store: str | None
    revision: str | None
    force: bool = False
    overrides: dict[str, Any] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=lambda: handed_over.get() or {}, repr=False)


@dataclass(frozen=True)
class ActiveRun:
    plan: Plan
    journal: RunJournal
    executor: Executor

    def begin(self, step: str, total: int | None = None) -> None:
        """Starts the step's clock and its progress bar, which is full at `total` bytes."""
        if step not in self.journal.run.seconds and step != self.journal.current_step:
            self.executor.report_progress(_STEPS[step], step)
        self.journal.step(step)
        release_memory()
        progress.begin(step.capitalize(), total)

    def add_work(self, **amounts: int) -> None:
        done = self.journal.run.work
        self.journal.note(work=done.model_copy(update={key: getattr(done, key) + it for key, it in amounts.items()}))
