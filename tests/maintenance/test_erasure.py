"""After erasure, a name is in no file of the store, and every version still works."""

import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from support import files_in, prose, write_jsonl

import tokenloom

NAME = "Quixotia"
SOURCE = {"path": "data", "on_error": "skip"}
RECIPE = {"vocab_size": 500, "min_documents": 2}


def holders(store):
    def content(path):
        return repr(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()

    files = (path for path in store.rglob("*") if path.is_file())
    return sorted({path.relative_to(store).parent.parts[-1] for path in files if NAME.encode() in content(path)})


@pytest.fixture
def forgotten(direct, tmp_path):
    """v1 was trained on a file with the name, in a document and in a bad record; v2 after that file had gone."""
    for number in range(100):
        write_jsonl(tmp_path / f"data/{number:03}.jsonl", prose(4, seed=number))
    with (tmp_path / "data/050.jsonl").open("a") as file:
        file.write(json.dumps({"text": f"Patient {NAME} has gout."}) + f"\nbroken {NAME}\n")
    with (tmp_path / "data/049.jsonl").open("a") as file:
        file.write("broken too\n")
    direct(sources=[SOURCE], tokenizer=RECIPE)
    (tmp_path / "data/050.jsonl").unlink()
    direct(sources=[SOURCE], tokenizer=RECIPE | {"vocab_size": 510})
    assert holders(tmp_path / "store") == ["counts", "rejects", "shards"]
    return tmp_path / "store"


def test_a_name_is_gone_from_every_file_and_no_manifest_changes(forgotten, cli, direct):
    before, kept = files_in(forgotten), list(tokenloom.documents("notes@v2", split="all"))
    listed = cli("gc", "--keep-text", 1, "--json").json
    assert (listed["erased"], files_in(forgotten)) == (["notes@v1"], before)
    assert cli("gc", "--keep-text", 1, "--delete", "--json").json == listed | {"deleted": True}
    assert holders(forgotten) == []
    assert cli("verify").status == 0
    after = files_in(forgotten)
    assert all(after[name] == data for name, data in before.items() if "/versions/" in name)
    assert b"broken too" in b"".join(after.values())
    assert list(tokenloom.documents("notes@v2", split="all")) == kept
    again = direct(sources=[SOURCE], tokenizer=RECIPE | {"vocab_size": 510})
    assert (again.status, again.work.files_read) == ("unchanged", 0)
    assert not [warning for warning in again.warnings if "damaged" in warning]
    assert cli("gc", "--keep-text", 1, "--delete", "--json").json["rewritten"] == []
    cold = tokenloom.run(
        {"domain": "notes", "sources": [SOURCE], "tokenizer": {"vocab_size": 520}}, store="cold", direct=True
    )
    assert direct(sources=[SOURCE], tokenizer={"vocab_size": 520}).digest == cold.digest


def test_an_erased_version_loads_and_what_needs_its_text_says_so(forgotten, cli):
    shown = cli("show", "notes@v1", "--json").json
    cli("gc", "--keep-text", 1, "--delete")
    assert len(tokenloom.Tokenizer.load("notes@v1")) == 500
    assert cli("show", "notes@v1", "--json").json["metrics"] == shown["metrics"]
    for arguments in (("audit", "notes@v1"), ("tokenize", "notes@v1", "out", "--direct")):
        assert cli(*arguments, "--json").json["error"]["code"] == "erased"
    with pytest.raises(tokenloom.InputError, match="was erased"):
        tokenloom.documents("notes@v1")
    assert "was erased" in cli("export", "notes@v1", "out", "--format", "tiktoken").out
    assert cli("evaluate", "notes@v1", "notes@v2", "--on", "data/001.jsonl").status == 0
    assert (cli("gc", "--delete").status, cli("verify").status) == (0, 0)


def test_a_domains_own_retention_is_applied_only_by_gc_delete(forgotten, cli, direct):
    direct(sources=[SOURCE], tokenizer=RECIPE | {"vocab_size": 510}, retention={"keep_text": 1})
    assert "Would erase" in cli("gc").out
    assert holders(forgotten)
    cli("gc", "--delete")
    assert holders(forgotten) == []


def test_a_line_that_left_without_changing_the_tokenizer_is_pointed_out(direct, cli, tmp_path):
    few_merges = {"vocab_size": 270}  # so that one document changes none
    direct([*prose(300), NAME], tokenizer=few_merges)
    assert direct(prose(300), tokenizer=few_merges).status == "unchanged"
    assert "--keep-text 0" in cli("gc", "--keep-text", 1, "--delete").out
    cli("gc", "--keep-text", 0, "--delete")
    assert (holders(tmp_path / "store"), cli("verify").status) == ([], 0)
    assert not [warning for warning in direct(tokenizer=few_merges).warnings if "damaged" in warning]


@pytest.mark.parametrize("pattern", ["domains/notes/runs/*", "corpus/rejects/*", "corpus/receipts/*/*"])
def test_damage_elsewhere_does_not_stop_an_erasure(forgotten, cli, pattern):
    for path in forgotten.glob(pattern):
        path.write_bytes(path.read_bytes()[:-5])
    assert cli("gc", "--keep-text", 1, "--delete").status == 0
    assert holders(forgotten) == []
    assert len(list(tokenloom.documents("notes@v2", split="all"))) == 396


def test_a_file_that_comes_back_unchanged_is_read_again(direct, cli, s3, tmp_path):
    for number in range(70):
        s3.put(write_jsonl(tmp_path / "f.jsonl", prose(3, seed=number)), f"corpora/returning/{number}.jsonl")
    first, data = direct(sources=["s3://corpora/returning"]), s3.cat("corpora/returning/5.jsonl")
    s3.rm("corpora/returning/5.jsonl")
    direct(sources=["s3://corpora/returning"], tokenizer={"vocab_size": 500})
    cli("gc", "--keep-text", 1, "--delete")
    s3.pipe("corpora/returning/5.jsonl", data)
    again = direct(sources=["s3://corpora/returning"])
    assert (again.digest, again.work.files_read) == (first.digest, 1)


KILLED = """
import os, sys
from tokenloom.cli import main
from tokenloom.storage.store import Store
from tokenloom.maintenance import gc
for fatal in range(1, 1000):
    if os.fork() == 0:
        calls = 0
        def counted(change):
            def call(*arguments):
                global calls
                change(*arguments)
                calls += not arguments[1].startswith("gc.lock")
                if calls == fatal:
                    os.kill(os.getpid(), 9)
            return call
        Store.put, Store.remove = counted(Store.put), counted(Store.remove)
        os.system(f"cp -r store store-{fatal}")
        os._exit(main(["gc", "--keep-text", "1", "--delete", "--store", f"store-{fatal}"]))
    if os.wait()[1] == 0:
        break
"""


@pytest.mark.slow
def test_gc_can_be_killed_after_any_change(forgotten, cli, tmp_path):
    kept = list(tokenloom.documents("notes@v2"))
    subprocess.run([sys.executable, "-c", KILLED], check=True, capture_output=True)
    copies = list(tmp_path.glob("store-*"))
    assert len(copies) > 10
    for copy in copies:
        assert cli("verify", "--store", copy).status == 0
        assert list(tokenloom.documents("notes@v2", store=copy)) == kept
        assert cli("gc", "--delete", "--store", copy).status == 0
        assert holders(copy) == []
        shutil.rmtree(copy)
