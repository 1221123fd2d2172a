"""Files as people save them give the documents that were written into them."""

import bz2
import csv
import gzip
import json
import lzma

import formats
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formats import as_tar, as_xlsx, as_zip, written

from tokenloom import InputError
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus.documents import MAX_CHARACTERS
from tokenloom.corpus.preview import Preview

TEXTS = [
    'He said "no", twice; then left.',
    "Two\nlines, with Zoë's ± 10⁶ in them.",
    "NA",
    "007",
    "1e5",
    "A plain one here.",
]
ROWS = [{"id": str(number), "text": text} for number, text in enumerate(TEXTS)]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def as_csv(rows=None, **dialect):
    return formats.as_csv(rows or [["id", "text"], *(row.values() for row in ROWS)], **dialect)


def as_arrow(opener):
    def write(buffer):
        with opener(buffer, pa.Table.from_pylist(ROWS).schema) as writer:
            writer.write_table(pa.Table.from_pylist(ROWS), 2)

    return written(write)


PARQUET = written(lambda buffer: pq.write_table(pa.Table.from_pylist(ROWS), buffer))
SHEET = [["id", "Text "], *(row.values() for row in ROWS)]
SAME = {
    "a.jsonl": JSONL,
    "blank lines.ndjson": "\n \n" + JSONL.replace("\n", "\r\n\r\n").replace("\\r", ""),
    "UPPER.JSONL.GZ": gzip.compress(JSONL.encode()),
    "a.jsonl.bz2": bz2.compress(JSONL.encode()),
    "a.jsonl.xz": lzma.compress(JSONL.encode()),
    "a.jsonl.zst": pa.compress(JSONL.encode(), "zstd", asbytes=True),
    "a.zip": as_zip({"d/": "", "d/a.parquet": PARQUET, "__MACOSX/._a": b"\0\1"}),
    "a.tgz": gzip.compress(as_tar({"./a.jsonl": JSONL.encode()})),
    "array.json": json.dumps(ROWS, indent=2),
    "strings.json": json.dumps(TEXTS),
    "keyed.json": json.dumps({row["id"]: row for row in ROWS}),
    "keyed strings.json": json.dumps({row["id"]: row["text"] for row in ROWS}),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "columns.json": json.dumps({"id": list(range(6)), "text": TEXTS}),
    "pandas.json": json.dumps({"id": dict(enumerate(range(6))), "text": dict(enumerate(TEXTS))}),
    "wrapped and keyed.json": json.dumps({"version": "one", "data": {row["id"]: row for row in ROWS}}),
    "pandas.csv": as_csv([["", "review"], *enumerate(TEXTS)]),
    "typed.csv": as_csv(
        [["id", "type", "content"], *([at, ["text", "1"][at > 0], text] for at, text in enumerate(TEXTS))]
    ),
    "about.csv": "Exported,today\n" + as_csv(),
    "lines.json": JSONL,
    "a.parquet": PARQUET,
    "stream.arrow": as_arrow(pa.ipc.new_stream),
    "file.arrow": as_arrow(pa.ipc.new_file),
    "a.csv": as_csv(),
    "[2024] notes/semicolons.CSV": as_csv(delimiter=";"),
    "a.tsv": as_csv(delimiter="\t", lineterminator="\n"),
    "quoted.csv": as_csv(quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "title.csv": "Notes, as exported\r\n,\r\n\r\n" + as_csv() + ",\r\n",
    "hint.csv": "sep=|\r\n" + as_csv(delimiter="|"),
    "one column.csv": as_csv([["TEXT"], *([text] for text in TEXTS)]),
    "mark.csv": as_csv().encode("utf-8-sig"),
    "utf-16.csv": as_csv(delimiter="\t").encode("utf-16"),
    "a.xlsx": as_xlsx([["Notes of 2024"], [], *SHEET]),
    "sheets.xlsx": as_xlsx([["Read me"], ["Some words."]], SHEET[:3], [], SHEET[:1] + SHEET[3:]),
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_same_documents(read, name):
    assert read(name, SAME[name]) == TEXTS


def test_plain_files_split_by_their_suffix_or_as_told(read):
    content = "one\r\n  two\u2028x\r\n \r\nthree\r\n"
    assert read("a.txt", content) == ["one", "  two\u2028x", "three"]
    assert read("a.txt", split="paragraph") == ["one\n  two\u2028x", "three"]
    assert read("a.md", content) == read("a.txt", split="file") == ["one\n  two\u2028x\n \nthree\n"]


def test_a_folder_of_code_is_read_whole_and_binaries_are_counted(read, tmp_path):
    files = {"a.py": "x = 1\n" * 9, "lib/b.rs": "fn f() {}\n", "Makefile": "all:\n", "package.json": '{"a": 1}'}
    others = {"logo.png": b"\x89PNG", "a.bin": b"\0\xff" * 99, ".git/config": "no", "vendor/c.py": "no"}
    for name, content in (files | others).items():
        (path := tmp_path / "[code]" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (tmp_path / "[code]/lib/loop").symlink_to(tmp_path / "[code]")
    assert sorted(read("[code]", exclude="vendor")) == sorted(files.values())
    assert read.preview.stats.dropped == {"binary_file": 2}
    assert read("[code]/*.py") == [files["a.py"]]
    assert read("[code]/**/*.rs") == [files["lib/b.rs"]]


def test_fields_may_be_nested_listed_and_joined(read):
    record = {"Title ": "T", "a.b": "dotted", "messages": [{"role": "u", "Content": "hi"}, {"content": ["x", "y"]}]}
    fields = ["title", "MESSAGES.content", "a.b"]
    assert read("a.jsonl", json.dumps(record), text=fields) == ["T\nhi\nx\ny\ndotted"]
    table = pa.Table.from_pylist([{"messages": [{"content": "hi"}, {"content": "there"}]}])
    assert read("a.parquet", written(lambda file: pq.write_table(table, file)), text="messages.content") == [
        "hi\nthere"
    ]


def test_the_plain_text_field_is_chosen_and_named(read):
    assert read("a.csv", 'Id,Kind,Review\n1,a,"A long enough review, with words."\n') == [
        "A long enough review, with words."
    ]
    assert read.preview.stats.fields == ("Review",)


def test_a_second_text_column_or_a_cover_sheet_does_not_hide_the_text(read):
    assert read("a.csv", "ReviewText,Remarks\nA longer review,a remark\n") == ["A longer review"]
    assert read("a.xlsx", as_xlsx([["Source"], ["the shop"]], [["Review"], *([text] for text in TEXTS)])) == TEXTS
    assert read.preview.stats.dropped == {"sheet_without_text": 1}
    with pytest.raises(InputError, match="plainly the text"):
        read("b.csv", "review,lang\n,en\n,fr\n")


def test_empty_and_missing_values_are_counted(read):
    assert read(
        "a.jsonl", '{"text": "a"}\n{"text": null}\n{"text": NaN}\n{"text": " "}\n{"other": 1}\n{"text": "a"}'
    ) == ["a"]
    funnel = read.preview.stats
    assert (funnel.read, funnel.dropped) == (6, {"duplicate": 1, "empty": 3, "missing_field": 1})


def test_a_tsv_without_quoting_keeps_its_quotation_marks(read):
    assert read("a.tsv", 'id\ttext\n1\t"Yes," he said\n2\t"open\n3\tend"\n') == ['"Yes," he said', '"open', 'end"']


def test_a_quoted_tsv_may_have_a_line_that_starts_with_a_quotation(read):
    text = 'She came in.\n"Hello," she said.\nThen she left.'
    assert read("a.tsv", as_csv([["id", "text"], [1, text]], delimiter="\t")) == [text]


@pytest.mark.parametrize("field", ["text", "body"])
def test_a_records_own_list_does_not_make_it_a_wrapper(read, field):
    text = "Asthma is a chronic disease of the airways, which makes it hard to breathe at times."
    assert read("a.json", json.dumps({field: text, "authors": [{"name": "A B"}, {"name": "C D"}]})) == [text]


def test_long_columns_are_still_columns(read):
    texts = [f"Text number {number}" for number in range(600)]
    assert read("a.json", json.dumps({"label": ["positive"] * 600, "text": texts})) == texts


def test_files_with_the_same_fields_must_agree_on_the_text(read):
    for name, other in (("question", "answer"), ("answer", "question")):
        read(f"qa/{name}.jsonl", json.dumps({name: "A very much longer text than the other.", other: "No"}))
    with pytest.raises(InputError, match="seems to be 'answer', and in others 'question'"):
        read("qa")


def test_data_stays_data_beside_markdown_and_behind_a_variable(read, tmp_path, monkeypatch):
    for name in ("README.md", "CHANGES.md"):
        read(f"d/{name}", name * 99)
    read("d/state.json", json.dumps(ROWS))
    assert read("d")[2:] == TEXTS
    monkeypatch.setenv("CORPUS", str(tmp_path / "d/state.json"))
    assert [document.text for document in Preview(Clean()).of_sources((Source(path="${CORPUS}"),), "")] == TEXTS


def test_a_json_file_larger_than_the_buffer_is_streamed(read):
    texts = [f"{number} " + "é\\" * 900 for number in range(1500)]
    assert read("a.json", json.dumps({f"id{at}": {"n": 1.25, "text": text} for at, text in enumerate(texts)})) == texts


def test_an_encoding_is_named_and_never_guessed(read):
    with pytest.raises(InputError, match=r"a\.txt.*0xE9.*--encoding"):
        read("a.txt", "café".encode("cp1252"))
    assert read("a.txt", encoding="Latin-1") == ["café"]
    assert read("b.txt", "café".encode("utf-16"), encoding="cp1252") == ["café"]


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.jsonl", JSONL + "{oops\n", {}, r"a\.jsonl, line 7: not valid JSON"),
        ("a.jsonl", JSONL + '{"text": "\\ud800"}', {}, "line 7"),
        ("a.jsonl", '{"question": "why so", "answer": "it is so"}', {}, "Candidates: 'answer', 'question'"),
        ("a.jsonl", JSONL, {"text": "txet"}, "no field 'txet'.*Did you mean 'text'"),
        ("a.jsonl", JSONL, {"text": ["text", "titel"]}, "no field 'titel'"),
        ("a.jsonl", JSONL, {"group_by": "lang"}, "no field 'lang'"),
        ("a.jsonl", '{"text": {"en": "x"}}', {"text": "text"}, "such as text.en"),
        ("a.jsonl", '{"text": ' + "[" * 5000 + "]" * 5000 + "}", {}, "nested more than 200"),
        ("a.json", "[" * 100_000, {}, "nested more than 200"),
        ("a.json", '[{"text": "a"},\n{"text": "b"', {}, "line 2: not valid JSON"),
        ("a.csv", "id,text\n1,fine\n2,one, two\n", {}, "line 3: the row has 3 cells"),
        ("a.csv", 'id,text\n1,fine\n2,"open\n3,lost\n', {}, "line 3: a quotation mark"),
        ("a.csv", "1,This has no header at all.\n2,Nor does this one.\n", {}, "header"),
        ("a.csv", "text,Text\na,b\n", {}, "two columns"),
        ("a.txt", "no mark, and quite long".encode("utf-16-le"), {}, "utf-16le"),
        ("a.txt.gz", gzip.compress(JSONL.encode())[:-9], {}, "cut short"),
        ("a.txt.bz2", b"plain", {}, "not what its name says"),
        ("a.parquet", PARQUET[:-20], {}, "cut short"),
        ("a.xlsx", b"plain", {}, "not what its name says"),
        ("a.pdf", b"%PDF", {"extract": False}, "not text"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(read, name, content, settings, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **settings)


@pytest.mark.parametrize("name", ["a.txt.gz", "a.md.gz", "a.json.gz", "a.csv.gz"])
def test_a_document_past_the_limit_is_refused(read, name):
    with pytest.raises(InputError, match="limit"):
        read(name, gzip.compress(b'"' + b"a" * (2 * MAX_CHARACTERS + 9), 1), split="file")


def test_bad_records_can_be_set_aside_up_to_a_limit(read):
    assert read("a.jsonl", "{1\n" + JSONL + "{2\n", on_error="skip") == TEXTS
    assert [(reject.line, reject.record) for reject in read.preview.rejects] == [(1, "{1"), (8, "{2")]
    with pytest.raises(InputError, match="more than 1 bad records"):
        read("a.jsonl", on_error="skip", max_errors=1)


def test_the_real_corpora_are_all_read(cli, corpora):
    expected = {
        "reviews/womens_clothing_reviews_1000.csv.gz": 958,
        "reviews/womens_clothing_reviews_blank_rows.csv.gz": 1499,
        "medical/medquad.jsonl.gz": 16_407,
        "medical/craft_articles.jsonl.gz": 63,
        "medical/pubmedqa_pqal.json.gz --text contexts --text long_answer": 1000,
        "legal/us_code_sections.jsonl.gz": 5550,
        "legal/us_code_title_35_patents.txt.gz --split file": 1,
        "multilingual/tatoeba.jsonl.gz": 88_877,
        "multilingual/tico19_parallel.jsonl.gz": 14_040,
        "terms": 735,
    }
    for arguments, documents in expected.items():
        name, *options = arguments.split()
        found = cli("inspect", corpora / name, *options, "--json").json
        assert (
            found["documents"] + sum(count for why, count in found["dropped"].items() if "duplicate" in why)
            == documents
        ), name
        assert "medquad" not in name or found["dropped"]["duplicate"] == 590
