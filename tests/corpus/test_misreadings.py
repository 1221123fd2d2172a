"""Files that a careless reader loses text from, or takes for something else."""

import base64
import bz2
import gzip
import json
import lzma
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import as_csv, as_tar, as_xlsx, as_zip
from support import prose, write_jsonl

from tokenloom import InputError
from tokenloom.corpus import ingest

TEXTS = prose(6)
ROWS = [{"id": at, "text": text} for at, text in enumerate(TEXTS)]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 9000\n"
IMAGE = base64.b64encode(bytes(range(256)) * 4).decode()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def keyed(rows):
    return {f"id{row['id']}": row for row in rows}


ALL_COME_BACK = {
    "two tables.json": json.dumps({"train": keyed(ROWS[:4]), "test": keyed(ROWS[4:])}),
    "a list and a table.json": json.dumps({"train": ROWS[:4], "test": keyed(ROWS[4:])}),
    "a table of one.json": json.dumps({"train": keyed(ROWS[:5]), "test": keyed(ROWS[5:])}),
    "nested wrappers.json": json.dumps(
        {"ok": True, "result": {"page": 1, "items": ROWS[:3]}, "more": {"rows": ROWS[3:]}}
    ),
    "folds.json": json.dumps({"fold1": keyed(ROWS[:3]), "fold2": keyed(ROWS[3:])}),
    "two lists.json": json.dumps({"train": TEXTS[:4], "test": TEXTS[4:]}),
    "late table.json": json.dumps({"ids": list(range(300_000)), "data": ROWS}),
    "split.json": json.dumps(
        {"columns": ["id", "text", "label"], "index": [], "data": [[1, text, "a"] for text in TEXTS]}
    ),
    "values.json": json.dumps([[1, text, "a"] for text in TEXTS]),
    "AA/wiki_00": lines(ROWS),
    "lines.txt": lines(ROWS),
    "array.txt": json.dumps(ROWS, indent=1),
    "array.jsonl": json.dumps(ROWS),
    "indented array.jsonl": json.dumps(ROWS, indent=1),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "surrogate.jsonl": lines(row | {"user": "x\ud83d"} for row in ROWS),
    "image.jsonl": lines(
        {"image": IMAGE, "url": f"https://example.org/{'a' * 500}", "caption": text} for text in TEXTS
    ),
    "sparse header.csv": as_csv(
        [
            ["id", "review", "", "", ""],
            *([at, text, *("abc" if at > 1 else ["", "", ""])] for at, text in enumerate(TEXTS)),
        ]
    ),
    "years.csv": as_csv([["2019", "2020", "remark"], *([5, 7, text] for text in TEXTS)]),
    "joined.csv": as_csv([["id", "text"], *enumerate(TEXTS[:3])]) + as_csv([["id", "text"], *enumerate(TEXTS[3:])]),
    "two streams.txt.bz2": b"".join(bz2.compress(f"{text}\n".encode()) for text in TEXTS),
    "padded streams.txt.xz": bytes(4).join(lzma.compress(f"{text}\n".encode()) for text in TEXTS),
    "two frames.txt.zst": b"".join(pa.compress(f"{text}\n".encode(), "zstd", asbytes=True) for text in TEXTS),
    "joined.tar": b"".join(as_tar({f"{at}.md": text.encode()}) for at, text in enumerate(TEXTS)),
}


@pytest.mark.parametrize("name", ALL_COME_BACK)
def test_every_document_comes_back(read, name):
    assert read(name, ALL_COME_BACK[name], whole=True) == TEXTS


def test_what_stands_beside_a_table_is_counted(read):
    assert read("a.json", json.dumps({"about": "Some notes of ours.", "data": ROWS})) == TEXTS
    assert read.preview.stats.dropped == {"beside_the_records": 1}
    assert read("a.csv", "Our notes,\n" + as_csv([["id", "text"], *enumerate(TEXTS)])) == TEXTS
    assert read.preview.stats.dropped == {"above_the_header": 1}


def test_a_field_may_first_appear_far_down_and_a_guess_that_missed_it_is_refused(read):
    images = [{"id": at, "file_name": f"picture-{at}.jpg"} for at in range(600)]
    content = json.dumps({"info": {"v": 1}, "images": images, "annotations": [{"caption": text} for text in TEXTS]})
    assert read("a.json", content, text="caption") == TEXTS
    assert read.preview.stats.dropped == {"missing_field": 600}
    with pytest.raises(InputError, match="Candidates: 'file_name', 'caption'"):
        read("a.json")


@pytest.mark.parametrize("text", [(), "messages.content", "messages.content.text"])
def test_every_chat_turn_is_read_whether_it_is_a_string_or_parts(read, text):
    parts = [{"type": "text", "text": TEXTS[0]}, {"type": "image_url", "image_url": {"url": IMAGE}}]
    turns = [{"role": "user", "content": parts}, {"role": "assistant", "content": TEXTS[1]}]
    assert read("a.jsonl", lines([{"messages": turns}]), text=text) == ["\n".join(TEXTS[:2])]


def test_a_stray_quotation_mark_costs_no_other_row(read):
    texts = [f"Row number {at}." for at in range(3000)]
    for stray in (
        {1: '"Opened and never closed'},
        {2900: '"Stop," she said.'},
        {2900: '"Opened', 2950: 'A nail of 2"'},
    ):
        expected = [stray.get(at, text) for at, text in enumerate(texts)]
        assert read("a.tsv", "id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(expected))) == expected
    assert read("a.csv", 'id,text\n0,"Opened\n' + "".join(f"1,{text}\n" for text in texts), on_error="skip") == texts
    assert [(reject.line, reject.record) for reject in read.preview.rejects] == [(2, '0,"Opened\n')]


@pytest.mark.parametrize("write", [as_xlsx, as_csv])
def test_error_cells_are_counted(read, write):
    rows = [["id", "text"], [1, "#N/A"], ["#REF!", TEXTS[0]], [3, "#REF!"]]
    assert read("a.xlsx" if write is as_xlsx else "a.csv", write(rows)) == TEXTS[:1]
    assert read.preview.stats.dropped == {"error_cell": 2}


@pytest.mark.parametrize(("name", "start"), [("a.txt", "{}"), ("a.jsonl", '{{"text": "{}"}}'), ("a.csv", '"{}"')])
def test_an_invalid_byte_is_one_bad_record_with_its_line(read, name, start):
    rows = [start.format(text).encode() for text in ["text", *TEXTS[:3], "?", *TEXTS[3:]]]
    content = b"\n".join(rows).replace(b"?", b"\xff")
    with pytest.raises(InputError, match="line 5: the byte 0xFF"):
        read(name, content)
    assert read(name, on_error="skip")[-6:] == TEXTS
    assert read.preview.stats.dropped == {"bad_record": 1}


def damaged(data, at):
    return data[:at] + b"XXXX" + data[at + 4 :]


TAR = as_tar({f"{at}.txt": text.encode() for at, text in enumerate(TEXTS)})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "1\tHow do I reset the pump?\n2\tWhere is the clinic?\n", "looks like data"),
        ("a.csv", "good,great movie\nbad,dull film\ngood,fine acting\n", "looks like data"),
        ("a.tar", damaged(TAR, 1030), r"a\.tar is cut short, damaged"),
        ("a.tar", TAR[:2048], r"a\.tar is cut short"),
        ("a.tgz", gzip.compress(TAR)[:-4], r"a\.tgz is cut short"),
        (
            "a.txt.bz2",
            bz2.compress(b"one\n") + damaged(bz2.compress(b"two\n"), 0),
            r"a\.txt\.bz2 is cut short, damaged",
        ),
        (
            "a.txt.xz",
            lzma.compress(b"one\n") + damaged(lzma.compress(b"two\n"), 0),
            r"a\.txt\.xz is cut short, damaged",
        ),
        ("a.txt.gz", b"", "is cut short"),
        ("a.zip", as_zip({"a.txt": "one"}) + as_zip({"b.txt": "two"}), "joined"),
        *((f"a.{suffix}", POINTER, "Git LFS") for suffix in ("txt", "csv", "parquet", "jsonl.gz", "zip")),
        *(
            ("a.txt", text.encode("utf-16-le"), "--encoding")
            for text in ("Река замёрзла в ноябре.\n", "Τοποτάμιπάγωσε")
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_run_stops_and_names_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("content", "named", "remedy", "repaired"),
    [
        (
            {"text": "It\x92s a \x93fine\x94 day"},
            "fix_mojibake",
            {"clean": {"fix_mojibake": True}},
            "It’s a “fine” day",
        ),
        ({"text": "a cafÃ©"}, "fix_mojibake", {"clean": {"fix_mojibake": True}}, "a café"),
        ({"text": "<p>Fine</p>"}, "strip_html", {"clean": {"strip_html": True}}, "Fine"),
    ],
)
def test_a_warning_names_the_remedy_and_goes_with_it(read, content, named, remedy, repaired):
    read("a.jsonl", lines([content]))
    assert [named in warning for warning in read.preview.stats.warnings] == [True]
    assert read("a.jsonl", **remedy) == [repaired]
    assert read.preview.stats.warnings == ()


def test_a_run_shows_its_files_warnings_also_when_it_reads_nothing(direct, tmp_path):
    (tmp_path / "data").mkdir()
    for name in "ab":
        write_jsonl(f"data/{name}{name}.jsonl", [f"<p>{name}</p>"])
    for result in (direct(prose(100)), direct()):
        assert [
            warning for warning in result.warnings if "aa.jsonl (like bb.jsonl)" in warning and "strip_html" in warning
        ]


def test_a_link_to_nothing_is_counted(read, tmp_path):
    read("d/a.txt", "text")
    (tmp_path / "d/b.txt").symlink_to("gone")
    assert (read("d"), read.preview.stats.dropped) == (["text"], {"broken_link": 1})


def test_nanoseconds_need_no_pandas(tmp_path):
    times = pa.array(range(6), pa.timestamp("ns"))
    pq.write_table(
        pa.table({"body": TEXTS, "at": times, "meta": pa.StructArray.from_arrays([times], ["at"])}),
        tmp_path / "a.parquet",
    )
    (tmp_path / "pandas.py").write_text("raise ImportError")
    dumped = subprocess.check_output(
        [sys.executable, "-m", "tokenloom", "inspect", "a.parquet", "--dump"], cwd=tmp_path
    )
    assert [json.loads(line)["text"] for line in dumped.splitlines()] == TEXTS


@pytest.mark.parametrize("kind", ["plain schema", "dictionary schema", "list", "arrow"])
def test_batches_are_sized_by_decoded_bytes(tmp_path, kind):
    from tokenloom.config.sources import Source
    from tokenloom.corpus.listing import opened

    column = pa.DictionaryArray.from_arrays(
        pa.array([0, 1] * 500, pa.int32()), [word * 50_000 for word in ("a ", "b ")]
    )
    table = pa.table({"body": pa.ListArray.from_arrays(range(1001), column) if kind == "list" else column})
    path = tmp_path / ("a.arrow" if kind == "arrow" else "a.parquet")
    if kind == "arrow":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    else:
        pq.write_table(table, path, store_schema=kind == "dictionary schema")
    files, [file] = opened(Source(path=str(path)))
    rows = held = 0
    for _, batch in files.read(file):
        rows, held = rows + len(batch.entries), max(held, pa.total_allocated_bytes())
    assert rows == 1000
    assert held < 75e6  # of 100 MB


def test_an_upgraded_library_has_the_files_read_again(direct, monkeypatch):
    sections = {"clean": {"fix_mojibake": True}}
    first, version = direct(prose(100), **sections), ingest.version
    monkeypatch.setattr(ingest, "version", lambda name: "99" if name == "ftfy" else version(name))
    monkeypatch.setattr(ingest, "_libraries", ingest._libraries.__wrapped__)
    again = direct(**sections)
    assert (again.work.files_read, again.corpus.digest) == (1, first.corpus.digest)
