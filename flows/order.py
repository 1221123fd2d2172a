"""The steps of each flow, in order. Prefect's flows and `--direct` both run these, each with its own executor."""

from collections.abc import Sequence

from tokenloom.config.spec import Execution
from tokenloom.ids.folder import finished
from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.run import RunRequest
from tokenloom.pipeline.steps.count import count
from tokenloom.pipeline.steps.evaluate import evaluate
from tokenloom.pipeline.steps.ingest import ingest
from tokenloom.pipeline.steps.open_run import opened, with_repair
from tokenloom.pipeline.steps.register import register
from tokenloom.pipeline.steps.shard import shard
from tokenloom.pipeline.steps.sweep import compare_sizes
from tokenloom.pipeline.steps.tokenize import encode, finish
from tokenloom.pipeline.steps.train import train
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.token_ids import Tokenized
from tokenloom.reporting.versions import RunResult


def retrain(executor: Executor, request: RunRequest) -> RunResult:
    def steps() -> RunResult:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        candidate = train(run, corpus, count(run, corpus))
        assessment = evaluate(run, candidate, corpus, evaluation_text)
        return register(run, candidate, assessment, corpus)

    with opened(executor, request) as run:
        return with_repair(run, steps)


def sweep(executor: Executor, request: RunRequest, sizes: Sequence[int]) -> Sweep:
    def steps() -> Sweep:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        return compare_sizes(run, corpus, evaluation_text, count(run, corpus, always=True), sizes)

    with opened(executor, request) as run:
        return with_repair(run, steps)


def tokenize(executor: Executor, order: TokenizeRequest) -> Tokenized:
    job = executor.call("plan", TokenizeJob, order.portable())
    if done := executor.call("find result", finished, job):
        return done
    with executor.working(Execution(dask=order.dask)):
        receipts, reused = encode(executor, job)
        return finish(executor, job, receipts, reused)
