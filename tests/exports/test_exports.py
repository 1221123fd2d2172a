"""Exports to other libraries' formats."""

import base64
import json
import shutil
import subprocess

import pytest
import tiktoken
import tokenizers
from support import prose, train

import tokenloom
from tokenloom.tokenizer import patterns

TEXTS = [*prose(30, seed=5), "Zoë's 12345 x.y\n    z  \r\n<|endoftext|> हिन्दी"]


@pytest.mark.parametrize(
    "recipe",
    [{}, *({"pre_tokenizer": pattern} for pattern in ("gpt2", "cl100k", "o200k")), {"algorithm": "superword"}],
    ids=str,
)
def test_tiktoken_gives_the_same_ids(cli, tmp_path, recipe):
    (tokenizer := train(vocab_size=800, **recipe)).save(tmp_path / "in")
    assert cli("export", "./in", "out", "--format", "tiktoken").status == 0
    lines = map(bytes.split, (tmp_path / "out/tokenizer.tiktoken").read_bytes().splitlines())
    settings = json.loads((tmp_path / "out/tiktoken.json").read_text())
    encoding = tiktoken.Encoding(
        "x", mergeable_ranks={base64.b64decode(token): int(at) for token, at in lines}, **settings
    )
    assert [encoding.encode(text, allowed_special="all") for text in TEXTS] == list(map(tokenizer.encode, TEXTS))


@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        ({"lowercase": True}, "normalizer"),
        ({"algorithm": "wordpiece"}, "byte-level"),
    ],
)
def test_tiktoken_is_refused_where_ids_would_differ(cli, tmp_path, recipe, reason):
    train(vocab_size=500, **recipe).save(tmp_path / "in")
    result = cli("export", "./in", "out", "--format", "tiktoken")
    assert (result.status, reason in result.err, (tmp_path / "out").exists()) == (2, True, False)


def test_robertas_ids_do_not_follow_its_merges(cli, hub):
    assert "order of its merges" in cli("export", hub("FacebookAI/roberta-base"), "out", "--format", "tiktoken").err


def test_vocabulary_files_load_in_the_library(cli, tmp_path):
    (bpe := train(vocab_size=600, pre_tokenizer="gpt2")).save(tmp_path / "bpe")
    (wordpiece := train(vocab_size=600, algorithm="wordpiece")).save(tmp_path / "wordpiece")
    for name in ("bpe", "wordpiece"):
        assert cli("export", f"./{name}", "out", "--format", "vocab").status == 0
    assert tokenizers.ByteLevelBPETokenizer("out/vocab.json", "out/merges.txt").encode(TEXTS[0]).ids == bpe.encode(
        TEXTS[0]
    )
    bert = tokenizers.BertWordPieceTokenizer("out/vocab.txt", lowercase=False)
    assert bert.encode(TEXTS[0]).ids == wordpiece.encode(TEXTS[0], add_special_tokens=True)


@pytest.fixture
def llama(missing):
    if not shutil.which("llama-tokenize"):
        missing("llama.cpp is not installed")

    def encode(text):
        options = ["--model", "out/tokenizer.gguf", "--stdin", "--ids", "--no-escape", "--log-disable"]
        return json.loads(subprocess.run(["llama-tokenize", *options], input=text.encode(), capture_output=True).stdout)

    return encode


@pytest.mark.parametrize("pattern", ["gpt2", "cl100k", "qwen2", "o200k"])
def test_llama_cpp_gives_the_same_ids(direct, llama, real, pattern):
    texts = [text for text in real("medical/medquad")[::60] if text.isascii()]
    terms = ["COVID-19", *(["barakuda"] if pattern == "cl100k" else [])]
    recipe = dict(vocab_size=2000, pre_tokenizer=pattern, add_tokens=terms, template={"single": "{bos} $A"})
    direct(texts[1:], tokenizer=recipe)
    assert "rules" not in str(tokenloom.export("notes", "out", format="gguf"))
    text = f"{texts[0]} It'S COVID-19, 12345 barakuda<|endoftext|>\r\n  x"
    assert llama(text) == tokenloom.Tokenizer.load("notes").encode(text, add_special_tokens=True)


def test_llama_cpp_knows_the_pattern_of_qwen35(cli, llama):
    texts = [*prose(200), *(f"हिन्दी विकिपीडिया {number}" for number in range(50))]
    ours = train(texts, vocab_size=600, pattern=patterns.QWEN35)
    assert tokenloom.export(ours, "out", format="gguf").warnings == ()
    assert llama(texts[-1]) == ours.encode(texts[-1])


def test_smollms_pipeline_is_one_that_llama_cpp_knows(cli, hub, llama):
    assert cli("export", name := hub("HuggingFaceTB/SmolLM2-135M-Instruct"), "out", "--format", "gguf").status == 0
    assert llama(TEXTS[-1]) == tokenloom.Tokenizer.load(name).encode(TEXTS[-1])


@pytest.mark.parametrize("has_program", [True, False])
@pytest.mark.parametrize(
    ("recipe", "reason"),
    [
        ({"pattern": r" ?\w+|\s+|."}, "none that llama.cpp knows"),
        ({"algorithm": "unigram"}, "neither a byte-level"),
        ({"pre_tokenizer": "cl100k", "lowercase": True}, "normalizer"),
        ({"pre_tokenizer": "cl100k", "add_prefix_space": True}, "space"),
        ({"pre_tokenizer": "gpt2", "add_tokens": ["barakuda"]}, "barakuda"),
        ({}, "they differ on"),
    ],
)
def test_gguf_is_refused_where_ids_would_differ(cli, llama, tmp_path, monkeypatch, has_program, recipe, reason):
    train([*prose(200), *(f"हिन्दी विकिपीडिया {number}" for number in range(50))], vocab_size=600, **recipe).save(
        tmp_path / "in"
    )
    if not has_program:
        monkeypatch.setenv("PATH", "")
    result = cli("export", "./in", "out", "--format", "gguf")
    assert (result.status, reason in result.err, "cl100k" in result.err) == (2, True, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["tekken", "mistral", "phi3"])
def test_llama_cpp_gives_the_ids_of_an_extended_tekken_or_llama_2(name, real_base, small_base, russian, llama, cli):
    base = small_base(name) if name == "tekken" else real_base(name)
    ours = train(russian[:50], base=base, mode="extend", new_tokens=100)
    assert "proved_by_rules" not in tokenloom.export(ours, "out", format="gguf").warning_kinds
    for text in (russian[60], "It's  12345 km</s> <s>\n    x <|user|> Hi 🙂"):
        assert llama(text) == ours.encode(text, add_special_tokens=True)


def test_tiktoken_takes_a_tokenizer_that_composes_and_says_so(cli, tmp_path):
    ours = train(vocab_size=500, pre_tokenizer="qwen2", normalizers="nfc")
    assert tokenloom.export(ours, "out", format="tiktoken").warning_kinds == ("needs_nfc",)
    assert tokenloom.Tokenizer.load("./out").encode("café") == ours.encode("cafe\u0301")
