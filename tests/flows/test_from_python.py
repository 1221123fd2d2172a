"""The whole job from Python: with no server, in an event loop, and inside a user's own flow."""

import json
import os
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest
from prefect_api import rest
from support import ROOT, command, prose, train, write_jsonl

import tokenloom
from tokenloom.pipeline import direct as direct_run
from tokenloom.pipeline.steps import train as train_step
from tokenloom.storage import retries
from tokenloom.storage.store import Store

WHOLE_JOB = """
import sys, tokenloom
corpus = sys.argv[1]
domain = {"domain": "medical", "sources": [corpus]}
first, second = (tokenloom.run(domain, vocab_size=size, direct=True) for size in (4000, 8000))
measured = tokenloom.evaluate([first.ref, second.ref], texts=tokenloom.documents(second.ref, split="held_out"))
assert measured[second.ref].tokens == second.metrics.tokens < measured[first.ref].tokens
assert tokenloom.diff("medical", "medical@staging").compatibility == "append-only"
tokenloom.Registry().promote(second.ref, reason="resized")
assert len(tokenloom.load("medical")) == 8000
assert "prefect" not in sys.modules
print(second.digest)
"""
IN_A_LOOP = """
import asyncio, logging, sys, tokenloom
async def cell():
    return tokenloom.run({"domain": "notes", "sources": ["data"]}, vocab_size=400)
result = asyncio.run(cell())
print(result.status, result.to_dict()["prefect"]["url"])
logging.getLogger("prefect").warning("the user's own log is back")
"""


@pytest.fixture
def domain(cli, tmp_path):
    write_jsonl(tmp_path / "data/a.jsonl", prose(400))
    return {"domain": "notes", "sources": [Path("data")], "tokenizer": {"vocab_size": 500}}


def python(script, *arguments, **environment):
    """In a process that knows of no Prefect server."""
    settings = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_API", "PREFECT_LOG"))
    }
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=settings | environment
    )
    assert done.returncode == 0, done.stderr
    return done


def test_one_script_does_the_whole_job_and_the_flow_gives_the_same_digest(cli, corpora, prefect_server):
    corpus = corpora / "medical/medquad.jsonl.gz"
    digest = python(WHOLE_JOB, corpus).stdout.strip()
    assert cli("train", "medical", corpus, "--vocab-size", 8000, "--store", "other", "--json").json["digest"] == digest


@pytest.mark.slow
def test_a_run_works_in_a_running_event_loop_and_is_quiet(domain, prefect_home, tmp_path):
    done = python(IN_A_LOOP, PREFECT_HOME=prefect_home(tmp_path))
    assert done.stdout.split() == ["registered", "None"]
    assert done.stderr.count("\n") == 1
    assert "the user's own log is back" in done.stderr


def test_a_run_inside_a_users_flow_is_its_subflow(domain, prefect_server):
    from prefect import flow

    @flow
    def nightly():
        return tokenloom.run(domain).to_dict()["prefect"]["id"]

    assert rest.get(f"{prefect_server}/flow_runs/{nightly()}").json()["parent_task_run_id"]


def test_results_are_what_the_commands_print(cli, domain, tmp_path):
    (tmp_path / "notes.yaml").write_text(json.dumps(domain, default=str))
    registry, first = tokenloom.Registry(), tokenloom.run(domain, direct=True)
    assert (first.status, first.ref, first.gates.passed) == ("registered", "notes@v1", True)
    again = tokenloom.run(tmp_path / "notes.yaml", direct=True)
    assert again.to_dict() == cli("run", "notes.yaml", "--direct", "--json").json
    assert f"{again!r}\n" == cli("run", "notes.yaml", "--direct").out
    tokenloom.run(domain, vocab_size=600, direct=True)
    results = {
        "diff notes notes@v2": tokenloom.diff("notes", "notes@v2"),
        "export notes out --format vocab": tokenloom.export("notes", Path("out"), format="vocab"),
        "promote notes@v1": registry.promote("notes@v1"),
    }
    for line, result in results.items():
        assert result.to_dict() == cli(*line.split(), "--json").json, line
        assert f"{result}\n" == cli(*line.split()).out, line
    for name, rows in {"runs": registry.runs, "history": registry.history, "list": registry.versions}.items():
        assert [row.to_dict() for row in rows("notes")] == cli(name, "notes", "--json").json
    assert [run.status for run in registry.runs("notes", limit=2)] == ["registered", "unchanged"]


def test_a_notebook_shows_users_text_as_text(domain):
    for size in (400, 500):
        tokenloom.run(domain, vocab_size=size, direct=True)
    registry = tokenloom.Registry()
    registry.promote("notes@v2", reason="<script>alert(1)</script>")
    page = registry.history("notes")._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert registry.rollback("notes").version == 1


def test_documents_are_the_cleaned_corpus_in_two_parts(domain, tmp_path):
    write_jsonl(tmp_path / "data/b.jsonl", [prose(1)[0], " ", "a\r\nb"])
    result = tokenloom.run(domain, direct=True)
    training, held_out = (set(tokenloom.documents("notes", split=split)) for split in ("train", "held_out"))
    assert sorted(tokenloom.documents("notes", split="all")) == sorted([*prose(400), "a\nb"])
    assert (len(held_out), len(training), held_out & training) == (result.corpus.held_out, 401 - len(held_out), set())
    with pytest.raises(tokenloom.InputError, match="held_out"):
        tokenloom.documents("notes", split="test")


def test_evaluate_takes_files_or_texts_and_tokenizers_in_memory(domain):
    small, large = train(vocab_size=300), train(vocab_size=900)
    on_file = tokenloom.evaluate({"small": small, "large": large}, on="data/a.jsonl", terms=["xqxq"])
    assert on_file["large"].tokens == sum(map(len, large.encode_batch(prose(400))))
    assert on_file["large"].gain.value == pytest.approx(1 - on_file["large"].tokens / on_file["small"].tokens)
    assert on_file["large"].term_coverage == 0
    assert tokenloom.evaluate(large, texts=prose(400))[str(large)].tokens == on_file["large"].tokens
    with pytest.raises(tokenloom.InputError, match="either on="):
        tokenloom.evaluate(large)


def test_a_direct_run_tries_again_after_a_storage_error(domain, monkeypatch):
    put, failures = Store.put, []

    def flaky(store, name, data):
        if name.startswith("counts/") and len(failures) < 2:
            failures.append(name)
            raise tokenloom.StorageError("away")
        put(store, name, data)

    monkeypatch.setattr(Store, "put", flaky)
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0, 0))
    assert tokenloom.run(domain, direct=True).status == "registered"
    assert len(failures) == 2


def test_a_training_is_tried_again_only_after_the_work_beside_it_has_ended(domain, monkeypatch):
    events = []
    has_failed = threading.Event()
    training_words = train_step.training_words

    def fails_once(*arguments):
        events.append("sum")
        if not has_failed.is_set():
            has_failed.set()
            raise tokenloom.StorageError("away")
        return training_words(*arguments)

    def outlasts_the_failure(*_):
        has_failed.wait()
        time.sleep(0.3)
        events.append("prepared")

    monkeypatch.setattr(train_step, "training_words", fails_once)
    monkeypatch.setattr(direct_run, "prepare_evaluation", outlasts_the_failure)
    monkeypatch.setattr(retries, "RETRY_SECONDS", (0, 0))
    assert tokenloom.run(domain, direct=True).status == "registered"
    assert events == ["sum", "prepared", "sum", "prepared"]


def test_a_plain_retrain_on_a_store_of_format_1_says_unchanged(cli, tmp_path):
    zipfile.ZipFile(ROOT / "tests/registry/format-1.zip").extractall(tmp_path)
    write_jsonl("again.jsonl", tokenloom.documents("notes@v2", split="all"))
    recipe = {"base": "notes@v1", "mode": "extend", "new_tokens": 20, "plain": True}
    result = tokenloom.run({"domain": "notes", "sources": "again.jsonl", "tokenizer": recipe}, holdout=0.2, direct=True)
    assert (result.status, result.ref) == ("unchanged", "notes@v2")


def test_a_move_is_announced_without_a_word_from_prefect(prefect_server, three):
    result = command("promote", "notes@v3", PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="WARNING")
    assert (result.status, result.err) == (0, "")
