"""`where`, `sample`, and the warning about a test split."""

import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from formats import as_csv, as_xlsx, written
from support import prose, write_jsonl

import tokenloom
from tokenloom import InputError

COLUMNS = {
    "text": ["eins", "deux", "three", "vier", "none"],
    "lang": ["de", "fr", "en", "DE", None],
    "score": [1, 3, 4.5, 10, 5],
    "day": ["2023-12-31", "2024-01-01", "2024-01-02", "2024-06-01", "2025-01-01"],
}
ROWS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
CELLS = [list(COLUMNS), *(list(row.values()) for row in ROWS)]


def parquet(columns):
    return written(lambda file: pq.write_table(pa.table(columns), file))


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    "a.jsonl": jsonl(ROWS),
    "a.json": json.dumps(ROWS),
    "a.csv": as_csv(CELLS),
    "b.CSV": as_csv([["Report"], [name.upper() for name in COLUMNS], *CELLS[1:]], delimiter=";"),
    "a.xlsx": as_xlsx(CELLS),
    "a.parquet": parquet(COLUMNS | {"day": [date.fromisoformat(day) for day in COLUMNS["day"]]}),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("where", "kept", "dropped"),
    [
        (["lang = de, fr"], "eins deux vier", {"where": 1, "where_field_missing": 1}),
        (["lang!=de"], "deux three", {"where": 2, "where_field_missing": 1}),
        (["score >= 3", "score < 10"], "deux three none", {"where": 2}),
        (["score = 3.0, 10"], "deux vier", {"where": 3}),
        (["day > 2024-01-01", "day <= 2024-06-01"], "three vier", {"where": 3}),
        (["score > 0"], "eins deux three vier none", {}),
    ],
)
def test_a_condition_means_the_same_in_every_format(read, name, where, kept, dropped):
    assert read(name, FILES[name], where=where) == kept.split()
    assert read.preview.stats.dropped == dropped | ({"above_the_header": 1} if name == "b.CSV" else {})


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_fields_may_be_nested_lists_or_times(read, name):
    meta = [{"lang": "de", "tags": ["a", "b"], "ok": True}, {"lang": "a, b", "tags": ["c"], "ok": False}]
    times = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (9, 23)]
    columns = {"text": ["one", "two"], "meta": meta, "at": times}
    records = [
        {"text": text, "meta": meta, "at": at.isoformat()} for text, meta, at in zip(*columns.values(), strict=True)
    ]
    read(name, parquet(columns) if name == "a.parquet" else jsonl(records))
    for where in ("meta.lang = de", "meta.tags = b", "meta.tags != c", "meta.ok = true", "at < 2024-01-01T12:00+01:00"):
        assert read(name, where=where) == ["one"], where
    assert read(name, where='meta.lang = "a, b"') == ["two"]
    assert read(name, where="at <= 2024-01-01") == ["one", "two"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("langs = de", r"no field 'langs'.*Did you mean 'lang'\?"),
        ("lang > 3", "line .: lang is 'de', and the condition 'lang > 3' compares it with a number"),
        ("lang = 3", "compares it with a number"),
        ("score > high", "compares with text"),
        ("lang = de and score > 1", "is several conditions"),
        ("__import__('os')", "is no condition"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_an_error(read, name, where, message):
    with pytest.raises(InputError, match=message):
        read(name, FILES[name], where=where)


def test_a_run_names_an_unknown_field_and_takes_one_that_some_files_lack(direct, tmp_path):
    write_jsonl("data/a.jsonl", prose(100), lang="de")
    (tmp_path / "data/b.txt").write_text("A line.\n")
    with pytest.raises(InputError, match="Did you mean 'lang'"):
        direct(sources=[{"path": "data", "where": "lagn = de"}])
    assert direct(sources=[{"path": "data", "where": "lang = de"}]).corpus.dropped == {"where_field_missing": 1}


def test_parquet_reads_only_the_columns_that_it_needs(read):
    data = bytearray(parquet(COLUMNS))
    data[pq.read_metadata(pa.BufferReader(data)).row_group(0).column(3).dictionary_page_offset] ^= 0xFF
    assert read("a.parquet", bytes(data), where="lang = fr") == ["deux"]
    with pytest.raises(InputError, match="damaged"):
        read("a.parquet", where="day > 2000-01-01")


def test_a_hive_folder_is_a_field(read):
    read("d/lang=de/year=2024/a.txt", "Hallo")
    read("d/lang=en%20GB/year=2024/a.jsonl", jsonl([{"text": "Hello", "n": 1}, {"text": "Bye", "n": 2}]))
    with pytest.raises(InputError):
        read("d/lang=fr/year=2020/a.parquet", b"never opened")
    assert read("d", where="year >= 2024", group_by="lang") == ["Hallo", "Hello", "Bye"]
    assert (list(read.preview.groups), read.preview.stats.dropped) == (["de", "en GB"], {"file_outside_where": 1})
    assert read("d", where=["lang = en GB", "n = 2"]) == ["Bye"]


def test_a_tmx_segments_language_is_a_field(read):
    units = '<tu><tuv xml:lang="en"><seg>Yes</seg></tuv><tuv xml:lang="de"><seg>Ja</seg></tuv></tu>'
    assert read("a.tmx", f"<tmx><body>{units}</body></tmx>", extract=True, where="lang = de") == ["Ja"]


def test_a_sample_goes_by_the_hash_apart_from_the_hold_out(direct, store):
    texts = prose(3000)

    def sampled(share, texts=None):
        result = direct(texts, sources=[{"path": "data", "sample": share}], gates={"min_gain": -1})
        return result, set(tokenloom.documents(result.ref, split="all"))

    _, tenth = sampled("10%", texts)
    assert tenth == {text for text in texts if xxhash.xxh3_128_intdigest(text.encode()) % 2**64 < 0.1 * 2**64}
    stored = {
        text
        for path in store.paths("corpus/shards")
        for text in pq.read_table(f"{store.url}/{path}")["text"].to_pylist()
    }
    assert stored == tenth
    result, half = sampled(0.5)
    assert (tenth < half, result.corpus.dropped) == (True, {"sample": 3000 - len(half)})
    assert result.corpus.held_out == pytest.approx(0.05 * len(half), rel=0.3)
    write_jsonl("data/new.jsonl", prose(500, seed=1))
    assert sampled(0.1)[1] & set(texts) == tenth
    assert tokenloom.evaluate("notes", texts=texts, sample=0.1)["notes"].documents == len(tenth)


@pytest.mark.parametrize("choice", [{"sample": 0.5}, {"where": "part = 1"}])
def test_a_new_choice_does_not_get_past_the_shrink_guard(direct, choice):
    for part in (1, 2):
        write_jsonl(f"data/{part}.jsonl", prose(200, seed=part), part=part)
    direct()
    result = direct(sources=[{"path": "data", **choice}], gates={"min_gain": -1})
    assert [gate.name for gate in result.gates.missed] == ["max_shrink"]


@pytest.mark.parametrize(
    "files",
    [
        ({f"d/{split}/data-00000.jsonl": jsonl([{"text": f"of {split}"}]) for split in ("train", "test")}),
        ({f"d/qa_{split}.jsonl": jsonl([{"text": f"of {split}"}]) for split in ("train", "test")}),
        ({"d/a.json": json.dumps({split: [{"text": f"of {split}"}] for split in ("train", "test")})}),
        ({"d/a.json": json.dumps({"train": ["of train"], "test": ["of test", "a b"]})}),
        ({"d/a.jsonl": jsonl({"text": f"of {split}", "split": split} for split in ("train", "test"))}),
    ],
)
def test_a_test_split_is_left_out_unless_it_is_asked_for(read, files):
    for name, content in files.items():
        read(name, content)
    assert (read("d"), read.preview.stats.warnings) == (["of train"], ())
    assert read("d", where="split = test")[0] == "of test"
