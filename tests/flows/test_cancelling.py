"""Runs that are told to stop. The waits are far shorter than the work that is left, and measure no speed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from prefect_api import rest
from stack import Process, wait_until
from support import TOKENLOOM, prose, write_jsonl

import tokenloom

pytestmark = pytest.mark.slow
PREFECTS_GRACE = 30  # seconds, after which it kills the process
SLOW_RULE = """
import os, pathlib, time
def clean(text):
    if text == "first":  # which a command reads to check its input
        return text
    mark = pathlib.Path(__file__).with_name("busy")
    if not mark.exists():
        mark.write_text(str(os.getppid()))  # the run's own process
    time.sleep(1)
    return text
"""
# Like the learner's kernel, this call returns to Python only when it is done.
SLOW_TRAINING = """
import hashlib, os, pathlib, sys
from tokenloom.cli import main
from tokenloom.training import trainer
def train(job):
    pathlib.Path("busy").write_text(str(os.getpid()))
    hashlib.pbkdf2_hmac("sha512", b"a", b"b", 2_000_000_000)
trainer.train = train
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def slow(cli):
    write_jsonl("data/0.jsonl", ["first"])
    write_jsonl("data/a.jsonl", prose(2000))
    Path("rules.py").write_text(SLOW_RULE)
    Path("slow.yaml").write_text(
        json.dumps({"domain": "slow", "sources": "data", "clean": {"function": "rules:clean"}})
    )


def busy_process():
    wait_until(lambda: Path("busy").exists() and Path("busy").read_text(), 180)
    return int(Path("busy").read_text())


def statuses():
    return [run.status for run in tokenloom.Registry().runs("slow")]


def has_ended(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize(
    ("step", "engine", "number"),
    [
        ("ingest", ["--direct"], signal.SIGTERM),
        ("ingest", ["--direct"], signal.SIGINT),
        ("train", ["--direct"], signal.SIGTERM),
        ("ingest", [], signal.SIGTERM),
        ("train", [], signal.SIGINT),
    ],
)
def test_a_command_that_is_told_to_stop_is_cancelled(prefect_server, slow, cli, step, engine, number):
    commands = {
        "ingest": [*TOKENLOOM, "run", "slow.yaml"],
        "train": [sys.executable, "-c", SLOW_TRAINING, "train", "slow", "data"],
    }
    # A test run in the background would hand down that it ignores Ctrl-C.
    hears_ctrl_c = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*commands[step], *engine], **hears_ctrl_c) as process:
        try:
            os.kill(busy_process(), number)
            assert process.wait(PREFECTS_GRACE) == 128 + number
        finally:
            process.kill()
    assert (statuses(), cli("status").status, cli("gc", "--delete").status) == (["cancelled"], 0, 0)


def test_a_deployments_run_raises_an_alarm_only_if_nobody_cancelled_it(prefect_server, slow, cli, tmp_path):
    deployment = f"{prefect_server}/deployments/name/retrain/slow"

    def start():
        Path("busy").unlink(missing_ok=True)
        create = f"{prefect_server}/deployments/{rest.get(deployment).json()['id']}/create_flow_run"
        return rest.post(create, json={}).json()["id"], busy_process()

    def cancel():
        run_id, process = start()
        rest.post(f"{prefect_server}/flow_runs/{run_id}/set_state", json={"state": {"type": "CANCELLING"}})
        wait_until(lambda: has_ended(process), PREFECTS_GRACE)
        wait_until(lambda: rest.get(f"{prefect_server}/flow_runs/{run_id}").json()["state_type"] == "CANCELLED")

    with Process([*TOKENLOOM, "serve", "slow.yaml"], tmp_path / "log", {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}):
        wait_until(lambda: rest.get(deployment).is_success)
        cancel()
        assert (statuses(), cli("status").status) == (["cancelled"], 0)
        evicted = start()[1]
        os.kill(evicted, signal.SIGTERM)
        wait_until(lambda: has_ended(evicted), PREFECTS_GRACE)
    assert statuses() == ["failed", "cancelled"]
    assert "nobody had cancelled it" in cli("status").out
