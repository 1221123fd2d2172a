"""Kernel: finds e-mail addresses, and runs of characters that encode data: keys, hashes and base64.

Layout: `data` is UTF-8, the documents back to back, and `offsets` bounds them. `kinds` has each byte's kind in its
lowest bits, and its flags above those. `found` is filled with the start and the stop of each find.

A run is encoded if some stretch of it changes between small letters, capitals and digits far more than names do. Each
step from one character to the next has a score in steps[8 * kind + next kind], and the best stretch is the one with the
highest sum. DNA and proteins never change kind, so they are text.

Example:

>>> import pyarrow as pa
>>> from tokenloom.counting.encoded_data import without_encoded_data
>>> texts = pa.array(["get_user_by_identifier(q8Zx3kQ1vB7nW2jR9mT4yK6p) or ann@example.org."])
>>> without_encoded_data(texts).texts.to_pylist()
['get_user_by_identifier(', ') or ', '.']
"""

from tokenloom.kernels.bits import bits_equal, first_bits, long_runs
from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Longs,
    bits_between,
    count_ones,
    kernel,
    load,
    load_word,
    trailing_zeros,
)

OUTSIDE, SMALL, CAPITAL, DIGIT, JOINER = range(5)
KIND, UNUSUAL, HEX, IN_ADDRESS = 7, 8, 16, 32  # few words have an unusual letter, such as q
SHORTEST = 20  # characters of a run
_LEAST_SCORE, _LEAST_CHANGES = 110, 4
_UNUSUAL_SCORE = 14
_DOT, _HYPHEN, _PLUS, _EQUALS, _UNDERSCORE, _SLASH, _AT_SIGN = b".-+=_/@"
_ZERO, _NINE, _CAPITAL_A, _CAPITAL_F, _CAPITAL_Z, _SMALL_A, _SMALL_F, _SMALL_Z = b"09AFZafz"
_AWS_KEY, _AWS_SESSION_KEY = int.from_bytes(b"AKIA", "little"), int.from_bytes(b"ASIA", "little")


def _looks_random(data: Bytes, start: int, stop: int, kinds: Bytes, steps: Longs) -> bool:
    score = changes = 0
    before = JOINER
    for at in range(start, stop):
        flags = load(kinds, load(data, at))
        step = load(steps, 8 * before + (flags & KIND))
        before = flags & KIND
        score += step + (_UNUSUAL_SCORE if flags & UNUSUAL else 0)
        changes += step > 10
        if score <= 0:
            score = changes = 0
        if score >= _LEAST_SCORE and changes >= _LEAST_CHANGES:
            return True
    return False


def _holds_hash(data: Bytes, start: int, stop: int, kinds: Bytes) -> bool:
    """Hexadecimal digits, of which some are letters and some are not. A UUID has hyphens between them."""
    length = digits = 0
    for at in range(start, stop):
        flags = load(kinds, load(data, at))
        if flags & HEX:
            length, digits = length + 1, digits + (flags & KIND == DIGIT)
        elif load(data, at) != _HYPHEN:
            length = digits = 0
        if length >= SHORTEST and 0 < digits < length:
            return True
    return False


def _holds_aws_key(data: Bytes, start: int, stop: int, kinds: Bytes) -> bool:
    """These are 20 characters, nearly all capitals, so only their start tells them from a word."""
    for at in range(start, stop - SHORTEST + 1):
        prefix = load_word(data, at) & 0xFFFFFFFF
        if (prefix == _AWS_KEY) | (prefix == _AWS_SESSION_KEY):
            end = at
            while end < stop and CAPITAL <= load(kinds, load(data, end)) & KIND <= DIGIT:
                end += 1
            if end - at == SHORTEST and (at == start or load(kinds, load(data, at - 1)) & KIND == JOINER):
                return True
    return False


def _in_runs(data: Bytes, at: int, end: int) -> int:
    """A bit for each byte of a window that has a kind."""
    letters = bits_between(data, at, _SMALL_A, _SMALL_Z) | bits_between(data, at, _CAPITAL_A, _CAPITAL_Z)
    signs = bits_equal(data, at, _PLUS) | bits_equal(data, at, _EQUALS) | bits_equal(data, at, _UNDERSCORE)
    return (letters | signs | bits_between(data, at, _SLASH, _NINE) | bits_equal(data, at, _HYPHEN)) & first_bits(
        end - at
    )


def _is_encoded(data: Bytes, start: int, stop: int, kinds: Bytes, steps: Longs) -> bool:
    may_be_random = may_hold_hash = may_hold_key = True
    if stop - start < WINDOW:  # most runs are long names, which a glance rules out
        inside = first_bits(stop - start)
        small = bits_between(data, start, _SMALL_A, _SMALL_Z) & inside
        capitals = bits_between(data, start, _CAPITAL_A, _CAPITAL_Z) & inside
        digits = bits_between(data, start, _ZERO, _NINE) & inside
        hex_letters = bits_between(data, start, _SMALL_A, _SMALL_F) | bits_between(data, start, _CAPITAL_A, _CAPITAL_F)
        changes = small << 1 & capitals | (small | capitals) << 1 & digits | digits << 1 & (small | capitals)
        may_be_random = count_ones(changes) >= _LEAST_CHANGES
        may_hold_hash = long_runs((hex_letters | digits | bits_equal(data, start, _HYPHEN)) & inside, SHORTEST) != 0
        may_hold_key = long_runs(capitals | digits, SHORTEST) != 0
    return (
        (may_be_random and _looks_random(data, start, stop, kinds, steps))
        or (may_hold_hash and _holds_hash(data, start, stop, kinds))
        or (may_hold_key and _holds_aws_key(data, start, stop, kinds))
    )


@kernel
def find_runs(data: Bytes, offsets: Longs, kinds: Bytes, steps: Longs, found: Longs) -> int:
    """Returns how many cells of `found` it filled."""
    filled = 0
    for document in range(len(offsets) - 1):
        at, end = load(offsets, document), load(offsets, document + 1)
        while at + SHORTEST <= end:
            starts = long_runs(_in_runs(data, at, end), SHORTEST)
            if not starts:
                at += WINDOW - SHORTEST + 1
                continue
            start = at = at + trailing_zeros(starts)
            length = WINDOW
            while length == WINDOW:
                length = trailing_zeros(~_in_runs(data, at, end))
                at += length
            if _is_encoded(data, start, at, kinds, steps):
                found[filled], found[filled + 1] = start, at
                filled += 2
    return filled


def _is_wide_letter(data: Bytes, at: int) -> bool:
    """Whether a character of two bytes starts here, as in the Latin, Greek and Cyrillic alphabets."""
    return 0xC3 <= load(data, at) < 0xE0


def _name_start(data: Bytes, at: int, start: int, kinds: Bytes) -> int:
    while at > start:
        if load(kinds, load(data, at - 1)) & IN_ADDRESS:
            at -= 1
        elif at - 2 >= start and _is_wide_letter(data, at - 2):
            at -= 2
        else:
            break
    return at


def _host_stop(data: Bytes, at: int, end: int, kinds: Bytes) -> int:
    """The end of the last part that follows a dot and has two letters or more; or 0."""
    stop, letters = 0, -1  # since the last dot, if only letters came after it
    while at < end:
        byte, width = load(data, at), 2 if _is_wide_letter(data, at) else 1
        kind = load(kinds, byte) & KIND
        if byte == _DOT:
            letters = 0
        elif width == 2 or SMALL <= kind <= CAPITAL:
            letters += letters >= 0
        elif kind == DIGIT or byte == _HYPHEN:
            letters = -1
        else:
            break
        at += width
        stop = at if letters >= 2 else stop
    return stop


@kernel
def find_addresses(data: Bytes, offsets: Longs, kinds: Bytes, found: Longs) -> int:
    """Returns how many cells of `found` it filled."""
    filled = document = at = 0
    while at < load(offsets, len(offsets) - 1):
        signs = bits_equal(data, at, _AT_SIGN) & first_bits(load(offsets, len(offsets) - 1) - at)
        if not signs:
            at += WINDOW
            continue
        sign = at + trailing_zeros(signs)
        while load(offsets, document + 1) <= sign:
            document += 1
        start = _name_start(data, sign, load(offsets, document), kinds)
        stop = _host_stop(data, sign + 1, load(offsets, document + 1), kinds)
        if start < sign and stop:
            found[filled], found[filled + 1] = start, stop
            filled += 2
        at = sign + 1
    return filled
