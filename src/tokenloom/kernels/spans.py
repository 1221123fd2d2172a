"""Kernel: a hash of every span of eight words in a row.

Layout: as in `scanners`. Words are parted by bytes up to 0x20, and each character from U+3000 to
U+9FFF (Chinese and Japanese) is a word by itself. A document of fewer than eight words is one span.
A span reaches from the end of the word before it to the end of its last word.
Invariant: a span's hash depends on its words alone, and not on the white space between them.

Example: nine words make two spans. The second equals the only span of the next document.

>>> import numpy as np
>>> data = np.array(list(b"0 1 2 3 4 5 6 7 8" + b"1  2 3 4 5 6 7 8" + bytes(64)), np.uint8)
>>> found = np.zeros((9, 3), np.int64)
>>> hash_spans(data, np.array([0, 17, 33]), 0, np.zeros(SCRATCH, np.int64), found)
3
>>> found[:3, 1:].tolist(), bool(found[0, 0] != found[1, 0] == found[2, 0])
([[0, 15], [1, 17], [17, 33]], True)
"""

from tokenloom.kernels.bits import first_bits, list_places
from tokenloom.kernels.hashing import first_bytes
from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Longs,
    Triples,
    bits_between,
    kernel,
    load,
    load_word,
    store,
    wrapping_multiply,
)

WORDS = 8
BLOCK = 1024  # words that are found at once
SCRATCH = 2 * (BLOCK + 2 * WINDOW)  # cells, for a block's hashes and ends
_MULTIPLIER = 0x2545F4914F6CDD1D


def mixed(state: int, value: int) -> int:
    product = wrapping_multiply(state ^ value, _MULTIPLIER)
    return product ^ (product >> 32 & 0xFFFFFFFF)


def turned(value: int, bits: int) -> int:
    return value << bits | value >> 64 - bits & (1 << bits) - 1


def _word_hash(data: Bytes, start: int, length: int) -> int:
    state = 1
    while length >= 16:
        state, start, length = mixed(state, load_word(data, start)), start + 8, length - 8
    # Both lengths are worked out, since a branch between them would often be mispredicted.
    short = mixed(state, first_bytes(load_word(data, start), length))
    long = mixed(short, first_bytes(load_word(data, start + 8), length & 7))
    return short ^ (short ^ long) & -(length >> 3)


def hash_words(data: Bytes, at: int, end: int, hashes: Longs, stops: Longs) -> tuple[int, int]:
    """Finds a block of a document's words, each with its hash and its end. Returns how many, and where to go on."""
    starts = hashes  # each is replaced by its hash
    started = stopped = inside_before = leads_before = 0
    while at <= end and stopped < BLOCK:
        inside = bits_between(data, at, 0x21, 0xFF) & first_bits(end - at)
        leads = bits_between(data, at, 0xE3, 0xE9) & inside  # of ideographs, which have three bytes
        cuts = leads | leads << 3 | leads_before >> 61 & 7
        continued = inside << 1 | inside_before >> 63 & 1
        started = list_places(inside & (~continued | cuts), at, starts, started)
        stopped = list_places(continued & (~inside | cuts), at, stops, stopped)
        inside_before, leads_before, at = inside, leads, at + WINDOW
    following = load(starts, stopped) if started > stopped else at
    for word in range(stopped):
        store(hashes, word, _word_hash(data, load(starts, word), load(stops, word) - load(starts, word)))
    return stopped, following


@kernel
def hash_spans(data: Bytes, offsets: Longs, mask: int, scratch: Longs, found: Triples) -> int:
    """Fill `found` with rows of hash, start and end, for the spans whose hash has no bit of `mask` set.

    Returns their number.
    """
    # Each list starts with the eight words before the block.
    hashes, stops = scratch[: SCRATCH // 2], scratch[SCRATCH // 2 :]
    rows = 0
    for document in range(len(offsets) - 1):
        at, end = load(offsets, document), load(offsets, document + 1)
        for place in range(WORDS):
            hashes[place], stops[place] = 0, at
        rolling = words = 0
        while at < end:
            count, at = hash_words(data, at, end, hashes[WORDS:], stops[WORDS:])
            for oldest in range(count):
                # The oldest word's hash has been turned eight times by now. Turning it alike cancels it out.
                rolling = turned(rolling, 1) ^ turned(load(hashes, oldest), WORDS) ^ load(hashes, oldest + WORDS)
                if not rolling & mask and words + oldest + 1 >= WORDS:
                    found[rows, 0], found[rows, 1], found[rows, 2] = rolling, stops[oldest], stops[oldest + WORDS]
                    rows += 1
            words += count
            for place in range(WORDS):
                hashes[place], stops[place] = load(hashes, count + place), load(stops, count + place)
        if 0 < words < WORDS and not rolling & mask:
            found[rows, 0], found[rows, 1], found[rows, 2] = rolling, load(offsets, document), end
            rows += 1
    return rows
