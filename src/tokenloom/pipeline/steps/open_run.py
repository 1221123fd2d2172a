"""Opens a run: loads the domain, starts the run's record, and makes the plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tokenloom.errors import DamageError
from tokenloom.maintenance import repair
from tokenloom.pipeline import domains
from tokenloom.pipeline.domains import ResolvedDomain
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.run import ActiveRun, RunRequest
from tokenloom.registry.runs import RunJournal
from tokenloom.storage.manifest import PrefectRun
from tokenloom.storage.store import Store

T = TypeVar("T")


def _open(store: Store, request: RunRequest, flow_run: PrefectRun | None) -> tuple[ResolvedDomain, RunJournal]:
    resolved = domains.load(store, request.domain, request.revision)
    journal = RunJournal(store, resolved.spec.domain, flow_run)
    journal.note(keep_text=resolved.spec.retention.keep_text)
    journal.start()
    return resolved, journal


def _plan(store: Store, resolved: ResolvedDomain, request: RunRequest) -> Plan:
    spec = resolved.spec.overridden(**request.overrides)
    plan = Plan(store, resolved.model_copy(update={"spec": spec}), force=request.force)
    plan.repair.inspect(repair.CHECKED_BYTES)
    return plan


@contextmanager
def opened(executor: Executor, request: RunRequest) -> Iterator[ActiveRun]:
    """Whatever happens within, the store gets a record of it."""
    store = Store.at(request.store).caching("run")
    resolved, journal = executor.call("open", _open, store, request, executor.flow_run())
    try:
        plan = executor.call("plan", _plan, store, resolved, request)
        with executor.working(plan.spec.execution):
            executor.report_progress(0, f"Retraining {plan.domain}")
            yield ActiveRun(plan, journal, executor)
            executor.report_progress(100, "done")
    except BaseException as error:
        if journal.run.status == "running":
            journal.fail(error)
        raise


def with_repair(run: ActiveRun, steps: Callable[[], T]) -> T:
    """Takes the steps. If they meet a damaged cache file, it and its like are discarded, and they start again."""
    met: set[str] = set()
    while True:
        try:
            return steps()
        except DamageError as error:
            if not repair.is_cache(error.name) or error.name in met:
                raise
            run.executor.call("discard", run.plan.repair.discard, error.name)
            if not met:
                run.executor.call("inspect", run.plan.repair.inspect)
            met.add(error.name)
            run.journal.note(snapshots=())
