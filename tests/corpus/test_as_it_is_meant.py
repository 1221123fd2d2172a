"""With no option, a folder gives the documents that its owner means, and no warning."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import prose, write_jsonl

import tokenloom

TRAIN, TEST = prose(60), prose(20, seed=1)
PAGE = "<html><body><p>A page.</p></body></html>"
CHAT = [{"role": "user", "content": "Который час?"}, {"role": "assistant", "content": "Уже полдень."}]


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def trained(cli):
    """Trains on some sources, and gives the documents, sorted, and what was dropped."""

    def run(*arguments, warnings=()):
        result = cli("train", "x", *arguments, "--direct", "--json", "--force")
        assert result.status == 0, result.out
        assert result.json["warning_kinds"] == list(warnings), result.json["warnings"]
        run.warnings = result.json["warnings"]
        dumped = cli("inspect", *arguments, "--dump").out.splitlines()
        assert len(dumped) == result.json["corpus"]["documents"]
        return sorted(json.loads(line)["text"] for line in dumped), result.json["corpus"]["dropped"]

    return run


def printed(browser, html):
    page = browser.new_page()
    page.set_content(html)
    return page.pdf()


def test_office_files(trained, browser):
    import docx

    (document := docx.Document()).add_paragraph("A letter.")
    document.save(buffer := io.BytesIO())
    write({"in/a.docx": buffer.getvalue(), "in/b.pdf": printed(browser, "A report."), "in/c.html": PAGE})
    write({"in/d.xml": "<?xml version='1.0'?><note><to>Ann</to></note>", "in/e.txt": "A note\nof two lines."})
    assert trained("in") == (["A letter.", "A note\nof two lines.", "A page.", "A report.", "Ann"], {})


def test_markup_stays_in_a_folder_of_code_or_when_asked(read, cli):
    write({"code/a.py": "a = 1", "code/b.py": "b = 2", "code/c.html": PAGE})
    assert (PAGE in read("code"), read.preview.stats.warnings) == (True, ())
    assert "A page." in read("code", extract=True)
    assert json.loads(cli("inspect", "code/c.html", "--no-extract", "--dump").out) == {"text": PAGE}


def test_a_scanned_a_locked_and_a_right_to_left_pdf_are_counted_and_named(trained, browser):
    import pypdf
    from PIL import Image

    Image.new("L", (50, 50)).save(scan := io.BytesIO(), "PDF")
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(printed(browser, "A secret.")))
    writer.encrypt("password", algorithm="RC4-128")
    writer.write(locked := io.BytesIO())
    arabic = printed(browser, "<p dir=rtl>اللغة العربية جميلة</p>")
    write({"in/arabic.pdf": arabic, "in/locked.pdf": locked.getvalue(), "in/page.html": PAGE})
    write({"in/scan1.pdf": scan.getvalue(), "in/scan2.pdf": scan.getvalue()})
    dropped = {"right_to_left_pdf": 1, "locked_pdf": 1, "scanned_pdf": 2}
    assert trained("in", warnings=dropped) == (["A page."], dropped)
    assert all(name in str(trained.warnings) for name in ("arabic.pdf", "locked.pdf", "scan1.pdf", "scan2.pdf"))


@pytest.mark.slow
def test_a_folder_that_datasets_saved_and_mapped(trained, read):
    import datasets

    splits = {"train": TRAIN, "test": TEST, "unsupervised": ["No label."]}
    saved = datasets.DatasetDict({name: datasets.Dataset.from_dict({"text": texts}) for name, texts in splits.items()})
    saved.save_to_disk("in")
    datasets.load_from_disk("in").map(lambda row: {"text": row["text"].upper()})
    assert list(Path("in").rglob("cache-*.arrow"))
    assert trained("in") == (sorted([*TRAIN, "No label."]), {"test_split": 20})
    assert read("in", where="split = test") == read("in/test") == TEST
    assert read("in", where="split = unsupervised") == ["No label."]


@pytest.mark.parametrize(
    "names",
    [
        ("data/train-00000-of-00001.parquet", "data/validation-00000-of-00001.parquet"),
        ("default/train/0000.parquet", "default/validation/0000.parquet"),
        ("squad_train.parquet", "squad_validation.parquet"),
        ("split=train/a.parquet", "split=validation/a.parquet"),
    ],
)
def test_a_folder_as_the_hub_has_it(trained, read, names):
    files = {names[0]: parquet(text=TRAIN), names[1]: parquet(text=TEST)}
    files |= {"README.md": "---\nlicense: mit\n---\n# A card", "dataset_infos.json": '{"default": {"size": 1}}'}
    write({f"in/{name}": content for name, content in files.items()})
    assert trained("in") == (sorted(TRAIN), {"test_split": 20})
    assert read(f"in/{names[1]}") == read("in", where="split = validation") == TEST
    assert tokenloom.evaluate("x", on="in")["x"].documents == 80
    assert tokenloom.tokenize("x", "ids", on="in", direct=True).splits["train"].documents == 80
    with zipfile.ZipFile("in.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    assert (read("in.zip"), read("in.zip", where="split = validation")) == (TRAIN, TEST)


def test_evaluation_sources_are_read_whole(direct):
    write({"in/train.parquet": parquet(text=TRAIN), "in/test.parquet": parquet(text=TEST)})
    result = direct(sources=["in"], evaluate={"sources": ["in"]})
    assert (result.corpus.documents, result.metrics.documents) == (60, 80)


def test_a_split_that_records_name(read, direct):
    records = [{"text": text, "split": "Test" if text in TEST else "train"} for text in [*TEST, *TRAIN]]
    assert read("a.jsonl", "\n".join(map(json.dumps, records))) == TRAIN
    assert read("a.parquet", parquet(**{key: [record[key] for record in records] for key in records[0]})) == TRAIN
    assert read("a.json", json.dumps({"test": TEST, "train": TRAIN})) == TRAIN
    assert read.preview.stats.dropped == {"test_split": 20}
    assert read("b.json", json.dumps({"valid": [{"text": "One."}], "wrong": [{"text": "Two."}]})) == ["Two.", "One."]
    assert direct(sources=["a.jsonl"], execution={"shard_mb": 0.0005}).corpus.dropped == {"test_split": 20}
    assert read("only.jsonl", "\n".join(map(json.dumps, records[:20]))) == TEST


def test_a_name_alone_is_no_split(read, cli):
    write_jsonl("in/blood_test.jsonl", TEST)
    write_jsonl("in/letters.jsonl", TRAIN)
    assert len(read("in")) == 80


def test_each_note_is_a_document_also_when_a_shell_names_them(trained):
    notes = ["\n".join(prose(40, seed)) + "\n" for seed in range(6)]
    write({f"in/{number}.txt": note for number, note in enumerate(notes)})
    assert trained("in") == trained(*sorted(Path("in").iterdir())) == (sorted(notes), {})


def test_a_sentence_on_each_line_is_a_list_with_empty_rows_too(read, cli):
    assert read("a.txt", "One.\n\nTwo.\nThree.\n") == ["One.", "Two.", "Three."]
    write({"in/a.txt": "\r\n".join(prose(300)), "in/b.txt": "\n".join(prose(300, 1)).replace("0.\n", "0.\n\n", 6)})
    assert read("in") == [*prose(300), *prose(300, 1)]


def test_stories_end_at_their_separator(read):
    stories = ["Mia had a kite.\nThe end.", "Tom had a frog.\n\nThe end."]
    assert read("a.txt", "".join(f"{story}\n<|endoftext|>\n" for story in stories)) == stories
    assert read.preview.stats.dropped == {}


@pytest.mark.parametrize("speeches", [100, 3000])
def test_a_play_keeps_its_lines_and_line_breaks(read, direct, speeches):
    play = "".join(f"{'ANN BOB'.split()[at % 2]}:\n{text}\nAy.\n\n" for at, text in enumerate(prose(speeches)))
    pieces = read("play.txt", play)
    assert ("".join(pieces), len(pieces) > 1) == (play, len(play) > 100_000)
    result = direct(sources=["play.txt"], execution={"shard_mb": 0.001})
    assert (result.corpus.documents, result.manifest.training.min_documents) == (len(pieces), 1)


def test_the_pieces_of_one_long_record_count_as_one(direct):
    write({"in/record.txt": "".join(f"{text} Zyxwart\n\n" for text in prose(2000))})
    write({f"in/{number}.txt": text for number, text in enumerate(prose(40, seed=1))})
    direct(sources=["in"])
    assert len(tokenloom.load("notes").tokenize(" Zyxwart")) > 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_running_text_beyond_the_limit_of_a_document_is_cut(cli, name):
    Path(name).write_text(" ".join(map(str, range(9_000_000))))
    found = cli("inspect", name, "--json").json
    assert (found["bytes"], found["dropped"], found["warnings"]) == (Path(name).stat().st_size, {}, [])


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_all_the_text_of_a_chats_turns_is_read(read, suffix):
    thought = "First I weigh what is asked, and then I list the cases."
    call = {"id": "7", "type": "function", "function": {"name": "factor", "arguments": '{"n": 91}'}}
    turns = [
        {"role": "user", "content": "Is 91 prime?"},
        {"role": "assistant", "content": "No.", "reasoning_content": thought, "tool_calls": [call]},
    ]
    content = json.dumps({"messages": turns}) if suffix == "jsonl" else parquet(messages=[turns])
    assert read(f"a.{suffix}", content) == [f'Is 91 prime?\n{thought}\nNo.\n{{"n": 91}}']
    assert read.preview.stats.warnings == ()
    assert read(f"a.{suffix}", text="messages.content") == ["Is 91 prime?\nNo."]
    assert "'messages.reasoning_content', which was left out" in read.preview.stats.warnings[0]


@pytest.mark.parametrize("write_cell", [json.dumps, repr])
def test_a_chat_in_a_cell_gives_its_turns(read, write_cell):
    csv.writer(table := io.StringIO()).writerows([["id", "messages"], [0, write_cell(CHAT)]])
    assert read("a.csv", table.getvalue()) == ["Который час?\nУже полдень."]
    assert read("a.parquet", parquet(messages=[list(map(json.dumps, CHAT))])) == ["Который час?\nУже полдень."]
    with pytest.raises(tokenloom.InputError, match="pass --text messages to read its turns"):
        read("a.csv", text="messages.content")


def test_text_in_a_binary_column_is_text(read):
    body = "The kettle boils a litre of water in three minutes and stays quiet."
    assert read("a.parquet", parquet(title=["Kettle"], body=[body.encode()], photo=[b"\x89PNG\0\xff" * 99])) == [body]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_field_with_much_text_that_is_left_out_is_named(read, suffix):
    record = {"text": TRAIN[0], "answer": TRAIN[0], "id": "seven"}
    read(f"a.{suffix}", json.dumps(record) if suffix == "jsonl" else parquet(**{k: [v] for k, v in record.items()}))
    assert "50% of its text in 'answer'" in read.preview.stats.warnings[0]


def test_words_are_joined_by_spaces_and_chinese_sentences_are_not(read):
    assert read("a.json", json.dumps([{"tokens": ["It", "is", "fine"]}])) == ["It is fine"]
    assert read("b.json", json.dumps([{"paragraphs": ["床前明月光。", "疑是地上霜。", "举头望明月。"]}])) == [
        "床前明月光。\n疑是地上霜。\n举头望明月。"
    ]
    assert read.preview.stats.warnings == ()


def test_a_no_break_space_is_shown_in_its_own_line(cli):
    write({"a.yaml": "domain:\xa0 kettles\nsources: [data]\n"})
    assert "line 1: replace the no-break space with a plain one, in: domain:<U+00A0>" in cli("run", "a.yaml").err
