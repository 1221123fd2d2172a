"""Tokens that span words, after SuperBPE (Liu et al., arXiv 2503.13423).

Most of the vocabulary is learned within words, from all the text. Then runs of words are encoded
with it, and merging goes on across them. Nearly every run is distinct, so that second stage sees a
bounded sample.
"""

import re
from itertools import chain

import numpy as np
import pyarrow as pa

from tokenloom.counting.counter import without_tokens
from tokenloom.counting.counts import Counts, SpreadTally, WordTable
from tokenloom.counting.encoded_data import without_encoded_data
from tokenloom.counting.ragged import Pool, RaggedArray
from tokenloom.counting.stored_counts import WEIGHT_UNIT, rounded
from tokenloom.encoding.encoder import segment
from tokenloom.kernels import ascii_windows
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import Json, engine_of, normalized_by, token_of
from tokenloom.training import bpe, words
from tokenloom.training.job import TrainingJob
from tokenloom.training.words import Words

SAMPLE_BYTES = 64_000_000
_LONGEST_LINE = 500_000  # characters that are learned from; it may be one word, which the library must encode
WITHIN_WORDS = 0.7  # of the learned tokens
LONGEST_TOKEN = 128  # bytes; longer ones would only memorise boilerplate


def lines_of(job: TrainingJob) -> Counts:
    """Counts the distinct lines of a sample of the training text.

    Unless the recipe is plain, a line counts once for each document that holds it.
    """
    engine = job.blueprint.engine
    pattern = re.compile(patterns.RUNS)
    sample = job.sample(SAMPLE_BYTES)
    documents = pa.array([document.text for document in sample], pa.large_string())
    pieces, origins = without_tokens(documents, job.blueprint.pipeline.cut)
    if job.counts.spread:
        remainder = without_encoded_data(pieces)
        pieces, origins = remainder.texts, origins[remainder.origins]

    split = [pattern.findall(normalized_by(engine, text)) for text in pieces.to_pylist()]
    starts = [line[:_LONGEST_LINE] for line in chain.from_iterable(split)]
    indexed = pa.array(starts, pa.large_string()).dictionary_encode()
    lines = RaggedArray(np.array(indexed.indices, np.int32), np.cumsum([0, *map(len, split)]))
    distinct = indexed.dictionary.cast(pa.large_binary())

    # For each occurrence of a line: the line's number, and its document.
    numbers = lines.values.astype(np.int64)
    documents_of = np.repeat(origins, lines.lengths)
    spread = None
    if job.counts.spread:
        tally = SpreadTally(job.least_owners)
        tally.add(lines, np.array([document.owner for document in sample], np.int32), origins)
        spread = tally.finish(len(distinct))[1]
        # Packed into one integer, each pair of a line and a document is kept once.
        numbers, documents_of = np.divmod(np.unique(numbers << 32 | documents_of), 1 << 32)

    weights = np.array([round(document.weight * WEIGHT_UNIT) for document in sample], np.int64)
    thousandths = np.zeros(len(distinct), np.int64)
    np.add.at(thousandths, numbers, weights[documents_of])
    return Counts(distinct, rounded(thousandths), spread=spread)


def _encoded(lines: Counts, model: Json) -> Words:
    """The lines as tokens of the first stage's model.

    No token so far has a space after anything else, so each distinct chunk is encoded just once.
    """
    chunks, distinct = WordTable().number(lines.words, ascii_windows.CHUNKS)
    pool = Pool()
    pool.extend(segment(engine_of(model=model).model, [token_of(chunk.encode()) for chunk in distinct.to_pylist()]))
    encoded = pool.expand(chunks)
    return Words(
        encoded.values, encoded.offsets, lines.counts, list(model["vocab"]), owners=lines.owners, is_byte_level=True
    )


def train(job: TrainingJob) -> tuple[Json, int]:
    """Learns merges within words, and then across them. Returns the model with the size that it aimed for."""
    sequences = words.of_bytes(job.counts)
    first = job.first_tokens(sequences.alphabet)
    room = job.room(first)
    within = job.merge(sequences, round(room * WITHIN_WORDS), first, LONGEST_TOKEN)
    present = [*first, *(merge.token for merge in within)]
    left = job.size(first) - len(present) - len(job.last_tokens(present))
    across = job.merge(_encoded(lines_of(job), bpe.model_of(job, first, within)), left, present, LONGEST_TOKEN)
    return bpe.model_of(job, first, within + across), job.size(first)
