"""Lookups, promotion and upkeep, on copies of one store that real runs made."""

import json
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import bundle_of, files_in, flip_a_byte, is_within, prose, write_jsonl
from transformers import AutoTokenizer, PreTrainedTokenizerFast

import tokenloom
from tokenloom.errors import RefusedError
from tokenloom.registry import aliases, promotion, versions
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.verdicts import Verdict
from tokenloom.storage.store import Store


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """v1 is production, v2 only appends to it, and v3 breaks both."""
    folder = tmp_path_factory.mktemp("original")
    write_jsonl(folder / "data/a.jsonl", prose(400))
    for recipe in ({"vocab_size": 400}, {"vocab_size": 500}, {"vocab_size": 900, "pre_tokenizer": "gpt2"}):
        domain = {"domain": "notes", "sources": folder / "data", "tokenizer": recipe}
        tokenloom.run(domain, store=folder / "store", direct=True)
    return folder / "store"


@pytest.fixture(autouse=True)
def root(original, store):
    return Path(shutil.copytree(original, store.url))


def test_references_resolve(cli, store):
    registry = tokenloom.Registry(store.url)
    assert [(version.ref, version.aliases) for version in registry.versions("notes")] == [
        ("notes@v1", ["production"]),
        ("notes@v2", []),
        ("notes@v3", ["latest", "staging"]),
    ]
    references = ("notes", "notes@v2", "notes@staging", "notes@latest")
    assert [registry.resolve(reference).version for reference in references] == [1, 2, 3, 3]
    assert cli("list", "--json").json == [
        {"name": "notes", "versions": 3, "aliases": {"latest": 3, "staging": 3, "production": 1}}
    ]
    shown = cli("show", "notes@v2", "--json").json
    verdict = shown.pop("verdict")
    assert (verdict["against"], verdict["recommendation"]) == ("notes@v1", shown.pop("recommendation"))
    assert shown.pop("problems") == []
    assert shown == cli("list", "notes", "--json").json[1] == registry.resolve("notes@v2").to_dict()


def test_every_way_to_load_gives_the_same_ids(cli, store, tmp_path):
    text, wrapped = prose(1)[0], tokenloom.load("notes@v2")
    assert isinstance(wrapped, PreTrainedTokenizerFast)
    assert cli("pull", "notes@v2", "out").status == 0
    expected = AutoTokenizer.from_pretrained(tmp_path / "out").encode(text)
    assert wrapped.encode(text) == cli("encode", "notes@v2", text, "--json").json["ids"] == expected
    assert tokenloom.Tokenizer.load("notes@v2", store=store.url).encode(text) == expected


@pytest.mark.parametrize(
    "arguments", ["list", "list notes", "runs notes", "history notes", "show notes@v3", "diff notes notes@v3", "gc"]
)
def test_reports_are_readable_and_have_json(cli, arguments):
    plain = cli(*arguments.split())
    assert (plain.status, plain.err, "{" in plain.out, len(plain.out) > 20) == (0, "", False, True)
    assert cli(*arguments.split(), "--json").json


def test_a_lookup_imports_neither_prefect_nor_numba(store):
    script = f"import sys, tokenloom; tokenloom.Tokenizer.load('notes', store={store.url!r}); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert loaded & {"prefect", "numba", "transformers", "tokenizers"} == {"tokenizers"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("show note", "Did you mean 'notes'"),
        ("encode gpt2 text", "org/name"),
        ("show notes@v9", "latest (v3)"),
        ("show notes@canary", "no notes@canary"),
        ("show ../x", "no such file or folder"),
        ("runs ../x", "cannot name a domain"),
        ("runs ../x", "cannot name a domain"),
        ("promote notes@v2 --alias ../x", "cannot name"),
        ("promote notes@v2 --alias latest", "reserved"),
        ("promote notes@v2 --alias v7", "reserved"),
        ("promote notes@v3", "--breaking"),
        ("rollback notes", "no earlier version"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(cli, root, arguments, message):
    before, result = files_in(root), cli(*arguments.split(), "--json")
    assert (result.status, message in result.json["error"]["message"], files_in(root)) == (2, True, before)


def test_promotion_and_rollback_leave_a_history(cli, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_USER", "release-bot")
    assert "100 new embedding rows" in cli("promote", "notes@v2", "--reason", "resized \x1b[2J[b]").out
    assert cli("promote", "notes@v3", "--breaking", "--json").json["compatibility"] == "breaking"
    assert cli("promote", "notes@v3", "--alias", "canary").status == 0
    assert [cli("rollback", "notes", "--json").json.get("version") for _ in range(3)] == [2, 1, None]
    moves = [move for move in cli("history", "notes", "--json").json if move["alias"] == "production"]
    assert [(move["kind"], move["version"]) for move in moves] == [
        ("run", 1),
        ("promote", 2),
        ("promote", 3),
        ("rollback", 2),
        ("rollback", 1),
    ]
    assert moves[1]["by"] == "release-bot"
    assert r"resized \x1b[2J[b]" in cli("history", "notes").out
    assert cli("show", "notes@canary", "--json").json["version"] == 3


def test_a_promotion_is_refused_if_production_moved_after_the_comparison(store, monkeypatch):
    compare = promotion._compare

    def compare_then_lose_the_race(*arguments):
        aliases.move(store, "notes", "production", 3, kind="promote", reason="", allowed=lambda _: True)
        return compare(*arguments)

    monkeypatch.setattr(promotion, "_compare", compare_then_lose_the_race)
    with pytest.raises(RefusedError, match="Someone else"):
        promotion.promote(store, "notes@v2", "production", breaking=False, reason="")
    against_first = Verdict(outcome="better", summary="", basis="", recommendation={"action": "promote", "reason": ""})
    assert list(promotion.advance(store, versions.read(store, "notes", 2), "always", 1, against_first)) == []


def test_diff_says_what_changed(cli):
    found = cli("diff", "notes@v1", "notes@v2", "--json").json
    assert (found["compatibility"], found["added"], found["recipe"]) == (
        "append-only",
        100,
        {"vocab_size": {"old": 400, "new": 500}},
    )
    assert found["metrics"]["tokens"]["new"] < found["metrics"]["tokens"]["old"]


def test_one_changed_byte_in_an_artifact_is_caught(cli, root, store):
    tokenloom.Tokenizer.load("notes")  # so that the cache has a sound copy
    name = f"artifacts/{versions.read(store, 'notes', 1).artifact.key}/tokenizer.json"
    flip_a_byte(root / name)
    with pytest.raises(tokenloom.DamageError):
        tokenloom.load("notes")
    assert cli("pull", "notes", "out", "--json").json["error"]["code"] == "damage"
    result = cli("verify", "--json")
    assert (result.status, result.json["damaged"]) == (3, [name])


def test_verify_finds_a_changed_byte_in_any_file_and_any_file_that_is_missed(cli, root):
    assert cli("verify").status == 0
    for name, data in files_in(root).items():
        if name != "format.json":
            flip_a_byte(root / name)
            assert cli("verify", "--json").json["damaged"] == [name]
            (root / name).unlink()
            if name.startswith(("artifacts", "corpus", "domains/notes/versions")) and "/index/" not in name:
                assert cli("verify", "--json").json["damaged"] == [name]
            (root / name).write_bytes(data)


def test_a_pinned_version_loads_from_the_cache_when_the_store_is_gone(root, store):
    expected = tokenloom.Tokenizer.load("notes", store=store.url).get_vocab()
    shutil.rmtree(root)
    assert tokenloom.Tokenizer.load("notes@v1", store=store.url).get_vocab() == expected
    with pytest.raises(tokenloom.InputError):  # an alias may have moved since
        tokenloom.Tokenizer.load("notes", store=store.url)


def test_a_newer_format_is_refused(cli, root):
    (root / "format.json").write_text('{"format": 2}')
    for arguments in ("list", "show notes", "verify", "gc", "train notes store/format.json"):
        result = cli(*arguments.split())
        assert (result.status, "Upgrade Tokenloom" in result.err) == (2, True)


def test_a_store_of_format_1_still_opens(cli, tmp_path):
    """The fixture is never made again: it stands for what users have."""
    zipfile.ZipFile(Path(__file__).with_name("format-1.zip")).extractall(tmp_path / "old")
    expected, options = json.loads((tmp_path / "old/expected.json").read_text()), ["--store", "old/store", "--json"]
    assert cli("verify", *options).json["ok"]
    for arguments, output in expected.items():
        assert is_within(output, cli(*arguments.split(), *options).json), arguments


def test_gc_removes_only_what_nothing_needs(cli, direct, root, store, tmp_path):
    recipe = {"vocab_size": 400, "min_frequency": 2}
    write_jsonl(tmp_path / "data/a.jsonl", prose(200, seed=2))
    direct(tokenizer=recipe)
    for name in ("b", "c"):  # copies: new shards, and the same tokenizer
        (tmp_path / "data/b.jsonl").unlink(missing_ok=True)
        write_jsonl(tmp_path / f"data/{name}.jsonl", prose(100, seed=2))
        assert direct(tokenizer=recipe).status == "unchanged"
    theirs = [write_jsonl(root / name, ["mine"]) for name in ("results/paper.json", "artifacts/run1/model.bin")]
    before, found = files_in(root), cli("gc", "--json").json
    assert files_in(root) == before
    assert sum(name.startswith("corpus/shards") for name in found["files"]) == 1

    running = RunJournal(store, "other", None)
    running.start()
    assert (cli("gc", "--delete").status, before.keys() <= files_in(root).keys()) == (2, True)
    running.finish(status="failed")

    assert cli("gc", "--delete", "--json").json["files"] == found["files"]
    assert before.keys() - files_in(root).keys() == set(found["files"])
    assert (cli("verify").status, all(Path(path).exists() for path in theirs)) == (0, True)
    assert [len(tokenloom.Tokenizer.load(f"notes@v{number}")) for number in (1, 2, 3, 4)] == [400, 500, 900, 400]
    assert direct(tokenizer={"vocab_size": 450}).to_dict()["work"] == {
        "files_read": 0,
        "bytes_read": 0,
        "shards_counted": 0,
        "shards_reused": 1,
    }


RACE = """
import multiprocessing, sys
import s3fs  # once, for all the racers
from tokenloom.registry import promotion, versions
from tokenloom.storage.store import Store
def race(me):
    store = Store.at(sys.argv[1])
    template = versions.read(store, "notes", 1)
    start.wait()
    claimed = []
    for turn in range(3):
        # Told apart by a digest that nothing here reads.
        files = {**template.artifact.files, "tokenizer.json": f"{me}{turn}"}
        artifact = template.artifact.model_copy(update={"files": files})
        mine = lambda number: template.model_copy(update={"version": number, "artifact": artifact})
        claimed.append(versions.register(store, "notes", artifact, mine).version)
        promotion.promote(store, f"notes@v{turn + 1}", f"team-{me}", breaking=False, reason=str(me))
    return claimed
forking = multiprocessing.get_context("fork")
start = forking.Barrier(8, timeout=120)
with forking.Pool(8) as pool:
    print(*sum(pool.map(race, range(8), chunksize=1), []))
"""


@pytest.mark.parametrize("place", ["disk", "s3"])
@pytest.mark.slow
def test_eight_processes_get_gapless_versions_and_lose_no_move(request, root, store, place):
    if place == "s3":
        request.getfixturevalue("s3").put(f"{root}/", "tokenloom/race/", recursive=True)
        store = Store.at("s3://tokenloom/race")
    earlier = len(tokenloom.Registry(store.url).history("notes"))
    claimed = map(int, subprocess.check_output([sys.executable, "-c", RACE, store.url]).split())
    assert sorted(claimed) == versions.numbers(store, "notes")[3:] == list(range(4, 28))
    assert [move.number for move in tokenloom.Registry(store.url).history("notes")] == list(range(1, earlier + 25))
    assert aliases.state(store, "notes").aliases == {"production": 1, "staging": 3} | {
        f"team-{number}": 3 for number in range(8)
    }


def test_production_can_leave_a_damaged_version_with_breaking(cli, root, store):
    flip_a_byte(root / f"artifacts/{versions.read(store, 'notes', 1).artifact.key}/tokenizer.json")
    assert "v1 is damaged" in cli("promote", "notes@v2").err
    assert cli("promote", "notes@v2", "--breaking").status == 0
    assert len(tokenloom.load("notes")) == 500


def test_ctrl_c_is_reported_as_an_interruption(cli, monkeypatch):
    monkeypatch.setattr(aliases, "state", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    result = cli("show", "notes", "--json")
    assert (result.status, result.json["error"]["code"]) == (130, "interrupted")


def test_a_store_inside_a_source_is_never_read_as_text(cli, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", texts := prose(30))
    assert cli("inspect", ".", "--json").json["read"] == 30
    assert tokenloom.evaluate("notes", on=".")["notes"].documents == 30
    from_files, from_texts = tokenloom.train(files=".", vocab_size=300), tokenloom.train(texts=texts, vocab_size=300)
    assert bundle_of(from_files).files == bundle_of(from_texts).files
