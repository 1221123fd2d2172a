"""From sources to held-out tokens at many vocabulary sizes. Registers nothing."""

from typing import Any

from prefect import flow
from tokenloom.tasks.corpus import ingest_sources, shard
from tokenloom.tasks.engine import step
from tokenloom.tasks.run import started
from tokenloom.tasks.training import count

from tokenloom.steps import sweeping

_sweep = step("sweep")(sweeping.sweep)


@flow(name="sweep", flow_run_name="{domain}-sweep", persist_result=False)
def sweep(domain: str, sizes: list[int], store: str | None = None, revision: str | None = None) -> dict[str, Any]:
    with started(domain, store, revision, force=False) as run:
        corpus = shard(run, ingest_sources(run))
        evaluation_text = shard(run, ingest_sources(run, for_evaluation=True))
        counts = count(run, corpus, always=True)
        run.begin("train")
        result = _sweep(run.plan, corpus, evaluation_text, counts, sizes)
        run.journal.finish(status="swept")
        return result.model_dump(mode="json")
