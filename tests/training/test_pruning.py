"""Shrinking a base to what a corpus uses."""

import pytest
from support import bundle_of, edited, from_hub, prose, train

import tokenloom
from tokenloom.evaluation.checks import check
from tokenloom.evaluation.compatibility import compare

KINDS = [{}, {"pre_tokenizer": "whitespace"}, {"algorithm": "wordpiece"}, {"algorithm": "unigram"}]
OURS, THEIRS = prose(400), prose(400, language=1)


def length(bundle, texts):
    return sum(len(bundle.encode(text)) for text in texts)


@pytest.mark.parametrize("recipe", KINDS, ids=str)
def test_pruning_keeps_the_alphabet_and_the_tokens_that_the_corpus_uses(tmp_path, recipe):
    (whole := train([*OURS, *THEIRS, "ç ñ"], vocab_size=2000, add_tokens=["@USER"], **recipe)).save(tmp_path)
    base, new = bundle_of(whole), bundle_of(train(OURS, base=tmp_path, mode="prune", vocab_size=1000))
    assert new.size == 1000
    in_order = sorted(new.vocab, key=new.vocab.get)
    assert in_order == [token for token in sorted(base.vocab, key=base.vocab.get) if token in new.vocab]
    alphabet = {token for token in base.vocab if len(token.removeprefix("##")) == 1 or token.startswith("<0x")}
    assert alphabet <= set(new.vocab)
    assert [token["content"] for token in new.added.values()] == [token["content"] for token in base.added.values()]
    assert length(new, OURS) / length(base, OURS) < length(new, THEIRS) / length(base, THEIRS) - 0.1
    assert compare(base, new).compatibility == "breaking"
    assert "reachable" in check(new, OURS[:50], base).passed


@pytest.mark.parametrize("recipe", KINDS, ids=str)
def test_with_room_for_every_used_token_the_corpus_is_split_as_before(tmp_path, recipe):
    (whole := train([*OURS, *THEIRS], vocab_size=2000, **recipe)).save(tmp_path)
    new = train(OURS[:20], base=tmp_path, mode="prune", vocab_size=1200)
    assert [new.tokenize(text) for text in OURS[:20]] == [whole.tokenize(text) for text in OURS[:20]]


def test_a_part_outlives_what_is_built_from_it_even_with_several_merges_for_a_token(tmp_path):
    def merges(document):
        model = document["model"]
        model["merges"] = [["a", "b"], ["b", "c"], ["a", "bc"], ["ab", "c"], ["x", "y"]]
        model["vocab"] |= {"ab": 259, "bc": 260, "abc": 261, "xy": 262}

    edited(bundle_of(train(vocab_size=259)), merges).save(tmp_path)
    texts = ["abc"] * 5 + ["xy"] * 3 + ["bc"]
    kept = [set(train(texts, base=tmp_path, mode="prune", vocab_size=size).get_vocab()) for size in (262, 261, 260)]
    assert [tokens & {"ab", "bc", "abc", "xy"} for tokens in kept] == [{"ab", "abc", "xy"}, {"ab", "abc"}, {"ab"}]


@pytest.mark.parametrize("recipe", KINDS, ids=str)
def test_a_term_can_be_protected_while_pruning(tmp_path, recipe):
    train(vocab_size=1500, **recipe).save(tmp_path)
    new = train(base=tmp_path, mode="prune", vocab_size=700, add_tokens=["barakuda"])
    assert len(new) == 700
    assert len(new.encode("barakuda")) == 1


@pytest.mark.parametrize(
    ("size", "message"), [("auto", "needs a vocab_size"), (800, "smaller vocab_size"), (200, "too small")]
)
def test_a_size_that_cannot_be_pruned_to_is_refused(tmp_path, size, message):
    train(vocab_size=800).save(tmp_path)
    with pytest.raises(tokenloom.InputError, match=message):
        train(base=tmp_path, mode="prune", vocab_size=size)


def test_a_pruned_version_is_registered_with_fitting_advice(direct, tmp_path):
    train([*OURS, *THEIRS], vocab_size=2000).save(tmp_path / "base")
    result = direct(OURS, tokenizer={"base": "./base", "mode": "prune", "vocab_size": 1200}).to_dict()
    assert result["vocab_size"] == 1200
    assert "adapt-model" in " ".join(result["advice"])
    assert "extend an existing" not in " ".join(result["advice"])


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("google-bert/bert-base-multilingual-cased", 40_000),
        ("openai-community/gpt2", 25_000),
        ("google-t5/t5-small", 16_000),
    ],
)
def test_real_bases_lose_under_a_hundredth_on_medical_text(hub, real, name, size):
    texts, base = real("medical/medquad"), from_hub(hub(name))
    new = bundle_of(train(texts[::2], base=name, mode="prune", vocab_size=size))
    assert new.size == size
    assert length(new, texts[1::80]) < 1.01 * length(base, texts[1::80])
    check(new, texts[1::400], base)


@pytest.mark.parametrize("recipe", KINDS, ids=str)
def test_a_kept_script_is_split_as_before_though_the_corpus_lacks_it(tmp_path, recipe):
    def spelled(texts, letters):
        return [
            text.lower().translate(dict(zip(b"abcdefghiklmnoprstuvyz\xe9", letters, strict=True))) for text in texts
        ]

    russian, greek = spelled(OURS[:100], "абцдефгхиклмнопрстувызэ"), spelled(OURS[:100], "αβψδεφγηικλμνοπρστυωχζθ")
    (whole := train([*OURS, *russian, *greek], vocab_size=2000, **recipe)).save(tmp_path)
    options = dict(base=tmp_path, mode="prune", keep_scripts=["cyrillic"])
    with pytest.raises(tokenloom.InputError, match=r"tokens of Cyrillic, with digits .* need [\d,]+\.") as refusal:
        train(OURS, vocab_size=400, **options)
    least = int(str(refusal.value).split()[-1].strip(".").replace(",", ""))
    new = train(OURS, vocab_size=least, **options)
    assert [new.tokenize(text) for text in russian] == [whole.tokenize(text) for text in russian]
    assert length(bundle_of(new), greek) > 1.2 * length(bundle_of(whole), greek)
    with pytest.raises(tokenloom.InputError, match="too small"):
        train(OURS, vocab_size=least - 1, **options)


def test_keep_scripts_takes_only_scripts_and_only_for_pruning(tmp_path):
    train().save(tmp_path)
    with pytest.raises(tokenloom.InputError, match="no script 'Russian'"):
        train(base=tmp_path, mode="prune", vocab_size=400, keep_scripts="Russian")
    with pytest.raises(tokenloom.InputError, match="needs a base and mode prune"):
        train(base=tmp_path, mode="extend", keep_scripts="Latin")
