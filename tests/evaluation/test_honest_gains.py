"""Each figure beside a gain, against a naive count, on text that is made to flatter."""

import random
import re
import zipfile

import numpy as np
import pytest
import tokenizers
from support import ROOT, bundle_of, prose, train, write_jsonl

import tokenloom
from tokenloom.corpus import sample
from tokenloom.tokenizer import patterns

FOOTER = "\nThis message is confidential, and is meant only for those to whom it is addressed. Delete it otherwise."
OVERSTATING = {
    "clean": lambda text, at: text,
    "indentation": lambda text, at: text.replace(" ", "\n" + " " * 24, 12),
    "footer": lambda text, at: text + FOOTER,
    "template": lambda text, at: f"The patient with the number {at} was admitted to the ward on the morning of {text}",
}


@pytest.fixture
def baseline(cli):
    """It knows the words, and nothing of their layout or of the boilerplate."""
    tokenizer = train(prose(2000, seed=5), vocab_size=600)
    tokenizer.save("baseline")
    return tokenizer


def spans(text):
    words = list(re.finditer(r"\S+", text))
    ends = [0, *(word.end() for word in words)]
    return [(tuple(word[0] for word in words[at : at + 8]), ends[at], ends[at + 8]) for at in range(len(words) - 7)]


def seen_characters(text, known):
    return {at for words, start, end in spans(text) if words in known for at in range(start, end)}


def naive(tokenizer, held_out, known):
    engine, counts = bundle_of(tokenizer).engine, np.zeros(3, int)
    for text in held_out:
        seen, encoding = seen_characters(text, known), engine.encode(text, add_special_tokens=False)
        squeezed = tokenizer.encode(" ".join(text.split()))
        counts += [len(encoding), len(squeezed), sum(end - 1 not in seen for _, end in encoding.offsets)]
    return counts


@pytest.mark.parametrize(
    ("kind", "algorithm"),
    [
        *((kind, "superword") for kind in ("footer", "template")),
        ("footer", "unigram"),
        ("indentation", "bpe"),
        ("clean", "bpe"),
    ],
)
def test_the_three_gains_agree_with_a_naive_count(direct, baseline, kind, algorithm):
    texts = [OVERSTATING[kind](text, at) for at, text in enumerate(prose(1500))]
    result = direct(texts, tokenizer={"algorithm": algorithm, "vocab_size": 900}, evaluate={"baselines": "./baseline"})
    held_out = list(tokenloom.documents("notes", split="held_out"))
    known = {words for text in tokenloom.documents("notes") for words, _, _ in spans(text)}
    expected = 1 - naive(tokenloom.Tokenizer.load("notes"), held_out, known) / naive(baseline, held_out, known)
    stored = tokenloom.Registry().resolve("notes").to_dict()
    found = [
        stored["comparisons"][0][name]["value"] for name in ("gain", "gain_without_whitespace", "gain_on_new_text")
    ]
    assert found == pytest.approx(expected)
    seen = sum(len(text[at].encode()) for text in held_out for at in seen_characters(text, known))
    assert stored["metrics"]["seen_share"] == pytest.approx(seen / len("".join(held_out).encode()))

    said = [remedy for remedy in ("clean.collapse_whitespace", "evaluate.sources") if remedy in str(result)]
    assert said == {"clean": [], "indentation": ["clean.collapse_whitespace"]}.get(kind, ["evaluate.sources"])
    if kind == "clean":
        assert found == pytest.approx([found[0]] * 3, abs=0.01)


def test_a_large_corpus_is_judged_by_a_part_and_by_its_anchors(direct, monkeypatch, tmp_path):
    monkeypatch.setattr(sample, "REFERENCE_BYTES", 20_000)
    long = [" ".join(prose(100, seed=seed)) for seed in range(1, 61)]
    write_jsonl("twins.jsonl", [f"Once more: {text}" for text in long[:30]])
    write_jsonl("others.jsonl", [" ".join(prose(100, seed=seed)) for seed in range(100, 130)])
    write_jsonl("footers.jsonl", [text + FOOTER for text in prose(30, seed=200)])
    evaluate = {"sources": ["twins.jsonl", "others.jsonl", "footers.jsonl"], "holdout": 0}
    result = direct([*long, *(text + FOOTER for text in prose(1000))], evaluate=evaluate)
    shares = {part["name"]: part["metrics"]["seen_share"] for part in result.to_dict()["slices"]}
    assert shares["twins.jsonl"] > 0.9
    assert shares["others.jsonl"] == 0
    assert shares["footers.jsonl"] == pytest.approx(
        30 * len(FOOTER) / len(FOOTER.join([*prose(30, seed=200), ""]).encode())
    )
    write_jsonl("data/b.jsonl", prose(10, seed=300))
    assert direct(evaluate=evaluate).work.shards_counted == 1


def test_a_footer_without_spaces_is_seen_too(direct):
    chance, footer = random.Random(0), "本邮件及其附件含有保密信息，仅限于发送给上面地址中列出的个人"
    texts = ["".join(chr(0x4E00 + chance.randrange(500)) for _ in footer) + footer for _ in range(1000)]
    assert direct(texts).metrics.seen_share == pytest.approx(0.5, abs=0.02)


def test_evaluate_says_that_a_version_was_trained_on_the_text(direct, baseline):
    direct(prose(400), evaluate={"holdout": 0})
    measured = tokenloom.evaluate(["./baseline", "notes"], texts=prose(400))["notes"]
    assert (measured.seen_share, measured.gain_on_new_text) == (1, None)


def test_few_documents_give_no_interval_and_can_miss_a_gate(direct, baseline):
    result = direct(prose(300), evaluate={"baselines": "./baseline"}, gates={"min_measured": 100})
    gain = result.comparisons[0].gain
    assert (gain.low, gain.high, gain.documents) == (None, None, result.corpus.held_out)
    assert (
        f"Tokens in {gain.documents} documents" in str(result),
        "few_measured" in result.to_dict()["advice_kinds"],
    ) == (True, True)
    assert [gate.name for gate in result.gates.missed] == ["min_measured"]


def test_the_worst_group_is_shown_beside_the_mean(direct, baseline):
    write_jsonl("data/known.jsonl", prose(300), lang="known")
    write_jsonl("data/other.jsonl", prose(2000, language=1), lang="other")
    result = direct(sources={"path": "data", "group_by": "lang"}, evaluate={"baselines": "./baseline"})
    known = [text for text in tokenloom.documents("notes", split="held_out") if text in set(prose(300))]
    ours, theirs = (
        sum(map(len, tokenizer.encode_batch(known))) for tokenizer in (tokenloom.Tokenizer.load("notes"), baseline)
    )
    worst = result.comparisons[0].worst_group
    assert (worst.name, worst.value) == ("known", pytest.approx(1 - ours / theirs))
    assert worst.value < 0 < result.comparisons[0].gain.value
    assert "worst for known" in " ".join(str(result).split())


def test_the_floor_of_gpt2s_pattern_is_named_for_hindi(direct):
    chance = random.Random(0)
    words = ["".join(chance.choice("कखगतदनपबमरलस") + chance.choice("ािीुेो") for _ in range(3)) for _ in range(300)]
    train(vocab_size=400, pre_tokenizer="gpt2").save("base")
    texts = [" ".join(chance.choices(words, k=20)) for _ in range(800)]
    result = direct(texts, tokenizer={"base": "./base", "mode": "extend", "new_tokens": 100})
    splitter = tokenizers.pre_tokenizers.Split(tokenizers.Regex(patterns.GPT2), "isolated")
    pieces = sum(len(splitter.pre_tokenize_str(text)) for text in tokenloom.documents("notes", split="held_out"))
    assert result.metrics.pre_tokens == pieces == 6 * result.metrics.words
    assert any("6.0 pre-tokens a word" in line and "o200k gives 1.0" in line for line in result.advice)


def test_a_leak_is_found_in_a_document_that_the_sample_cut(direct):
    write_jsonl("test.jsonl", [book := " ".join(prose(1000, seed=3))])
    assert len(book) > 100_000
    result = direct([*prose(100), book], evaluate={"sources": "test.jsonl", "holdout": 0})
    assert any(line.startswith("1 evaluation documents are in the training text") for line in result.advice)


def test_versions_of_the_first_release_show_the_new_figures_as_not_measured(cli):
    zipfile.ZipFile(ROOT / "tests/registry/format-1.zip").extractall()
    assert re.search(r"fewer +– +– ", cli("show", "notes@v2").out)
    shown = cli("show", "notes@v2", "--json").json
    assert (shown["metrics"]["seen_share"], shown["comparisons"][0]["gain_on_new_text"]) == (None, None)


def test_the_table_says_when_unknown_tokens_were_counted_as_their_bytes(direct, russian):
    train(algorithm="wordpiece", vocab_size=600).save("base")
    result = direct(russian[:300], tokenizer={"base": "./base", "mode": "extend", "new_tokens": 100})
    (base,) = result.comparisons
    more = result.metrics.tokens / base.metrics.tokens - 1
    assert (base.gain.value > 0, more > 0) == (True, True)
    assert f"each UNK as the bytes that it hides. Counted as one token, it has {more:.1%} more tokens" in " ".join(
        str(result).split()
    )
