"""A run's graph and log on a real server, and a flow that a team builds from the same tasks."""

import json
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from prefect_api import rest
from stack import wait_until
from support import ROOT, prose, write_jsonl

import tokenloom

STEPS = ["plan", "ingest", "shard", "count", "train", "evaluate", "register"]


@pytest.fixture(autouse=True)
def data(tmp_path):
    write_jsonl(tmp_path / "data/a.jsonl", [*prose(300), *prose(2), ""])
    write_jsonl(tmp_path / "data/b.jsonl", prose(100, seed=1))


def of_flow_run(server, what, run_id):
    filters = {"logs": {"flow_run_id": {"any_": [run_id]}}, "flow_runs": {"id": {"any_": [run_id]}}}
    key = "logs" if what == "logs" else "flow_runs"
    return rest.post(f"{server}/{what}/filter", json={key: filters[key]}).json()


def test_the_graph_is_the_steps_in_order_with_their_mapped_work(retrain, prefect_server):
    run_id = retrain(execution={"workers": 2})["prefect"]["id"]

    def by_name():
        return {run["name"]: run for run in of_flow_run(prefect_server, "task_runs", run_id)}

    wait_until(lambda: by_name().get("register", {}).get("state_type") == "COMPLETED")
    runs = by_name()
    names = {run["id"]: name for name, run in runs.items()}
    comes_from = {
        name: {names[edge["id"]] for edges in run["task_inputs"].values() for edge in edges}
        for name, run in runs.items()
    }
    assert sorted(STEPS, key=lambda name: runs[name]["start_time"]) == STEPS
    assert all(before in comes_from[after] for before, after in pairwise(STEPS))
    mapped = {name.rpartition(" ")[0]: steps for name, steps in comes_from.items() if name not in STEPS}
    assert mapped == {
        "read files": {"ingest"},
        "index shards": {"shard"},
        "index signatures": {"shard"},
        "find near duplicates": {"shard"},
        "deduplicate": {"shard"},
        "count shards": {"count"},
    }


def test_the_terminal_and_prefect_show_what_each_step_did(cli, prefect_server):
    result = cli("train", "notes", "data", "--vocab-size", 90_000, "--json")
    shown = [line.split(" ", 1)[1].removeprefix("Warning: ") for line in result.err.splitlines()]
    assert result.json["warnings"]
    for expected in (
        "Found 2 files, of which 2 had to be read",
        "kept 400 of 403 documents",
        "Dropped: 2 duplicate, 1 empty.",
        "Counted the words of 2 shards, and reused the counts of 0.",
        f"Registered notes@v1 (latest, staging, production): bpe, {result.json['vocab_size']:,} tokens.",
        "Gates: Passed.",
        *result.json["warnings"],
    ):
        assert sum(expected in line for line in shown) == 1, expected

    def logged():
        return {log["message"] for log in of_flow_run(prefect_server, "logs", result.json["prefect"]["id"])}

    wait_until(lambda: logged() >= set(shown))


def test_the_flow_and_direct_give_one_result(prefect_server, cli):
    write_jsonl("held/a.jsonl", prose(50, seed=2))
    domain = {"domain": "notes", "sources": "data", "evaluate": {"sources": "held"}}

    def results(store, direct):
        for size in (500, 600, 600):
            found = tokenloom.run(domain, store=store, direct=direct, vocab_size=size).to_dict()
            kept = {key: value for key, value in found.items() if key not in ("created", "run", "prefect")}
            yield from re.sub(r'"megabytes_per_second": [\d.]+', "", json.dumps(kept, indent=1)).splitlines()

    assert list(results("a", direct=True)) == list(results("b", direct=False))


def test_direct_imports_no_prefect(cli):
    program = "import sys; from tokenloom.cli import main; main(['train', 'notes', 'data', '--direct']); "
    subprocess.run([sys.executable, "-c", program + "assert 'prefect' not in sys.modules"], check=True)
    assert tokenloom.Registry().resolve("notes").version == 1


@pytest.mark.parametrize(("answer", "production"), [(True, "notes@v2"), (False, "notes@v1")])
def test_the_example_waits_for_a_person_and_then_promotes(prefect_server, direct, answer, production):
    direct(tokenizer={"vocab_size": 400})
    Path("notes.yaml").write_text("domain: notes\nsources: data\ntokenizer: {vocab_size: 600}")

    def paused():
        only = {"flow_runs": {"state": {"type": {"any_": ["PAUSED"]}}}}
        return rest.post(f"{prefect_server}/flow_runs/filter", json=only).json()

    example = [sys.executable, ROOT / "examples/approval.py", "notes.yaml"]
    with subprocess.Popen(example, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(paused, 180)
            assert tokenloom.Registry().resolve("notes@staging").ref == "notes@v2"
            assert tokenloom.Registry().resolve("notes").ref == "notes@v1"
            resume = f"{prefect_server}/flow_runs/{paused()[0]['id']}/resume"
            wait_until(lambda: rest.post(resume, json={"run_input": {"value": answer}}).is_success)
            assert process.communicate(timeout=120)[0].strip() == production
        finally:
            process.kill()


def test_a_flow_that_leaves_before_register_closes_its_run(prefect_server, cli):
    from prefect import flow

    from tokenloom import tasks

    Path("file.yaml").write_text("domain: notes\nsources: data")

    @flow
    def look():
        with tasks.open_run("file.yaml") as run:
            return tasks.shard(run, tasks.ingest(run)).training.corpus.documents

    assert look() == 400
    assert [run.status for run in tokenloom.Registry().runs("notes")] == ["cancelled"]
