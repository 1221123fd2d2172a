"""Count tables as the symbol sequences that the merge learner takes."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import tokenizers

from tokenloom.corpus.shards import string_buffers
from tokenloom.counting.table import Counts
from tokenloom.kernels.native import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS
from tokenloom.training.merges import Words

_PER_CALL = 2000


def of_bytes(counts: Counts) -> Words:
    """All 256 bytes, so that every string comes back whole, in the order that `tokenizers` gives them."""
    alphabet = sorted(BYTE_CHARACTERS)
    data, offsets = string_buffers(counts.words)
    ranks = np.array([alphabet.index(character) for character in BYTE_CHARACTERS], np.int32)
    return Words(ranks[data], offsets, counts.counts, alphabet)


def of_characters(counts: Counts) -> Words:
    data, offsets = string_buffers(counts.words)
    points = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), "<u4")
    is_present = np.bincount(points, minlength=1) > 0
    symbols = (np.cumsum(is_present, dtype=np.int32) - 1)[points]
    starts = np.r_[0, np.cumsum(data & 0xC0 != 0x80)][offsets]
    return Words(symbols, starts, counts.counts, [chr(point) for point in np.flatnonzero(is_present).tolist()])


def symbol_counts(words: Words) -> Array:
    totals = np.zeros(len(words.alphabet), np.int64)
    np.add.at(totals, words.symbols, np.repeat(words.counts, np.diff(words.offsets)))
    return totals


def segment(model: Any, texts: Sequence[str]) -> tuple[Array, Array]:
    """The ids that a model gives to each of these pre-tokens, back to back, and their offsets."""
    engine = tokenizers.Tokenizer(model)
    ids, lengths = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
    for start in range(0, len(texts), 50 * _PER_CALL):
        stop = min(start + 50 * _PER_CALL, len(texts))
        calls = [texts[at : at + _PER_CALL] for at in range(start, stop, _PER_CALL)]
        encodings = engine.encode_batch(calls, is_pretokenized=True)
        ids.append(np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32))
        lengths += [
            np.bincount(np.array(encoding.word_ids, np.int64), minlength=len(call))
            for encoding, call in zip(encodings, calls, strict=True)
        ]
    return np.concatenate(ids), np.cumsum(np.concatenate(lengths))


def without(words: Words, unwanted: Sequence[int]) -> Words:
    """Split at these symbols, which then stand alone, so that no merge takes them in."""
    places = np.flatnonzero(np.isin(words.symbols, unwanted))
    offsets = np.unique(np.concatenate([words.offsets, places, places + 1]))
    owners = np.searchsorted(words.offsets, offsets[:-1], side="right") - 1
    return Words(words.symbols, offsets, words.counts[owners], words.alphabet, words.prefix)
