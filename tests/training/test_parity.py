"""Parity-aware BPE, against a naive implementation and against the trainer in `tokenizers`."""

import json
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bundle_of, prose, write_jsonl, write_parallel

import tokenloom
from tokenloom.training.merges import learn
from tokenloom.training.words import Steering, Words


def merged(word, pair, token):
    word, at = list(word), 0
    while at < len(word) - 1:
        if (word[at], word[at + 1]) == pair:
            word[at : at + 2] = [token]
        at += 1
    return word


def naive(rows, languages, wanted, after, name_of, best_of):
    """A row is a word, its language, its count, and its count in the parallel text."""
    merges, out = [], set()
    while len(merges) < wanted:
        lengths = [
            sum(len(word) * parallel for word, own, _, parallel in rows if own == language)
            for language in range(languages)
        ]
        served = max(
            (language for language in range(languages) if language not in out), key=lengths.__getitem__, default=None
        )
        served = None if len(merges) < after else served
        pairs = Counter()
        for word, language, count, _ in rows:
            for pair in pairwise(word) if count and served in (None, language) else ():
                pairs[pair] += count
        if not pairs and served is None:
            break
        if not pairs:
            out.add(served)
            continue
        merges.append(best := best_of(pairs))
        rows = [(merged(word, best, name_of(best, merges)), *rest) for word, *rest in rows]
    return merges


def lowest_ids(pairs):
    return min(pairs, key=lambda pair: (-pairs[pair], pair))


rows = st.tuples(st.lists(st.integers(0, 2), max_size=14), st.integers(0, 3), st.integers(0, 6), st.integers(0, 3))


@settings(max_examples=250)
@given(rows=st.lists(rows, min_size=1, max_size=14), wanted=st.integers(1, 40), after=st.integers(0, 8))
def test_the_learner_merges_as_a_naive_one_does(rows, wanted, after):
    rows = [(word, language, count, parallel * (language < 3)) for word, language, count, parallel in rows]
    words, languages, counts, parallel = zip(*rows, strict=True)
    steering = Steering("xyz", np.array(languages, np.int16), np.array(parallel), after)
    symbols = np.array([symbol for word in words for symbol in word], np.int32)
    offsets = np.cumsum([0, *map(len, words)])
    ours = learn(Words(symbols, offsets, np.array(counts), "abc", steering=steering), wanted).merges
    assert list(map(tuple, ours[:, :2].tolist())) == naive(
        rows, 3, wanted, after, lambda _, merges: 2 + len(merges), lowest_ids
    )


def by_tokenizers(corpus, parallel, merges, after):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = tokenizers.trainers.ParityBpeTrainer(num_merges=merges, global_merges=after, show_progress=False)
    trainer.train_from_iterator(
        tokenizer, [iter(texts) for texts in corpus.values()], [iter(sentences) for sentences in parallel.values()]
    )
    return json.loads(tokenizer.to_str())["model"]["merges"]


def by_tokenloom(corpus, parallel, merges, after, tmp_path):
    for name, texts in corpus.items():
        write_jsonl(tmp_path / f"data/{name}.jsonl", texts, lang=name)
    parity = {"parallel": write_parallel(tmp_path / "parallel", parallel), "after": after / merges}
    recipe = dict(vocab_size=259 + merges, pre_tokenizer="gpt2", parity=parity, plain=True)
    return bundle_of(tokenloom.train(files=tmp_path / "data", group_by="lang", **recipe)).document["model"]["merges"]


@pytest.mark.parametrize("after", [0, 20])
def test_without_ties_the_merges_are_those_of_tokenizers(tmp_path, after):
    """Each pair stands in many words, with counts that are all but random."""
    chance = random.Random(5)

    def words(letters, count):
        return [" " + "".join(chance.choices(letters, k=chance.randint(2, 7))) for _ in range(count)]

    alphabets = {"de": "abcd", "en": "abef", "fi": "cgh"}
    corpus = {
        name: ["x" + word * chance.randint(1, 400) for word in words(each, 900)] for name, each in alphabets.items()
    }
    parallel = {name: ["x" + "".join(words(each, 40)) for _ in range(99)] for name, each in alphabets.items()}
    assert by_tokenloom(corpus, parallel, 60, after, tmp_path) == by_tokenizers(corpus, parallel, 60, after)


def test_with_ties_only_the_rule_for_them_differs(tmp_path):
    """That trainer takes the greatest strings. Tokenloom takes the lowest ids, as `BpeTrainer` does."""
    corpus = {"de": prose(40, language=1), "en": prose(150)}
    parallel = {"de": prose(30, seed=1, language=1), "en": prose(30, seed=1)}
    split = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    ids = {letter: at for at, letter in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    rows = [
        (word, language, count * (texts is corpus), count * (texts is parallel))
        for texts in (corpus, parallel)
        for language, name in enumerate(texts)
        for word, count in Counter(word for text in texts[name] for word, _ in split(text)).items()
    ]

    def spelled(pair, _):
        ids.setdefault("".join(pair), len(ids))
        return "".join(pair)

    def merges(best_of):
        return list(map(list, naive(rows, 2, 100, 50, spelled, best_of)))

    ours = merges(lambda pairs: min(pairs, key=lambda pair: (-pairs[pair], ids[pair[0]], ids[pair[1]])))
    theirs = merges(lambda pairs: max(pairs, key=lambda pair: (pairs[pair], pair)))
    assert ours != theirs
    assert by_tokenloom(corpus, parallel, 100, 50, tmp_path) == ours
    assert by_tokenizers(corpus, parallel, 100, 50) == theirs
