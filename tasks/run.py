"""Opens a run within a flow."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from tokenloom.tasks.connection import Connection
from tokenloom.tasks.declaring import task
from tokenloom.tasks.executor import PrefectExecutor
from tokenloom.tasks.launch import checked_by_launcher

from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.run import RunRequest, Services, attempts, start
from tokenloom.records.manifest import RunKind
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.view import Shown
from tokenloom.storage.store import Store, StoreArgument


class Run:
    """An open run. Each task takes it, and gives its step that step's part of the plan."""

    def __init__(self, plan: Plan, services: Services, connection: Connection) -> None:
        self.plan = plan
        self.services = services
        self.connection = connection

    def attempts(self) -> Iterator[AbstractContextManager[None]]:
        """Yields attempts, within which to take the steps. Another follows only if they meet a damaged cache file."""
        return attempts(self.services)

    def hand_back(self, result: Shown) -> dict[str, Any]:
        """Gives what a flow returns: what its command prints with --json."""
        return self.connection.hand_back(result)


@contextmanager
def open_run(
    domain: str,
    store: StoreArgument = None,
    *,
    force: bool = False,
    revision: str | None = None,
    kind: RunKind = "retrain",
    **overrides: Any,
) -> Iterator[Run]:
    """Opens a run, which the tasks take, and closes its record when the block ends.

    `domain` is a deployed domain's name, or the path of a domain file. Other keywords replace its settings.
    A run that leaves the block before `register` is recorded as cancelled.
    """
    request = RunRequest(
        domain=str(domain),
        store=Store.at(store),
        revision=revision,
        force=force,
        overrides=overrides,
        plan=checked_by_launcher(domain, Plan),
    )
    connection = Connection(domain)
    executor = PrefectExecutor()
    # The journal is made once, so that a start that is tried again leaves no second run behind.
    journal = RunJournal(request.store, request.name, connection.flow_run(), kind)

    @task
    def plan() -> Run:
        """Load the domain, list its sources, and check all that can be checked without reading them."""
        connection.note_task()
        run_plan, services = start(request, journal, executor)
        return Run(run_plan, services, connection)

    # The record is closed first, since a process that was cancelled may be killed while it waits for its workers.
    with ExitStack() as workers, connection.closing(journal):
        run = plan()
        workers.enter_context(executor.working(run.plan.spec.execution))
        yield run
        if journal.run.has_succeeded:
            connection.report_progress(100, "done")
