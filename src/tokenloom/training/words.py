"""Count tables as the symbol sequences that the merge learner takes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.counting.counts import Counts
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS
from tokenloom.training.merges import Spread, Words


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


def without(words: Words, unwanted: Sequence[int]) -> Words:
    """Split at these symbols, which then stand alone, so that no merge takes them in."""
    places = np.flatnonzero(np.isin(words.symbols, unwanted))
    return cut(words, np.concatenate([places, places + 1]))


def cut(words: Words, places: Array) -> Words:
    """Split before the symbols at these places."""
    offsets = np.unique(np.concatenate([words.offsets, places]))
    owners = np.searchsorted(words.offsets, offsets[:-1], side="right") - 1
    spread = words.spread
    if spread.least > 1:
        taken = pa.LargeListArray.from_arrays(spread.starts, spread.owners).take(owners)
        spread = Spread(np.array(taken.flatten()), np.array(taken.offsets), spread.least)
    return replace(words, offsets=offsets, counts=words.counts[owners], spread=spread)
