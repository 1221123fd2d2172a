"""From sources to held-out tokens at many vocabulary sizes. Registers nothing."""

from typing import Any

from prefect import flow
from tokenloom.tasks.steps import compare_sizes

from tokenloom import tasks


@flow(name="sweep", flow_run_name="{domain}-sweep", persist_result=False)
def sweep(domain: str, sizes: list[int], store: str | None = None, revision: str | None = None) -> dict[str, Any]:
    with tasks.open_run(domain, store, revision=revision, kind="sweep") as run:
        for attempt in run.attempts():
            with attempt:
                listings = tasks.ingest(run)
                corpora = tasks.shard(run, listings)
                tables = tasks.count(run, corpora)
                result = compare_sizes(run, corpora, tables, sizes)
        return run.hand_back(result)
