"""From live text to a figure for production's drift. It trains nothing, and stores no text."""

from typing import Any

from prefect import flow
from tokenloom.tasks import monitoring as tasks
from tokenloom.tasks.connection import Connection
from tokenloom.tasks.launch import checked_by_launcher

from tokenloom.config.spec import Domain
from tokenloom.pipeline.run import RunRequest
from tokenloom.pipeline.steps.monitor import wants_retrain
from tokenloom.registry.runs import RunJournal
from tokenloom.storage.store import Store


@flow(name="monitor", flow_run_name="{domain}-monitor", persist_result=False)
def monitor(domain: str, store: str | None = None) -> dict[str, Any]:
    """Measure a domain's production on its live text, and see whether its sources are stale.

    Args:
        domain: A deployed domain's name, or the path of a domain file.
        store: The store's folder or URL. Empty: TOKENLOOM_STORE, else ~/.tokenloom.
    """
    request = RunRequest(str(domain), Store.at(store))
    connection = Connection(domain)
    journal = RunJournal(request.store, request.name, connection.flow_run(), "monitor")
    with connection.closing(journal):
        run = tasks.open_watch(request, checked_by_launcher(domain, Domain), journal, connection)
        tasks.measure_drift(run)
        tasks.look_at_sources(run)
        retrain = None
        if wants_retrain(run.spec, journal.run):
            retrain = tasks.start_retrain(run)
        return connection.hand_back(tasks.record(run, retrain))
