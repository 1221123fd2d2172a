"""Opens a run: loads the domain, starts the run's record, and makes the plan."""

from collections.abc import Iterator
from contextlib import contextmanager

from tokenloom.execution import resolving
from tokenloom.execution.executor import Executor
from tokenloom.execution.plan import Plan
from tokenloom.execution.resolving import Resolved
from tokenloom.execution.run import Request, Run
from tokenloom.registry.runs import Journal
from tokenloom.storage.manifest import PrefectRun
from tokenloom.storage.store import Store


def _open(store: Store, request: Request, flow_run: PrefectRun | None) -> tuple[Resolved, Journal]:
    resolved = resolving.load(store, request.domain, request.revision)
    journal = Journal(store, resolved.spec.domain, flow_run)
    journal.start()
    return resolved, journal


def _plan(store: Store, resolved: Resolved, request: Request) -> Plan:
    spec = resolved.spec.overridden(**request.overrides)
    return Plan(store, resolved.model_copy(update={"spec": spec}), force=request.force)


@contextmanager
def opened(executor: Executor, request: Request) -> Iterator[Run]:
    """Whatever happens within, the store gets a record of it."""
    store = Store.at(request.store)
    resolved, journal = executor.call("open", _open, store, request, executor.flow_run())
    try:
        plan = executor.call("plan", _plan, store, resolved, request)
        with executor.working(plan.spec.execution):
            executor.report_progress(0, f"Retraining {plan.domain}")
            yield Run(plan, journal, executor)
            executor.report_progress(100, "done")
    except BaseException as error:
        if journal.run.status == "running":
            journal.fail(error)
        raise
