"""The library is the judge of the encoder, and a set of each document's words that of document counts."""

import random
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bundle_of, from_hub, prose, train

from tokenloom.config.recipe import Recipe
from tokenloom.counting.counter import SpreadCounter, WordCounter
from tokenloom.encoding import encoder
from tokenloom.encoding.encoder import Encoder
from tokenloom.training.blueprint import blueprint_for

RECIPES = {
    "default": {"add_tokens": ["COVID-19", "banana"]},
    "gpt2": {"pre_tokenizer": "gpt2", "style": "roberta"},
    "lowercase": {"lowercase": True, "add_tokens": ["Covid-19"]},
    "whitespace": {"pre_tokenizer": "whitespace"},
    **{name: {"algorithm": name} for name in ("wordpiece", "unigram", "superword", "char")},
}
PIECES = [*" \n\t'.,é1中▁", "  ", "ba", " banana", "COVID-19", "<|endoftext|>", "<mask>", "</s>", "[SEP]", "\u0301"]
texts = st.lists(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=15).map("".join), max_size=6)


@cache
def trained(name):
    bundle = bundle_of(train(vocab_size=450, **RECIPES[name]))
    return bundle, {as_text: Encoder(bundle, specials_as_text=as_text) for as_text in (False, True)}


def by_library(bundle, documents, as_text):
    engine = bundle.copy()
    engine.encode_special_tokens = as_text
    return [encoding.ids for encoding in engine.encode_batch(documents, add_special_tokens=False)]


@pytest.mark.parametrize("name", RECIPES)
@settings(max_examples=80)
@given(documents=texts, as_text=st.booleans())
def test_the_encoder_gives_the_librarys_ids(name, documents, as_text):
    bundle, encoders = trained(name)
    found = encoders[as_text].encode(pa.array(documents, pa.large_string()))
    assert found.to_arrow().to_pylist() == by_library(bundle, documents, as_text)


@pytest.mark.parametrize(
    "recipe", [{"add_tokens": ["banana", "COVID-19"]}, {"pre_tokenizer": "o200k", "add_prefix_space": True}], ids=str
)
def test_the_merging_kernel_gives_the_librarys_ids(recipe, monkeypatch):
    monkeypatch.setattr(encoder, "_MOST_WORDS", 300)
    chance = random.Random(0)
    runs = ["".join(chance.choices("aab", k=chance.choice([3, 9, 40, 512, 513, 2000]))) for _ in range(300)]
    bundle = bundle_of(train([*prose(100), *runs[:100]], vocab_size=900, **recipe))
    fast = Encoder(bundle, specials_as_text=True, in_bulk=True)
    mixed = ["".join(chance.choices([*PIECES, *runs[:5]], k=chance.randrange(12))) for _ in range(500)]
    for documents in (runs, [], ["", " ".join(prose(1500))], mixed, runs):
        assert fast.encode(pa.array(documents, pa.string())).to_arrow().to_pylist() == by_library(
            bundle, documents, True
        )


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "google-bert/bert-base-uncased",
        "google-t5/t5-small",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_so_it_does_for_real_bases_and_after_forgetting_its_words(hub, real, name, monkeypatch):
    monkeypatch.setattr(encoder, "_MOST_WORDS", 1000)
    bundle, documents = from_hub(hub(name)), real("medical/medquad")[::80] + real("multilingual/tatoeba")[::100]
    fast = Encoder(bundle, in_bulk=True)
    found = [ids for half in (0, 1) for ids in fast.encode(pa.array(documents[half::2])).to_arrow().to_pylist()]
    assert found == by_library(bundle, documents[::2] + documents[1::2], False)


@pytest.mark.parametrize(
    "recipe", [{}, {"algorithm": "wordpiece"}, {"algorithm": "unigram"}, {"pattern": r"\S+|\s"}], ids=str
)
@settings(max_examples=40)
@given(documents=texts)
def test_documents_are_counted_once_for_each_word_that_they_hold(recipe, documents):
    pipeline, documents = blueprint_for(Recipe(**recipe), None).pipeline, [*documents, *prose(3)]
    expected, counter = Counter(), SpreadCounter(pipeline, 3)
    for text in documents:
        (alone := WordCounter(pipeline)).add(pa.array([text]))
        expected.update(alone.finish().words.to_pylist())
    for half in (documents[::2], documents[1::2]):
        counter.add(pa.array(half), np.zeros(len(half), np.int32))
    found = counter.finish()
    assert dict(zip(found.words.to_pylist(), found.spread.documents.tolist(), strict=True)) == expected
