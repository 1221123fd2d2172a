"""From sources to held-out tokens at many vocabulary sizes. Registers nothing."""

from typing import Any

from prefect import flow
from tokenloom.flows import order
from tokenloom.tasks.executor import in_prefect

from tokenloom.pipeline.run import RunRequest


@flow(name="sweep", flow_run_name="{domain}-sweep", persist_result=False)
def sweep(domain: str, sizes: list[int], store: str | None = None, revision: str | None = None) -> dict[str, Any]:
    return in_prefect(order.sweep, RunRequest(domain, store, revision), sizes)
