"""Stores that each release wrote with its own code, which is taken from the repository's history."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from prefect_api import rest
from support import ROOT, is_within, prose, write_jsonl

import tokenloom
from tokenloom.pipeline import domains
from tokenloom.storage.store import Store

RELEASES = {"0.1": "d9d7338", "0.2": "882149d", "0.3": "361855a"}
DOMAIN = {
    "sources": [{"path": "data", "weight": 2}],
    "clean": {"min_chars": 3},
    "tokenizer": {"vocab_size": 90_000, "special_tokens": ["<|user|>"]},
    "gates": {"max_unk_rate": 0},
    "schedule": {"cron": "0 3 1 1 *"},
}
LOOKUPS = ["list", "list NAME", "show NAME@v1", "show NAME@v2", "runs NAME", "history NAME"]
RUNS_COMMANDS = """
import contextlib, io, json, sys
sys.path.insert(0, sys.argv[1])
from tokenloom.cli import main
assert main.__code__.co_filename.startswith(sys.argv[1])
printed = {}
for command in sys.argv[2:]:
    with contextlib.redirect_stdout(io.StringIO()) as out:
        main([*command.split(), "--json"])
    printed[command] = json.loads(out.getvalue())
print(json.dumps(printed))
"""


def run_release(commit, folder, commands):
    """Returns what each command printed."""
    archive = subprocess.run(["git", "archive", commit, "src", "flows", "tasks"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no history")
    (folder / "src").mkdir(parents=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    for name in ("flows", "tasks"):
        (folder / name).rename(folder / "src/tokenloom" / name)
    program = [sys.executable, "-c", RUNS_COMMANDS, folder / "src", *commands]
    unoptimised = os.environ | {"NUMBA_OPT": "0"}  # each release compiles its kernels, for a few kilobytes of text
    return json.loads(subprocess.check_output(program, env=unoptimised))


@pytest.mark.parametrize("release", RELEASES)
def test_a_store_opens_whole_and_its_deployed_domain_runs(prefect_server, cli, tmp_path, release):
    from tokenloom.flows.retrain import retrain

    rest.post(f"{prefect_server}/work_pools/", json={"name": "idle", "type": "process"})
    name, texts = f"from-{RELEASES[release]}", prose(300)
    write_jsonl("data/a.jsonl", texts)
    Path("domain.yaml").write_text(json.dumps({"domain": name, **DOMAIN}))
    lookups = [lookup.replace("NAME", name) for lookup in LOOKUPS]
    history = [
        f"train {name} data --vocab-size 400",
        "run domain.yaml",
        f"train {name} nowhere",
        f"promote {name}@v2 --breaking",
        "deploy domain.yaml --pool idle",
    ]
    printed = run_release(RELEASES[release], tmp_path / "release", [*history, *lookups])
    assert printed[f"show {name}@v2"]["warnings"]

    assert cli("verify").status == 0
    for lookup in lookups:
        today = cli(*lookup.split(), "--json").json
        assert is_within(printed[lookup], today), lookup
        assert cli(*lookup.split()).status == 0
    assert cli("show", f"{name}@v2", "--json").json["recipe"] == printed[f"show {name}@v2"]["recipe"]
    assert len(tokenloom.load(f"{name}@v1")) == 400
    assert sorted(tokenloom.documents(f"{name}@v1", split="all")) == sorted(texts)
    assert cli("status", "--json").json["domains"][0]["next_run"]

    deployed, from_file = domains.load(Store.at(), name, None), domains.resolve_file("domain.yaml")
    assert deployed.spec.model_dump(exclude_unset=True) == from_file.spec.model_dump(exclude_unset=True)
    assert retrain(name)["digest"] == tokenloom.run("domain.yaml", store="fresh", direct=True).digest
    assert (cli("gc", "--delete").status, cli("verify").status) == (0, 0)


def test_new_defaults_alone_do_not_look_like_a_corpus_that_shrank(cli, tmp_path):
    menu = "<nav>" + "<a href='/shop'>Shop</a>" * 50 + "</nav>"
    write_jsonl("data/train.jsonl", prose(300))
    write_jsonl("data/test.jsonl", prose(300, seed=1))
    for number, text in enumerate(prose(100, seed=2)):
        Path(f"data/{number}.html").write_text(f"<html>{menu}<p>{text}")
    [before] = run_release(RELEASES["0.3"], tmp_path / "release", ["train notes data --direct"]).values()

    def guard():
        result = cli("train", "notes", "data", "--direct", "--json").json
        assert result["corpus"]["bytes"] < before["corpus"]["bytes"] / 2
        return next(gate["status"] for gate in result["gates"]["results"] if gate["name"] == "max_shrink")

    assert guard() == "passed"
    for page in Path("data").glob("*.html"):
        page.unlink()
    assert guard() == "failed"
