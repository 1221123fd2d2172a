"""Schedules, events and progress, on a real server."""

import json
import os
import queue
import runpy
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from prefect_api import rest
from stack import Process, wait_until
from support import ROOT, TOKENLOOM, prose, write_jsonl
from tokenloom.tasks import connection

import tokenloom


def test_deploy_resumes_what_serve_paused_and_the_interval_keeps_its_anchor(prefect_server, cli, store, tmp_path):
    rest.post(f"{prefect_server}/work_pools/", json={"name": "idle", "type": "process"})
    (file := tmp_path / "a.yaml").write_text(
        json.dumps({"domain": "monthly", "sources": "d", "schedule": {"interval": "30d"}})
    )

    def deployment():
        return rest.get(f"{prefect_server}/deployments/name/retrain/monthly").json()

    with Process([*TOKENLOOM, "serve", file, "--store", store.url], tmp_path / "log") as serving:
        wait_until(lambda: deployment().get("status") == "READY", pause=0.5)
        anchor = deployment()["schedules"][0]["schedule"]["anchor_date"]
        os.kill(serving.popen.pid, signal.SIGTERM)
        serving.popen.wait(60)
    stopped = cli("status")
    assert (deployment()["paused"], stopped.status, "`serve` stopped" in stopped.out) == (True, 4, True)
    assert "retrain/monthly, which `serve` paused" in cli("deploy", file, "--pool", "idle").out
    [schedule] = deployment()["schedules"]
    assert (deployment()["paused"], schedule["active"], schedule["schedule"]["anchor_date"]) == (False, True, anchor)
    assert cli("status").status == 0
    rest.post(f"{prefect_server}/deployments/{deployment()['id']}/pause_deployment")
    assert "was paused in Prefect" in cli("deploy", file, "--pool", "idle").out
    assert deployment()["paused"]
    cli("undeploy", "monthly")


@pytest.fixture
def told(prefect_server):
    """Gives the next call that the example automation makes to a webhook about a domain."""
    calls = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    def next_call(domain):
        return next(call for call in iter(lambda: calls.get(timeout=180), None) if call["details"]["domain"] == domain)

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        automation = runpy.run_path(ROOT / "infra/notify.py")["install"](f"http://127.0.0.1:{server.server_port}/")
        yield next_call
        rest.delete(f"{prefect_server}/automations/{automation}")
        server.shutdown()


def test_the_automation_calls_for_a_failed_run_and_not_for_a_version_that_is_only_staged(told, cli):
    write_jsonl("data/a.jsonl", prose(1000))
    domain = {"domain": "told", "sources": "data"}
    tokenloom.run(domain, vocab_size=400)
    assert tokenloom.run(domain, vocab_size=405).moved == ("staging",)
    for wrong in ({"max_distinct_mb": 1e-6}, {"base": "./absent", "mode": "extend"}):  # in the flow; before it
        with pytest.raises(tokenloom.InputError):
            tokenloom.run(domain, **wrong)
        call, run = told("told"), tokenloom.Registry().runs("told")[0]
        assert (call["event"], call["details"]["run"], run.status) == ("tokenloom.run.failed", run.id, "failed")


def test_drifted_live_text_makes_the_scheduled_monitor_start_one_retrain(prefect_server, told, cli, tmp_path):
    write_jsonl("data/a.jsonl", prose(1000))
    watch = {"sources": "live", "schedule": {"interval": 5}, "retrain": True}
    domain = {"domain": "watched", "sources": "data", "tokenizer": {"vocab_size": 600}, "monitor": watch}
    Path("watched.yaml").write_text(json.dumps(domain))
    tokenloom.run("watched.yaml", direct=True)
    write_jsonl("data/b.jsonl", [text.upper() for text in prose(1000, seed=1)])
    write_jsonl("live/a.jsonl", [text.upper() for text in prose(100, seed=2)])

    def succeeded(kind):
        return [run for run in tokenloom.Registry().runs("watched") if run.kind == kind and run.has_succeeded]

    with Process([*TOKENLOOM, "serve", "watched.yaml"], tmp_path / "log", {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}):
        first = told("watched")
        assert (first["event"], first["details"]["kind"]) == ("tokenloom.drift.detected", "monitor")
        advice = next(call for call in iter(lambda: told("watched"), None) if "recommendation" in call["details"])
        wait_until(lambda: len(succeeded("monitor")) >= 2, 120)
    shown = cli("show", "watched@v2", "--json").json
    assert advice["event"] == "tokenloom.version.recommended"
    assert advice["details"]["recommendation"] == shown["recommendation"]
    assert advice["details"]["gain"] == shown["verdict"]["gain"]
    assert advice["text"].startswith("watched: Promote v2.")
    retrains = {"deployments": {"name": {"any_": ["watched"]}}, "flows": {"name": {"any_": ["retrain"]}}}
    assert len(rest.post(f"{prefect_server}/flow_runs/filter", json=retrains).json()) == 1
    assert cli("undeploy", "watched", "--json").json["removed"] == [
        f"{flow}/watched" for flow in ("retrain", "tokenize", "monitor")
    ]


def test_the_progress_artifact_shows_every_step(retrain, tmp_path, monkeypatch):
    shown, update = [], connection.update_progress_artifact

    def noting(identity, percent, description):
        shown.append((percent, description))
        update(identity, percent, description=description)

    def creating(percent, description):
        shown.append((percent, description))
        return create(percent, description=description)

    create = connection.create_progress_artifact
    monkeypatch.setattr(connection, "create_progress_artifact", creating)
    monkeypatch.setattr(connection, "update_progress_artifact", noting)
    write_jsonl(tmp_path / "data/a.jsonl", prose(300))
    retrain()
    assert [step for _, step in shown] == ["ingest", "shard", "count", "train", "evaluate", "register", "done"]
    assert [percent for percent, _ in shown] == sorted(percent for percent, _ in shown)
