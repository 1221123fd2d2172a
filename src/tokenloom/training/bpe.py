"""Byte-pair encoding, over bytes or characters, and characters alone."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from tokenloom.tokenizer.bundle import Json
from tokenloom.training import words
from tokenloom.training.job import TrainingJob
from tokenloom.training.merges import Merge


def model_of(job: TrainingJob, first: list[str], merges: Iterable[Merge]) -> Json:
    """The BPE model whose tokens are `first`, then those of the merges, then the protected terms."""
    merges = list(merges)
    tokens = dict.fromkeys([*first, *(merge.token for merge in merges), *job.protected.entries])
    model = {**job.blueprint.model, "vocab": {token: token_id for token_id, token in enumerate(tokens)}}
    model["merges"] = [[merge.left, merge.right] for merge in merges]
    if job.protected.entries:  # a pre-token that is in the vocabulary is then taken whole
        model["ignore_merges"] = True
    return model


def _learn(job: TrainingJob) -> tuple[list[str], list[Merge]]:
    sequences = words.spelled(job.counts, is_byte_level=job.blueprint.is_byte_level)
    first = job.first_tokens(sequences.alphabet)
    merges = job.merge(replace(sequences, steering=job.steering), job.room(first), first)
    return first, merges


def train(job: TrainingJob) -> tuple[Json, int]:
    """Trains a BPE model. Returns it with the size that it aimed for."""
    first, merges = _learn(job)
    return model_of(job, first, merges), job.size(first)


def train_sizes(jobs: Sequence[TrainingJob]) -> Iterator[Json]:
    """Trains once for all sizes, since the merges of a smaller vocabulary are the first ones of the largest."""
    first, merges = _learn(jobs[-1])
    free = set(jobs[-1].last_tokens(first))
    # made[n] is how much room the first n merges take. A free token has its id anyway.
    made = list(accumulate((merge.token not in free for merge in merges), initial=0))
    return (model_of(job, first, merges[: bisect_left(made, job.room(first))]) for job in jobs)


def train_characters(job: TrainingJob) -> tuple[Json, int]:
    """Makes a model of single characters, with no merges. With `vocab_size: auto`, it aims for no size."""
    sequences = words.of_characters(job.counts)
    counted = zip(sequences.alphabet, words.symbol_counts(sequences), strict=True)
    first = job.first_tokens(character for character, count in counted if count >= job.recipe.min_frequency)
    size = job.size(first)
    aim = 0 if job.recipe.vocab_size == "auto" else size
    return model_of(job, first, []), aim
