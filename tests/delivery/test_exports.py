"""Exports to other libraries' formats."""

import base64
import json

import pytest
import tiktoken
import tokenizers
from support import prose, train

TEXTS = [*prose(30, seed=5), "Zoë's 12345 x.y\n    z  \r\n<|endoftext|> हिन्दी"]


@pytest.mark.parametrize("recipe", [{}, {"pre_tokenizer": "gpt2"}, {"algorithm": "superword"}], ids=str)
def test_tiktoken_gives_the_same_ids(cli, tmp_path, recipe):
    (tokenizer := train(vocab_size=800, **recipe)).save(tmp_path / "in")
    assert cli("export", "./in", "out", "--format", "tiktoken").status == 0
    lines = map(bytes.split, (tmp_path / "out/tokenizer.tiktoken").read_bytes().splitlines())
    settings = json.loads((tmp_path / "out/tiktoken.json").read_text())
    encoding = tiktoken.Encoding("x", mergeable_ranks={base64.b64decode(it): int(at) for it, at in lines}, **settings)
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
