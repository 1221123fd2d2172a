"""The kernel that parses JSON Lines gives what `json.loads` gives, or leaves the lines to it."""

import io
import json
import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import prose

import tokenloom
from tokenloom.corpus.readers import byte_lines, fields
from tokenloom.corpus.readers.archives import buffered
from tokenloom.corpus.readers.byte_lines import Block
from tokenloom.corpus.readers.options import FileOptions

scalars = st.none() | st.booleans() | st.integers(-(10**30), 10**30) | st.floats(-1e300, 1e300) | st.text()
keys = st.sampled_from(["text", "id", "é", ""])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3))


def block_of(data):
    return Block(data + b"\n" + bytes(64), 1)


def taken(data):
    found = block_of(data).field("text")
    return found and list(zip(found[1].tolist(), found[0].to_pylist(), strict=True))


@settings(max_examples=300)
@given(
    before=values,
    after=values,
    text=st.text(max_size=200),
    escapes=st.booleans(),
    separators=st.sampled_from([(",", ":"), (" ,\t", " : ")]),
)
def test_a_usual_record_is_taken(before, after, text, escapes, separators):
    line = json.dumps({"a": before, "text": text, "b": after}, ensure_ascii=escapes, separators=separators)
    assert taken(f"{line}\n \n {line} ".encode()) == [(1, text), (3, text)]


def test_a_damaged_record_is_never_taken_for_a_sound_one():
    chance, accepted = random.Random(0), 0
    sound = rb'{"a": [1, -2.5e+3, {"text": null}, true, [], {}], "text": "x\n\u00e9\ud83d\ude00 y", "b": false}'
    for _ in range(20_000):
        line = bytearray(sound)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(line))
            line[at : at + chance.randint(0, 2)] = chance.choices(b'{}[],:"\\ue0d8.-+ \t\0\xc3', k=chance.randint(0, 2))
        if found := taken(bytes(line)):
            assert found == [(1, json.loads(line.decode(errors="surrogateescape"))["text"])], line
            accepted += 1
    assert 1000 < accepted < 10_000


@pytest.mark.parametrize(
    "line",
    [
        b'{"text": "a"} {"text": "b"}',
        b'{"text": "a", "text": "b"}',
        b'{"text":\n"a"}',
        b'{"text": 7}',
        b'{"Text": "a"}',
        b'{"text": "\\udc00"}',
        b'{"text": "\xff"}',
        b'{"text": "a", "b": ' + b"[" * 300 + b"]" * 300 + b"}",
        b'["text", "a"]',
        b'"text"',
        b'{"text": "a',
    ],
)
def test_an_unusual_record_is_left_to_python(line):
    assert taken(b'{"text": "fine"}\n' + line) is None


@given(lines=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n"), max_size=150), min_size=1))
def test_lines_are_split_as_python_splits_them(lines):
    assert block_of("\n".join(lines).encode()).lines().to_pylist() == lines


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_both_ways_give_the_same_corpus_and_name_the_same_lines(cli, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(byte_lines, "BATCH_CHARACTERS", 3000)
    monkeypatch.setattr(fields, "SAMPLE_RECORDS", 5)
    lines = [
        json.dumps({"who": f" {row % 40}", "body": text, "kind": "ab"[row % 2]}) for row, text in enumerate(prose(900))
    ]
    lines[300], lines[500], lines[700] = "", '{"body": null}', "broken"
    (tmp_path / "a.jsonl").write_text(ending.join(lines), newline="")
    source = {"path": "a.jsonl", "owner": "who", "group_by": "kind"}

    def run(store, **more):
        domain = {"domain": "notes", "sources": [source | more]}
        return tokenloom.run(domain, vocab_size=500, store=store, direct=True)

    with pytest.raises(tokenloom.InputError, match="line 701: not valid JSON"):
        run("stopped")
    by_kernel = run("kernel", on_error="skip")
    monkeypatch.setattr(Block, "field", lambda *_: None)
    by_python = run("python", on_error="skip")
    assert (by_kernel.digest, by_kernel.corpus) == (by_python.digest, by_python.corpus)
    assert by_kernel.manifest.evaluation.slices == by_python.manifest.evaluation.slices
    assert by_kernel.corpus.dropped == {"bad_record": 1, "empty": 1}


@given(text=st.text("aé\r\n", max_size=40), chunk=st.integers(1, 9))
def test_blocks_have_the_lines_of_pythons_text_files(text, chunk):
    options = FileOptions("a.txt", (".txt", ""), reading=None, placement=None, is_continued=True)
    with patch.object(byte_lines, "BATCH_CHARACTERS", chunk):
        blocks = list(byte_lines.blocks(buffered(io.BytesIO(text.encode())), options))
    found = [pair for block in blocks for pair in enumerate(block.text().split("\n"), block.first)]
    assert found == list(enumerate((line.removesuffix("\n") for line in io.StringIO(text, newline=None)), 1))
