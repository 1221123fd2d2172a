"""Starts a flow from the command line, after all that can be checked without Prefect."""

import os
from importlib import import_module
from typing import Any

from tokenloom import domain_file, progress
from tokenloom.cli import output, prefect_server
from tokenloom.domain_file import Resolved
from tokenloom.steps.plan import Plan
from tokenloom.store import Store
from tokenloom.training.setup import check_size


def launch(
    name: str, store: Store, resolved: Resolved, secrets: dict[str, str], *, verbose: bool, **parameters: Any
) -> dict[str, Any]:
    os.environ.update(secrets)
    with output.progress_bar(shown=not verbose):
        progress.begin("Checking the input")
        store.exists()
        plan = Plan(store, resolved, force=parameters.get("force", False))
        for size in parameters.get("sizes", ()):
            check_size(size, plan.setup.least_size)
        plan.preflight()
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
