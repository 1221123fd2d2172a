"""Kills, outages and full disks, on S3 and Dask too."""

import errno
import os
import shutil
import subprocess
import sys
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stack import wait_until
from support import prose, write_jsonl

import tokenloom
from tokenloom.maintenance import gc, verify
from tokenloom.storage.store import Store

# Dies half-way through writing a name that holds the given text: the second shard or result, else the first.
DIES = """
import os, sys
from tokenloom.storage import backends
from tokenloom.cli import main
write = backends.write_atomically
def write_or_die(path, data, **options):
    is_first = sys.argv[1] in ("shards/", "results/") and not any(path.parent.glob("[!.]*"))
    if sys.argv[1] in str(path) and not is_first:
        write(path.with_name(".half.tmp"), data[:9])
        os.kill(os.getpid(), 9)
    write(path, data, **options)
backends.write_atomically = write_or_die
main(["run", sys.argv[2], "--store", sys.argv[3]])
"""


@pytest.fixture
def expected(direct, tmp_path):
    for number in range(4):
        write_jsonl(tmp_path / f"data/{number}.jsonl", prose(100, seed=number))
    return direct(store="undisturbed").digest


def test_a_kill_in_each_step_leaves_a_sound_store_and_loses_no_finished_work(retrain, expected, store, tmp_path):
    (tmp_path / "d.yaml").write_text(
        "domain: notes\nsources: [data]\ntokenizer: {vocab_size: 600}\nexecution: {workers: 1}"
    )
    moments = {
        "ingest": "shards/",
        "shard": "snapshots/",
        "count": "counts/",
        "train": "tokenizer_config",
        "evaluate": "results/",
        "register": "versions/",
    }
    for step, moment in moments.items():
        died = subprocess.run([sys.executable, "-c", DIES, moment, tmp_path / "d.yaml", store.url])
        assert died.returncode == -9, step
        assert verify.verify(store).ok
        assert (tokenloom.Registry(store.url).versions("notes"), store.names("domains/notes/aliases")) == ([], [])
    assert {run.status for run in tokenloom.Registry(store.url).runs("notes")} == {"crashed"}
    result = retrain()
    assert (result["digest"], result["work"]["files_read"], result["work"]["shards_counted"]) == (expected, 0, 0)


def test_a_full_disk_is_a_clear_error_and_nothing_is_corrupt(retrain, expected, store, monkeypatch):
    def fsync(descriptor, sync=os.fsync):
        if os.fstat(descriptor).st_size > 5000:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(tokenloom.StorageError, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        retrain()
    assert verify.verify(store).ok
    assert (tokenloom.Registry(store.url).runs("notes")[0].error.code, retrain()["digest"]) == ("storage", expected)


def test_s3_and_disk_give_one_digest_in_any_mix(direct, expected, s3, tmp_path):
    s3.put(f"{tmp_path}/data/", "corpora/mix/", recursive=True)
    remote = Store.at("s3://tokenloom/mix")
    assert direct(sources=["s3://corpora/mix/*.jsonl"]).digest == expected
    assert direct(sources=["s3://corpora/mix"], store=remote.url).digest == expected
    assert direct(sources=["s3://corpora/mix"], store=remote.url).work.files_read == 0
    assert direct(store=remote.url).status == "unchanged"
    assert gc.collect(remote, delete=True).files
    assert verify.verify(remote).ok
    assert len(tokenloom.Tokenizer.load("notes", store=remote.url)) == 600


def test_a_run_outlasts_an_s3_outage(retrain, expected, s3, stack, monkeypatch, missing):
    if not shutil.which("weed"):
        missing("only SeaweedFS keeps its data across a restart")
    remote, put, failures = Store.at("s3://tokenloom/outage"), Store.put, []
    restart = threading.Thread(target=stack.start_s3)

    def put_during_outage(store, name, data):
        if name.startswith("counts/") and not failures:
            stack.processes["s3"].kill()
        try:
            put(store, name, data)
        except tokenloom.StorageError as error:
            if not failures:
                restart.start()
            failures.append(error)
            raise

    monkeypatch.setattr(Store, "put", put_during_outage)
    assert retrain(store=remote, execution={"workers": 1})["digest"] == expected
    restart.join()
    assert failures
    assert verify.verify(remote).ok

    tokenloom.Tokenizer.load("notes", store=remote.url)
    stack.processes["s3"].kill()
    try:
        assert len(tokenloom.Tokenizer.load("notes@v1", store=remote.url)) == 600
    finally:
        stack.start_s3()


def test_dask_gives_the_same_digest_although_a_worker_is_killed(retrain, s3, stack, tmp_path):
    pq.write_table(pa.table({"text": prose(2500)}), tmp_path / "huge.parquet", row_group_size=100)
    s3.put(str(tmp_path / "huge.parquet"), "corpora/dask/huge.parquet")
    address, remote = stack.start_dask(), Store.at("s3://tokenloom/dask")

    def kill_a_worker():
        wait_until(lambda: remote.names("corpus/shards"))
        stack.processes["dask-0"].kill()

    (killer := threading.Thread(target=kill_a_worker)).start()
    execution = {"shard_mb": 0.02, "workers": 4}
    result = retrain(store=remote, sources=["s3://corpora/dask"], execution=execution, parameters={"dask": address})
    killer.join()
    direct = {"domain": "direct", "sources": ["s3://corpora/dask"], "execution": execution}
    assert (
        tokenloom.run(direct, store=remote.url, vocab_size=600, dask=address, direct=True, force=True).digest
        == result["digest"]
    )
    for name in ("dask", "dask-1"):
        stack.processes[name].kill()
    assert result["digest"] == retrain(sources=["huge.parquet"])["digest"]
    assert (result["work"]["files_read"], result["work"]["shards_counted"] > 16) == (1, True)
    assert any(name.startswith("sum-") for name in remote.names("counts"))
    assert verify.verify(remote).ok
