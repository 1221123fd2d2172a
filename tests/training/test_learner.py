import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import bundle_of, train

from tokenloom.training.merges import Limits, learn, reserve
from tokenloom.training.words import Words


def naive(counted, alphabet, wanted, least, longest):
    words, lengths, merges = [list(word) for word, _ in counted], [1] * alphabet, []
    while len(merges) < wanted:
        pairs = Counter()
        for word, (_, count) in zip(words, counted, strict=True):
            for left, right in pairwise(word):
                if lengths[left] + lengths[right] <= longest:
                    pairs[left, right] += count
        best = min(pairs, key=lambda pair: (-pairs[pair], pair), default=None)
        if best is None or pairs[best] < least:
            break
        merges.append([*best, pairs[best]])
        for word in words:
            at = 0
            while at < len(word) - 1:
                if (word[at], word[at + 1]) == best:
                    word[at : at + 2] = [len(lengths)]
                at += 1
        lengths.append(lengths[best[0]] + lengths[best[1]])
    return merges


counts = st.integers(1, 6) | st.integers(2**31, 2**40)


@settings(max_examples=250)
@given(
    counted=st.lists(st.tuples(st.lists(st.integers(0, 2), max_size=16), counts), max_size=10),
    wanted=st.integers(1, 40),
    least=st.sampled_from([1, 1, 3, 2**31]),
    longest=st.sampled_from([2, 5, 100]),
)
def test_the_learner_merges_as_a_naive_one_does(counted, wanted, least, longest):
    symbols = np.array([symbol for word, _ in counted for symbol in word], np.int32)
    offsets = np.cumsum([0, *(len(word) for word, _ in counted)])
    words = Words(symbols, offsets, np.array([count for _, count in counted], np.int64), "abc")
    assert learn(words, wanted, Limits(least, longest)).merges.tolist() == naive(counted, 3, wanted, least, longest)


@pytest.mark.parametrize("corpus", ["medical/medquad", "legal/us_code_sections", "multilingual/tatoeba"])
def test_the_merges_are_those_of_tokenizers(real, corpus):
    texts, byte_level = real(corpus), tokenizers.pre_tokenizers.ByteLevel
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = byte_level(add_prefix_space=False)
    options = {"vocab_size": 15_997, "initial_alphabet": byte_level.alphabet(), "show_progress": False}
    theirs.train_from_iterator(texts, tokenizers.trainers.BpeTrainer(**options))
    ours = bundle_of(train(texts, vocab_size=16_000, pre_tokenizer="gpt2", plain=True))
    assert ours.document["model"]["merges"] == json.loads(theirs.to_str())["model"]["merges"]


def test_room_for_the_worst_case_may_exceed_the_machines_memory():
    room = reserve(2**34)
    room[-1] = 7
    assert (room.nbytes, room[-1]) == (128 << 30, 7)


def test_one_word_of_400_kb_is_learned_from():
    word = "".join(np.random.default_rng(0).choice(list("ACGT"), 400_000))
    tokenizer = train([word], vocab_size=2000)
    assert len(tokenizer) == 2000
    assert len(tokenizer.encode(word[:3000])) < 1000
