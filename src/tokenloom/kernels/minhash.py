"""Kernel: signatures by which documents that share most of their runs of five words are found.

Each run is hashed once, and falls into one of 128 bins, which keeps its lowest hash (one-permutation MinHash; Li, Owen
and Zhang, 2012). Two documents agree in a bin about as often as they share runs. An empty bin borrows from a full one
(Shrivastava, 2017). Words are those of `spans.py`.

Layout: a signature is a key of 32 bits for each band of five bins, and then a sketch with 4 bits of each bin.

Example: the first two texts differ in one word of a hundred.

>>> import pyarrow as pa
>>> from tokenloom.corpus.near_duplicates import signatures_of
>>> words = [f"word{number}" for number in range(200)]
>>> texts = [words[:100], ["other", *words[1:100]], words[100:]]
>>> _, signatures = signatures_of(pa.array(map(" ".join, texts)))
>>> sketches = signatures["sketch"].ravel()
>>> bool(differing_bins(sketches, 0, 1) < 8), bool(differing_bins(sketches, 0, 2) > 100)
(True, True)
"""

from tokenloom.kernels.primitives import Bytes, Ints, Longs, kernel, load, store, wrapping_add, wrapping_multiply
from tokenloom.kernels.spans import SCRATCH, hash_words, mixed, turned

BINS, BANDS, SKETCH_CELLS = 128, 6, 8
LEAST_WORDS = 30  # shorter texts are often alike by their nature
_RUN, _BINS_A_BAND = 5, 5
_MOST_DIFFERING = 22  # a little under a fifth of the bins, since 4 bits can agree by chance, and many are compared
_NEIGHBOURS = 32  # so a template that many documents share costs no more than linear time
_EMPTY = 1 << 57
_SEED = 0x1F83D9ABFB41BD6B
_ONES = 0x0101010101010101


def _fill_bins(data: Bytes, at: int, end: int, scratch: Longs, bins: Longs) -> int:
    """Returns the number of words."""
    hashes, stops = scratch[: SCRATCH // 2], scratch[SCRATCH // 2 :]
    for place in range(BINS):
        store(bins, place, _EMPTY)
    words = first = second = third = fourth = 0
    while at < end:
        count, at = hash_words(data, at, end, hashes, stops)
        for index in range(count):
            word = load(hashes, index)
            run = mixed(_SEED, word ^ turned(fourth, 7) ^ turned(third, 19) ^ turned(second, 31) ^ turned(first, 43))
            store(hashes, index, run)
            first, second, third, fourth = second, third, fourth, word
        for index in range(max(_RUN - 1 - words, 0), count):
            place = load(hashes, index) >> 57 & BINS - 1
            store(bins, place, min(load(bins, place), load(hashes, index) & _EMPTY - 1))
        words += count
    return words


def _value_of(bins: Longs, place: int) -> int:
    lender = place
    attempt = mixed(_SEED, place)
    while load(bins, lender) == _EMPTY:
        attempt = mixed(_SEED, attempt)
        lender = attempt >> 57 & BINS - 1
    return mixed(mixed(_SEED, place), load(bins, lender))


@kernel
def sign(
    data: Bytes, offsets: Longs, scratch: Longs, bins: Longs, documents: Longs, keys: Ints, sketches: Longs
) -> int:
    """Signs each document that has enough words, notes which it is, and returns how many."""
    signed = 0
    for document in range(len(offsets) - 1):
        start, end = load(offsets, document), load(offsets, document + 1)
        if end - start < 2 * LEAST_WORDS - 1 or _fill_bins(data, start, end, scratch, bins) < LEAST_WORDS:
            continue
        key = cell = 0
        for place in range(BINS):
            value = _value_of(bins, place)
            cell = cell << 4 | value >> 60 & 15
            sketches[SKETCH_CELLS * signed + (place >> 4)] = cell
            if place < BANDS * _BINS_A_BAND:
                key = mixed(key if place % _BINS_A_BAND else 0, value)
                keys[BANDS * signed + place // _BINS_A_BAND] = key >> 32
        documents[signed] = document
        signed += 1
    return signed


def differing_bins(sketches: Longs, one: int, other: int) -> int:
    counts = 0  # for each of a cell's 16 places, in 4 bits
    for cell in range(SKETCH_CELLS):
        bits = load(sketches, SKETCH_CELLS * one + cell) ^ load(sketches, SKETCH_CELLS * other + cell)
        bits |= bits >> 2
        counts = wrapping_add(counts, (bits | bits >> 1) & 0x11 * _ONES)
    by_byte = (counts & 0x0F * _ONES) + (counts >> 4 & 0x0F * _ONES)
    return wrapping_multiply(by_byte, _ONES) >> 56 & 0xFF


@kernel
def find_originals(keys: Longs, sketches: Longs, originals: Longs) -> None:
    """Equal keys are neighbours. Notes for each entry an earlier one with its key and nearly its sketch, or -1."""
    for entry in range(len(keys)):
        originals[entry] = -1
        earlier = entry - 1
        while earlier >= max(entry - _NEIGHBOURS, 0) and load(keys, earlier) == load(keys, entry):
            if differing_bins(sketches, entry, earlier) <= _MOST_DIFFERING:
                originals[entry] = earlier
                break
            earlier -= 1
