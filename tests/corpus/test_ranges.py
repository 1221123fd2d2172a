"""A file that is read in ranges of bytes gives what it gives when it is read whole."""

import json
import random

import pyarrow.parquet as pq
import pytest
from support import prose

import tokenloom


def lines_of(kind, seed):
    chance = random.Random(seed)
    lines = []
    for number, text in enumerate(prose(300, seed=seed)):
        text = chance.choice([text, text, f"\ufeff{text}", f"{text} 中文" * 60, ""])
        record = {"id": number, "text": text, **({"lang": "a"} if number < 5 else {})}
        line = (json.dumps(record, ensure_ascii=False) if kind == "jsonl" else text).encode()
        line = chance.choice([line] * 20 + [b"", b"\xff broken"]) if number > 5 else line
        lines.append(line + chance.choice([b"\n"] * 8 + [b"\r\n", b"\r"]))
    return b"\xef\xbb\xbf" + b"".join(lines).rstrip()


def read(folder, source, shard_mb):
    store = folder / f"store-{shard_mb}"
    domain = {"domain": "notes", "sources": [source], "execution": {"shard_mb": shard_mb}}
    result = tokenloom.run(domain, store=store, vocab_size=300, direct=True)
    rows = sorted(
        (row["line"], row["text"], row["group"] or "") for row in pq.read_table(store / "corpus/shards").to_pylist()
    )
    rejects = sorted(line for path in store.glob("corpus/rejects/*") for line in path.read_text().splitlines())
    corpus = result.corpus.model_dump(exclude={"rejects"})
    return len(list(store.glob("corpus/receipts/*/*"))), (corpus, rows, rejects)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["jsonl", "txt"])
def test_ranges_give_the_same_documents_lines_and_rejects(tmp_path, kind, seed):
    (path := tmp_path / f"large.{kind}").write_bytes(lines_of(kind, seed))
    source = {"path": str(path), "on_error": "skip", "split": "line", "group_by": "lang" if kind == "jsonl" else None}
    (one, whole), (many, split) = (read(tmp_path, source, shard_mb) for shard_mb in (32, 0.005))
    assert (one, many > 20) == (1, True)
    assert split == whole


def test_an_error_far_down_a_file_in_a_bucket_has_its_true_line(s3, tmp_path):
    s3.pipe(
        "corpora/large.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in prose(900)).encode() + b"broken\n"
    )
    with pytest.raises(tokenloom.InputError, match="line 901: not valid JSON"):
        read(tmp_path, "s3://corpora/large.jsonl", 0.01)


def test_a_file_whose_field_is_a_guess_is_read_whole(tmp_path):
    (path := tmp_path / "large.jsonl").write_text("".join(json.dumps({"body": text}) + "\n" for text in prose(300)))
    assert read(tmp_path, str(path), 0.005)[0] == 1
    assert read(tmp_path, {"path": str(path), "text": "body"}, 0.004)[0] > 1


@pytest.mark.parametrize("text", [(), "text"])
def test_the_first_range_takes_the_field_of_the_whole_file(tmp_path, text):
    records = [{"body" if number < 100 else "text": text} for number, text in enumerate(prose(300))]
    (path := tmp_path / "large.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    (_, whole), (many, split) = (
        read(tmp_path, {"path": str(path), "text": text}, megabytes) for megabytes in (32, 0.002)
    )
    assert many > 5
    assert split == whole
    assert split[0]["dropped"]["missing_field"] == 100
