"""A tokenizer is trained and measured on the text that it will meet, and gives that text back."""

import unicodedata

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bundle_of, prose, train, write_jsonl

import tokenloom
from tokenloom.tokenizer import patterns

DECOMPOSED = [unicodedata.normalize("NFD", f"Tiếng Việt rất đẹp. {text} यह ज़्यादा है") for text in prose(400)]
INDENTED = [f"    def f{number}(x):\n        if x:\n            return {number}\n" for number in range(40)]
# What `default` meant up to 0.3.
OLD_PATTERN = (
    r"['’](?:[sdmt]|ll|ve|re)(?![\p{L}\p{M}])|[ ._]?[\p{L}\p{M}]+| ?\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s+(?= \S)|\s+"
)


def test_the_default_pattern_is_o200k():
    assert bundle_of(train()).digest == bundle_of(train(pre_tokenizer="o200k")).digest
    assert patterns.O200K in str(bundle_of(train()).document["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"])


def test_a_version_with_the_old_default_pattern_loads_and_is_extended(direct):
    old = train(pattern=OLD_PATTERN, vocab_size=500)
    old.save("old")
    result = direct(prose(300, language=1), tokenizer={"base": "./old", "mode": "extend", "new_tokens": 100})
    assert result.manifest.evaluation.comparisons[0].gain.value > 0.05
    assert tokenloom.diff("./old", "notes").compatibility == "append-only"


@pytest.mark.parametrize("nfc", [False, True])
def test_a_figure_is_what_the_tokenizer_gives_on_the_users_own_text(nfc, direct):
    held_out = write_jsonl("held_out.jsonl", DECOMPOSED[300:])
    result = direct(DECOMPOSED[:300], clean={"nfc": nfc}, evaluate={"sources": [held_out]})
    tokenizer = tokenloom.load("notes")
    paid = sum(map(len, tokenizer(DECOMPOSED[300:])["input_ids"]))
    assert result.manifest.evaluation.metrics.tokens == paid
    assert tokenloom.evaluate("notes", on=held_out)["notes"].tokens == paid
    assert len(tokenizer.tokenize(unicodedata.normalize("NFD", " Việt"))) == 1
    assert (tokenizer.tokenize(" Việt") == tokenizer.tokenize(unicodedata.normalize("NFD", " Việt"))) == nfc


def test_a_base_that_does_not_compose_is_named(direct):
    train().save("base")
    result = direct(DECOMPOSED, clean={"nfc": True}, tokenizer={"base": "./base", "mode": "extend", "new_tokens": 50})
    assert "base_does_not_compose" in result.manifest.evaluation.advice_kinds


@pytest.mark.parametrize("text_form", ["NFC", "NFD"])
@pytest.mark.parametrize("pattern_form", ["NFC", "NFD"])
def test_a_name_is_redacted_in_either_form(text_form, pattern_form, direct):
    text = unicodedata.normalize(text_form, "Chère Zoë Nguyễn, à demain.")
    direct([text, *prose(50)], clean={"redact_patterns": [unicodedata.normalize(pattern_form, "Zoë Nguyễn")]})
    kept = list(tokenloom.documents("notes"))
    assert unicodedata.normalize(text_form, "Chère [redacted], à demain.") in kept


@pytest.fixture(scope="module")
def unigram():
    return train([*INDENTED, *prose(200)], algorithm="unigram", vocab_size=700)


@settings(max_examples=300)
@given(text=st.text(st.sampled_from(" ▁\ufdd0\ufdd1\ufdd2\n\tab中\0é") | st.characters(codec="utf-8"), max_size=12))
def test_unigram_gives_every_string_back(unigram, text):
    assert unigram.decode(unigram.encode(text)) == text


def test_unigram_learns_indents_and_sentencepiece_agrees(direct):
    result = direct([*INDENTED, *prose(200)], tokenizer={"algorithm": "unigram", "vocab_size": 700})
    assert result.manifest.evaluation.metrics.round_trip == 1
    tokenizer = tokenloom.load("notes")
    assert len(tokenizer.tokenize("x\n            return")) <= 5
    tokenloom.export("notes", "out", format="sentencepiece")
    exported = sentencepiece.SentencePieceProcessor("out/tokenizer.model")
    for text in (INDENTED[3], " one", "  two  ", prose(1)[0]):
        assert exported.encode(text) == tokenizer.encode(text, add_special_tokens=False)
        assert exported.decode(exported.encode(text)) == text


def test_wordpiece_keeps_joiners(direct):
    words = "ශ්\u200dරී می\u200cخواهم"
    result = direct([f"{words} {text}" for text in prose(200)], tokenizer={"algorithm": "wordpiece"})
    assert not result.warnings
    tokenizer = tokenloom.load("notes")
    assert tokenizer.decode(tokenizer.encode(f"{words}\u200b\0"), skip_special_tokens=True) == words


@pytest.mark.parametrize("algorithm", ["bpe", "wordpiece", "unigram"])
def test_lowercasing_makes_i_of_a_dotted_capital(algorithm):
    tokenizer = train([f"İstanbul için IŞIK {text}" for text in prose(100)], algorithm=algorithm, lowercase=True)
    assert tokenizer.decode(tokenizer.encode("İstanbul İçin IŞIK")) == "istanbul için işik"


def test_a_protected_phrase_has_the_same_ids_in_raw_text_and_in_words(direct):
    direct(prose(300), tokenizer={"algorithm": "wordpiece", "add_tokens": ["atrial fibrillation"]})
    tokenizer, words = tokenloom.load("notes"), ["no", "atrial", "fibrillation", "today"]
    assert tokenizer(" ".join(words))["input_ids"] == tokenizer(words, is_split_into_words=True)["input_ids"]
    assert tokenizer.tokenize("atrial fibrillation") == ["atrial", "fibrillation"]
