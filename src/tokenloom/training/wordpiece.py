"""WordPiece: merges over characters that know whether they start a word."""

from dataclasses import replace

import numpy as np

from tokenloom.tokenizer.bundle import Json
from tokenloom.training import words
from tokenloom.training.job import TrainingJob


def train(job: TrainingJob) -> tuple[Json, int]:
    """Trains a WordPiece model. Returns it with the size that it aimed for."""
    settings = job.blueprint.model
    prefix = settings["continuing_subword_prefix"]
    plain = words.of_characters(job.counts)
    # The model turns a longer word into UNK, so nothing learned from one would ever be used.
    fits = np.diff(plain.offsets) <= settings["max_input_chars_per_word"]
    if not fits.all():
        plain = words.of_characters(job.counts.take(np.flatnonzero(fits)))

    # A character that continues a word becomes a symbol of its own, as "##a" is beside "a".
    continues = np.ones(len(plain.symbols), bool)
    continues[plain.offsets[:-1]] = False
    inner, ranks = np.unique(plain.symbols[continues], return_inverse=True)
    symbols = plain.symbols.copy()
    symbols[continues] = len(plain.alphabet) + ranks
    alphabet = [*plain.alphabet, *(prefix + plain.alphabet[symbol] for symbol in inner.tolist())]

    first = job.first_tokens(alphabet)
    merges = job.merge(replace(plain, symbols=symbols, alphabet=alphabet, prefix=prefix), job.room(first), first)
    tokens = [*first, *(merge.token for merge in merges)]
    return {**settings, "vocab": {token: token_id for token_id, token in enumerate(tokens)}}, job.size(first)
