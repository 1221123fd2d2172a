"""Opens a run: loads the domain, starts the run's record, and makes the plan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import TypeVar

from tokenloom.errors import DamageError
from tokenloom.maintenance import repair
from tokenloom.pipeline import domains
from tokenloom.pipeline.domains import ResolvedDomain
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.run import ActiveRun, RunRequest
from tokenloom.registry.runs import RunJournal
from tokenloom.storage.manifest import RunKind
from tokenloom.storage.store import Store

T = TypeVar("T")


def _open(store: Store, request: RunRequest, journal: RunJournal) -> ResolvedDomain:
    resolved = domains.load(store, request.domain, request.revision)
    journal.note(domain=resolved.spec.domain, keep_text=resolved.spec.retention.keep_text)
    journal.start()
    return resolved


def _plan(store: Store, resolved: ResolvedDomain, request: RunRequest) -> Plan:
    spec = resolved.spec.overridden(**request.overrides)
    secrets = {**resolved.secrets, **request.secrets}
    plan = Plan(store, resolved.model_copy(update={"spec": spec, "secrets": secrets}), force=request.force)
    plan.repair.inspect(repair.CHECKED_BYTES)
    return plan


@contextmanager
def closing_on_failure(executor: Executor, journal: RunJournal | None) -> Iterator[None]:
    """Whatever goes wrong within, the run's record says so, its heartbeat stops, and the orchestrator is told."""
    try:
        yield
    except BaseException as error:
        if journal and not journal.run.has_succeeded:
            journal.fail(error)
            executor.announce_failure(journal.run)
        raise


@contextmanager
def opened(executor: Executor, request: RunRequest, kind: RunKind) -> Iterator[ActiveRun]:
    store = Store.at(request.store).caching("run")
    name = PurePath(request.domain).stem if domains.is_file(request.domain) else request.domain
    # It is made once, so that a start that is tried again leaves no second run behind.
    journal = RunJournal(store, name, executor.flow_run(), kind)
    with closing_on_failure(executor, journal):
        resolved = executor.call("open", _open, store, request, journal)
        plan = executor.call("plan", _plan, store, resolved, request)
        with executor.working(plan.spec.execution):
            executor.report_progress(0, "open")
            yield ActiveRun(plan, journal, executor)
            executor.report_progress(100, "done")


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
