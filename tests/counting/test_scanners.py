"""The library's pre-tokenizers are the judge of every route."""

import random
import re
from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import from_hub

from tokenloom.config.recipe import Recipe
from tokenloom.counting.counter import WordCounter, counting_scanner
from tokenloom.counting.counts import Counts, CountTable, split
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels import ascii_windows
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import bytes_of, engine_of, is_byte_level
from tokenloom.training.blueprint import blueprint_for

SCANNERS = pytest.mark.parametrize(
    ("scanner", "pattern"),
    [(getattr(ascii_windows, name.upper()), pattern) for name, pattern in patterns.SCANNED.items()],
    ids=list(patterns.SCANNED),
)
TRICKY = [
    *" \t\n\r\xa0\u2003\x85\x1c'’._=<#-sdmtlvreZ@[`{019²é\u0301\u0338ि中🙂¨▁\u200b\0İΣ",
    *"ǅʰÉSTLVEſK/\u2028\u3000\x0b٣Ⅷ",
    *("'LL", "'Re", "\r\n", "12345", "XMLHttp"),
    "  ",
    "'ll",
    "abcdefgh",
    "Regulatory",
]
texts = st.lists(st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8"), max_size=25).map("".join), max_size=6)


@cache
def splitter_of(pattern):
    splitter = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    if pattern == patterns.GPT2_DIGITS:  # as SmolLM2 has it
        steps = tokenizers.pre_tokenizers
        splitter = steps.Sequence([steps.Digits(True), steps.Split(tokenizers.Regex(patterns.GPT2), "isolated")])
    return splitter


def by_library(pattern, documents):
    return [piece for text in documents for piece, _ in splitter_of(pattern).pre_tokenize_str(text)]


def as_dict(counts):
    assert len(set(counts.words.to_pylist())) == len(counts.counts)
    return dict(zip(counts.words.to_pylist(), counts.counts.tolist(), strict=True))


# Drawing an example takes longer than checking it, so each is given to every scanner, or to every route.
@settings(max_examples=250)
@given(documents=texts)
def test_each_scanner_gives_the_librarys_pre_tokens(documents):
    for name, pattern in patterns.SCANNED.items():
        pieces = split(pa.array(documents, pa.string()), getattr(ascii_windows, name.upper()))[0]
        assert pieces.to_pylist() == by_library(pattern, documents), name


@SCANNERS
def test_every_code_point_has_the_librarys_class(scanner, pattern):
    """All of one class make a single pre-token, so one stranger among them shows as a break."""
    from tokenloom.counting.character_classes import class_table

    points = np.r_[0:0xD800, 0xE000:0x110000]
    assert set(class_table()) == {0, 1, 2, 52, 24, 40, 56}
    documents = []
    for kind, lead in {0: "!", 1: "\t", 2: "1", 52: "\u0301", 24: "A", 40: "a", 56: "中"}.items():
        members = "".join(map(chr, points[class_table()[points] == kind].tolist()))
        documents += [lead + members[start : start + 5000] + lead for start in range(0, len(members), 5000)]
    documents += ["".join(f"{after}{chr(point)}" for point in points[class_table()[points] == 52] for after in "a!")]
    assert split(pa.array(documents), scanner)[0].to_pylist() == by_library(pattern, documents)


@SCANNERS
def test_a_scanner_agrees_on_every_short_text_of_hard_characters(scanner, pattern):
    documents = ["".join(text) for text in product("aA中\u0301 \n\t1'/s", repeat=4)]
    cased = [chr(point) for point in range(0x2200) if chr(point).upper() != chr(point).lower() or point < 128]
    documents += [f"{before}'{letter}e x'l{letter} x'r{letter}" for letter in cased for before in ("", "a")]
    assert split(pa.array(documents), scanner)[0].to_pylist() == by_library(pattern, documents)


@pytest.mark.slow
@SCANNERS
def test_a_scanner_agrees_on_long_runs_of_plain_ascii(scanner, pattern):
    """Such text is cut many bytes at once, and a window may start or end at any place in it."""
    chance = random.Random(0)
    pieces = [*"aAbZ  \n\n\r\t\v\f1129/._-#\x1f\x7f\0", "       ", "1234567", "\n" * 9, "word" * 9, " " * 70]
    documents = ["".join(text) for text in product("aA \n\t1./-", repeat=5)]
    for _ in range(3000):
        chosen = chance.sample([*pieces, "'s", "é"], chance.randint(2, 9))
        documents.append("".join(chance.choices(chosen, k=chance.randint(1, 120))))
    documents += [f"wordword{text}x." for text in documents]
    assert split(pa.array(documents), scanner)[0].to_pylist() == by_library(pattern, documents)


def test_marks_stay_with_their_letters_and_digits_come_in_threes():
    pieces = split(pa.array(["हिन्दी विकिपीडिया", "1234567", "if x:\n    y"]), ascii_windows.O200K)[0].to_pylist()
    assert pieces == ["हिन्दी", " विकिपीडिया", "123", "456", "7", "if", " x", ":\n", "   ", " y"]


def test_a_growing_table_counts_as_a_counter_does():
    chance = np.random.default_rng(0)
    words = ["".join(map(chr, chance.integers(97, 100, chance.integers(1, 22)))) for _ in range(80_000)]
    documents = [" ".join(words[start : start + 700]) for start in range(0, len(words), 700)] + ["A" * 400_000]
    table = CountTable()
    table.scan(pa.array(documents).slice(1), ascii_windows.GPT2)
    assert as_dict(table.finish()) == Counter(word.encode() for word in by_library(patterns.GPT2, documents[1:]))


def test_tables_add_up_past_32_bits():
    table = CountTable()
    table.add(Counts.of({b"a": 2**31, b"a long word": 1}), 3)
    table.add(Counts.of({b"a": 5, b"\xff": 2}))
    summed = table.finish()
    assert as_dict(summed) == {b"a": 3 * 2**31 + 5, b"a long word": 3, b"\xff": 2}
    assert summed.occurrences == 2**31 + 8


def check_route(pipeline, documents):
    engine = engine_of(normalizer=pipeline.normalizer, pre_tokenizer=pipeline.pre_tokenizer)
    spell = bytes_of if is_byte_level(pipeline.pre_tokenizer) else str.encode
    normalized = (engine.normalizer.normalize_str(text) if engine.normalizer else text for text in documents)
    expected = Counter(spell(piece) for text in normalized for piece, _ in engine.pre_tokenizer.pre_tokenize_str(text))
    counter = WordCounter(pipeline)
    counter.add(pa.array(documents, pa.string()))
    assert as_dict(counter.finish()) == expected, pipeline


RECIPES = [
    {"lowercase": True},
    {"pre_tokenizer": "qwen2", "normalizers": ["nfc"], "add_prefix_space": True},
    {"pre_tokenizer": "o200k", "lowercase": True, "add_prefix_space": True},
    {"normalizers": ["nfkc", "strip_accents"]},
    {"pre_tokenizer": "whitespace"},
    {"pattern": r"\S+ ?|\s"},
    {"algorithm": "wordpiece"},
    {"algorithm": "wordpiece", "lowercase": True, "normalizers": ["strip_accents"]},
    {"algorithm": "unigram", "normalizers": ["nfkc"]},
]


@pytest.fixture(scope="module")
def pipelines():
    return [blueprint_for(Recipe.parse(recipe), None).pipeline for recipe in RECIPES]


@pytest.mark.slow
@settings(max_examples=150)
@given(documents=texts)
def test_every_route_counts_what_the_library_would(pipelines, documents):
    for pipeline in pipelines:
        check_route(pipeline, documents)


@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "google-bert/bert-base-uncased", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_a_bases_pipeline_is_counted_as_the_library_would(hub, real, name):
    pipeline = blueprint_for(Recipe(base=name, mode="retrain"), from_hub(hub(name))).pipeline
    assert pipeline.can_be_chunked
    check_route(pipeline, real("multilingual/tatoeba")[::40] + real("medical/medquad")[:50] + TRICKY)


@pytest.mark.parametrize(
    "steps",
    [
        {
            "normalizer": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ]
        },
        {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}},
    ],
)
@given(documents=texts)
def test_a_pipeline_that_only_marks_spaces_is_cut_before_each_word(steps, documents):
    normalizer = steps.get("normalizer") and {"type": "Sequence", "normalizers": steps["normalizer"]}
    pipeline = TextPipeline(normalizer=normalizer, pre_tokenizer=steps.get("pre_tokenizer"), cut=())
    engine = engine_of(normalizer=normalizer, pre_tokenizer=pipeline.pre_tokenizer)
    if normalizer:
        marked = map(engine.normalizer.normalize_str, documents)
    else:
        marked = (piece for text in documents for piece, _ in engine.pre_tokenizer.pre_tokenize_str(text))
    assert counting_scanner(pipeline) == ascii_windows.SPACED
    (counter := WordCounter(pipeline)).add(pa.array(documents, pa.string()))
    assert as_dict(counter.finish()) == Counter(
        piece.encode() for text in marked for piece in re.findall("▁*[^▁]+|▁+", text)
    )


def test_special_tokens_are_cut_out_and_counted():
    counter = WordCounter(blueprint_for(Recipe(special_tokens=("[a.b]",)), None).pipeline)
    counter.add(pa.array(["one<|endoftext|>two[a.b]", "[axb]"]))
    counts = counter.finish()
    assert (as_dict(counts), counts.tokens_cut) == ({b"one": 1, b"two": 1, b"[axb": 1, b"]": 1}, 2)
