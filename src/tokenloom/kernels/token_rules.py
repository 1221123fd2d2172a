"""Part of a kernel: which pairs of `learner.py` may become tokens.

A token is whole characters or part of one, has at most three digits in a row, and stands in the text of enough owners.

Layout: a token's shape is shapes[FIELDS * token + ...]. It says all that the rules need to know of its UTF-8 bytes, and
follows from the shapes of its two halves, so no token is ever spelled out.

Example: "1é" is the bytes 31 C3 A9. Its first two would join a character to half of another.

>>> import numpy as np
>>> shapes, classes = np.zeros(3 * FIELDS, np.int64), np.zeros(256, np.uint8)
>>> describe(np.array([0x31, 0xC3, 0x31, 0xC3, 0xA9], np.uint8), np.array([0, 2, 5]), classes, shapes)
>>> bool(is_well_formed(shapes, 0)), bool(is_well_formed(shapes, 1))
(False, True)
"""

from tokenloom.kernels.pair_heap import FIRST, LAST, TOKENS
from tokenloom.kernels.primitives import Bytes, Ints, Longs, kernel, load
from tokenloom.kernels.scanners import NUMBER

MOST_DIGITS = 3
# How many bytes at its start end an earlier character, and their bits; how many its last character lacks, and the bits
# of that one so far; its whole characters; and the digits in a row among those: at the start, at the end, and at most.
HEAD, HEAD_BITS, LACKING, TAIL_BITS, WHOLE, FIRST_DIGITS, LAST_DIGITS, LONGEST_DIGITS, FIELDS = range(9)


def _describe_byte(shapes: Longs, row: int, byte: int, classes: Bytes) -> None:
    for field in range(FIELDS):
        shapes[row + field] = 0
    if byte < 0x80:
        digits = 1 if load(classes, byte) == NUMBER else 0
        shapes[row + WHOLE] = 1
        shapes[row + FIRST_DIGITS] = shapes[row + LAST_DIGITS] = shapes[row + LONGEST_DIGITS] = digits
    elif byte < 0xC0:
        shapes[row + HEAD], shapes[row + HEAD_BITS] = 1, byte & 0x3F
    else:
        lacking = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
        shapes[row + LACKING], shapes[row + TAIL_BITS] = lacking, byte & 0x3F >> lacking


def _join(shapes: Longs, left: int, right: int, row: int, classes: Bytes) -> None:
    """Takes the first cells of three shapes. The result may take the place of the left one."""
    head, lacking = load(shapes, right + HEAD), load(shapes, left + LACKING)
    shift = 6 * min(head, 3)
    code = load(shapes, left + TAIL_BITS) << shift | load(shapes, right + HEAD_BITS)
    completes = 1 if (lacking > 0) & (head == lacking) else 0
    is_digit = completes == 1 and code < len(classes) and load(classes, code) == NUMBER

    first, last = load(shapes, left + FIRST_DIGITS), load(shapes, right + LAST_DIGITS)
    longest = max(load(shapes, left + LONGEST_DIGITS), load(shapes, right + LONGEST_DIGITS))
    if is_digit or not completes:
        across = load(shapes, left + LAST_DIGITS) + completes + load(shapes, right + FIRST_DIGITS)
        first = across if first == load(shapes, left + WHOLE) else first
        last = across if last == load(shapes, right + WHOLE) else last
        longest = max(longest, across)

    own_head, own_bits = load(shapes, left + HEAD), load(shapes, left + HEAD_BITS)
    if not load(shapes, left + WHOLE) and not lacking:  # no character starts in the left half
        own_head, own_bits = own_head + head, own_bits << shift | load(shapes, right + HEAD_BITS)
    if load(shapes, right + WHOLE) or load(shapes, right + LACKING):
        lacking, code = load(shapes, right + LACKING), load(shapes, right + TAIL_BITS)
    else:
        lacking = max(lacking - head, 0)
    shapes[row + WHOLE] = load(shapes, left + WHOLE) + completes + load(shapes, right + WHOLE)
    shapes[row + HEAD], shapes[row + HEAD_BITS] = own_head, own_bits & 0x3FFFF
    shapes[row + LACKING], shapes[row + TAIL_BITS] = lacking, code if lacking else 0
    shapes[row + FIRST_DIGITS], shapes[row + LAST_DIGITS], shapes[row + LONGEST_DIGITS] = first, last, longest


@kernel
def describe(data: Bytes, offsets: Longs, classes: Bytes, shapes: Longs) -> None:
    """Fills the shapes of the first tokens, from their bytes. They start as zeros, and the last is scratch space."""
    scratch = len(shapes) - FIELDS
    for token in range(len(offsets) - 1):
        for at in range(load(offsets, token), load(offsets, token + 1)):
            _describe_byte(shapes, scratch, load(data, at), classes)
            _join(shapes, FIELDS * token, scratch, FIELDS * token, classes)


def is_well_formed(shapes: Longs, token: int) -> bool:
    row = FIELDS * token
    open_ends = (1 if load(shapes, row + HEAD) else 0) + (1 if load(shapes, row + LACKING) else 0)
    is_whole_or_part_of_one = open_ends == 0 or (open_ends == 1 and load(shapes, row + WHOLE) == 0)
    return is_whole_or_part_of_one and load(shapes, row + LONGEST_DIGITS) <= MOST_DIGITS


def _word_at(ends: Longs, cell: int) -> int:
    low, high = 0, len(ends) - 1
    while low < high:
        middle = low + high >> 1
        low, high = (middle + 1, high) if load(ends, middle) < cell else (low, middle)
    return low


def _is_shared(
    cells: Ints, pairs: Longs, places: Ints, ends: Longs, starts: Longs, owners: Ints, seen: Ints, pair: int
) -> bool:
    """Whether the words that hold a pair have as many owners between them as `seen` has room for."""
    found = 0
    for place in range(load(pairs, 4 * pair + FIRST), load(pairs, 4 * pair + LAST)):
        if load(cells, load(places, place)) != pair:
            continue
        word = _word_at(ends, load(places, place))
        if load(starts, word + 1) - load(starts, word) >= len(seen):
            return True
        for at in range(load(starts, word), load(starts, word + 1)):
            index = 0
            while index < found and load(seen, index) != load(owners, at):
                index += 1
            seen[index] = load(owners, at)
            found = max(found, index + 1)
            if found == len(seen):
                return True
    return False


def may_merge(
    cells: Ints,
    pairs: Longs,
    places: Ints,
    ends: Longs,
    starts: Longs,
    owners: Ints,
    seen: Ints,
    shapes: Longs,
    classes: Bytes,
    pair: int,
    token: int,
) -> bool:
    """Whether a pair may become this token, whose shape is then set. With an empty `seen`, there are no rules.

    Word w ends at the cell ends[w], and has owners[starts[w] : starts[w + 1]].
    """
    if not len(seen):
        return True
    halves = load(pairs, 4 * pair + TOKENS)
    _join(shapes, FIELDS * (halves >> 32), FIELDS * (halves & 0xFFFFFFFF), FIELDS * token, classes)
    if not is_well_formed(shapes, token):
        return False
    is_one_character = load(shapes, FIELDS * token + WHOLE) == 1
    return is_one_character or _is_shared(cells, pairs, places, ends, starts, owners, seen, pair)
