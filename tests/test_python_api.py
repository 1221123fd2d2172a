import sqlite3
import subprocess
import sys

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import bundle_of, prose, train, write_jsonl

import tokenloom


def test_files_of_any_format_train_what_the_texts_train(tmp_path):
    texts = prose(300)
    pq.write_table(pa.table({"id": range(101), "text": [*texts[:100], ""]}), tmp_path / "a.parquet", row_group_size=7)
    (tmp_path / "b.txt").write_text("\r\n".join(texts[100:200]))
    files = [tmp_path / "a.parquet", tmp_path / "b.txt", write_jsonl(tmp_path / "c.jsonl", texts[200:])]
    assert (
        bundle_of(tokenloom.train(files=files, vocab_size=600)).digest
        == bundle_of(train(iter(texts), vocab_size=600)).digest
    )


def test_a_saved_tokenizer_loads_from_its_folder_or_file(tmp_path):
    (tokenizer := train(vocab_size=400, algorithm="wordpiece")).save(tmp_path / "a/b")
    for name in (tmp_path / "a/b", str(tmp_path / "a/b/tokenizer.json")):
        assert bundle_of(tokenloom.Tokenizer.load(name)).files == bundle_of(tokenizer).files
    assert tokenloom.load(tmp_path / "a/b")("ba")["input_ids"] == [2, *tokenizer.encode("ba"), 3]
    with pytest.raises(tokenloom.InputError, match="400 is outside"):
        tokenizer.decode([400])


def test_texts_may_come_from_a_cursor_that_is_bound_to_its_thread():
    database = sqlite3.connect(":memory:")
    rows = database.execute("select ? from (values (1), (2), (3), (4), (5))", [" ".join(prose(50)) * 200])
    assert len(train((text for (text,) in rows), vocab_size=300)) == 300


def test_records_without_the_field_are_warned_of(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "hello"}\n{"other": 1}')
    with pytest.warns(UserWarning, match="1 records were skipped as missing_field"):
        tokenloom.train(files=tmp_path / "a.jsonl", vocab_size=260)


def test_saving_respects_what_a_folder_holds(tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    (tokenizer := train(vocab_size=300)).save(tmp_path)
    assert (tmp_path / "README.md").read_text() == "Mine"
    (tmp_path / "added_tokens.json").write_text("{}")
    with pytest.raises(tokenloom.InputError, match="another tokenizer's"):
        tokenizer.save(tmp_path)


def test_empty_cells_are_counted_and_skipped():
    with pytest.warns(UserWarning, match="2 empty cells"):
        tokenizer = tokenloom.train(texts=[float("nan"), *prose(50), None], vocab_size=300)
    assert tokenizer.get_vocab() == train(prose(50), vocab_size=300).get_vocab()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": "one string"}, "not a str"),
        ({"texts": ["a", {"text": "b"}]}, "row 1: a dict"),
        ({"texts": []}, "empty"),
        ({"texts": ["\ud800"]}, "surrogate"),
        ({}, "either files or texts"),
        ({"files": "nowhere.txt"}, "does not exist"),
        ({"texts": ["a"], "min_frequence": 2}, "Did you mean 'min_frequency'"),
        ({"texts": ["a"], "pattern": "("}, "no regular expression"),
        ({"texts": ["a"], "template": {"single": "[X] $A"}}, "template"),
        ({"texts": ["a"], "roles": {"pad": "<|endoftext|>"}}, "pad token must differ"),
        ({"texts": ["a"], "base": "gpt2", "mode": "extend"}, "org/name"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(tokenloom.InputError, match=message):
        tokenloom.train(**arguments)


def test_help_imports_nothing_heavy():
    script = "import sys; from tokenloom.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "tokenloom.cli" in loaded
    assert not {"prefect", "numba", "pyarrow", "transformers", "fsspec"} & set(loaded)


COLUMNS = {
    "batches": lambda texts: (texts[at : at + 7] for at in range(0, len(texts), 7)),
    "pandas": lambda texts: pd.DataFrame({"text": texts})["text"],
    "arrow": lambda texts: pa.table({"text": texts})["text"],
    "arrow dictionary": lambda texts: pa.array(texts).dictionary_encode(),
    "arrow batches": lambda texts: (batch["text"] for batch in pa.table({"text": texts}).to_batches(20)),
    "datasets": lambda texts: datasets.Dataset.from_dict({"text": texts})["text"],
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns_and_batches_train_what_their_strings_train(kind):
    with pytest.warns(UserWarning, match="1 empty cells"):
        tokenizer = tokenloom.train(texts=COLUMNS[kind]([*prose(80), None]), vocab_size=400)
    assert tokenizer.get_vocab() == train(prose(80), vocab_size=400).get_vocab()


@pytest.mark.parametrize(
    "table", [pd.DataFrame({"text": ["a"]}), pa.array([1]), datasets.Dataset.from_dict({"text": ["a"]}), [[["a"]]]]
)
def test_a_table_or_a_column_of_something_else_is_refused(table):
    with pytest.raises(tokenloom.InputError, match="column"):
        tokenloom.train(texts=table)


def test_encode_batch_gives_what_transformers_gives():
    tokenizer, texts = train(vocab_size=400, algorithm="wordpiece"), [*prose(20), ""]
    for special in (False, True):
        expected = tokenizer.to_transformers()(texts, add_special_tokens=special)["input_ids"]
        assert tokenizer.encode_batch(iter(texts), add_special_tokens=special) == expected
    for bad in ("one string", [("a", "b")], ["\ud800"]):
        with pytest.raises(tokenloom.InputError):
            tokenizer.encode_batch(bad)
