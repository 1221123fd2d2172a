"""Trains every kind of tokenizer: runs the recipe's algorithm, checks the result, and makes its files."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

from tokenloom.counting.counter import counting_scanner
from tokenloom.errors import RefusedError
from tokenloom.kernels.ascii_windows import CHUNKS
from tokenloom.machine import without_collection
from tokenloom.notices import Notice
from tokenloom.reporting.escapes import markdown
from tokenloom.tokenizer import auto, patterns, sentencepiece_model, whole_words
from tokenloom.tokenizer.bundle import CARD, CARD_MARK, CLASS_FILES, TOKEN_MAP, Bundle, Json
from tokenloom.tokenizer.token_map import token_map
from tokenloom.training import (
    bpe,
    chat_template,
    extension,
    parity,
    pruning,
    recipe_checks,
    superword,
    unigram,
    wordpiece,
)
from tokenloom.training.blueprint import Blueprint, added_token, reserved_name
from tokenloom.training.job import TrainingJob
from tokenloom.training.recipe_checks import SAMPLE_BYTES

# Each gives a model, and the size that it aimed for.
ALGORITHMS: dict[str, Callable[[TrainingJob], tuple[Json, int]]] = {
    "bpe": bpe.train,
    "char": bpe.train_characters,
    "superword": superword.train,
    "unigram": unigram.train,
    "wordpiece": wordpiece.train,
}


@dataclass(frozen=True)
class Trained:
    """A trained tokenizer, with what the user should be told about it."""

    bundle: Bundle
    warnings: tuple[Notice, ...]
    size: int  # that it aimed for
    advice: tuple[Notice, ...] = ()


def carried_over(job: TrainingJob, base: Bundle, bundle: Bundle) -> tuple[Bundle, list[Notice]]:
    """Gives a result its base's class, that class's files, and a SentencePiece model.

    Each is kept only if it gives the ids of the new tokenizer.json. The warnings say what was not.
    """
    bundle = bundle.with_files({name: base.files[name] for name in CLASS_FILES if name in base.files})
    bundle, warnings = auto.with_a_class_that_fits(bundle, base)
    name = base.sentencepiece_file
    if not name:
        return bundle, warnings
    try:
        # A retrained vocabulary shares no scores with the base's.
        base_model = None if job.recipe.mode == "retrain" else base.files[name]
        model = sentencepiece_model.write(bundle, base_model)
        texts = [document.text for document in job.sample(SAMPLE_BYTES)]
        first_new_id = base.size if job.recipe.mode == "extend" else 0
        sentencepiece_model.prove(bundle, model, texts, first_new_id)
    except RefusedError as error:
        lost = Notice("sentencepiece_lost", f"The base has a {name}, and this version has none. {error}")
        return bundle, [*warnings, lost]
    return bundle.with_files({name: model}), warnings


def model_card(bundle: Bundle, blueprint: Blueprint) -> str:
    """The text of the model card. It depends only on the tokenizer, so that equal tokenizers are equal folders."""
    kind = f"byte-level {blueprint.algorithm}" if blueprint.is_byte_level else blueprint.algorithm
    roles = "\n".join(
        f"| {role} | {markdown(token)} | {bundle.role_id(role)} |" for role, token in bundle.roles.items()
    )
    return f"""---
library_name: transformers
tags: [tokenizer, tokenloom]
---

# A {kind} tokenizer with {bundle.size:,} tokens

{CARD_MARK} `tokenloom show` gives its corpus, recipe and measurements.

```python
from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained("path/to/this/folder")
```

A model needs {bundle.size:,} embedding rows for it, and must have been trained with these ids.

| Role | Token | Id |
|---|---|---|
{roles}

SHA-256 of `tokenizer.json`: `{bundle.digest}`
"""


def _learned(job: TrainingJob) -> tuple[Json, int]:
    if job.recipe.mode == "prune":
        return pruning.train(job)
    if job.blueprint.base:
        return extension.train(job)
    return ALGORITHMS[job.blueprint.algorithm](job)


def _terms_need_merges(job: TrainingJob) -> bool:
    """Whether the protected terms stay whole only if merges lead to them.

    A class such as Whisper's or NLLB's must stay, and it builds its model without `ignore_merges`.
    """
    base = job.base
    if not job.protected.entries or not base or base.kind != "BPE":
        return False
    if base.document["model"].get("ignore_merges"):
        return False
    return auto.changes_encoding(base.class_name)


def _model(job: TrainingJob) -> tuple[Json, int]:
    """The learned model, with any merges that its protected terms need, and the size that it aimed for.

    If those merges make it too large, it is learned again with fewer tokens.
    """
    model, size = _learned(job)
    if not _terms_need_merges(job):
        return model, size
    aim = size
    while True:
        model = whole_words.with_merges_to(model, job.protected.entries)
        excess = job.blueprint.assemble(model, job.protected.added).size - size
        if job.recipe.mode == "extend" or excess <= 0:
            return model, size
        aim -= excess  # makes room for the tokens on the way to the terms
        model, _ = _learned(replace(job, recipe=job.recipe.model_copy(update={"vocab_size": aim})))


def _slow_path(job: TrainingJob) -> Iterator[Notice]:
    """Warns if the words were counted by the library.

    WordPiece's and Unigram's usual pipelines have no scanner either, but few distinct chunks, so they get no warning.
    """
    scanner = counting_scanner(job.blueprint.pipeline)
    is_slow = scanner is None or (scanner == CHUNKS and job.blueprint.is_byte_level)
    if job.recipe.needs_corpus and is_slow:
        yield Notice(
            "slow_counting",
            "Words were counted on the slow path, by `tokenizers`, which can take 30 times as long. The fast one takes "
            f"the patterns {', '.join(patterns.NAMED)}, with no normalizer but NFC, and most chat models' pipelines.",
        )


def _assembled(job: TrainingJob, model: Json) -> tuple[Bundle, int]:
    """The tokenizer, and how many reserved tokens it took to reach the recipe's multiple."""
    bundle = job.blueprint.assemble(model, job.protected.added)
    multiple = job.recipe.pad_to_multiple_of or 1
    lacking = -bundle.size % multiple
    if not lacking:
        return bundle, 0
    names = (name for name in map(reserved_name, count()) if name not in bundle.vocab)
    reserved = [added_token(name, special=True) for name in islice(names, lacking)]
    return job.blueprint.assemble(model, [*job.protected.added, *reserved]), lacking


def _not_filled(job: TrainingJob, filled: int, size: int) -> Notice:
    whose = "asked for" if job.recipe.names_a_size else "that there is room for"
    message = f"The corpus fills only {filled:,} of the {size:,} tokens {whose}."
    if job.least_owners > 1:
        message += f" No more of its text stands in {job.least_owners} documents, as `min_documents` requires."
    return Notice("vocabulary_not_filled", message)


def _files(job: TrainingJob, bundle: Bundle) -> dict[str, bytes]:
    """The tokenizer's files, with its model card and, if it has a base, the map to the base's ids."""
    files = {**bundle.files, CARD: model_card(bundle, job.blueprint).encode()}
    if job.base:
        mapping = {"base_digest": job.base.digest, "old_ids": token_map(job.base, bundle)}
        files[TOKEN_MAP] = json.dumps(mapping, separators=(",", ":")).encode()
    return files


@without_collection()
def train(job: TrainingJob) -> Trained:
    """Trains the job's tokenizer, and checks it."""
    recipe_checks.check_pattern(job)
    warnings = [*job.protected.warnings, *recipe_checks.check_word_lengths(job), *_slow_path(job)]

    model, size = _model(job)
    if _terms_need_merges(job):
        message = "The base's class keeps a term only if merges lead to it. Those can also change similar words."
        warnings.append(Notice("terms_inside_words", message))
    warnings += parity.warnings_for(job.ran_out)

    bundle, padding = _assembled(job, model)
    if job.recipe.chat_template:
        chat_template.check(bundle)
    if job.protected.added:
        recipe_checks.check_terms(job, bundle, job.blueprint.assemble(model, []))

    advice: list[Notice] = []
    filled = bundle.size - padding
    if filled < size:
        notice = _not_filled(job, filled, size)
        if job.recipe.names_a_size:
            warnings.append(notice)
        else:  # it is no warning where nobody asked for that size
            advice.append(notice)
    if job.counts.tokens_cut:
        message = f"{job.counts.tokens_cut:,} special tokens in the text were cut out before counting."
        warnings.append(Notice("special_tokens_cut", message))
    if job.base:
        bundle, lost = carried_over(job, job.base, bundle)
        warnings += lost
    return Trained(Bundle(_files(job, bundle)), tuple(warnings), size, tuple(advice))


def train_sizes(job: TrainingJob, sizes: Sequence[int]) -> Iterator[Bundle]:
    """The tokenizer that a run would make at each of these ascending sizes."""
    if job.blueprint.algorithm == "bpe" and job.recipe.mode in (None, "retrain") and not job.recipe.parity:
        models = bpe.train_sizes([job.sized(size) for size in sizes])
    else:
        models = (_model(job.sized(size))[0] for size in sizes)
    return (_assembled(job, model)[0] for model in models)
