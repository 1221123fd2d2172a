"""The executor that makes each piece of work a Prefect task."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from uuid import UUID

from prefect import Task, get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.urls import url_for
from tokenloom.tasks import outage, publishing
from tokenloom.tasks.draining import drain
from tokenloom.tasks.server import is_embedded

from tokenloom.errors import needing
from tokenloom.pipeline.executor import DASK_CONNECT_SECONDS, Call, Executor
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.view import Shown
from tokenloom.storage.manifest import PrefectRun, Run
from tokenloom.storage.retries import RETRY_SECONDS, may_pass

T = TypeVar("T")


def _should_retry(_: Any, __: Any, state: Any) -> bool:
    return may_pass(state.data if isinstance(state.data, BaseException) else state.result(raise_on_failure=False))


def _make(call: Call[Any]) -> Any:
    return call.make()


def _task(name: str, run_name: str) -> Task[..., Any]:
    """The store is the cache, and results are references into it, so Prefect keeps neither."""
    return task(
        name=name,
        task_run_name=run_name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=list(RETRY_SECONDS),
        retry_condition_fn=_should_retry,
    )(_make)


class PrefectExecutor(Executor):
    _tasks_per_worker = 3  # each costs Prefect a tenth of a second
    _progress: UUID | None = None
    has_lost_server = False

    @contextmanager
    def _threads(self, workers: int) -> Iterator[Any]:
        with ThreadPoolTaskRunner[Any](max_workers=workers) as runner:
            yield runner

    @contextmanager
    def _cluster(self, address: str) -> Iterator[Any]:
        with needing("A Dask cluster", extra="dask"):
            from prefect_dask.task_runners import DaskTaskRunner
        with DaskTaskRunner(address=address, client_kwargs={"timeout": DASK_CONNECT_SECONDS}) as runner:
            yield runner

    def _call(self, name: str, call: Call[T]) -> T:
        return cast(T, _task(name, name)(call))

    def _submit(self, name: str, number: int, call: Call[T]) -> Any:
        return self._pool.submit(_task(name, f"{name} {number}"), {"call": call})

    def flow_run(self) -> PrefectRun | None:
        context = FlowRunContext.get()
        if context is None or (run := context.flow_run) is None:
            return None
        # The embedded server has no page to link to, and a login must not reach a manifest.
        url = None if is_embedded.get() else url_for(run)
        url, due = url and re.sub(r"(?<=://)[^/]*@", "", url), run.expected_start_time if run.auto_scheduled else None
        return PrefectRun(id=str(run.id), name=run.name, url=url, scheduled=due)

    @contextmanager
    def _telling(self) -> Iterator[None]:
        """The work goes on without a server that has stopped answering."""
        try:
            yield
        except Exception as error:
            if not outage.is_lost(error):
                raise
            self.has_lost_server = True

    def report_progress(self, percent: int, description: str) -> None:
        if self.has_lost_server:
            return
        with self._telling():
            if self._progress is None:
                self._progress = cast(UUID, create_progress_artifact(percent, description=description))
            else:
                update_progress_artifact(self._progress, percent, description=description)

    def announce_failure(self, run: Run) -> None:
        if not self.has_lost_server:
            with self._telling():
                publishing.announce_failure(run)

    def publish(self, result: RunResult) -> None:
        self.has_lost_server = self.has_lost_server and not outage.is_back()
        if not self.has_lost_server:
            with self._telling():
                publishing.publish(result)


def in_prefect(steps: Callable[..., Shown], *arguments: Any) -> dict[str, Any]:
    """The body of a flow. Before an embedded server stops, it waits until that has recorded every task."""
    executor, outcome = PrefectExecutor(), outage.outcome()
    try:
        outcome.result = steps(executor, *arguments)
    except Exception as error:
        outcome.error = error
        raise
    finally:
        if executor.has_lost_server and not outage.is_back():
            outage.stop_asking()
            ending = str(outcome.result).partition("\n")[0] if outcome.result else "The run failed."
            get_run_logger().warning("The Prefect server stopped answering. %s", ending)
            outage.abandon_queues()
        elif is_embedded.get():
            drain()
    return dict(outcome.result.to_dict())
