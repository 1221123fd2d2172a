"""Tokens that span words, after SuperBPE (Liu et al., arXiv 2503.13423).

Most of the vocabulary is learned within words, from all the text. Then runs of words are encoded
with it, and merging goes on across them. Nearly every run is distinct, so that second stage sees a
bounded sample.
"""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from tokenloom.counting import table
from tokenloom.counting.addends import WEIGHT_UNIT, rounded
from tokenloom.counting.counter import without_tokens
from tokenloom.kernels import scanners
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import Json, engine_of, normalized_by, token_of
from tokenloom.training import bpe, words
from tokenloom.training.job import Job
from tokenloom.training.merges import Words

SAMPLE_BYTES = 64_000_000
WITHIN_WORDS = 0.7  # of the learned tokens
LONGEST_TOKEN = 128  # bytes; longer ones would only memorise boilerplate


def _runs(job: Job) -> Counter[str]:
    """Counts the sample's lines, with their weights in thousandths."""
    engine, pattern = job.blueprint.engine, re.compile(patterns.RUNS)
    by_weight: dict[float, list[str]] = {}
    for document in job.sample():
        by_weight.setdefault(document.weight, []).append(document.text)
    runs: Counter[str] = Counter()
    for weight, texts in by_weight.items():
        found: Counter[str] = Counter()
        for text in without_tokens(pa.array(texts, pa.large_string()), job.blueprint.pipeline.cut)[0].to_pylist():
            found.update(pattern.findall(normalized_by(engine, text)))
        runs.update({run: count * round(weight * WEIGHT_UNIT) for run, count in found.items()})
    return runs


def _encoded(runs: Counter[str], model: Json) -> Words:
    """No token so far has a space after anything else, so each distinct chunk is encoded just once."""
    chunks, firsts = table.split(pa.array(list(runs), pa.large_string()), scanners.CHUNKS)
    indexed = chunks.dictionary_encode()
    spelled = [token_of(chunk.encode()) for chunk in indexed.dictionary.to_pylist()]
    ids, offsets = words.segment(engine_of(model=model).model, spelled)
    flat = pa.LargeListArray.from_arrays(offsets, ids).take(indexed.indices)
    counts = rounded(np.fromiter(runs.values(), np.int64, len(runs)))
    return Words(flat.values.to_numpy(), flat.offsets.to_numpy()[firsts], counts, list(model["vocab"]))


def train(job: Job) -> tuple[Json, int]:
    sequences = words.of_bytes(job.counts)
    first = job.first_tokens(sequences.alphabet)
    room = job.room(first)
    within = job.merge(sequences, round(room * WITHIN_WORDS), first, LONGEST_TOKEN)
    present = [*first, *(merge.token for merge in within)]
    left = job.size(first) - len(present) - len(job.last_tokens(present))
    across = job.merge(_encoded(_runs(job), bpe.model_of(job, first, within)), left, present, LONGEST_TOKEN)
    return bpe.model_of(job, first, within + across), job.size(first)
