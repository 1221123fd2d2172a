"""A verdict says what happened."""

import pytest

from tokenloom.reporting.adaptation import HELD_OUT, Adapted


def verdict(*, new=0, removed=0, tokens=100, bits=None, cosine=None):
    text = dict(
        name=HELD_OUT,
        documents=3,
        tokens={"before": 100, "after": tokens},
        bits_per_byte=bits and {"before": 1.0, "after": bits},
        similarity=cosine and {"mean": cosine, "lowest": 0.5},
    )
    result = Adapted(
        **dict(folder="out", commit=None, ref="notes@v1", model="model", vocab_size=500 + new, tuned_tokens=0),
        **dict(rows_kept=500, rows_new=new, rows_to_learn=new, rows_removed=removed, new_controls=()),
        **dict(keeps_ids=not removed, embeds=bool(cosine), proved_vectors=False, measured=[text]),
    )
    return result.needs_training, " ".join(str(result).split())


@pytest.mark.parametrize(
    ("case", "needs_training", "words"),
    [
        ({"new": 9, "bits": 0.93}, False, "7.0% better than before"),
        ({"new": 9, "bits": 1.005}, False, "about as well"),
        ({"new": 9, "bits": 1.2}, True, "20.0% worse than before. --tune 2700"),
        ({"new": 9, "tokens": 80}, True, "never trained with 9 new tokens"),
        ({"removed": 100, "tokens": 103}, True, "3.0% more tokens for held-out text. Or prune less"),
        ({"removed": 100, "tokens": 100, "cosine": 0.8}, True, "mean cosine of 0.800"),
        ({"removed": 100, "tokens": 105, "cosine": 0.995}, False, "measure yours with --on"),
    ],
    ids=str,
)
def test_the_verdict_follows_the_best_figure(case, needs_training, words):
    needed, text = verdict(**case)
    assert (needed, words in text) == (needs_training, True)
    assert ("500 kept; 100 removed Proof" if "removed" in case else "500 kept; 9 new Proof") in text


def test_no_advice_is_given_on_a_loss_that_was_not_measured():
    _, text = verdict(new=9, tokens=80)
    assert ("Loss not measured" in text, "--tune" in text) == (True, False)
