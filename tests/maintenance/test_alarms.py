"""An alarm stays on until its own cause is gone."""

import json
import shutil
import threading
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from support import flip_a_byte, prose, write_jsonl

import tokenloom
from tokenloom.config.spec import Domain
from tokenloom.dashboard.app import create_app
from tokenloom.maintenance import status
from tokenloom.pipeline import domains
from tokenloom.records.base import now
from tokenloom.records.manifest import PrefectRun
from tokenloom.registry import runs
from tokenloom.storage import retries
from tokenloom.storage.store import Store


def problems(cli):
    return [problem["message"].partition(":")[0] for problem in cli("status", "--json").json["domains"][0]["problems"]]


@pytest.fixture
def sweep(cli, tmp_path):
    def run(source="data"):
        (tmp_path / "notes.yaml").write_text(json.dumps({"domain": "notes", "sources": [source]}))
        return cli("sweep", "notes.yaml", "--sizes", "300", "--direct")

    return run


def test_each_kind_of_run_is_recorded_and_judged_by_itself(direct, cli, sweep):
    direct(prose(300))
    cli("train", "notes", "nowhere", "--direct")
    assert (sweep().status, cli("tokenize", "notes", "ids", "--direct").status) == (0, 0)
    assert problems(cli) == ["The last run failed"]
    sweep("nowhere"), cli("tokenize", "notes", "ids", "--on", "nowhere", "--direct"), direct()
    assert problems(cli) == ["The last sweep failed", "The last tokenize failed"]
    recorded = [(run["kind"], run["status"]) for run in cli("runs", "notes", "--json").json][::-1]
    assert recorded[1:4] == [("retrain", "failed"), ("sweep", "swept"), ("tokenize", "tokenized")]


def test_a_damaged_record_does_not_turn_a_failed_domain_green(direct, cli, store):
    direct(prose(300))
    cli("train", "notes", "nowhere", "--direct")
    flip_a_byte(f"{store.url}/{runs.names(store, 'notes')[0]}")
    for _ in ("before gc", "after it"):
        assert cli("status").status == 4
        assert "may have failed" in TestClient(create_app(store), "http://localhost").get("/").text
        cli("gc", "--delete")
    direct()
    assert cli("status").status == 0


def test_a_store_that_has_vanished_is_not_an_empty_one(direct, store):
    client = TestClient(create_app(store), "http://localhost")
    assert [client.get(route).status_code for route in ("/", "/healthz")] == [200, 200]
    direct(prose(300))
    assert client.get("/healthz").status_code == 200
    shutil.rmtree(store.url)
    assert {client.get(path).status_code for path in ("/", "/healthz", "/api/domains", "/metrics")} == {503}
    assert "has vanished" in client.get("/").text


def test_after_a_restart_a_store_has_vanished_only_if_its_disk_has(direct, store, monkeypatch, tmp_path):
    direct(prose(300))
    with monkeypatch.context() as patch:
        patch.setattr("os.path.ismount", lambda folder: folder == str(tmp_path))
        create_app(store)
    shutil.rmtree(store.url)
    assert "not mounted" in TestClient(create_app(store), "http://localhost").get("/").text


def test_a_version_that_waits_is_mentioned_without_alarm(three, cli):
    result = cli("status")
    assert (result.status, three[2].recommendation.reason in result.out) == (0, True)


def test_neither_a_restart_nor_a_run_by_hand_hides_a_schedule_that_does_not_fire(direct, cli, store, monkeypatch):
    resolved = domains.resolve(Domain.parse({"domain": "notes", "sources": ["data"], "schedule": {"interval": "30d"}}))
    start = now()

    def on_day(day):
        for module in (status, domains, runs):
            monkeypatch.setattr(module, "now", lambda: start + timedelta(days=day))

    for day in (0, 7, 14, 21, 28):
        on_day(day)
        domains.deploy(store, domains.stamped(store, resolved))
    on_day(29)
    direct(prose(300))
    assert status.status(store).domains[0].next_run == start + timedelta(days=30)
    on_day(31)
    direct()
    assert problems(cli) == ["The schedule is overdue"]
    journal = runs.RunJournal(store, "notes", PrefectRun(id="1", name="a", scheduled=start + timedelta(days=30)))
    journal.start()
    journal.finish(status="unchanged", version=1)
    assert (problems(cli), status.status(store).domains[0].next_run) == ([], start + timedelta(days=60))


@pytest.mark.parametrize("failures", [1, 9])
def test_an_open_that_is_tried_again_leaves_no_heartbeat(direct, cli, monkeypatch, failures):
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0, 0, 0))
    left, get, threads = [failures], Store.names, set(threading.enumerate())

    def flaky(store, name):
        if name == runs.gc_lock(store).folder and left[0]:
            left[0] -= 1
            raise tokenloom.StorageError("no answer")
        return get(store, name)

    write_jsonl("data/a.jsonl", prose(300))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "names", flaky)
        cli("train", "notes", "data", "--direct")
    assert [run.status for run in tokenloom.Registry().runs("notes")] == ["registered" if failures == 1 else "failed"]
    assert cli("gc", "--delete").status == 0
    for thread in set(threading.enumerate()) - threads:
        thread.join(5)
        assert not thread.is_alive()
