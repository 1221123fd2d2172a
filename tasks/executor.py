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
        share = task(function, run_name=f"{name} {self._submitted[name]}")
        # Prefect would search each argument for futures, file by file.
        parameters = {key: quote(value) for key, value in get_call_parameters(function, arguments, keywords).items()}
        step = TaskRunContext.get()
        if not self.is_cluster or step is None:
            return self._pool.submit(share, parameters)
        # From within the step's task, Prefect would send all of that task's arguments to the worker.
        comes_from = {next(iter(parameters)): {TaskRunResult(id=step.task_run.id)}}
        return self._flow_context.run(self._pool.submit, share, parameters, dependencies=comes_from)
