"""Where the work of a step is done, and when it is tried again."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from typing import Any, Generic, ParamSpec, TypeVar

from tokenloom.config.spec import Execution
from tokenloom.corpus.ingest import packed
from tokenloom.errors import StorageError, needing
from tokenloom.machine import cores
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.manifest import PrefectRun, Run
from tokenloom.storage.retries import retried

P = ParamSpec("P")
T = TypeVar("T")
DASK_CONNECT_SECONDS = 15
_DASK_WORKER_SECONDS = 300
_TASK_BYTES = 256_000_000


class Call(Generic[T]):
    """A function with its arguments.

    Prefect and Dask search lists and dataclasses, item by item, for futures. They leave a plain object alone.
    """

    def __init__(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> None:
        self._function, self._arguments, self._keywords = function, arguments, keywords

    def make(self) -> T:
        return self._function(*self._arguments, **self._keywords)


class Executor:
    """Does the work on threads or on a Dask cluster. `tasks.executor` does the same as Prefect tasks."""

    _tasks_per_worker = 8  # for a large job, so that none waits long for the last

    def __init__(self) -> None:
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        self._pool: Any = None
        self.workers = 1
        self.is_cluster = False

    def call(self, name: str, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        """Calls a function in this process, as a task of this name."""
        return self._call(name, Call(function, *arguments, **keywords))

    def map(self, name: str, function: Callable[..., T], shares: Sequence[Any], *shared: Any) -> list[T]:
        """Calls `function(share, *shared)` for each share, on the workers."""
        futures = [self._submit(name, next(self._numbers[name]), Call(function, share, *shared)) for share in shares]
        return [future.result() for future in futures]

    def stream(self, name: str, function: Callable[..., T], shares: Sequence[Any], *shared: Any) -> Iterator[T]:
        """As `map`, for large results: only as many wait to be taken as there are workers."""
        for start in range(0, len(shares), self.workers):
            yield from self.map(name, function, shares[start : start + self.workers], *shared)

    def shares(self, items: Sequence[T], size_of: Callable[[T], int]) -> list[list[T]]:
        """Splits work into enough tasks to keep the workers busy."""
        total = sum(map(size_of, items))
        tasks = self.workers * (self._tasks_per_worker if total > _TASK_BYTES else 1)
        return list(packed(items, size_of, min(math.ceil(total / tasks) or 1, _TASK_BYTES)))

    @contextmanager
    def working(self, execution: Execution) -> Iterator[None]:
        """Starts the threads, or connects to the cluster."""
        if not execution.dask:
            self.workers = execution.workers or cores()
            with self._threads(self.workers) as self._pool:
                yield
            return
        with needing("A Dask cluster", extra="dask"):
            from distributed import Client
        try:
            with Client(execution.dask, timeout=DASK_CONNECT_SECONDS, set_as_default=False) as client:
                client.wait_for_workers(1, timeout=_DASK_WORKER_SECONDS)
                self.workers = execution.workers or sum(client.nthreads().values())
        except OSError as error:
            raise StorageError(f"No Dask worker answers at {execution.dask}: {error}") from None
        self.is_cluster = True
        with self._cluster(execution.dask) as self._pool:
            yield

    @contextmanager
    def _threads(self, workers: int) -> Iterator[Any]:
        pool = ThreadPoolExecutor(workers)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def _cluster(self, address: str) -> Iterator[Any]:
        from distributed import Client

        with Client(address, timeout=DASK_CONNECT_SECONDS, set_as_default=False) as client:
            yield client.get_executor(pure=False)

    def _call(self, name: str, call: Call[T]) -> T:
        return retried(call.make)

    def _submit(self, name: str, number: int, call: Call[T]) -> Any:
        return self._pool.submit(retried, call.make)

    # What an orchestrator is told. Here there is none.

    def flow_run(self) -> PrefectRun | None:
        return None

    def report_progress(self, percent: int, description: str) -> None:
        pass

    def announce_failure(self, run: Run) -> None:
        pass

    def publish(self, result: RunResult) -> None:
        pass
