"""The tasks of `monitor`."""

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from tokenloom.tasks import publishing
from tokenloom.tasks.connection import Connection
from tokenloom.tasks.declaring import task

from tokenloom.config.spec import Domain
from tokenloom.notices import Notice
from tokenloom.pipeline import domains
from tokenloom.pipeline.run import RunRequest, log
from tokenloom.pipeline.steps import monitor as steps
from tokenloom.registry import runs
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.monitored import Monitored
from tokenloom.storage.store import Store, absolute


class Watching:
    """An open run of `monitor`. It is not a dataclass, which Prefect would take apart and copy."""

    def __init__(self, store: Store, spec: Domain, journal: RunJournal, connection: Connection) -> None:
        self.store = store
        self.spec = spec
        self.journal = journal
        self.connection = connection


def open_watch(request: RunRequest, checked: Domain | None, journal: RunJournal, connection: Connection) -> Watching:
    """Opens a run of `monitor`, in a task named `plan`."""

    @task
    def plan() -> Watching:
        """Load the domain, and start the run's record."""
        spec = checked or domains.load(request.store, request.domain, request.revision).spec
        steps.start(request.store, spec, journal)
        return Watching(request.store, spec, journal, connection)

    return plan()


@task
def measure_drift(run: Watching) -> None:
    """Measure production on a sample of the newest live text."""
    steps.measure_drift(run.store, run.spec, run.journal)


@task
def look_at_sources(run: Watching) -> None:
    """See when the domain's sources last had something new."""
    steps.look_at_sources(run.store, run.spec, run.journal)


def _start(name: str, store: Store, episode: str) -> str | None:
    """Starts a deployment. Returns the new flow run's name, or None if no such deployment works on this store."""
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(name)
        except ObjectNotFound:
            return None
        if absolute(deployment.parameters.get("store") or "").rstrip("/") != store.url:
            return None
        # With this key, Prefect makes one run however often it is asked.
        return client.create_flow_run_from_deployment(deployment.id, idempotency_key=f"drift-{episode}").name


@task
def start_retrain(run: Watching) -> str | None:
    """Start the domain's retrain, once for each episode of drift."""
    name = f"retrain/{run.spec.domain}"
    started = None
    with run.connection.surviving():
        started = _start(name, run.store, str(run.journal.run.episode))
    if started:
        run.journal.note(has_started_retrain=True)
        log.info("Started %s, as the flow run %s.", name, started)
    else:
        message = f"{name} could not be started. Is it deployed on this server? The next monitor tries again."
        steps.warn(run.journal, Notice("retrain_not_started", message))
    return started


@task
def record(run: Watching, retrain: str | None) -> Monitored:
    """Store the figures, and announce any problem."""
    run.connection.note_task()
    before = runs.last_success(run.store, run.spec.domain, "monitor")
    result = steps.record(run.store, run.journal, retrain)
    with run.connection.surviving():
        publishing.announce_problems(run.journal.run, before)
    return result
