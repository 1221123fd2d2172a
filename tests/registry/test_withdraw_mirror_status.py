"""withdraw, mirror and status, on a store with three versions."""

import json
import re
from datetime import timedelta

import pytest
import yaml
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, files_in, flip_a_byte, prose, train, write_jsonl

import tokenloom
from tokenloom.config.spec import Domain
from tokenloom.dashboard.app import create_app
from tokenloom.execution import resolving
from tokenloom.registry import monitoring, runs
from tokenloom.storage.records import now


@pytest.fixture
def three(direct):
    """v1 is in production, and v3 in staging."""
    return [direct(prose(300) if size == 400 else None, tokenizer={"vocab_size": size}) for size in (400, 500, 600)]


def test_a_withdrawn_version_fails_with_its_reason_and_loses_its_aliases(three, cli, tmp_path):
    tokenloom.Tokenizer.load("notes@v3")
    log = files_in(tmp_path / "store/domains/notes/aliases")
    assert cli("withdraw", "notes@staging", "--reason", "leaks a name", "--json").json["unset"] == ["staging"]
    for arguments in (("pull", "notes@v3", "out"), ("promote", "notes@v3"), ("mirror", "notes@v3", "--to", "other")):
        assert "leaks a name" in cli(*arguments).err
    with pytest.raises(tokenloom.InputError, match="leaks a name"):
        tokenloom.Tokenizer.load("notes@v3")
    assert cli("list", "--json").json == [{"name": "notes", "versions": 3, "aliases": {"latest": 2, "production": 1}}]
    assert cli("history", "notes", "--json").json[-1].items() >= {"kind": "withdraw", "version": 3}.items()
    assert "leaks a name" in cli("show", "notes@v3").out
    assert files_in(tmp_path / "store/domains/notes/aliases") == log
    assert cli("verify").status == 0
    (tmp_path / "store").rename(tmp_path / "away")
    assert cli("pull", "notes@v3", "out").status == 2


def test_production_cannot_be_withdrawn_and_a_rollback_passes_over_what_is(three, cli):
    registry = tokenloom.Registry()
    assert "in production" in cli("withdraw", "notes", "--reason", "x").err
    for version in (2, 3):
        registry.promote(f"notes@v{version}")
    registry.withdraw("notes@v2", reason="bad")
    assert registry.rollback("notes").version == 1
    assert "no earlier version" in cli("rollback", "notes").err


def test_the_bytes_of_a_withdrawn_version_do_not_return_by_a_run(three, direct):
    tokenloom.Registry().withdraw("notes@v2", reason="bad")
    again = direct(tokenizer={"vocab_size": 500}, promote="always")
    assert (again.version, again.aliases, again.gates.missed[0].name) == (4, ["latest"], "withdrawn")


def test_a_chain_of_extensions_is_not_restarted_by_a_withdrawal(direct, cli, tmp_path):
    train(vocab_size=300).save(tmp_path / "base")
    recipe = {"base": "./base", "mode": "extend", "new_tokens": 20, "continue_from": "staging"}
    for language in range(3):
        direct(prose(200, language=language), tokenizer=recipe, gates={"min_gain": -1})
    assert "built on it: notes@v3" in cli("withdraw", "notes@v2", "--reason", "bad").out
    cli("withdraw", "notes@v3", "--reason", "bad")
    with pytest.raises(tokenloom.InputError, match="whose version was withdrawn"):
        direct(tokenizer=recipe)
    assert "baseline notes@v2 was skipped" in direct(evaluate={"baselines": ["notes@v2"]}).warnings[0]


def test_a_mirror_has_the_tokenizer_and_nothing_of_the_sources(direct, cli, tmp_path):
    write_jsonl(tmp_path / "ward_seven/smith.jsonl", prose(300), unit="oncology")
    (tmp_path / "ward_seven/page.html").write_text("<html><body><p>hello</p></body></html>")
    train(vocab_size=300).save(tmp_path / "ward_seven_base")
    sections = dict(sources=[{"path": "ward_seven", "group_by": "unit"}], clean={"redact_patterns": ["smith"]})
    for count in (50, 60, 70):
        recipe = {"base": "./ward_seven_base", "mode": "extend", "new_tokens": count}
        last = direct(tokenizer=recipe, evaluate={"baselines": ["./ward_seven_base"]}, promote="always", **sections)
    assert cli("mirror", "notes", "notes@v1", "--to", "other", "--json").json["copied"] == ["notes@v3", "notes@v1"]
    copied = files_in(tmp_path / "other")
    assert {name.partition("/")[0] for name in copied} == {"format.json", "domains", "artifacts"}
    assert re.findall(rb"ward_seven|smith|oncology|page.html", b"".join(copied.values())) == []
    assert cli("verify", "--store", "other").status == cli("gc", "--delete", "--store", "other").status == 0
    there = tokenloom.Registry("other").resolve("notes")
    assert (there.digest, there.metrics) == (last.digest, last.metrics)
    assert cli("mirror", "notes", "notes@v1", "--to", "other", "--json").json["files"] == 0
    assert files_in(tmp_path / "other") == copied
    assert cli("show", "notes@v2", "--store", "other", "--json").json["error"]["code"] == "not_found"
    assert "mirror" in cli("audit", "notes", "--store", "other").err
    tokenloom.Registry().withdraw("notes@v1", reason="bad")
    cli("mirror", "notes", "--to", "other")
    assert "withdrawn" in cli("pull", "notes@v1", "out", "--store", "other").err


def test_a_mirror_never_replaces_a_version(three, cli):
    cli("train", "notes", "data", "--vocab-size", 300, "--direct", "--store", "own")
    assert "of its own" in cli("mirror", "notes@v2", "--to", "own").err
    cli("mirror", "notes@v1", "--to", "other")
    assert "never replaced" in cli("mirror", "notes@v1", "--store", "own", "--to", "other").err
    assert "is a mirror" in cli("train", "notes", "data", "--direct", "--store", "other").err


def kinds(cli):
    result = cli("status", "--json")
    found = [problem["kind"] for domain in result.json["domains"] for problem in domain["problems"]]
    assert result.status == (4 if found else 0)
    return found


def later(monkeypatch, **span):
    monkeypatch.setattr(monitoring, "now", lambda: now() + timedelta(**span))


def test_status_follows_a_failure_a_guard_and_damage(three, direct, cli, tmp_path):
    assert kinds(cli) == []
    cli("train", "notes", "nowhere", "--direct")
    assert kinds(cli) == ["failed"]
    assert "nowhere does not exist" in cli("status", "notes").out
    held = direct(prose(100))
    assert kinds(cli) == ["held_back"]
    tokenloom.Registry().promote(held.ref, breaking=True)
    assert kinds(cli) == []
    flip_a_byte(max((tmp_path / "store/domains/notes/aliases").iterdir()))
    assert kinds(cli) == ["damaged"]
    assert cli("status", "--store", "typo").status == 2


def test_a_run_that_beats_and_never_ends_is_stuck(three, cli, store, monkeypatch):
    (journal := runs.Journal(store, "notes", None)).start()
    assert kinds(cli) == []
    later(monkeypatch, minutes=61)
    assert kinds(cli) == ["stuck"]
    journal.finish(status="swept")


@pytest.mark.parametrize("schedule", [{"interval": "1d"}, {"cron": "0 3 * * *", "timezone": "Asia/Tokyo"}], ids=str)
def test_a_schedule_is_overdue_a_quarter_of_an_hour_after_its_time(cli, store, monkeypatch, schedule):
    resolved, _ = resolving.resolve(Domain.parse({"domain": "notes", "sources": ["data"], "schedule": schedule}))
    resolving.save(store, resolved, deployed=True)
    due = monitoring.status(store).domains[0].next_run
    assert (due.hour, due.minute) == (18, 0) or abs(due - now() - timedelta(days=1)) < timedelta(minutes=1)
    for minutes, expected in ((14, []), (16, ["overdue"])):
        later(monkeypatch, seconds=(due - now()).total_seconds(), minutes=minutes)
        assert kinds(cli) == expected


def test_metrics_say_what_status_says_and_have_all_that_the_alerts_use(three, cli, store, tmp_path):
    resolved, _ = resolving.resolve(
        Domain.parse({"domain": "notes", "sources": ["data"], "schedule": {"interval": "1d"}})
    )
    resolving.save(store, resolved, deployed=True)
    cli("train", "notes", "nowhere", "--direct")
    client = TestClient(create_app(store, "secret"), base_url="http://10.0.0.5")
    assert (client.get("/healthz").status_code, client.get("/metrics").status_code) == (200, 401)
    families = text_string_to_metric_families(client.get("/metrics", auth=("", "secret")).text)
    samples = {(it.name, *sorted(it.labels.values())): it.value for family in families for it in family.samples}
    assert [samples["tokenloom_attention", *sorted([kind, "notes"])] for kind in ("failed", "stuck")] == [1, 0]
    assert samples["tokenloom_alias_version", "notes", "staging"] == 3
    rules = yaml.safe_load((ROOT / "infra/alerts.yaml").read_text())["groups"][0]["rules"]
    assert set(re.findall(r"tokenloom_\w+", " ".join(it["expr"] for it in rules))) <= {name for name, *_ in samples}
    (tmp_path / "store/format.json").write_text(json.dumps({"format": 99}))
    assert client.get("/healthz").status_code == 503
