"""Drift on new and on live text, and stale sources. Expected figures are counted with `tokenizers` itself."""

import json
import os
import time
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import files_in, prose, write_jsonl

import tokenloom
from tokenloom.corpus.listing import Files
from tokenloom.dashboard.app import create_app

DOMAIN = {"domain": "notes", "sources": "data", "tokenizer": {"vocab_size": 600}}


def shouted(count, seed):
    return [text.upper() for text in prose(count, seed)]


def expected(texts, reference="notes"):
    def tokens_per_byte(some):
        return sum(map(len, tokenloom.Tokenizer.load(reference).encode_batch(some))) / len("".join(some).encode())

    value = tokens_per_byte(texts) / tokens_per_byte(list(tokenloom.documents(reference, split="held_out"))) - 1
    return {"value": pytest.approx(value), "documents": len(texts)}


@pytest.fixture
def problems(cli, store):
    """The kinds that `status` has. The metrics, the API, `show` and the overview must have the same."""
    client = TestClient(create_app(store), "http://localhost")

    def kinds():
        result = cli("status", "--json")
        found = result.json["domains"][0]["problems"]
        assert result.status == (4 if found else 0)
        assert client.get("/api/status").json() == result.json
        assert cli("show", "notes", "--json").json["problems"] == found
        for kind, words in {"drift": "has drifted", "stale": "nothing new since"}.items():
            is_there = any(problem["kind"] == kind for problem in found)
            assert f'kind="{kind}"}} {float(is_there)}' in client.get("/metrics").text
            assert (words in client.get("/").text) == is_there
        return [problem["kind"] for problem in found]

    return kinds


@pytest.fixture
def week(direct):
    def add(name, texts, **sections):
        write_jsonl(f"data/{name}.jsonl", texts)
        return direct(**sections).to_dict()["drift"]

    assert add("first", prose(1000)) is None
    return add


@pytest.fixture
def monitor(week, cli):
    def run(*options, **section):
        Path("notes.yaml").write_text(json.dumps(DOMAIN | {"monitor": {"sources": "live"} | section}))
        return cli("monitor", "notes.yaml", "--direct", "--json", *options)

    return run


def test_one_bad_week_after_calm_ones_is_seen_and_stands_until_it_is_untrue(week, direct, problems):
    for seed in range(1, 5):
        assert week(seed, prose(300, seed)) == expected(prose(300, seed))
    assert problems() == []
    bad = week("bad", shouted(50, 5))
    assert (bad, problems()) == (expected(shouted(50, 5)), ["drift"])
    assert (direct().to_dict()["drift"], problems()) == (bad, ["drift"])
    assert week("one calm document", prose(1, 6))["documents"] == 51
    assert problems() == ["drift"]
    assert (week("calm", prose(300, 7)), problems()) == (expected(prose(300, 7)), [])


def test_the_alarm_ends_with_the_text_or_with_production(week, direct, cli, problems):
    week("bad", shouted(300, 1))
    Path("data/bad.jsonl").unlink()
    assert (direct().drift, problems()) == (None, [])
    week("bad", shouted(300, 1))
    assert problems() == ["drift"]
    cli("promote", "notes@latest", "--breaking")
    assert problems() == []
    assert direct().drift is None  # production was trained on that text
    cli("rollback", "notes")
    assert (direct().to_dict()["drift"], problems()) == (expected(shouted(300, 1)), ["drift"])
    direct(monitor={"max_drift": 5})
    assert problems() == []


def test_only_added_documents_count_however_the_files_change(week, direct):
    assert week("first", prose(1000) + shouted(40, 1)) == expected(shouted(40, 1))
    Path("data/first.jsonl").rename("data/renamed.jsonl")
    assert week("more", prose(30, 2)) == expected(prose(30, 2))


def test_a_single_odd_document_raises_no_alarm(week, problems):
    assert week("odd", shouted(1, 1))["value"] > 0.5
    assert problems() == []


def test_a_script_that_becomes_unk_is_drift(direct):
    recipe = {"algorithm": "wordpiece", "vocab_size": 600}
    direct(prose(1000), tokenizer=recipe)
    assert direct([*prose(1000), *(f"непонятноеслово{'я' * at}" for at in range(20))], tokenizer=recipe).drift.value > 1


def test_other_evaluation_text_is_not_taken_for_drift(direct):
    write_jsonl("easy/a.jsonl", [f"{' '.join(prose(1)[0].split()[:2] * 20)} {at}" for at in range(40)])
    direct(prose(1000), evaluate={"sources": "easy"})
    assert direct(prose(1300), evaluate={"sources": "easy"}).to_dict()["drift"] == expected(prose(1300)[1000:])


def test_monitor_measures_the_new_live_files_and_stores_no_text(monitor, problems, store, cli):
    write_jsonl("live/monday.jsonl", prose(300, 1))
    assert (monitor("--strict").json["drift"], problems()) == (expected(prose(300, 1)), [])
    before = files_in(store.url)
    with open(write_jsonl("live/tuesday.jsonl", shouted(100, 2)), "a") as file:
        file.write('{"text": "A SECRET that is cut off\n')
    for _ in range(2):
        result = monitor("--strict")
        assert (result.status, result.json["drift"], problems()) == (4, expected(shouted(100, 2)), ["drift"])
    written = {name: data for name, data in files_in(store.url).items() if data != before.get(name)}
    assert [name.endswith("-monitor.json") for name in written] == [True, True]
    assert not any(word in data for data in written.values() for word in (b"SECRET", shouted(1, 2)[0][:12].encode()))
    assert "Drift" in TestClient(create_app(store), "http://localhost").get("/domains/notes").text
    Path("live/tuesday.jsonl").unlink()
    assert (monitor().json["drift"], problems()) == (expected(prose(300, 1)), [])
    assert cli("gc", "--json").json["files"] == []


def test_an_alarm_about_live_text_ends_when_the_domain_no_longer_has_any(monitor, direct, problems):
    write_jsonl("live/a.jsonl", shouted(100, 1))
    assert monitor(retrain=True).json["warning_kinds"] == ["retrain_not_started"]
    direct(monitor={"sources": "live"})
    assert problems() == ["drift"]
    direct()
    assert problems() == []


def test_monitor_reads_a_bounded_sample_from_the_end_of_a_large_log(week, monkeypatch):
    write_jsonl("live/log.jsonl", prose(20_000, 1) + shouted(2000, 2))
    read, sizes = Files.read, []
    monkeypatch.setattr(Files, "read", lambda files, file: sizes.append(file.size) or read(files, file))
    domain = DOMAIN | {"monitor": {"sources": "live"}, "evaluate": {"sample_mb": 0.05}}
    result = tokenloom.monitor(domain, direct=True)
    assert 50_000 <= result.drift.bytes < 51_000
    assert sum(sizes) < os.path.getsize("live/log.jsonl") / 10
    assert result.drift.value == pytest.approx(expected(shouted(2000, 2))["value"].expected, rel=0.05)


def test_monitor_says_what_it_lacks(cli, direct):
    Path("notes.yaml").write_text(json.dumps(DOMAIN | {"monitor": {"sources": "live"}}))
    assert "There is no domain 'notes'" in cli("monitor", "notes.yaml", "--direct").err
    direct(prose(300))
    assert "live" in cli("monitor", "notes.yaml", "--direct").err
    assert "The last monitor failed" in cli("status").out
    with pytest.raises(tokenloom.InputError, match="nothing to monitor"):
        tokenloom.monitor(DOMAIN, direct=True)


def test_sources_with_nothing_new_are_stale(monitor, direct, problems):
    watch = {"sources": [], "max_age": "14d"}
    assert (monitor(**watch).status, problems()) == (0, [])
    os.utime("data/first.jsonl", (time.time() - 15 * 86_400,) * 2)
    assert ([problem["kind"] for problem in monitor(**watch).json["problems"]], problems()) == (["stale"], ["stale"])
    direct(monitor=watch)
    write_jsonl("data/first.jsonl", prose(1000))  # the same export again
    direct(monitor=watch), monitor(**watch)
    assert problems() == ["stale"]
    write_jsonl("data/second.jsonl", prose(5, 1))
    monitor(**watch)
    assert problems() == []
