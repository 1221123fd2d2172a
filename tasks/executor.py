"""Maps a step's work on many files or shards, as tasks with names such as `read files 3`."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from prefect.client.schemas.objects import TaskRunResult
from prefect.context import TaskRunContext
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.utilities.annotations import quote
from prefect.utilities.callables import get_call_parameters
from tokenloom.tasks.declaring import task

from tokenloom.errors import needing
from tokenloom.pipeline.executor import DASK_CONNECT_SECONDS, Executor


class PrefectExecutor(Executor):
    """An executor that runs each share of the work as a Prefect task."""

    _tasks_per_worker = 3  # each costs Prefect a tenth of a second

    def __init__(self) -> None:
        super().__init__()
        self._submitted: Counter[str] = Counter()
        self._flow_context = copy_context()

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

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        name = function.__name__.replace("_", " ")
        self._submitted[name] += 1
        run_name = f"{name} {self._submitted[name]}"
        step = TaskRunContext.get()
        if not self.is_cluster:
            # Prefect would search each argument for futures, file by file.
            parameters = get_call_parameters(function, arguments, keywords)
            quoted = {key: quote(value) for key, value in parameters.items()}
            return self._pool.submit(task(function, run_name=run_name), quoted)

        # So would Dask, which does not know `quote`. The arguments travel within the function instead.
        def on_a_worker() -> Any:
            return function(*arguments, **keywords)

        on_a_worker.__name__ = function.__name__
        dependencies = {"step": {TaskRunResult(id=step.task_run.id)}} if step else None
        share = task(on_a_worker, run_name=run_name)
        # From within the step's task, Prefect would send all of that task's arguments to the worker.
        return self._flow_context.run(self._pool.submit, share, {}, dependencies=dependencies)
