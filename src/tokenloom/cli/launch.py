"""Starts a flow from the command line, after all that can be checked without Prefect."""

import os
from importlib import import_module
from typing import Any

from tokenloom import progress
from tokenloom.cli import output
from tokenloom.config import domain_file
from tokenloom.config.domain_file import Resolved
from tokenloom.errors import BadRecordError, InputError
from tokenloom.execution.plan import Plan
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import Journal
from tokenloom.storage.store import Store
from tokenloom.tasks import server as prefect_server
from tokenloom.training.setup import check_size


def _checked(store: Store, resolved: Resolved, parameters: dict[str, Any]) -> Plan:
    try:
        plan = Plan(store, resolved, force=parameters.get("force", False))
        for size in parameters.get("sizes", ()):
            check_size(size, plan.setup.least_size)
        plan.preflight()
    except InputError as error:
        # This is a failed run, unless it is a slip in a first command, which should leave no domain behind.
        if isinstance(error, BadRecordError) or resolved.spec.domain in Catalog(store).domains():
            (journal := Journal(store, resolved.spec.domain, None)).start()
            journal.fail(error)
        raise
    return plan


def launch(
    name: str, store: Store, resolved: Resolved, secrets: dict[str, str], *, verbose: bool, **parameters: Any
) -> dict[str, Any]:
    os.environ.update(secrets)
    with output.progress_bar(shown=not verbose):
        progress.begin("Checking the input")
        store.exists()
        plan = _checked(store, resolved, parameters)
        revision = domain_file.save(store, resolved, deployed=False)
        progress.begin("Starting Prefect")
        prefect_server.quieten(verbose=verbose)
        with prefect_server.server() as embedded:
            from tokenloom.tasks import draining

            flow = getattr(import_module(f"tokenloom.flows.{name}"), name)
            if embedded:
                os.environ[draining.EMBEDDED] = "1"
            try:
                return dict(flow(domain=plan.domain, store=store.url, revision=revision, **parameters))
            finally:
                if os.environ.pop(draining.EMBEDDED, None):
                    draining.flush()
