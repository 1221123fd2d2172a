"""Count tables as the symbol sequences that the merge learner takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.counting.counts import Counts
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS

_BLOCK = 20_000  # words that are cut at once, so that the arrays on the way stay small


@dataclass(frozen=True)
class Steering:
    """What parity needs to know about each word.

    Word i is of the language names[languages[i]], and stands in_parallel[i] times in its parallel text.
    A word of no such language has the number len(names).
    """

    names: Sequence[str]
    languages: Array
    in_parallel: Array
    after: int = 0  # this many merges go by their counts alone

    def of(self, rows: Array) -> "Steering":
        return replace(self, languages=self.languages[rows], in_parallel=self.in_parallel[rows])


@dataclass(frozen=True)
class Words:
    """Words as sequences of symbols, with their counts.

    Word i is symbols[offsets[i] : offsets[i + 1]], which index `alphabet`, and occurs counts[i] times.
    """

    symbols: Array
    offsets: Array
    counts: Array
    alphabet: Sequence[str]
    prefix: str = ""  # marks a symbol that continues a word, as "##" does
    owners: RaggedArray | None = None  # of each word
    is_byte_level: bool = False  # then a symbol's characters stand for bytes
    steering: Steering | None = None


def of_bytes(counts: Counts) -> Words:
    """Spells the words in bytes.

    The alphabet has all 256, so that every string comes back whole, in the order that `tokenizers` gives them.
    """
    alphabet = sorted(BYTE_CHARACTERS)
    data, offsets = string_buffers(counts.words)
    if counts.words.offset == 0 and len(counts.words):
        own_offsets = np.frombuffer(counts.words.buffers()[1], np.int64)
        if own_offsets[0] == 0:
            offsets = own_offsets[: len(offsets)]  # no copy, which would be half as large as the words
    ranks = bytes(alphabet.index(character) for character in BYTE_CHARACTERS)
    return Words(
        np.frombuffer(data.tobytes().translate(ranks), np.uint8),
        offsets,
        counts.counts,
        alphabet,
        owners=counts.owners,
        is_byte_level=True,
    )


def of_characters(counts: Counts) -> Words:
    """Spells the words in characters. The alphabet has those that occur, in the order of their code points."""
    data, offsets = string_buffers(counts.words)
    points = np.frombuffer(data.tobytes().decode().encode("utf-32-le"), "<u4")
    is_present = np.bincount(points, minlength=1) > 0
    symbols = (np.cumsum(is_present, dtype=np.int32) - 1)[points]
    # From offsets in bytes to offsets in characters: take away UTF-8's continuation bytes before each.
    starts = offsets - np.searchsorted(np.flatnonzero(data & 0xC0 == 0x80), offsets)
    alphabet = [chr(point) for point in np.flatnonzero(is_present).tolist()]
    return Words(symbols, starts, counts.counts, alphabet, owners=counts.owners)


def spelled(counts: Counts, *, is_byte_level: bool) -> Words:
    """Spells the words in the symbols that a model starts from: bytes or characters."""
    return of_bytes(counts) if is_byte_level else of_characters(counts)


def symbol_counts(words: Words) -> Array:
    """How often each symbol of the alphabet occurs in the corpus."""
    totals = np.zeros(len(words.alphabet), np.int64)
    np.add.at(totals, words.symbols, np.repeat(words.counts, np.diff(words.offsets)))
    return totals


def _cut_block(symbols: Array, offsets: Array, is_cut: Array, keeps_single: bool) -> tuple[Array, Array, Array]:
    """Cuts some words. Returns the symbols that stay, each piece's length, and each word's number of pieces."""
    is_bound = np.zeros(len(symbols) + 1, bool)
    is_bound[1:-1] = is_cut
    is_bound[offsets] = True
    bounds = np.flatnonzero(is_bound)
    lengths, starts = np.diff(bounds), bounds[:-1]
    if not keeps_single:
        symbols = symbols[~(is_bound[:-1] & is_bound[1:])]
        lengths, starts = lengths[lengths > 1], starts[lengths > 1]
    return symbols, lengths, np.diff(np.searchsorted(starts, offsets))


def cut(words: Words, is_cut: Array) -> Words:
    """Splits between symbols i and i + 1 wherever is_cut[i] is true."""
    # A symbol that stands alone is in no pair. Only parity, which counts tokens, needs it.
    keeps_single = words.steering is not None
    blocks = []
    for first in range(0, len(words.counts), _BLOCK):
        offsets = words.offsets[first : first + _BLOCK + 1]
        start, stop = offsets[0], offsets[-1]
        cuts = is_cut[start : max(stop - 1, start)]
        blocks.append(_cut_block(words.symbols[start:stop], offsets - start, cuts, keeps_single))
    if not blocks:
        return words
    symbols, lengths, pieces = map(np.concatenate, zip(*blocks, strict=True))
    origins = np.repeat(np.arange(len(words.counts), dtype=np.int32), pieces)
    return replace(
        words,
        symbols=symbols,
        offsets=np.r_[0, np.cumsum(lengths)],
        counts=words.counts[origins],
        owners=words.owners.take(origins) if words.owners else None,
        steering=words.steering.of(origins) if words.steering else None,
    )
