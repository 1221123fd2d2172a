"""The steps of each flow, in order. Prefect's flows and `--direct` both run these, each with its own executor."""

from collections.abc import Sequence

from tokenloom.config.spec import Execution
from tokenloom.delivery.ids.folder import finished
from tokenloom.delivery.ids.job import Job, Order
from tokenloom.execution.executor import Executor
from tokenloom.execution.run import Request
from tokenloom.reporting.deliveries import Tokenized
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.versions import RunResult
from tokenloom.steps import sweeping, tokenizing
from tokenloom.steps.counting import count
from tokenloom.steps.evaluating import evaluate
from tokenloom.steps.ingesting import ingest
from tokenloom.steps.opening import mended, opened
from tokenloom.steps.registering import register
from tokenloom.steps.sharding import shard
from tokenloom.steps.training import train


def retrain(executor: Executor, request: Request) -> RunResult:
    def steps() -> RunResult:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        candidate = train(run, corpus, count(run, corpus))
        verdict = evaluate(run, candidate, corpus, evaluation_text)
        return register(run, candidate, verdict, corpus)

    with opened(executor, request) as run:
        return mended(run, steps)


def sweep(executor: Executor, request: Request, sizes: Sequence[int]) -> Sweep:
    def steps() -> Sweep:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        return sweeping.sweep(run, corpus, evaluation_text, count(run, corpus, always=True), sizes)

    with opened(executor, request) as run:
        return mended(run, steps)


def tokenize(executor: Executor, order: Order) -> Tokenized:
    job = executor.call("plan", Job, order.portable())
    if done := executor.call("find result", finished, job):
        return done
    with executor.working(Execution(dask=order.dask)):
        receipts, reused = tokenizing.encode(executor, job)
        return tokenizing.finish(executor, job, receipts, reused)
