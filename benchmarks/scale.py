"""The flow on 1 GB and on 10 GB of distinct text, with each step's time and memory. Each run is made once."""

import json
import shutil
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import data
import psutil
import pyarrow.compute as pc
from pipeline import SILENT, Stack, last_run, train_command
from timing import once, table

STEPS = ("ingest", "shard", "count", "train", "evaluate")
_SAMPLE_SECONDS = 0.05


@contextmanager
def _watching(workers):
    """Gives a growing list of the time, and the megabytes of the flow's process and of the largest worker."""
    samples, ended, me = [], threading.Event(), psutil.Process()

    def watch():
        flow = None
        while not ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error, StopIteration):
                flow = flow or next(it for it in me.children(True) if it.name() != "time" and "train" in it.cmdline())
                largest = max((it.memory_info().rss for it in workers), default=0)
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
        within = [it[1:] for it in samples if end - seconds <= it[0] <= end + _SAMPLE_SECONDS]
        peaks = filter(None, map(max, zip(*within, strict=True)))
        cells[step], end = f"{seconds:.1f} s, {' / '.join(f'{it:,.0f}' for it in peaks)} MB", end - seconds
    return [cells[step] for step in STEPS]


def _row(name, stack, corpus, store, on_dask):
    """The cluster is new for each run, so that no worker holds memory from an earlier one."""
    with Stack(stack.folder) as cluster:
        cluster.environment |= stack.environment
        options = ["--dask", cluster.start_dask()] if on_dask else []
        workers = [psutil.Process(it.popen.pid) for key, it in cluster.processes.items() if key != "dask"]
        with _watching(workers) as samples:
            command = train_command(sys.executable, "code", corpus, store, "--vocab-size", 32_000, *options)
            timing = once(command, **stack.environment, **SILENT)
    result = json.loads(timing.output)
    text = f"{result['corpus']['bytes'] / 1e9:.2f} GB, {result['corpus']['documents']:,} documents"
    where = "Dask" if on_dask else "Threads"
    return f"{where}, {name}", text, result["digest"][:8], timing, *_by_step(last_run(store), samples)


def _distinct_words(store):
    from tokenloom.corpus import snapshot
    from tokenloom.counting.stored_tables import weighted_total
    from tokenloom.counting.table_names import ANCHORS, WeightedTable
    from tokenloom.storage.store import Store

    place = Store.at(store)
    parts = snapshot.load(place, last_run(store).snapshots[0]).parts
    names = place.paths("counts") - {ANCHORS.name_for(part) for part in parts}
    words = weighted_total(place, [WeightedTable(name) for name in names if "/sum-" not in name]).words
    return f"{len(words):,}, of {pc.sum(pc.binary_length(words)).as_py() / 1e6:,.0f} MB"


def _stored(store):
    def megabytes(folder):
        return f"{sum(it.stat().st_size for it in (store / folder).iterdir()) / 1e6:,.0f} MB"

    return [*map(megabytes, ("corpus/shards", "corpus/index", "counts")), _distinct_words(store)]


def report():
    files, rows, stored = data.tenths(), [], {}
    with data.path("prose", "jsonl").open() as prose:
        addition = "".join(prose.readlines(10_000_000))
    with tempfile.TemporaryDirectory(dir=data.FOLDER) as folder, Stack(folder) as stack:
        stack.start_prefect()
        corpus, store = Path(folder, "corpus"), Path(folder, "store")
        for on_dask in (False, True):
            for name, some in {"a tenth": files[:1], "all": files}.items():
                corpus.mkdir()
                for file in some:
                    (corpus / file.name).symlink_to(file.absolute())
                rows.append(_row(name, stack, corpus, store, on_dask))
                stored[name] = stored.get(name) or _stored(store)
                (corpus / "new.jsonl").write_text(addition)
                rows.append(_row(f"{name}, again with 10 MB more", stack, corpus, store, on_dask))
                shutil.rmtree(corpus)
                shutil.rmtree(store)
    table("Scale; memory is the flow's / the largest worker's", ["Run", "Text", "Digest", "Whole", *STEPS], rows)
    rows = [(name, *sizes) for name, sizes in stored.items()]
    table("The store", ["Text", "Shards", "Index", "Counts", "Distinct words"], rows)
