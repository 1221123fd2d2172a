"""Where work on many files or shards is done: on threads, or on a Dask cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from tokenloom import stopping
from tokenloom.config.spec import Execution
from tokenloom.corpus.ingest import packed
from tokenloom.errors import StorageError, needing
from tokenloom.machine import cores
from tokenloom.storage.retries import retried

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
DASK_CONNECT_SECONDS = 15
_DASK_WORKER_SECONDS = 300
_TASK_BYTES = 256_000_000


def _cluster_size(address: str) -> int:
    with needing("A Dask cluster", extra="dask"):
        from distributed import Client
    try:
        with Client(address, timeout=DASK_CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=_DASK_WORKER_SECONDS)
            return int(sum(client.nthreads().values()))
    except OSError as error:
        raise StorageError(f"No Dask worker answers at {address}: {error}") from None


class Executor:
    """Spreads a step's work over threads, or over a Dask cluster.

    `tasks.executor` does the same, and makes each share of the work a Prefect task.
    """

    _tasks_per_worker = 8  # for a large job, so that none waits long for the last

    def __init__(self) -> None:
        self._pool: Any = None
        self.workers = 1
        self.is_cluster = False

    def map(
        self, function: Callable[Concatenate[S, P], T], shares: Sequence[S], *shared: P.args, **keywords: P.kwargs
    ) -> list[T]:
        """Calls `function(share, *shared)` for each share, on the workers. Each call is tried again by itself."""
        futures = [self._submit(function, (share, *shared), keywords) for share in shares]
        try:
            return [future.result() for future in futures]
        except StorageError as error:
            error.is_final = True
            raise

    def stream(
        self, function: Callable[Concatenate[S, P], T], shares: Sequence[S], *shared: P.args, **keywords: P.kwargs
    ) -> Iterator[T]:
        """As `map`, for large results: only as many wait to be taken as there are workers."""
        for start in range(0, len(shares), self.workers):
            yield from self.map(function, shares[start : start + self.workers], *shared, **keywords)

    def start(self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        """Starts a call on one of the threads. It is not tried again, so it may add to something in memory."""
        future: Future[T] = self._pool.submit(function, *arguments, **keywords)
        return future

    def shares(self, items: Sequence[T], size_of: Callable[[T], int]) -> list[list[T]]:
        """Splits work into enough tasks to keep the workers busy."""
        total = sum(map(size_of, items))
        tasks = self.workers
        if total > _TASK_BYTES:
            tasks *= self._tasks_per_worker
        even_share = math.ceil(total / tasks) or 1
        return list(packed(items, size_of, min(even_share, _TASK_BYTES)))

    @contextmanager
    def working(self, execution: Execution) -> Iterator[None]:
        """Starts the threads, or connects to the cluster."""
        self.is_cluster = bool(execution.dask)
        available = _cluster_size(execution.dask) if execution.dask else cores()
        self.workers = execution.workers or available
        pool = self._cluster(execution.dask) if execution.dask else self._threads(self.workers)
        with ExitStack() as on_stop, pool as self._pool:
            try:
                yield
            except BaseException as error:
                if stopping.is_request_to_stop(error):
                    on_stop.enter_context(stopping.stopping_threads())  # until the pool has closed
                raise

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

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        # Dask searches arguments for futures, item by item. It leaves those of a partial alone.
        return self._pool.submit(retried, partial(function, *arguments, **keywords))
