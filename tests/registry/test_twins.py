"""Withdrawals and rollbacks attach to a tokenizer's fingerprint, and not to its number."""

import pytest
from fastapi.testclient import TestClient
from support import prose, write_jsonl

import tokenloom
from tokenloom.dashboard.app import create_app


@pytest.fixture
def run(direct):
    """Another `model_max_length` gives another version with the same ids."""
    write_jsonl("data/a.jsonl", prose(1000))

    def of_size(size, length=512, **sections):
        return direct(tokenizer={"vocab_size": size, "model_max_length": length}, **sections)

    return of_size


@pytest.fixture
def client(store):
    return TestClient(create_app(store), "http://localhost")


def aliases(cli):
    return cli("list", "--json").json[0]["aliases"]


def test_twins_are_withdrawn_together_whenever_they_were_made(run, cli, client):
    first, named, twin = run(400), run(600), run(600, 1024)
    assert first.fingerprint != named.fingerprint == twin.fingerprint
    result = cli("withdraw", "notes@v2", "--reason", "a name", "--json").json
    assert (result["twins"], result["unset"]) == (["notes@v3"], ["staging"])
    later = run(600, 2048, promote="always")
    assert (later.ref, later.moved, later.recommendation.action) == ("notes@v4", (), "keep")
    assert aliases(cli) == {"latest": 1, "production": 1}
    for ref in ("notes@v3", "notes@v4"):
        with pytest.raises(tokenloom.InputError, match=r"is a twin of v2, which was withdrawn .*a name"):
            tokenloom.Tokenizer.load(ref)
        assert cli("promote", ref, "--breaking").status == 2
        assert client.get(f"/api/files/{ref}/tokenizer.json").status_code == 400


def test_a_twin_of_production_cannot_be_withdrawn(run, cli):
    run(400), run(400, 1024)
    result = cli("withdraw", "notes@v2", "--reason", "why")
    assert (result.status, "a twin of v1, which is in production" in result.err) == (2, True)
    assert cli("encode", "notes@v2", "a").status == 0


def test_a_mirror_learns_that_the_twin_that_it_has_is_withdrawn(run, cli):
    run(400), run(600), run(600, 1024)
    cli("mirror", "notes@v1", "notes@v3", "--to", "copy")
    cli("withdraw", "notes@v2", "--reason", "why")
    assert cli("mirror", "notes@v1", "--to", "copy", "--json").json["withdrawn"] == ["notes@v3"]
    assert cli("encode", "notes@v3", "a", "--store", "copy").status == 2


def test_a_rolled_back_tokenizer_does_not_come_back_until_a_person_promotes_it(run, cli, client):
    run(400)
    assert "production" in run(600, promote="always").moved
    moved = cli("rollback", "notes", "--reason", "worse answers")
    assert (moved.status, "this move is breaking" in moved.out) == (0, True)
    run(300)
    twin = run(600, promote="always")
    assert (twin.ref, twin.moved, twin.recommendation.reason) == ("notes@v4", (), "Keep v1. v4 was rolled back.")
    assert [bool(version.rollback) for version in tokenloom.Registry().versions("notes")] == [False, True, False, True]
    assert cli("list", "notes").out.count("rolled back") == 2
    assert client.get("/domains/notes").text.count(">rolled back</span>") == 2
    assert "worse answers" in client.get("/domains/notes/versions/2").text
    cli("promote", "notes@v4", "--breaking")
    assert "rolled back" not in cli("list", "notes").out


def test_a_rollback_of_staging_holds(run, cli):
    run(400), run(500), run(600)
    assert cli("rollback", "notes", "--alias", "staging").status == 0
    for result in (run(600), run(600, 1024)):
        assert (result.moved, result.recommendation.action) == ((), "keep")
    [domain] = cli("status", "--json").json["domains"]
    assert (domain["aliases"]["staging"], domain["candidate"]) == (2, 2)
    assert "from staging" in domain["notes"][0]


def test_a_withdrawn_baseline_is_marked_on_another_domains_page(run, cli, client):
    run(400), run(600)
    run(500, domain="other", evaluate={"baselines": ["notes@staging"]})
    assert ">withdrawn</span>" not in client.get("/domains/other/versions/1").text
    cli("withdraw", "notes@v2", "--reason", "why")
    assert ">withdrawn</span>" in client.get("/domains/other/versions/1").text
