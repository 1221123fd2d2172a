"""Withdrawn versions, on a store with three."""

import pytest
from fastapi.testclient import TestClient
from support import files_in, prose, train

import tokenloom
from tokenloom.dashboard.app import create_app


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
    assert (again.version, again.aliases, again.gates.missed[0].name) == (4, [], "withdrawn")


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


@pytest.mark.parametrize("named", ["notes@v1", "notes@first", "./pulled"])
def test_a_withdrawn_base_or_baseline_is_served_nowhere_and_what_was_built_on_it_says_so(direct, cli, store, named):
    direct(prose(300))
    cli("promote", "notes@v1", "--alias", "first"), cli("pull", "notes@v1", "pulled")
    direct(tokenizer={"base": named, "mode": "extend", "new_tokens": 20}, evaluate={"baselines": [named]})
    direct(tokenizer={"base": "notes@v2", "mode": "extend", "new_tokens": 20})
    cli("promote", "notes@v3")
    client = TestClient(create_app(store), "http://localhost")
    assert client.get("/vocabulary/notes@v2~0").status_code == 200
    assert cli("withdraw", "notes@v1", "--reason", "a name").status == 0
    for name in ("notes@v2~0", "notes@v2~1"):
        assert client.get(f"/vocabulary/{name}").status_code == 404
        assert client.post("/playground", json={"tokenizer": name, "text": "a"}).status_code == 404
    assert "notes@v2~" not in client.get("/compare?new=notes@v2").text
    listed = tokenloom.Registry().versions("notes")
    assert ["built_on_withdrawn" in version.manifest.warning_kinds for version in listed] == [False, True, True]
    for shown in (cli("show", "notes").out, client.get("/").text, client.get("/api/resolve/notes").text):
        assert "It is built on" in shown
