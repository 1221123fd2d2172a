"""Each check fails for a tokenizer that is broken in its way."""

import pytest
from support import bundle_of, edited, prose, train

from tokenloom.errors import CheckError
from tokenloom.evaluation.checks import check


@pytest.fixture(scope="module")
def sound():
    return {
        algorithm: bundle_of(train(vocab_size=500, algorithm=algorithm))
        for algorithm in ("bpe", "wordpiece", "unigram")
    }


def lose_a_byte(document):
    vocab = document["model"]["vocab"]
    vocab["unused"] = vocab.pop("°")


def wrong_template_id(document):
    document["post_processor"]["special_tokens"]["[SEP]"]["ids"] = [50256]


def eat_a_letter(document):
    document["decoder"]["decoders"].append({"type": "Replace", "pattern": {"String": "a"}, "content": ""})


@pytest.mark.parametrize(
    ("name", "kind", "change", "config"),
    [
        ("round_trip", "bpe", lose_a_byte, {}),
        ("round_trip", "bpe", lambda document: document.update(decoder=None), {}),
        ("round_trip", "unigram", eat_a_letter, {}),
        ("round_trip", "wordpiece", lambda document: document.update(decoder=None), {}),
        ("ids_in_range", "bpe", lambda document: document["model"]["vocab"].update(far=9000), {}),
        ("ids_in_range", "wordpiece", wrong_template_id, {}),
        ("specials_whole", "bpe", lambda document: document["added_tokens"].pop(), {}),
        ("reachable", "bpe", lambda document: document["model"]["merges"].pop(), {}),
        ("reachable", "unigram", lambda document: document["model"]["vocab"].append(["aaa", -900.0]), {}),
        ("padding", "bpe", lambda _: None, {"pad_token": "<|endoftext|>"}),
        ("same_in_transformers", "bpe", lambda _: None, {"additional_special_tokens": ["Zoë"]}),
    ],
)
def test_a_broken_tokenizer_fails(sound, name, kind, change, config):
    assert name in check(sound[kind], prose(20)).passed
    with pytest.raises(CheckError, match=f"check {name},"):
        check(edited(sound[kind], change, **config), prose(20))


def test_what_a_normalizer_destroys_is_listed():
    bundle = bundle_of(train(vocab_size=400, normalizers=["nfkc", "strip_accents", "lowercase"]))
    checked = check(bundle, ["10⁶ ≠ É A", "same"])
    assert (set(checked.destroyed), checked.round_trip) == (set("⁶≠É"), 0.5)


@pytest.mark.parametrize(
    "recipe",
    [
        {"algorithm": "wordpiece", "lowercase": True},
        {"pre_tokenizer": "whitespace"},
        {"algorithm": "char", "normalizers": "nfkc"},
    ],
    ids=str,
)
def test_unknown_characters_in_real_text_are_no_failure(real, recipe):
    texts = real("multilingual/tatoeba")
    assert (
        check(bundle_of(train(texts[::300], vocab_size=3000, **recipe)), [*texts[::11], "C## a##b ## #"]).round_trip < 1
    )
