"""Kernel: a hash of every span of eight words in a row.

Layout: as in `scanners`. Words are parted by bytes up to 0x20, and each character from U+3000 to
U+9FFF (Chinese and Japanese) is a word by itself. A document of fewer than eight words is one span.
A span reaches from the end of the word before it to the end of its last word.
Invariant: a span's hash depends on its words alone, and not on the white space between them.

Example: nine words make two spans. The second equals the only span of the next document.

>>> import numpy as np
>>> data = np.array(list(b"0 1 2 3 4 5 6 7 8" + b"1  2 3 4 5 6 7 8" + bytes(8)), np.uint8)
>>> found = np.zeros((9, 3), np.int64)
>>> hash_spans(data, np.array([0, 17, 33]), 0, np.zeros(16, np.int64), found)
3
>>> found[:3, 1:].tolist(), bool(found[0, 0] != found[1, 0] == found[2, 0])
([[0, 15], [1, 17], [17, 33]], True)
"""

from tokenloom.kernels.primitives import (
    Bytes,
    Longs,
    Triples,
    kernel,
    load,
    load_word,
    trailing_zeros,
    wrapping_add,
    wrapping_multiply,
)

WORDS = 8
_MULTIPLIER = 0x2545F4914F6CDD1D
_ONES = 0x0101010101010101
_HIGH_BITS = 0x8080808080808080 - (1 << 64)
_LOW_BITS = 0x7F7F7F7F7F7F7F7F


def mixed(state: int, value: int) -> int:
    product = wrapping_multiply(state ^ value, _MULTIPLIER)
    return product ^ (product >> 32 & 0xFFFFFFFF)


def turned(value: int, bits: int) -> int:
    return value << bits | value >> 64 - bits & (1 << bits) - 1


def _is_ideograph(lead: int) -> bool:
    return 0xE3 <= lead <= 0xE9


def word_at(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The hash of the word that starts at a position, and its end."""
    if _is_ideograph(load(data, at)):
        return mixed(1, load_word(data, at) & 0xFFFFFF), at + 3
    state = 1
    while True:
        eight = load_word(data, at)
        low = eight & _LOW_BITS
        is_blank = ~wrapping_add(low, 0x5F * _ONES) & ~eight
        is_ideograph = eight & wrapping_add(low, 0x1D * _ONES) & ~wrapping_add(low, 0x16 * _ONES)
        length = min(trailing_zeros((is_blank | is_ideograph) & _HIGH_BITS) >> 3, end - at)
        if length < 8:
            return mixed(state, eight & (1 << 8 * length) - 1), at + length
        state, at = mixed(state, eight), at + 8


@kernel
def hash_spans(data: Bytes, offsets: Longs, mask: int, recent: Longs, found: Triples) -> int:
    """Fill `found` with rows of hash, start and end, for the spans whose hash has no bit of `mask` set.

    Returns their number. `recent` is scratch space for the last eight words' hashes and ends.
    """
    rows = 0
    for document in range(len(offsets) - 1):
        at, end = load(offsets, document), load(offsets, document + 1)
        for place in range(WORDS):
            recent[place], recent[WORDS + place] = 0, at
        rolling = words = 0
        while at < end:
            if load(data, at) <= 0x20:
                at += 1
                continue
            word, at = word_at(data, at, end)
            place = words & WORDS - 1
            # The oldest word's hash has been turned eight times by now. Turning it alike cancels it out.
            rolling = turned(rolling, 1) ^ turned(load(recent, place), WORDS) ^ word
            start = load(recent, WORDS + place)
            recent[place], recent[WORDS + place] = word, at
            words += 1
            if words >= WORDS and not rolling & mask:
                found[rows, 0], found[rows, 1], found[rows, 2] = rolling, start, at
                rows += 1
        if 0 < words < WORDS and not rolling & mask:
            found[rows, 0], found[rows, 1], found[rows, 2] = rolling, load(offsets, document), end
            rows += 1
    return rows
