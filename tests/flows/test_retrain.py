"""The flow, against a real Prefect server."""

import hashlib
import json
import os
import threading
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from prefect_api import rest
from stack import wait_until
from support import edited, files_in, prose, write_jsonl

import tokenloom
from tokenloom.corpus.listing import Files
from tokenloom.errors import CheckError
from tokenloom.training import trainer


@pytest.fixture(autouse=True)
def data(tmp_path):
    return write_jsonl(tmp_path / "data/a.jsonl", [*prose(400), prose(1)[0], ""])


def test_a_first_run_registers_and_a_second_reads_nothing(cli, prefect_server, data, monkeypatch, tmp_path):
    first = cli("train", "notes", data, "--vocab-size", 600, "--json").json
    assert (first["status"], first["ref"], first["aliases"]) == (
        "registered",
        "notes@v1",
        ["latest", "staging", "production"],
    )
    assert (first["corpus"]["documents"], first["corpus"]["bytes"]) == (400, len("".join(prose(400)).encode()))
    assert first["corpus"]["dropped"] == {"duplicate": 1, "empty": 1}
    assert first["work"] == {
        "files_read": 1,
        "bytes_read": os.path.getsize(data),
        "shards_counted": 1,
        "shards_reused": 0,
    }
    assert [(gate["name"], gate["status"], gate["value"], gate["limit"]) for gate in first["gates"]["results"]] == [
        ("min_gain", "skipped", None, 0),
        ("max_shrink", "skipped", None, 0.25),
        ("max_unk_rate", "passed", 0, 0.05),
        ("max_sensitive_tokens", "passed", 0, 0),
    ]
    assert (list(first["sources"][0]["files"]), len(first["shards"]), first["metrics"]["round_trip"]) == ([data], 1, 1)
    assert first["prefect"]["id"] in first["prefect"]["url"]
    shown = cli("show", "notes", "--json").json
    assert shown.pop("verdict")["outcome"] == "in_production"
    assert (shown.pop("problems"), shown.pop("recommendation")["action"]) == ([], "keep")
    of_the_run = ("status", "work", "drift", "recommendation")
    assert shown == {key: value for key, value in first.items() if key not in of_the_run}
    cli("pull", "notes", "out")
    assert hashlib.sha256((tmp_path / "out/tokenizer.json").read_bytes()).hexdigest() == first["digest"]

    with monkeypatch.context() as patch:
        patch.setattr(Files, "_open", None)
        second = cli("train", "notes", data, "--vocab-size", 600)
    assert (second.out.startswith("Unchanged: still notes@v1"), "read 0 files" in second.out) == (True, True)
    assert 'tokenloom.load("notes@v1"' in second.out
    forced = cli("train", "notes", data, "--vocab-size", 600, "--force", "--json").json
    assert (forced["status"], forced["work"]) == ("unchanged", first["work"])
    assert cli("train", "notes", "gone.jsonl").status == 2
    assert [run["status"] for run in cli("runs", "notes", "--json").json] == [
        "failed",
        "unchanged",
        "unchanged",
        "registered",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train notes nowhere.jsonl", "does not exist"),
        ("train notes data/*.csv", "No file matches"),
        ("train notes empty.txt", "corpus is empty"),
        ("train notes data --vocab-size 100", "too small"),
        ("train notes data --vocab-size many", "neither"),
        ("train notes data --min-frequence 2", "--min-frequency"),
        ("train notes data --text body", "no field 'body'"),
        ("train notes data --algorithm bbpe", "'bpe'"),
        ("train notes data --base ./nowhere --mode extend", "Found no tokenizer"),
        ("train notes data --baseline gpt2", "org/name"),
        ("train notes data --new-tokens 5", "mode extend"),
        ("train notes data --terms nowhere.txt", "does not exist"),
        ("train ../x data", "cannot name"),
        ("train notes", "no source"),
        ("run misspelt.yaml", "Did you mean 'min_frequency'"),
        ("run twice.yaml", "given twice"),
        ("run nowhere.yaml", "Cannot read"),
    ],
)
def test_bad_input_is_met_before_prefect_starts(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr("tokenloom.flows.server.server", None)
    (tmp_path / "empty.txt").write_text("\n \n")
    (tmp_path / "misspelt.yaml").write_text("domain: notes\nsources: [data]\ntokenizer: {min_frequence: 2}")
    (tmp_path / "twice.yaml").write_text("domain: notes\nsources: [data]\nsources: [more]")
    result = cli(*arguments.split())
    assert (result.status, result.out, result.err.count("\n"), message in result.err) == (2, "", 1, True), result.err
    assert not (tmp_path / "store").exists()


def task_runs(api, flow_run):
    found = rest.post(f"{api}/task_runs/filter", json={"flow_runs": {"id": {"any_": [flow_run]}}}).json()
    return {task["name"]: task for task in found if task["state_type"] in ("COMPLETED", "FAILED")}


def test_a_bad_record_fails_the_run_once_and_is_on_record(retrain, store, data, prefect_server):
    with open(data, "a") as file:
        file.write("{oops\n")
    with pytest.raises(tokenloom.InputError, match=r"a\.jsonl, line 403"):
        retrain()
    [run] = tokenloom.Registry(store.url).runs("notes")
    assert (run.status, run.error.code, tokenloom.Registry(store.url).versions("notes")) == ("failed", "bad_input", [])
    assert wait_until(lambda: task_runs(prefect_server, run.prefect.id).get("read files 1"))["run_count"] == 1


def test_a_failed_check_leaves_no_version(retrain, store, monkeypatch):
    sound = trainer.train
    monkeypatch.setattr(
        trainer,
        "train",
        lambda job: trainer.Trained(edited(sound(job).bundle, lambda document: document.update(decoder=None)), (), 0),
    )
    with pytest.raises(CheckError, match="round_trip"):
        retrain()
    assert tokenloom.Registry(store.url).versions("notes") == []


def test_prefect_gets_names_artifacts_and_events(retrain, prefect_server):
    first, worse = retrain(domain="Told_1"), retrain(domain="Told_1", tokenizer={"vocab_size": 300})
    assert (worse["status"], worse["aliases"], worse["gates"]["passed"]) == ("registered", ["latest"], False)
    assert first["prefect"]["name"].startswith("Told_1-")
    steps = {"ingest", "read files 1", "shard", "count", "train", "evaluate", "register"}
    wait_until(lambda: steps <= task_runs(prefect_server, first["prefect"]["id"]).keys())
    found = rest.post(
        f"{prefect_server}/artifacts/filter", json={"flow_runs": {"id": {"any_": [first["prefect"]["id"]]}}}
    ).json()
    shown = {artifact["type"]: artifact["data"] for artifact in found}
    assert (shown["progress"], "1 duplicate" in shown["markdown"], "Bytes per token" in shown["table"]) == (
        100,
        True,
        True,
    )

    def events():
        since = {"since": (datetime.now(UTC) - timedelta(hours=1)).isoformat()}
        query = {"filter": {"occurred": since, "resource": {"id": ["tokenloom.domain.Told_1"]}}}
        told = rest.post(f"{prefect_server}/events/filter", json=query).json()["events"]
        return len(told) >= 5 and {
            (event["event"].removeprefix("tokenloom.version."), event["payload"]["version"]) for event in told
        }

    assert wait_until(events) == {("registered", 1), ("staged", 1), ("promoted", 1), ("registered", 2), ("rejected", 2)}


def test_terms_for_bert_need_no_corpus(cli, hub, prefect_server):
    base = hub("google-bert/bert-base-uncased")
    result = cli(
        "train", "terms", "--base", base, "--mode", "extend", "--new-tokens", 0, "--add-token", "electroencephalography"
    )
    assert result.status == 0, result.err
    assert cli("encode", "terms", "electroencephalography", "--json").json["ids"] == [30522]


def test_the_medical_corpus_beats_gpt2(cli, corpora, hub, prefect_server):
    options = ["--vocab-size", 16_000, "--baseline", hub("openai-community/gpt2"), "--json"]
    [baseline] = cli("train", "medical", corpora / "medical/medquad.jsonl.gz", *options).json["comparisons"]
    assert (baseline["vocab_size"], baseline["gain"]["low"] > 0.15) == (50257, True)


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece"])
def test_a_sweep_predicts_the_runs_and_registers_nothing(cli, retrain, tmp_path, store, algorithm):
    recipe = {"algorithm": algorithm, "add_tokens": ["banana"]}
    (tmp_path / "notes.yaml").write_text(json.dumps({"domain": "notes", "sources": ["data"], "tokenizer": recipe}))
    swept = cli("sweep", "notes.yaml", "--sizes", "1200,300,600", "--json").json
    assert (swept["recommended"], tokenloom.Registry(store.url).versions("notes")) == (600, [])
    assert "← knee" in cli("sweep", "notes.yaml", "--sizes", "300,600,1200").out
    result = retrain(tokenizer=recipe | {"vocab_size": 600})
    assert (result["metrics"]["tokens"], result["work"]["shards_counted"]) == (swept["sizes"][1]["tokens"], 0)


def test_the_file_that_init_writes_runs_from_any_folder(cli, prefect_server, tmp_path, monkeypatch):
    assert [cli("init", "2024").status for _ in range(2)] == [0, 2]
    monkeypatch.chdir("/")
    assert cli("inspect", tmp_path / "2024.yaml", "--json").json["documents"] == 400
    assert cli("run", tmp_path / "2024.yaml", "--json").json["ref"] == "2024@v1"


def test_secrets_reach_no_store_output_or_prefect(cli, prefect_server, s3, stack, tmp_path, data):
    secret, web_secret = stack.environment["AWS_SECRET_ACCESS_KEY"], "hunter2-token"
    s3.put(data, "corpora/secret/a.jsonl")
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with HTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{web.server_port}/data"
        sources = [
            f"s3://tokenloom:{secret}@corpora/secret/*.jsonl",
            {"path": "s3://corpora/secret", "storage_options": {"key": "tokenloom", "secret": secret}},
            f"http://me:{web_secret}@{address}/a.jsonl",
            f"http://{address}/a.jsonl?token={web_secret}",
        ]
        (tmp_path / "d.yaml").write_text(json.dumps({"domain": "secret", "sources": sources}))
        results = [
            cli("run", "d.yaml", "--json"),
            cli("train", "secret", f"http://{address}/no.jsonl?token={web_secret}"),
        ]
        web.shutdown()
    results.append(cli("deploy", "d.yaml", "--pool", "any"))
    assert [result.status for result in results] == [0, 2, 2], results
    assert results[0].json["corpus"]["dropped"]["duplicate"] == 4 * 401 - 400
    seen = [text.encode() for result in results for text in (result.out, result.err)]
    seen += files_in(tmp_path / "store").values()
    seen += [
        rest.post(f"{prefect_server}/{kind}/filter").content for kind in ("flow_runs", "task_runs", "logs", "artifacts")
    ]
    seen += [path.read_bytes() for path in Path(stack.folder, "prefect").glob("prefect.db*")]
    assert not [content[:200] for content in seen if secret.encode() in content or web_secret.encode() in content]
