"""Refuses recipes that would train without complaint, and give a tokenizer that loses or mangles text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from tokenloom.errors import InputError
from tokenloom.notices import Notice
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training.job import TrainingJob

SAMPLE_BYTES = 500_000
_LEAST_SPLIT_SHARE = 0.05
_NOTABLE_LOSS, _FATAL_LOSS = 0.01, 0.5
_SURROUNDINGS = ("{}", "has {} now", "({})", "a {}, b {}.", "a\n{}\nb")


def check_pattern(job: TrainingJob) -> None:
    """Refuses a pattern that splits hardly any document. One that matches nothing makes each document one word."""
    if not job.recipe.pattern:
        return
    splitter = tokenizers.pre_tokenizers.Split(tokenizers.Regex(job.recipe.pattern), "isolated")
    texts = [
        document.text[:5000]
        for document in job.sample(SAMPLE_BYTES)[:200]
        if len(document.text) > 100 or len(document.text.split()) > 1
    ]
    split = sum(len(splitter.pre_tokenize_str(text)) > 1 for text in texts)
    if split < _LEAST_SPLIT_SHARE * len(texts):
        raise InputError(
            f"tokenizer.pattern splits only {split} of {len(texts)} sampled documents, so tokens would span whole "
            "passages. It must be a regular expression that matches each word; or choose a pre_tokenizer by name."
        )


def check_word_lengths(job: TrainingJob) -> Iterator[Notice]:
    """Checks how much text is in words so long that WordPiece turns them into UNK whole.

    Yields a warning if that costs some text, and raises if most.
    """
    limit = job.blueprint.model.get("max_input_chars_per_word")
    if not limit or not len(job.counts.counts):
        return
    lengths = pc.utf8_length(job.counts.words.cast(pa.large_string())).to_numpy()
    characters = lengths * job.counts.counts.astype(np.float64)
    lost = characters[lengths > limit].sum() / characters.sum()
    message = f"{lost:.0%} of the text is in words of over {limit} characters, which WordPiece turns into UNK."
    if lost > _FATAL_LOSS:
        raise InputError(f"{message} Use bpe or unigram, which have no such limit, or a pattern that splits them.")
    if lost > _NOTABLE_LOSS:
        yield Notice("long_words", message)


def check_terms(job: TrainingJob, bundle: Bundle, without_them: Bundle) -> None:
    """Refuses a protected term if text that comes back whole without the added terms does not with them."""

    def decoded(tokenizer: Bundle, text: str) -> str:
        return str(tokenizer.engine.decode(tokenizer.encode(text).ids, skip_special_tokens=False))

    for term in dict.fromkeys(token["content"].strip() for token in job.protected.added):
        for surroundings in _SURROUNDINGS:
            text = surroundings.replace("{}", term)
            round_trip = decoded(bundle, text)
            if round_trip != text and decoded(without_them, text) == text:
                raise InputError(
                    f"With {term!r} as one token, {text!r} would decode as {round_trip!r}. "
                    "Leave it out, or protect its words one by one."
                )
