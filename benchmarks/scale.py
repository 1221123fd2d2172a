"""The flow on 10 GB of code and on 1 GB of Chinese and Japanese: each step's time and memory, from one run."""

import json
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import data
import psutil
from pipeline import SILENT, Stack, last_run, train_command
from timing import once, table

STEPS = ("ingest", "shard", "count", "train", "evaluate")
_SAMPLE_SECONDS = 0.05
_CODE_BOUND = 40


@contextmanager
def _watching(workers):
    """Gives a growing list of the time, and the megabytes of the flow's process and of the largest worker."""
    samples, ended, me = [], threading.Event(), psutil.Process()

    def watch():
        flow = None
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error, StopIteration):
                flow = flow or next(
                    child for child in me.children(True) if child.name() != "time" and "train" in child.cmdline()
                )
                largest = max((worker.memory_info().rss for worker in workers), default=0)
                samples.append((time.time(), flow.memory_info().rss / 1e6, largest / 1e6))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        ended.set()
        thread.join()


def _by_step(run, samples):
    """A run records how long its steps took, in order, and when the last one ended."""
    cells, end = {}, run.updated.timestamp()
    for step, seconds in reversed(run.seconds.items()):
        within = [sample[1:] for sample in samples if end - seconds <= sample[0] <= end + _SAMPLE_SECONDS]
        peaks = filter(None, map(max, zip(*within, strict=True)))
        cells[step], end = f"{seconds:.1f} s, {' / '.join(f'{peak:,.0f}' for peak in peaks)} MB", end - seconds
    return [cells[step] for step in STEPS]


def _row(name, stack, corpus, store, bound=None, on_dask=False):
    """The cluster is new for each run, so that no worker holds memory from an earlier one."""
    with Stack(stack.folder) as cluster:
        cluster.environment |= stack.environment
        options = ["--dask", cluster.start_dask()] if on_dask else []
        options += ["--max-distinct-mb", bound] if bound else []
        workers = [psutil.Process(process.popen.pid) for key, process in cluster.processes.items() if key != "dask"]
        with _watching(workers) as samples:
            command = train_command(sys.executable, "code", corpus, store, "--vocab-size", 32_000, *options)
            timing = once(command, **stack.environment, **SILENT)
    result = json.loads(timing.output)
    words = "{kept_bytes:,} of {distinct_bytes:,}".format(**result["training"])
    figures = f"{result['corpus']['bytes']:,}", words, result["digest"][:8], f"{result['metrics']['tokens']:,}"
    return name, *figures, timing, *_by_step(last_run(store), samples)


def _stored(store):
    folders = ("corpus/shards", "corpus/index", "counts")
    sizes = [f"{sum(path.stat().st_size for path in (store / folder).iterdir()) / 1e6:,.0f} MB" for folder in folders]
    table("The store", ["Shards", "Index", "Counts"], [sizes])


def _code(stack, folder, on_dask=False):
    (corpus := folder / "corpus").mkdir()
    for file in data.tenths():
        (corpus / file.name).symlink_to(file.absolute())
    row = partial(_row, stack=stack, corpus=corpus, store=folder / "store", on_dask=on_dask)
    yield row("Bounded, cold", bound=_CODE_BOUND)
    _stored(folder / "store")
    with data.path("prose", "jsonl").open() as prose:
        (corpus / "new.jsonl").write_text("".join(prose.readlines(10_000_000)))
    yield row("Bounded, with 10 MB more", bound=_CODE_BOUND)
    yield row("Exact, from the same counts")


def _cjk(stack, folder):
    for name, bound in (("cjk", None), ("cjk", 2.5), ("made-up-cjk-tenth", 20), ("made-up-cjk", 80)):
        yield _row(f"{name}, bound {bound}", stack, data.path(name), folder / name, bound)


def report(name):
    with tempfile.TemporaryDirectory(dir=data.FOLDER) as folder, Stack(folder) as stack:
        stack.start_prefect()
        rows = list({"code": _code, "dask": partial(_code, on_dask=True), "cjk": _cjk}[name](stack, Path(folder)))
    header = ["Run", "Bytes", "Bytes of distinct words", "Digest", "Held-out tokens", "Whole", *STEPS]
    table(f"Scale, {name}; memory is the flow's / the largest worker's", header, rows)
