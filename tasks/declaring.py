"""What all of Tokenloom's tasks have in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from tokenloom.storage import retries

P = ParamSpec("P")
T = TypeVar("T")


def _should_retry(_task: Any, _task_run: Any, state: Any) -> bool:
    error = state.data if isinstance(state.data, BaseException) else state.result(raise_on_failure=False)
    return retries.may_pass(error)


def task(function: Callable[P, T], run_name: str | None = None) -> Task[P, T]:
    """Makes a task that is named after its function, and tried again after a storage error.

    The store is the cache, and results are references into it, so Prefect keeps neither.
    """
    name = function.__name__.replace("_", " ")
    return Task(
        function,
        name=name,
        task_run_name=run_name or name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retries.RETRY_SECONDS),
        retry_delay_seconds=list(retries.RETRY_SECONDS),
        retry_condition_fn=_should_retry,
    )
