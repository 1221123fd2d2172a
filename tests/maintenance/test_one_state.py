"""Damage and a full disk look the same from every side, and hide nothing that is sound."""

import errno
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from support import files_in, flip_a_byte

from tokenloom.dashboard.app import create_app
from tokenloom.storage import backends


def _first(pattern):
    return lambda root, versions: sorted(root.glob(pattern))[0]


PLACES = {
    "production's manifest": _first("domains/notes/versions/1.json"),
    "the latest manifest": _first("domains/notes/versions/3.json"),
    "another manifest": _first("domains/notes/versions/2.json"),
    "an old move": _first("domains/notes/aliases/1.json"),
    "the last move": _first("domains/notes/aliases/4.json"),
    "the last run": lambda root, versions: root / f"domains/notes/runs/{versions[2].manifest.run}.json",
    "production's tokenizer": lambda root, versions: (
        root / f"artifacts/{versions[0].manifest.artifact.key}/tokenizer.json"
    ),
}


@pytest.mark.parametrize(
    ("place", "spoil"),
    [
        *((place, flip_a_byte) for place in PLACES),
        ("production's tokenizer", os.remove),
        ("production's manifest", os.remove),
    ],
)
def test_every_view_shows_damage_and_goes_on_showing_the_rest(three, cli, store, place, spoil):
    path = PLACES[place](Path(store.url), three)
    spoil(path)
    name, client = str(path.relative_to(store.url)), TestClient(create_app(store), "http://localhost")
    result = cli("status", "--json")
    [problem] = result.json["domains"][0]["problems"]
    assert (result.status, problem["kind"], name in problem["message"]) == (4, "damaged", True)
    assert 'kind="damaged"} 1.0' in client.get("/metrics").text
    assert client.get("/api/status").json() == result.json
    assert all(name in client.get(page).text for page in ("/", "/domains/notes"))
    lengths = {kind: len(client.get(f"/api/domains/notes/{kind}").json()) for kind in ("versions", "runs", "history")}
    assert lengths == {
        "versions": 3 - ("manifest" in place),
        "runs": 3 - ("run" in place),
        "history": 4 - ("move" in place),
    }
    [listed] = client.get("/api/domains").json()
    if place != "the last move":  # which is the only record of the aliases
        assert listed["aliases"]["production"] == 1
        assert 'href="/domains/notes/versions/1"' in client.get("/").text
    if spoil is flip_a_byte and "tokenizer" not in place:
        command = "list" if "manifest" in place else "runs" if "run" in place else "history"
        assert name in cli(command, "notes").out
        assert name in cli(command, "notes", "--json").err


def test_on_a_full_disk_status_says_so_and_gc_makes_room(three, direct, cli, store, monkeypatch):
    Path(store.url, "counts", f"sum-{'0' * 32}.parquet").write_bytes(bytes(2_000_000))  # of an earlier corpus
    capacity, write = sum(map(len, files_in(store.url).values())), backends.write_atomically

    def free():
        return capacity - sum(map(len, files_in(store.url).values()))

    def write_if_it_fits(path, data, **options):
        if path.is_relative_to(store.url) and len(data) > free():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, data, **options)

    monkeypatch.setattr(backends, "write_atomically", write_if_it_fits)
    disk = {"f_frsize": 1, "f_blocks": capacity, "f_files": 0}
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_bavail=free(), **disk))
    assert "No space left" in cli("train", "notes", "data", "--direct").err
    result = cli("status", "--json")
    assert (result.status, [problem["kind"] for problem in result.json["domains"][0]["problems"]]) == (4, ["full"])
    assert cli("gc", "--delete", "--json").json["bytes"] >= 2_000_000
    assert (cli("status").status, cli("verify").status, direct().warnings) == (0, 0, ())
