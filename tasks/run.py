"""One run as the tasks see it: its plan, its record in the store, and its progress in Prefect."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.context import FlowRunContext
from prefect.utilities.urls import url_for
from tokenloom.tasks.draining import EMBEDDED, drain
from tokenloom.tasks.engine import Engine, engine_for, step

from tokenloom import progress
from tokenloom.config import domain_file
from tokenloom.config.domain_file import Resolved
from tokenloom.execution.plan import Plan
from tokenloom.registry.runs import Journal
from tokenloom.storage.manifest import PrefectRun
from tokenloom.storage.store import Store

# How far along a run typically is when each step starts, in per cent.
_STEPS = {"ingest": 0, "shard": 35, "count": 40, "train": 70, "evaluate": 80, "register": 95}


class Run:
    def __init__(self, plan: Plan, journal: Journal, engine: Engine) -> None:
        self.plan, self.journal, self.engine = plan, journal, engine
        self._progress = cast(UUID, create_progress_artifact(0, description=f"Retraining {plan.domain}"))

    def begin(self, name: str, total: int | None = None) -> None:
        self.journal.step(name)
        progress.begin(name.capitalize(), total)
        if total and name in _STEPS:
            update_progress_artifact(self._progress, _STEPS[name], description=name)

    def add_work(self, **amounts: int) -> None:
        done = self.journal.run.work
        self.journal.note(work=done.model_copy(update={key: getattr(done, key) + it for key, it in amounts.items()}))

    def end(self) -> None:
        update_progress_artifact(self._progress, 100, description="done")


@step("open")
def _open(store: Store, domain: str, revision: str | None) -> tuple[Resolved, Journal]:
    resolved = domain_file.load(store, domain, revision)
    context = FlowRunContext.get()
    flow_run = context.flow_run if context else None
    prefect = PrefectRun(id=str(flow_run.id), name=flow_run.name, url=_public(url_for(flow_run))) if flow_run else None
    journal = Journal(store, resolved.spec.domain, prefect)
    journal.start()
    return resolved, journal


def _public(url: str | None) -> str | None:
    """The embedded server has no page to link to, and a login must not reach a manifest."""
    return None if url is None or os.environ.get(EMBEDDED) else re.sub(r"(?<=://)[^/]*@", "", url)


@step("plan")
def _plan(store: Store, resolved: Resolved, overrides: dict[str, Any], force: bool) -> Plan:
    return Plan(store, Resolved(spec=resolved.spec.overridden(**overrides), terms=resolved.terms), force=force)


@contextmanager
def started(domain: str, store: str | None, revision: str | None, force: bool, **overrides: Any) -> Iterator[Run]:
    """Whatever happens within, the store gets a record of it."""
    place = Store.at(store)
    resolved, journal = _open(place, domain, revision)
    try:
        plan = _plan(place, resolved, overrides, force)
        with engine_for(plan.spec.execution) as engine:
            run = Run(plan, journal, engine)
            yield run
            run.end()
    except BaseException as error:
        if journal.run.status == "running":
            journal.fail(error)
        raise
    finally:
        if os.environ.get(EMBEDDED):
            drain()
