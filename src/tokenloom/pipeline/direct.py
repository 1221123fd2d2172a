"""The order of the steps for `--direct`, with no Prefect. `flows/` has the same order, of tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import ParamSpec, TypeVar

from tokenloom.config.spec import Domain, Execution
from tokenloom.ids.folder import locked
from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.notices import Notice
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan
from tokenloom.pipeline.run import RunRequest, Services, attempts, closing, start
from tokenloom.pipeline.steps import monitor as watching
from tokenloom.pipeline.steps import tokenize as ids
from tokenloom.pipeline.steps.count import count
from tokenloom.pipeline.steps.evaluate import evaluate, prepare_evaluation
from tokenloom.pipeline.steps.ingest import ingest
from tokenloom.pipeline.steps.register import register
from tokenloom.pipeline.steps.shard import shard
from tokenloom.pipeline.steps.sweep import compare_sizes
from tokenloom.pipeline.steps.train import train
from tokenloom.records.manifest import RunKind
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.exports import Tokenized
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.monitored import Monitored
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.retries import retried
from tokenloom.storage.store import Store

P = ParamSpec("P")
T = TypeVar("T")


def _take(step: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Takes a step, and tries it again after a storage error, as a task does."""
    return retried(partial(step, *arguments, **keywords))


@contextmanager
def _opened(request: RunRequest, kind: RunKind) -> Iterator[tuple[Plan, Services]]:
    """Opens a run and starts its workers, as `tasks.open_run` does in a flow."""
    journal = RunJournal(request.store, request.name, None, kind)
    executor = Executor()
    # The record is closed first, since a process that was cancelled may be killed while it waits for its workers.
    with ExitStack() as workers, closing(journal):
        plan, services = _take(start, request, journal, executor)
        workers.enter_context(executor.working(plan.spec.execution))
        yield plan, services


def retrain(request: RunRequest) -> RunResult:
    """Trains a domain's tokenizer on its sources as they are now, and registers it if it changed."""
    with _opened(request, "retrain") as (plan, services):
        for attempt in attempts(services):
            with attempt:
                listings = _take(ingest, plan.text, services)
                corpora = _take(shard, listings, services)
                tables = _take(count, plan.training.setup, corpora, services)
                meanwhile = partial(prepare_evaluation, plan.evaluation, corpora, services.workspace)
                candidate = _take(train, plan.training, corpora, tables, services, meanwhile)
                assessment = _take(evaluate, plan.evaluation, corpora, candidate, services)
                result = _take(register, plan.spec, plan.text, corpora, candidate, assessment, services)
    return result


def sweep(request: RunRequest, sizes: Sequence[int]) -> Sweep:
    """Trains and measures each vocabulary size, and registers nothing."""
    with _opened(request, "sweep") as (plan, services):
        for attempt in attempts(services):
            with attempt:
                listings = _take(ingest, plan.text, services)
                corpora = _take(shard, listings, services)
                tables = _take(count, plan.training.setup, corpora, services)
                result = _take(compare_sizes, plan.training.setup, plan.evaluation, corpora, tables, sizes, services)
    return result


def tokenize(request: TokenizeRequest) -> Tokenized:
    """Writes a corpus as token ids."""
    journal = ids.journal_for(request, None)
    executor = Executor()
    with closing(journal):
        ids.start(journal, request)
        job = _take(TokenizeJob, request)
        result = _take(ids.finished, job)
        if result is None:
            with locked(job) as check_lock, executor.working(Execution(dask=request.dask)):
                encoded = _take(ids.encode, job, executor)
                check_lock()
                result = _take(ids.join, job, encoded)
        _take(ids.record, journal, job)
    return result


def monitor(store: Store, spec: Domain) -> Monitored:
    """Measures a domain's production on its live text, and sees whether its sources are stale."""
    journal = RunJournal(store, spec.domain, None, "monitor")
    with closing(journal):
        _take(watching.start, store, spec, journal)
        _take(watching.measure_drift, store, spec, journal)
        _take(watching.look_at_sources, store, spec, journal)
        if watching.wants_retrain(spec, journal.run):
            message = f"retrain/{spec.domain} was not started: that takes a Prefect server, and this run has none."
            watching.warn(journal, Notice("retrain_not_started", message))
        return _take(watching.record, store, journal)
