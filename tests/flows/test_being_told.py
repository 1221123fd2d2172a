"""Schedules, events and progress, on a real server."""

import json
import os
import queue
import runpy
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from stack import Process, wait_until
from support import ROOT, TOKENLOOM, prose, write_jsonl
from tokenloom.tasks import connection

import tokenloom


def test_deploy_resumes_what_serve_paused_and_the_interval_keeps_its_anchor(prefect_server, cli, store, tmp_path):
    httpx.post(f"{prefect_server}/work_pools/", json={"name": "idle", "type": "process"})
    (file := tmp_path / "a.yaml").write_text(
        json.dumps({"domain": "monthly", "sources": "d", "schedule": {"interval": "30d"}})
    )

    def deployment():
        return httpx.get(f"{prefect_server}/deployments/name/retrain/monthly").json()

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
    httpx.post(f"{prefect_server}/deployments/{deployment()['id']}/pause_deployment")
    assert "was paused in Prefect" in cli("deploy", file, "--pool", "idle").out
    assert deployment()["paused"]
    cli("undeploy", "monthly")


def test_the_automation_calls_a_webhook_for_a_staged_version_and_a_failed_run(prefect_server, cli):
    calls = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    write_jsonl("data/a.jsonl", prose(300))
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        automation = runpy.run_path(ROOT / "infra/notify.py")["install"](f"http://127.0.0.1:{server.server_port}/")

        def told():
            return next(it for it in iter(lambda: calls.get(timeout=60), None) if it["details"]["domain"] == "told")

        try:
            domain = {"domain": "told", "sources": "data"}
            tokenloom.run(domain, vocab_size=400)
            assert told()["text"] == "told@v1 passed its gates, and is staged. See: tokenloom show told@v1"
            for wrong in ({"max_distinct_mb": 1e-6}, {"base": "./absent", "mode": "extend"}):  # in the flow; before it
                with pytest.raises(tokenloom.InputError):
                    tokenloom.run(domain, **wrong)
                call, run = told(), tokenloom.Registry().runs("told")[0]
                assert (call["event"], call["details"]["run"], run.status) == ("tokenloom.run.failed", run.id, "failed")
        finally:
            httpx.delete(f"{prefect_server}/automations/{automation}")
            server.shutdown()


def test_the_progress_artifact_shows_every_step(retrain, tmp_path, monkeypatch):
    shown, update = [], connection.update_progress_artifact

    def noting(identity, percent, description):
        shown.append((percent, description))
        update(identity, percent, description=description)

    monkeypatch.setattr(connection, "update_progress_artifact", noting)
    write_jsonl(tmp_path / "data/a.jsonl", prose(300))
    retrain()
    assert [step for _, step in shown] == ["ingest", "shard", "count", "train", "evaluate", "register", "done"]
    assert [percent for percent, _ in shown] == sorted(percent for percent, _ in shown)
