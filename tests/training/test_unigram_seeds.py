"""Unigram on a large corpus, whose seeds come from the distinct words."""

from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import bundle_of, prose, train

from tokenloom.training import unigram
from tokenloom.training.unigram import seeds_of


def naive_seeds(words, longest, rare):
    counts, following = Counter(), defaultdict(set)
    for word, count in words.items():
        for start in range(len(word)):
            for end in range(start + 2, min(start + longest, len(word)) + 1):
                counts[word[start:end]] += count
                following[word[start:end]].add(word[end : end + 1])
    return {
        part: count
        for part, count in counts.items()
        if len(following[part]) > 1 or (count > rare and (len(part) == longest or "" in following[part]))
    }


def test_the_example():
    assert seeds_of({"abc": 2, "abd": 1}, 16, 100, 1) == {"ab": 3, "abc": 2, "bc": 2}


@given(
    st.dictionaries(st.text("ab語😀", min_size=1, max_size=9), st.sampled_from([1, 2, 7, 2**40]), min_size=1),
    st.integers(2, 6),
    st.integers(1, 40),
    st.sampled_from([1, 2, 8]),
)
def test_the_seeds_are_the_naive_ones_that_cover_most(words, longest, most, rare):
    expected, found = naive_seeds(words, longest, rare), seeds_of(words, longest, most, rare)
    assert found.items() <= expected.items()
    covered = [
        sorted((count * len(part) for part, count in seeds.items()), reverse=True) for seeds in (found, expected)
    ]
    assert covered[0] == covered[1][:most]


def test_up_to_the_line_sentencepiece_finds_the_seeds(monkeypatch):
    monkeypatch.setattr(unigram, "seeds_of", lambda *_: pytest.fail("seeded"))
    train(["abcdefg"] * 800_000, algorithm="unigram", vocab_size=300, plain=True)  # with its mark, a word has 10 bytes
    with pytest.raises(pytest.fail.Exception):
        train(["abcdefg"] * 800_001, algorithm="unigram", vocab_size=300, plain=True)


def test_seeded_training_is_exact_and_does_not_depend_on_order(monkeypatch):
    monkeypatch.setattr(unigram, "SMALL_BYTES", 0)
    texts = [f"{text}\n\t\0▅x  a\r\n" for text in prose(400)]
    one, other = (train(corpus, algorithm="unigram", vocab_size=900) for corpus in (texts, texts[::-1]))
    assert bundle_of(one).files == bundle_of(other).files
    assert bundle_of(one).size == 900
    assert [one.decode(one.encode(text)) for text in texts] == texts


@pytest.mark.parametrize(
    ("corpus", "step", "times", "size"),
    [
        ("medical/medquad", 8, 1, 8000),
        ("legal/us_code_sections", 8, 1, 8000),
        # As under a weight, no word is left that occurs once.
        ("medical/medquad", 40, 5, 1500),
        ("legal/us_code_sections", 40, 5, 1500),
    ],
)
def test_our_seeds_cost_at_most_half_a_per_cent(real, monkeypatch, corpus, step, times, size):
    texts, tokens = list(dict.fromkeys(real(corpus))), []
    for line in (0, 10**12):
        monkeypatch.setattr(unigram, "SMALL_BYTES", line)
        tokenizer = train(texts[::step] * times, algorithm="unigram", vocab_size=size, plain=True)
        tokens.append(sum(len(tokenizer.encode(text)) for text in texts[1::40]))
    assert tokens[0] <= 1.005 * tokens[1]
