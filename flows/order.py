"""The steps of each flow, in order. Prefect's flows and `--direct` both run these, each with its own executor."""

from collections.abc import Sequence

from tokenloom.config.credentials import handed_over
from tokenloom.config.spec import Execution
from tokenloom.ids.folder import finished, locked
from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.run import RunRequest
from tokenloom.pipeline.steps.count import count
from tokenloom.pipeline.steps.evaluate import evaluate, preparing_evaluation
from tokenloom.pipeline.steps.ingest import ingest
from tokenloom.pipeline.steps.open_run import opened, with_repair
from tokenloom.pipeline.steps.register import register
from tokenloom.pipeline.steps.shard import shard
from tokenloom.pipeline.steps.sweep import compare_sizes
from tokenloom.pipeline.steps.tokenize import encode, finish, recorded_in_store
from tokenloom.pipeline.steps.train import train
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.token_ids import Tokenized


def retrain(executor: Executor, request: RunRequest) -> RunResult:
    def steps() -> RunResult:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        counted = count(run, corpus)
        with preparing_evaluation(run, corpus, evaluation_text, counted) as evaluator:
            candidate = train(run, corpus, counted)
        return register(run, candidate, evaluate(run, evaluator, candidate), corpus)

    with opened(executor, request, "retrain") as run:
        return with_repair(run, steps)


def sweep(executor: Executor, request: RunRequest, sizes: Sequence[int]) -> Sweep:
    def steps() -> Sweep:
        corpus = shard(run, ingest(run))
        evaluation_text = shard(run, ingest(run, for_evaluation=True))
        return compare_sizes(run, corpus, evaluation_text, count(run, corpus, always=True), sizes)

    with opened(executor, request, "sweep") as run:
        return with_repair(run, steps)


def tokenize(executor: Executor, request: TokenizeRequest) -> Tokenized:
    with recorded_in_store(executor, request := request.portable(handed_over.get())) as journal:
        job = executor.call("plan", TokenizeJob, request)
        if not (result := executor.call("find result", finished, job)):
            with locked(job) as check_lock, executor.working(Execution(dask=request.dask)):
                receipts, reused = encode(executor, job)
                check_lock()
                result = finish(executor, job, receipts, reused)
        if journal:
            executor.call("record", journal.finish, status="tokenized", version=job.version)
        return result
