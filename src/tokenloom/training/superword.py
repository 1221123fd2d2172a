"""Tokens that span words, after SuperBPE (Liu et al., arXiv 2503.13423).

Most of the vocabulary is learned within words, from all the text. Then runs of words are encoded
with it, and merging goes on across them. Nearly every run is distinct, so that second stage sees a
bounded sample.
"""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.counting.count_table import CountTable
from tokenloom.counting.counter import without_tokens
from tokenloom.counting.encoder import segment
from tokenloom.counting.ragged import Pool
from tokenloom.counting.table_names import WEIGHT_UNIT, rounded
from tokenloom.kernels import ascii_windows
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import Json, engine_of, normalized_by, token_of
from tokenloom.training import bpe, words
from tokenloom.training.job import TrainingJob
from tokenloom.training.words import Spread, Words

SAMPLE_BYTES = 64_000_000
LEAST_DOCUMENTS = 3  # that a token across words must stand in, unless the recipe says otherwise
WITHIN_WORDS = 0.7  # of the learned tokens
LONGEST_TOKEN = 128  # bytes; longer ones would only memorise boilerplate


@dataclass(frozen=True)
class Lines:
    """The distinct lines of a sample of the training text."""

    texts: Any  # an Arrow array
    counts: Array
    spread: Spread


def lines_of(job: TrainingJob) -> Lines:
    engine, pattern, sample = job.blueprint.engine, re.compile(patterns.RUNS), job.sample(SAMPLE_BYTES)
    documents = pa.array([document.text for document in sample], pa.large_string())
    pieces, owners = without_tokens(documents, job.blueprint.pipeline.cut)
    split = [pattern.findall(normalized_by(engine, text)) for text in pieces.to_pylist()]
    owners = np.repeat(owners, list(map(len, split)))
    indexed = pa.array(list(chain.from_iterable(split)), pa.large_string()).dictionary_encode()
    lines, thousandths = indexed.indices.to_numpy().astype(np.int64), np.zeros(len(indexed.dictionary), np.int64)
    np.add.at(thousandths, lines, np.array([round(it.weight * WEIGHT_UNIT) for it in sample], np.int64)[owners])
    pairs = np.unique(lines << 32 | owners)
    starts = np.searchsorted(pairs >> 32, np.arange(len(thousandths) + 1))
    least = job.recipe.min_documents or LEAST_DOCUMENTS
    return Lines(indexed.dictionary, rounded(thousandths), Spread(pairs & 0xFFFFFFFF, starts, least))


def _encoded(lines: Lines, model: Json) -> Words:
    """No token so far has a space after anything else, so each distinct chunk is encoded just once."""
    chunks, distinct = CountTable().number(lines.texts, ascii_windows.CHUNKS)
    pool = Pool()
    pool.extend(segment(engine_of(model=model).model, [token_of(chunk.encode()) for chunk in distinct.to_pylist()]))
    encoded = pool.expand(chunks)
    return Words(encoded.values, encoded.offsets, lines.counts, list(model["vocab"]), spread=lines.spread)


def train(job: TrainingJob) -> tuple[Json, int]:
    sequences = words.of_bytes(job.counts)
    first = job.first_tokens(sequences.alphabet)
    room = job.room(first)
    within = job.merge(sequences, round(room * WITHIN_WORDS), first, LONGEST_TOKEN)
    present = [*first, *(merge.token for merge in within)]
    left = job.size(first) - len(present) - len(job.last_tokens(present))
    across = job.merge(_encoded(lines_of(job), bpe.model_of(job, first, within)), left, present, LONGEST_TOKEN)
    return bpe.model_of(job, first, within + across), job.size(first)
