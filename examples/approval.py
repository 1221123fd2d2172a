"""A flow of your own: Tokenloom's steps, a check of yours between them, and a person's approval before production.

With PREFECT_API_URL set, run: python examples/approval.py medical.yaml
Then answer in Prefect's UI, where the run waits under "Resume".
"""

import sys

from prefect import flow, get_run_logger, pause_flow_run, task

import tokenloom
from tokenloom import tasks

LEAST_DOCUMENTS = 100


@task
def check_corpus(documents: int) -> None:
    if documents < LEAST_DOCUMENTS:
        raise ValueError(f"The corpus has only {documents} documents. Did an export fail?")


@flow(name="retrain with approval")
def retrain_with_approval(domain: str, store: str | None = None) -> str:
    """Returns the reference of the version that is in production afterwards."""
    with tasks.open_run(domain, store) as run:
        listings = tasks.ingest(run)
        corpora = tasks.shard(run, listings)
        check_corpus(corpora.training.corpus.documents)
        tables = tasks.count(run, corpora)
        candidate = tasks.train(run, corpora, tables)
        assessment = tasks.evaluate(run, corpora, candidate)
        version = tasks.register(run, corpora, candidate, assessment)

    # The run is closed by now, so the wait keeps neither workers busy nor `gc` away.
    registry = tokenloom.Registry(store)
    if version.gates.passed and "production" not in version.aliases:
        get_run_logger().info("Promote %s? Its change from production is %s.", version.ref, version.compatibility)
        if pause_flow_run(wait_for_input=bool, timeout=7 * 24 * 3600, poll_interval=2):
            registry.promote(version.ref, breaking=True, reason="approved in Prefect")
    return registry.resolve(version.domain).ref


if __name__ == "__main__":
    print(retrain_with_approval(*sys.argv[1:]))
