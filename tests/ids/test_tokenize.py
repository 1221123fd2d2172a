"""tokenize, judged by transformers' ids and by other people's readers."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import TOKENLOOM, files_in, flip_a_byte, prose, train, write_jsonl

import tokenloom
from tokenloom.encoding.encoder import Encoder
from tokenloom.ids import formats
from tokenloom.ids import job as jobs

TEXTS = [*prose(300), "a <|endoftext|> b [SEP] c", "Zoë's हिन्दी COVID-19 🙂\n  x", "A" * 30_000]
SMALL_SHARDS = {"shard_mb": 0.01}


def expected(split, reference="notes@v1", texts=None, eos=True):
    tokenizer = tokenloom.load(reference)
    texts = texts or list(tokenloom.documents(reference, split=split))
    rows = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    start = [token for token in tokenizer("")["input_ids"][:1] if token == tokenizer.bos_token_id]
    return [[*start, *ids, tokenizer.eos_token_id] if eos else [*start, *ids] for ids in rows]


def rows_in(folder):
    return pq.read_table(folder)["input_ids"].to_pylist()


@pytest.mark.parametrize(
    "recipe",
    [
        {"add_tokens": ["COVID-19", "barakuda"]},
        {"pre_tokenizer": "cl100k", "add_prefix_space": True},
        {"pre_tokenizer": "o200k", "lowercase": True},
        {"pre_tokenizer": "whitespace"},
        *({"algorithm": algorithm} for algorithm in ("superword", "wordpiece", "unigram", "char")),
    ],
    ids=str,
)
def test_every_kind_gives_the_ids_of_transformers(direct, recipe):
    direct(TEXTS[:-1], tokenizer={"vocab_size": 600, **recipe}, execution=SMALL_SHARDS)
    result = tokenloom.tokenize("notes@v1", "out", direct=True)
    for split in ("train", "held_out"):
        assert rows_in(f"out/{split}") == (rows := expected(split))
        assert (result.splits[split].documents, result.splits[split].tokens) == (len(rows), sum(map(len, rows)))
    assert result.dtype == ("uint8" if recipe.get("algorithm") == "char" else "uint16")


@pytest.mark.slow
def test_parquet_loads_in_datasets_and_a_special_token_in_the_text_stays_text(direct, cli, tmp_path):
    import datasets

    direct(TEXTS)
    assert cli("tokenize", "notes", "out", "--direct").status == 0
    files = {split: f"out/{split}/*.parquet" for split in ("train", "held_out")}
    loaded = datasets.load_dataset("parquet", data_files=files, cache_dir=str(tmp_path / "datasets"))
    rows = [ids for split in files for ids in loaded[split]["input_ids"]]
    assert sorted(tokenloom.load("notes").decode(ids[:-1]) for ids in rows) == sorted(TEXTS)
    assert [ids.count(2) for ids in rows] == [1] * len(TEXTS)


@pytest.mark.parametrize("size", [600, 70_000])
def test_megatron_reads_its_files_and_the_flat_one_has_the_same_ids(direct, missing, tmp_path, size):
    if not (megatron := os.environ.get("TOKENLOOM_MEGATRON")):
        missing("TOKENLOOM_MEGATRON is not set")
    direct(TEXTS, execution=SMALL_SHARDS)
    name, options = "notes", {"direct": True}
    if size > 2**16:
        name, options = "./large", {"direct": True, "on": "data"}
        train(
            vocab_size=size,
            add_tokens=[f"w{chr(0x4E00 + number % 300)}{chr(0x4E00 + number // 300)}" for number in range(4_400)],
        ).save(name)
    rows = expected("train", name, TEXTS if "on" in options else None)
    tokenloom.tokenize(name, "megatron", output_format="megatron", **options)
    flat = tokenloom.tokenize(name, "flat", output_format="bin", **options)
    assert flat.dtype == ("uint16" if size == 600 else "uint32")
    assert np.fromfile("flat/train.bin", flat.dtype).tolist() == [at for ids in rows for at in ids]
    # Its packages' own imports need a GPU's libraries, and its reader does not.
    script = f"""
import json, sys, types
for name in ("megatron", "megatron.core", "megatron.core.datasets"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [{megatron!r} + "/" + name.replace(".", "/")]
sys.modules["megatron.core.utils"] = types.SimpleNamespace(log_single_rank=lambda *_: None)
from megatron.core.datasets.indexed_dataset import IndexedDataset
data = IndexedDataset("megatron/train")
print(json.dumps([[data[at].tolist() for at in range(len(data))], data.document_indices.tolist()]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [rows, list(range(len(rows) + 1))]


def test_other_sources_are_cleaned_by_the_versions_rules_and_keep_their_order(direct, cli, tmp_path):
    direct(TEXTS, clean={"redact": ["email"]})
    (tmp_path / "a.csv").write_text("id,body\n1,zebra first\n2,\n3,zebra first\n")
    (tmp_path / "b.csv").write_text("id,body\n4,mail ann@example.org\n")
    result = cli(
        "tokenize", "notes", "out", "--on", "a.csv", "b.csv", "--text", "body", "--no-eos", "--direct", "--json"
    ).json
    first, second, third = map(tokenloom.load("notes").decode, rows_in("out/train"))
    assert (first, second, "ann@" in third) == ("zebra first", "zebra first", False)
    assert (result["corpus"]["read"], result["corpus"]["dropped"]) == (4, {"empty": 1})
    assert sorted(os.listdir("out")) == ["tokenize.json", "train"]


@pytest.fixture
def large_file(cli, tmp_path, monkeypatch):
    """Returns the texts of large.jsonl, which falls into many parts. The tokenizer is ./folder."""
    monkeypatch.setattr(jobs, "_UNIT_BYTES", 5000)
    train(vocab_size=400).save("folder")
    write_jsonl(tmp_path / "large.jsonl", texts := prose(900))
    return texts


@pytest.mark.parametrize("name", ["large.jsonl", "large.txt"])
def test_one_large_file_is_shared_among_workers_and_keeps_its_order(large_file, tmp_path, name):
    (tmp_path / "large.txt").write_text("\r\n".join(large_file))
    result = tokenloom.tokenize("./folder", "out", on=name, direct=True)
    assert result.encoded == math.ceil(os.path.getsize(name) / 5000) > 10
    assert rows_in("out/train") == expected("train", "./folder", large_file)


def test_a_bad_record_in_a_late_part_has_its_true_line_even_when_earlier_parts_are_reused(large_file, tmp_path):
    with open("large.jsonl", "a") as file:
        file.write("broken\n")
    for _ in range(2):
        with pytest.raises(tokenloom.InputError, match="line 901: not valid JSON"):
            tokenloom.tokenize("./folder", "out", on="large.jsonl", direct=True)
        assert (tmp_path / "out/.tokenize/train/part-00000.json").exists()


def test_a_file_that_is_replaced_between_its_parts_gives_no_result(large_file, tmp_path, monkeypatch):
    write = formats.write

    def replacing(job, unit, batches):
        if unit.name == "train/part-00002":
            write_jsonl(tmp_path / "next.jsonl", large_file[::-1])
            os.replace("next.jsonl", "large.jsonl")
        return write(job, unit, batches)

    monkeypatch.setattr(formats, "write", replacing)
    with pytest.raises(tokenloom.InputError, match="changed while it was read"):
        tokenloom.tokenize("./folder", "out", on="large.jsonl", direct=True)
    assert not (tmp_path / "out/tokenize.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "megatron"])
def test_an_interrupted_run_goes_on_and_gives_the_same_files(direct, tmp_path, monkeypatch, kind):
    direct(prose(3000), execution=SMALL_SHARDS)
    whole = tokenloom.tokenize("notes", "whole", output_format=kind, direct=True)
    write = formats.write

    def failing(job, unit, batches):
        if unit.name == "train/part-00002":
            raise KeyboardInterrupt
        return write(job, unit, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(formats, "write", failing)
        tokenloom.tokenize("notes", "out", output_format=kind, direct=True)
    assert not (tmp_path / "out/tokenize.json").exists()
    (begun,) = tmp_path.glob("out/train/part-00001.parquet" if kind == "parquet" else "out/.tokenize/train-*.bin")
    data = begun.read_bytes()
    begun.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    resumed = tokenloom.tokenize("notes", "out", output_format=kind, direct=True)
    assert 0 < resumed.reused < whole.encoded - 1
    assert files_in(tmp_path / "out") == files_in(tmp_path / "whole")
    assert tokenloom.tokenize("notes", "out", output_format=kind, direct=True).encoded == 0


@pytest.mark.parametrize("kind", ["parquet", "bin"])
def test_a_finished_file_that_was_damaged_is_written_again(direct, tmp_path, kind):
    direct(TEXTS)
    first = tokenloom.tokenize("notes", "out", output_format=kind, direct=True)
    before = files_in(tmp_path / "out")
    flip_a_byte(tmp_path / "out" / max(first.files))
    assert tokenloom.tokenize("notes", "out", output_format=kind, direct=True).reused == 0
    assert files_in(tmp_path / "out") == before


def test_parts_that_are_too_large_for_memory_give_the_same_file(direct, tmp_path, monkeypatch):
    direct(prose(3000), execution=SMALL_SHARDS)
    tokenloom.tokenize("notes", "held", output_format="megatron", direct=True)
    monkeypatch.setattr(formats, "_MOST_HELD_BYTES", 1000)
    tokenloom.tokenize("notes", "spilled", output_format="megatron", direct=True)
    assert files_in(tmp_path / "spilled") == files_in(tmp_path / "held")


@pytest.mark.slow
def test_a_killed_process_leaves_nothing_that_spoils_the_next_run(direct, tmp_path):
    direct(prose(3000), execution={"shard_mb": 0.004})
    tokenloom.tokenize("notes", "whole", output_format="bin", direct=True)
    process = subprocess.Popen([*TOKENLOOM, "tokenize", "notes", "out", "--output-format", "bin", "--direct"])
    while process.poll() is None and not (tmp_path / "out/.tokenize/train/part-00000.json").exists():
        time.sleep(0.002)
    process.kill()
    process.wait()
    assert tokenloom.tokenize("notes", "out", output_format="bin", direct=True).reused
    assert files_in(tmp_path / "out") == files_in(tmp_path / "whole")


def test_an_earlier_result_is_replaced_whole_and_foreign_files_are_not(direct, cli, tmp_path):
    direct(TEXTS, execution=SMALL_SHARDS)
    tokenloom.tokenize("notes", "out", direct=True)
    tokenloom.tokenize("notes", "out", output_format="bin", direct=True)
    assert sorted(files_in(tmp_path / "out")) == ["held_out.bin", "tokenize.json", "train.bin"]
    before = files_in(tmp_path / "out")
    assert cli("tokenize", "notes", "out", "--on", "data", "--text", "txet", "--direct").status == 2
    assert files_in(tmp_path / "out") == before
    for name in ("one/train.bin", "two/train/mine.parquet", "three/tokenize.json", "out/train.idx"):
        write_jsonl(tmp_path / name, ["mine"])
        refused = cli("tokenize", "notes", name.partition("/")[0], "--direct")
        assert (refused.status, "did not write" in refused.err, (tmp_path / name).exists()) == (2, True, True)


def test_sources_may_lie_in_the_output_folder(direct):
    direct(TEXTS)
    for _ in range(2):
        assert tokenloom.tokenize("notes", "data", on="data", direct=True).splits["train"].documents == len(TEXTS)


def test_wrong_ids_stop_the_run(direct, cli, tmp_path, monkeypatch):
    direct(TEXTS)
    encode = Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts: encode(self, texts[::-1]))
    assert cli("tokenize", "notes", "out", "--direct", "--json").json["error"]["code"] == "check_failed"
    assert not list((tmp_path / "out").rglob("*.parquet"))


def test_a_tokenizer_without_a_corpus_needs_sources(cli):
    train(vocab_size=400).save("folder")
    assert "--on" in cli("tokenize", "./folder", "out").err


def test_the_flow_writes_to_a_bucket_from_a_dask_cluster(direct, prefect_server, s3, tmp_path):
    from distributed import LocalCluster

    direct(TEXTS, execution=SMALL_SHARDS)
    tokenloom.tokenize("notes", "local", output_format="megatron", direct=True)
    s3.makedirs("token-ids", exist_ok=True)
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        tokenloom.tokenize("notes", "s3://token-ids/notes", output_format="megatron", dask=cluster.scheduler_address)
    s3.invalidate_cache()
    assert {name.removeprefix("token-ids/notes/"): s3.cat(name) for name in s3.find("token-ids")} == files_in(
        tmp_path / "local"
    )


@pytest.mark.parametrize("output_format", ["parquet", "bin"])
def test_bos_and_parsed_special_tokens_give_the_ids_of_a_plain_call(direct, cli, output_format):
    direct(TEXTS[:-1], tokenizer={"vocab_size": 600, "template": {"single": "{bos} $A {eos}"}})
    tokenizer = tokenloom.load("notes")
    chats = [f"{tokenizer.bos_token}Who?{tokenizer.eos_token} {tokenizer.pad_token}Me.", "No mark here."]
    command = ["tokenize", "notes", "out", "--on", write_jsonl("chats.jsonl", chats), "--direct", "--json"]
    without = cli(*command, "--output-format", output_format, "--no-bos").json
    assert (without["warning_kinds"], without["bos_token_id"]) == (["special_tokens_as_text"], None)
    assert "1 document," in without["warnings"][0]

    result = cli(*command, "--output-format", output_format, "--parse-special").json
    assert (result["warnings"], result["reused"], result["bos_token_id"]) == ([], 0, tokenizer.bos_token_id)
    rows = tokenizer(chats)["input_ids"]
    if output_format == "bin":
        assert np.fromfile("out/train.bin", result["dtype"]).tolist() == [*rows[0], *rows[1]]
    else:
        assert rows_in("out/train") == rows


def test_bos_is_refused_where_there_is_none(cli):
    train().save("base")
    config = Path("base", "tokenizer_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"bos_token": None}))
    with pytest.raises(tokenloom.InputError, match="no BOS"):
        tokenloom.tokenize("./base", "out", on=write_jsonl("a.jsonl", TEXTS), bos=True, direct=True)
