"""From sources to held-out tokens at many vocabulary sizes. Registers nothing."""

from typing import Any

from prefect import flow
from tokenloom.flows import order
from tokenloom.tasks.executor import in_prefect

from tokenloom.execution.run import Request
from tokenloom.reporting.view import AsDict


@flow(name="sweep", flow_run_name="{domain}-sweep", persist_result=False)
def sweep(domain: str, sizes: list[int], store: str | None = None, revision: str | None = None) -> dict[str, Any]:
    with in_prefect() as executor:
        return AsDict(order.sweep(executor, Request(domain, store, revision), sizes))
