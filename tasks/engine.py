"""Where tasks run, and when they are tried again."""

import errno
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, Generic, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ThreadPoolTaskRunner

from tokenloom.config.spec import Execution
from tokenloom.corpus.ingest import packed
from tokenloom.errors import InputError, StorageError
from tokenloom.machine import cores

T = TypeVar("T")
_RETRY_SECONDS: list[float] = [2, 5, 15]
_TASK_BYTES = 256_000_000
_TASKS_PER_WORKER = 3


def _is_transient(_: Any, __: Any, state: Any) -> bool:
    error = state.data if isinstance(state.data, BaseException) else state.result(raise_on_failure=False)
    return isinstance(error, StorageError) and getattr(error.__cause__, "errno", None) not in (
        errno.ENOSPC,
        errno.EROFS,
    )


def step(name: str, run_name: str | None = None) -> Callable[[Callable[..., T]], Task[..., T]]:
    """The store is the cache, and results are references into it, so Prefect keeps neither."""
    return task(
        name=name,
        task_run_name=run_name or name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )


class Parcel(Generic[T]):
    """Prefect and Dask take lists and dataclasses apart, item by item, to look for futures. Not this."""

    def __init__(self, items: list[T]) -> None:
        self.items = items


class Engine:
    def __init__(self, runner: Any, workers: int, fan_in: int) -> None:
        self._runner, self._workers, self.fan_in = runner, workers, fan_in
        self._numbers: dict[str, Iterator[int]] = {}

    def shares(self, items: Sequence[T], size_of: Callable[[T], int]) -> list[list[T]]:
        """Few and large, since a task costs Prefect a tenth of a second; enough to keep workers busy."""
        total = sum(map(size_of, items))
        tasks = self._workers * (_TASKS_PER_WORKER if total > _TASK_BYTES else 1)
        return list(packed(items, size_of, min(math.ceil(total / tasks) or 1, _TASK_BYTES)))

    def map(self, each: Task[..., T], shares: Sequence[Any], **shared: Any) -> list[T]:
        numbers = self._numbers.setdefault(each.name, count(1))
        futures = [self._runner.submit(each, {"number": next(numbers), "share": Parcel(it), **shared}) for it in shares]
        return [future.result() for future in futures]


@contextmanager
def engine_for(execution: Execution) -> Iterator[Engine]:
    if not execution.dask:
        workers = execution.workers or cores()
        with ThreadPoolTaskRunner[Any](max_workers=workers) as threads:
            yield Engine(threads, workers, fan_in=64)
        return
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError('A Dask cluster needs Tokenloom\'s extra: pip install ".[dask]"') from None
    with DaskTaskRunner(address=execution.dask, client_kwargs={"timeout": 15}) as cluster:
        try:
            cluster.client.wait_for_workers(1, timeout=300)
        except OSError as error:
            raise StorageError(f"No Dask worker answers at {execution.dask}: {error}") from None
        yield Engine(cluster, execution.workers or sum(cluster.client.nthreads().values()), fan_in=4)
