"""Kernel: applies a BPE's merges to words.

Layout: `merges` is an open-addressing table. Cell 2i is a pair of ids as (left << 32 | right) + 1, and cell 2i + 1 is
rank << 32 | merged id.
Invariant: as in `tokenizers`, the pair of the lowest rank is merged first, and of two such the left one.

Example: the one merge makes 256 of "a" (97) and "b" (98). The words "ab" and "abb" are then [256] and [256, 98].

>>> import numpy as np
>>> merges, ids, offsets = np.zeros(8, np.int64), np.array(list(b"ababb"), np.int32), np.array([0, 2, 5])
>>> index_merges(np.array([[97, 98, 256]]), merges)
>>> merge_words(ids, offsets, merges, np.zeros(LONGEST, np.int64))
>>> ids[: offsets[-1]].tolist(), offsets.tolist()
([256, 256, 98], [0, 1, 3])
"""

from tokenloom.kernels.primitives import Ints, Longs, Triples, kernel, load, wrapping_multiply

LONGEST = 512  # bytes; merging here is quadratic, so a longer word is left to the caller
_MULTIPLIER = 0x2545F4914F6CDD1D
_NONE = 1 << 62
_ID = 0xFFFFFFFF


def _cell(merges: Longs, key: int) -> int:
    """Where a pair is, or would be."""
    mask = len(merges) - 2
    cell = wrapping_multiply(key, _MULTIPLIER) >> 32 & mask
    while load(merges, cell) != 0 and load(merges, cell) != key:
        cell = cell + 2 & mask
    return cell


def _merge_of(merges: Longs, left: int, right: int) -> int:
    cell = _cell(merges, (left << 32 | right) + 1)
    return load(merges, cell + 1) if load(merges, cell) else _NONE


@kernel
def index_merges(rows: Triples, merges: Longs) -> None:
    """Each row is a left, a right and a merged id, in the order of their ranks."""
    for rank in range(len(rows)):
        key = (rows[rank, 0] << 32 | rows[rank, 1]) + 1
        cell = _cell(merges, key)
        merges[cell], merges[cell + 1] = key, rank << 32 | rows[rank, 2]


def _merged(pool: Ints, start: int, length: int, merges: Longs, options: Longs) -> int:
    """Merges the ids from pool[start] on in place. Returns how many are left."""
    for at in range(length - 1):
        options[at] = _merge_of(merges, load(pool, start + at), load(pool, start + at + 1))
    while True:
        best, place = _NONE, 0
        for at in range(length - 1):
            if load(options, at) < best:
                best, place = load(options, at), at
        if best == _NONE:
            return length
        length -= 1
        pool[start + place] = best & _ID
        for at in range(place + 1, length):
            pool[start + at], options[at] = load(pool, start + at + 1), load(options, at + 1)
        for at in range(max(place - 1, 0), min(place + 1, length - 1)):
            options[at] = _merge_of(merges, load(pool, start + at), load(pool, start + at + 1))


@kernel
def merge_words(ids: Ints, offsets: Longs, merges: Longs, options: Longs) -> None:
    """Merges each word's ids, of which it has 1 to LONGEST. Both arrays are rewritten in place."""
    start = 0
    for index in range(len(offsets) - 1):
        stop, filled = load(offsets, index + 1), load(offsets, index)
        for at in range(stop - start):
            ids[filled + at] = load(ids, start + at)
        offsets[index + 1] = filled + _merged(ids, filled, stop - start, merges, options)
        start = stop
