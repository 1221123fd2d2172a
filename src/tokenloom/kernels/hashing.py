"""Kernel: gives each distinct word a number, in the order of first sight.

Layout: word n is text[ends[n] : ends[n + 1]], as Arrow lays out strings. `slots` is an open-addressing table. A slot is
0 if it is free, and else holds 32 bits of a word's hash and then its number plus 1, so growing reads no word.

Most words were seen a moment ago. So `recent` has, in one cache line each, the last word of up to 15 bytes that fell
there, and its number. A block of words is first looked up in it, without a branch. Only the rest go to the table.

Invariant: the caller makes room first, and `data` and `text` are followed by a window of readable bytes.

Example: "to", "be" and "to".

>>> import numpy as np
>>> table = np.zeros(8, np.int64), np.zeros(99, np.uint8), np.zeros(4, np.int64), np.zeros(16, np.int64)
>>> data, numbers = np.array(list(b"tobeto".ljust(70)), np.uint8), np.zeros(3, np.int32)
>>> number(*table, 0, data, np.array([0, 2, 4, 6]), np.zeros(14, np.int64), numbers)
2
>>> numbers.tolist(), bytes(table[1][:4])
([0, 1, 0], b'tobe')
"""

import numpy as np

from tokenloom.kernels.bits import list_places
from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Ints,
    Longs,
    kernel,
    load,
    load_word,
    prefetch,
    store,
    store_word,
    wrapping_add,
    wrapping_multiply,
)
from tokenloom.kernels.scanners import scan

RECENT_CELLS = 4  # an entry has a word's two keys, its number, and a spare cell
# state[...]: distinct words; the document being scanned; its pre-tokens that are numbered, and scanned but not numbered
DISTINCT, DOCUMENT, NUMBERED, PENDING = range(4)
_MULTIPLIER = 0x2545F4914F6CDD1D
_LOW_HALF = 0xFFFFFFFF
_TOO_LONG = 16  # bytes, for `recent`
# For each length: the mask of a word's first eight bytes; that of the next seven; and a tag in the last byte.
_LENGTHS = range(_TOO_LONG + 1)
_SECOND_MASKS, _TAGS = len(_LENGTHS), 2 * len(_LENGTHS)
_BY_LENGTH = np.array(
    [
        *(-1 if length >= 8 else (1 << 8 * length) - 1 for length in _LENGTHS),
        *((1 << 8 * min(max(length - 8, 0), 7)) - 1 for length in _LENGTHS),
        *(length + 1 << 56 for length in _LENGTHS),
    ]
)


def first_bytes(word: int, length: int) -> int:
    return word & load(_BY_LENGTH, min(length, 8))


def _recent_entry(recent: Longs, data: Bytes, start: int, stop: int) -> tuple[int, int, int]:
    """Where a word's entry would be, and its two keys. No entry has the keys of a word that is too long."""
    length = min(stop - start, _TOO_LONG)
    first = load_word(data, start) & load(_BY_LENGTH, length)
    second = load_word(data, start + 8) & load(_BY_LENGTH, _SECOND_MASKS + length) | load(_BY_LENGTH, _TAGS + length)
    mixed = wrapping_multiply(wrapping_add(first, second << 1), _MULTIPLIER)
    return mixed >> 47 & len(recent) - RECENT_CELLS, first, second


def _hash(data: Bytes, start: int, stop: int) -> int:
    """32 bits."""
    mixed = stop - start
    for at in range(start, stop, 8):
        mixed = wrapping_multiply(mixed ^ first_bytes(load_word(data, at), stop - at), _MULTIPLIER)
        mixed ^= mixed >> 29
    return wrapping_multiply(mixed, _MULTIPLIER) >> 32 & _LOW_HALF


def _is_word(text: Bytes, ends: Longs, word: int, data: Bytes, start: int, stop: int) -> bool:
    place = load(ends, word)
    if load(ends, word + 1) - place != stop - start:
        return False
    differing = 0
    for at in range(start, stop, 8):
        differing |= first_bytes(load_word(data, at) ^ load_word(text, place + at - start), stop - at)
    return differing == 0


def _find(
    slots: Longs, text: Bytes, ends: Longs, distinct: int, data: Bytes, start: int, stop: int, hashed: int
) -> int:
    """A word's number. A new word is added, and gets the number `distinct`."""
    slot = hashed & len(slots) - 1
    while load(slots, slot):
        word = (load(slots, slot) & _LOW_HALF) - 1
        if load(slots, slot) >> 32 & _LOW_HALF == hashed and _is_word(text, ends, word, data, start, stop):
            return word
        slot = slot + 1 & len(slots) - 1
    store(slots, slot, hashed << 32 | distinct + 1)
    place = load(ends, distinct)
    for at in range(start, stop, 8):
        store_word(text, place + at - start, load_word(data, at))
    store(ends, distinct + 1, place + stop - start)
    return distinct


def _likely_word(slots: Longs, hashed: int) -> int:
    """The one in a hash's own slot, which is worth fetching ahead."""
    return max((load(slots, hashed & len(slots) - 1) & _LOW_HALF) - 1, 0)


@kernel
def number(
    slots: Longs,
    text: Bytes,
    ends: Longs,
    recent: Longs,
    distinct: int,
    data: Bytes,
    bounds: Longs,
    scratch: Longs,
    numbers: Ints,
) -> int:
    """Numbers the words between the bounds. Returns how many distinct words there are then.

    `scratch` has two cells for each word, and 8 more.
    """
    words = len(bounds) - 1
    missed, hashes = scratch[words:], scratch[:words]
    misses = 0
    for base in range(0, words, 64):
        # Misses are noted in a register. A store whose address depends on a lookup can hold up the next lookup.
        are_missed = 0
        last = min(base + 64, words)
        stop = load(bounds, last)
        for index in range(last - 1, base - 1, -1):
            start = load(bounds, index)
            entry, first, second = _recent_entry(recent, data, start, stop)
            is_missed = load(recent, entry) ^ first | load(recent, entry + 1) ^ second != 0
            store(numbers, index, load(recent, entry + 2))
            are_missed, stop = are_missed << 1 | is_missed, start
        misses = list_places(are_missed, base, missed, misses)

    # A lookup follows three addresses. Each is fetched for all the words at once, so that the waits overlap.
    for miss in range(misses):
        index = load(missed, miss)
        store(hashes, miss, _hash(data, load(bounds, index), load(bounds, index + 1)))
        prefetch(slots, load(hashes, miss) & len(slots) - 1)
    for miss in range(misses):
        prefetch(ends, _likely_word(slots, load(hashes, miss)))
    for miss in range(misses):
        prefetch(text, load(ends, _likely_word(slots, load(hashes, miss))))

    for miss in range(misses):
        index = load(missed, miss)
        start, stop = load(bounds, index), load(bounds, index + 1)
        word = _find(slots, text, ends, distinct, data, start, stop, load(hashes, miss))
        distinct += word == distinct
        store(numbers, index, word)
        if stop - start < _TOO_LONG:
            entry, first, second = _recent_entry(recent, data, start, stop)
            store(recent, entry, first)
            store(recent, entry + 1, second)
            store(recent, entry + 2, word)
    return distinct


def has_room(slots: Longs, text: Bytes, ends: Longs, distinct: int, words: int, size: int) -> bool:
    """For so many new words, of so many bytes."""
    needed = distinct + words
    return 3 * needed <= 2 * len(slots) and needed < len(ends) and load(ends, distinct) + size + WINDOW <= len(text)


@kernel
def scan_and_number(
    slots: Longs,
    text: Bytes,
    ends: Longs,
    recent: Longs,
    state: Longs,
    data: Bytes,
    offsets: Longs,
    scanner: int,
    classes: Bytes,
    bounds: Longs,
    scratch: Longs,
    numbers: Ints,
    firsts: Longs,
) -> bool:
    """Numbers the documents' pre-tokens, a block at a time. Document i has numbers[firsts[i] : firsts[i + 1]].

    Returns False, to be called again, when the table needs room.
    """
    while state[PENDING] or state[DOCUMENT] < len(offsets) - 1:
        if not state[PENDING]:
            before = state[DOCUMENT]
            state[PENDING], state[DOCUMENT] = scan(data, offsets, before, scanner, classes, bounds, firsts)
            for document in range(before, state[DOCUMENT]):
                firsts[document + 1] += state[NUMBERED]
        words = state[PENDING]
        if not has_room(slots, text, ends, state[DISTINCT], words, bounds[words] - bounds[0]):
            return False
        block, out = bounds[: words + 1], numbers[state[NUMBERED] :]
        state[DISTINCT] = number(slots, text, ends, recent, state[DISTINCT], data, block, scratch, out)
        bounds[0] = bounds[words]
        state[NUMBERED] += words
        state[PENDING] = 0
    return True


@kernel
def move(old: Longs, slots: Longs) -> None:
    """Fills a larger table."""
    for index in range(len(old)):
        if load(old, index):
            slot = load(old, index) >> 32 & _LOW_HALF & len(slots) - 1
            while load(slots, slot):
                slot = slot + 1 & len(slots) - 1
            store(slots, slot, load(old, index))


@kernel
def count(numbers: Ints, counts: Longs) -> None:
    for index in range(len(numbers)):
        word = load(numbers, index)
        store(counts, word, load(counts, word) + 1)


def _stirred(value: int) -> int:
    for _ in range(2):
        value = wrapping_multiply(value ^ value >> 32 & _LOW_HALF, _MULTIPLIER)
    return value ^ value >> 32 & _LOW_HALF


@kernel
def lasting_hashes(data: Bytes, bounds: Longs, skipped: int, hashes: Longs) -> None:
    """Of each word, less its first bytes. Stored tables and sampled words depend on these, so they never change."""
    for index in range(len(hashes)):
        start, stop = load(bounds, index) + skipped, load(bounds, index + 1)
        value = _stirred(stop - start)
        for at in range(start, stop, 8):
            value = _stirred(value ^ first_bytes(load_word(data, at), stop - at))
        hashes[index] = value
