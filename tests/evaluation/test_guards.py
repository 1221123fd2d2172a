"""What keeps a bad version out of production when nobody asked for a gate."""

import random
from pathlib import Path

import pytest
from support import bundle_of, edited, prose, train, write_jsonl

import tokenloom

ALWAYS = {"promote": "always", "gates": {"min_gain": -1}}


def production():
    return tokenloom.Registry().resolve("notes").version


@pytest.fixture
def share(cli):
    return [Path(write_jsonl(f"data/{number}.jsonl", prose(150, seed=number))) for number in range(8)]


def test_half_a_share_is_registered_and_held_back_until_a_person_accepts_it(direct, share, cli):
    first = direct(**ALWAYS)
    for file in share[4:]:
        file.unlink()
    half = direct(**ALWAYS)
    assert (half.status, half.aliases, production()) == ("registered", ["latest"], 1)
    [guard] = half.gates.missed
    assert (guard.name, guard.value) == ("max_shrink", pytest.approx(1 - half.corpus.bytes / first.corpus.bytes))
    for expected in (f"{first.corpus.bytes / 1000:.1f} kB", f"{half.corpus.bytes / 1000:.1f} kB", "show notes@v2"):
        assert expected in str(half)
    assert "promote notes@v2 --breaking" in cli("show", "notes@v2").out
    assert direct(**ALWAYS).aliases == ["latest"]
    assert cli("promote", "notes@v2", "--breaking").status == 0
    assert direct(**ALWAYS).gates.passed


def test_one_source_that_shrank_is_not_hidden_by_another_that_grew(direct, share):
    write_jsonl("small.jsonl", prose(100, seed=20))
    direct(sources=["data", "small.jsonl"], **ALWAYS)
    write_jsonl("small.jsonl", prose(40, seed=20))
    write_jsonl("data/more.jsonl", prose(500, seed=21))
    assert "the source small.jsonl shrank" in direct(sources=["data", "small.jsonl"], **ALWAYS).gates.missed[0].reason
    assert "staging" in direct(sources=["data"], **ALWAYS).moved


def test_growth_a_raised_limit_and_an_extension_without_a_corpus_pass(direct, share):
    direct(**ALWAYS)
    write_jsonl("data/more.jsonl", prose(500, seed=21))
    assert "staging" in direct(**ALWAYS).moved
    assert "staging" in direct(sources=share[:1], gates={"min_gain": -1, "max_shrink": 1}).moved
    terms = {"base": "notes", "mode": "extend", "new_tokens": 0, "add_tokens": ["banana"]}
    guards = [gate.status for gate in direct(sources=[], tokenizer=terms).gates.results if gate.guard]
    assert guards == ["skipped", "skipped", "passed"]


def test_a_first_version_that_turns_text_into_unk_is_held_back(direct):
    write_jsonl("russian.jsonl", [f"это совсем другой язык {number}" for number in range(50)])
    sections = {"tokenizer": {"algorithm": "wordpiece", "vocab_size": 400}, "evaluate": {"sources": "russian.jsonl"}}
    result = direct(prose(400), promote="always", **sections)
    assert (result.aliases, [gate.name for gate in result.gates.missed]) == (["latest"], ["max_unk_rate"])
    assert f"{result.metrics.unk_rate:.1%} of its tokens are UNK, and at most 5%" in str(result)
    assert "production" in direct(gates={"max_unk_rate": 0.9}, **sections).aliases


def test_words_too_long_for_wordpiece_are_refused_or_warned_of():
    chance = random.Random(0)
    proteins = ["".join(chance.choices("ACDEFGHIKLMNPQRSTVWY", k=300)) for _ in range(50)]
    with pytest.raises(tokenloom.InputError, match="over 100 characters"):
        train(proteins, algorithm="wordpiece", vocab_size=500)
    with pytest.warns(UserWarning, match="over 100 characters"):
        tokenloom.train(texts=proteins + prose(400), algorithm="wordpiece", vocab_size=500)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("llama3", "would split nothing"),
        ("the usual one", "splits only 0 of"),
        (r".+", "splits only 0 of"),
        (r"\p{L}+|\p{N}{1,3}+|.", "tiktoken reads"),
    ],
)
def test_a_pattern_that_does_not_do_what_was_meant_is_refused(pattern, message):
    with pytest.raises(tokenloom.InputError, match=message):
        train(pattern=pattern)


def test_patterns_that_only_look_like_those_are_taken():
    assert len(train(pattern=r" ?\p{L}+|\x{41}+|\{1\}+|(?:\d{1,3})+|.", vocab_size=300)) == 300
    assert len(train([f"{number:b}" * 20 for number in range(100, 300)], pattern="[01]{6}", vocab_size=270)) == 270


def as_llama_2(document):
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    document["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]}
    document["pre_tokenizer"] = None


def as_t5(document):
    document["pre_tokenizer"]["pretokenizers"][0]["prepend_scheme"] = "always"


def test_a_term_on_llama_2s_pipeline_comes_back_whole_and_one_that_would_not_is_refused(tmp_path):
    base = bundle_of(train([*prose(400), "has tachycardia now (COVID-19)"], pre_tokenizer="whitespace", vocab_size=300))
    edited(base, as_llama_2).save(tmp_path)
    extended = train(base=tmp_path, mode="extend", new_tokens=0, add_tokens=["tachycardia"])
    assert len(extended.encode("tachycardia")) == 1
    for text in ("has tachycardia now", "(tachycardia)", "tachycardia, now"):
        assert extended.decode(extended.encode(text)) == text
    edited(base, as_t5).save(tmp_path)
    with pytest.raises(tokenloom.InputError, match="would decode as"):
        train(base=tmp_path, mode="extend", new_tokens=0, add_tokens=["COVID-19"])
