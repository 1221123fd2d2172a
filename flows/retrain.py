"""From sources to a registered version."""

from pathlib import PurePath
from typing import Any, Literal

from prefect import flow, runtime

from tokenloom import tasks
from tokenloom.config.recipe import Algorithm
from tokenloom.records.base import now


def _run_name() -> str:
    domain = PurePath(runtime.flow_run.parameters["domain"]).name.removesuffix(".yaml")
    return f"{domain}-{now():%Y%m%d-%H%M%S}"


@flow(name="retrain", flow_run_name=_run_name, persist_result=False)
def retrain(
    domain: str,
    store: str | None = None,
    vocab_size: int | Literal["auto"] | None = None,
    algorithm: Algorithm | None = None,
    min_frequency: int | None = None,
    new_tokens: int | None = None,
    holdout: float | None = None,
    dask: str | None = None,
    force: bool = False,
    revision: str | None = None,
) -> dict[str, Any]:
    """Train a domain's tokenizer on its sources as they are now, and register it if it changed.

    Args:
        domain: A deployed domain's name, or the path of a domain file.
        store: The store's folder or URL. Empty: TOKENLOOM_STORE, else ~/.tokenloom.
        vocab_size: Tokens in all, or "auto". Empty, here and below: as in the domain file.
        algorithm: The kind of tokenizer.
        min_frequency: How often a pair must occur to become a token.
        new_tokens: How many tokens an extension learns.
        holdout: The fraction of documents that is kept for evaluation.
        dask: The address of a Dask scheduler, for ingest, deduplication and counting.
        force: Read, count, train and measure again, whatever is cached.
        revision: Set by `tokenloom run`. Leave it empty for the deployed domain file.
    """
    overrides: dict[str, Any] = {
        "vocab_size": vocab_size,
        "algorithm": algorithm,
        "min_frequency": min_frequency,
        "new_tokens": new_tokens,
        "holdout": holdout,
        "dask": dask,
    }
    with tasks.open_run(domain, store, force=force, revision=revision, **overrides) as run:
        for attempt in run.attempts():
            with attempt:
                listings = tasks.ingest(run)
                corpora = tasks.shard(run, listings)
                tables = tasks.count(run, corpora)
                candidate = tasks.train(run, corpora, tables)
                assessment = tasks.evaluate(run, corpora, candidate)
                result = tasks.register(run, corpora, candidate, assessment)
        return run.hand_back(result)
