"""Kernel: lines of text, and a field of JSON Lines, as Arrow lays out strings. Python would hold the GIL for these.

Layout: `data` has `size` bytes of lines, each of which ends in a line feed. It and `out` end in a spare window.

Invariant: `take_field` gives what `json.loads` gives, or else gives up, and Python reads those lines. So it needs to
know only what usual JSON looks like, and never words an error. Arrow's own reader cannot tell a record's line.

Example: the first record is on line 0, and the second on line 2.

>>> import numpy as np
>>> text = b'{"id": [1, null], "text": "a\\\\nb"}\\n\\n{"text": "\\\\u00e9"}\\n'
>>> data, name = (np.array(list(part.ljust(128)), np.uint8) for part in (text, b"text"))
>>> out, offsets, lines = np.zeros(128, np.uint8), np.zeros(3, np.int64), np.zeros(2, np.int64)
>>> take_field(data, len(text), name[:4], out, offsets, lines)
(2, 3)
>>> bytes(out[: offsets[2]]).decode(), offsets.tolist(), lines.tolist()
('a\\nbé', [0, 3, 5], [0, 2])
"""

import numpy as np

from tokenloom.kernels.bits import bits_equal, first_bits
from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Longs,
    bits_between,
    copy_window,
    kernel,
    load,
    load_word,
    store,
    trailing_zeros,
    wrapping_add,
)

UNUSUAL = -1  # in place of a position or a count
_TAB, _LF, _BLANK, _QUOTE, _BACKSLASH, _COMMA, _COLON = b'\t\n "\\,:'
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"
_MINUS, _PLUS, _DOT, _ZERO, _NINE, _E, _U = b"-+.09eu"
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_FOLD = 0x20  # makes an ASCII letter small
_DEEPEST = 60  # a bit for each level says whether it is an object
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.full(256, -1, np.int64)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@kernel
def split(data: Bytes, size: int, out: Bytes, offsets: Longs) -> int:
    """Copies the lines without their ends, and returns how many there are."""
    lines = start = 0
    for base in range(0, size, WINDOW):
        ends = bits_equal(data, base, _LF) & first_bits(size - base)
        while ends:
            end = base + trailing_zeros(ends)
            for at in range(start, end, WINDOW):
                copy_window(out, at - lines, data, at)
            store(offsets, lines + 1, end - lines)
            lines, start = lines + 1, end + 1
            ends &= wrapping_add(ends, -1)
    return lines


@kernel
def mark_unusual(data: Bytes, offsets: Longs, marks: Bytes) -> None:
    """Marks each document that has other bytes than printable ASCII, tabs and line feeds."""
    at = document = 0
    size = load(offsets, len(offsets) - 1)
    while at < size:
        unusual = ~(bits_between(data, at, 0x20, 0x7E) | bits_between(data, at, _TAB, _LF)) & first_bits(size - at)
        if not unusual:
            at += WINDOW
            continue
        while load(offsets, document + 1) <= at + trailing_zeros(unusual):
            document += 1
        store(marks, document, 1)
        at = load(offsets, document + 1)


def _after_spaces(data: Bytes, at: int) -> int:
    while (load(data, at) == _BLANK) | (load(data, at) == _TAB):
        at += 1
    return at


def _code_unit(data: Bytes, at: int) -> int:
    """The value of the escape at a position, such as \\\\u00e9. It is negative if there is none."""
    value = 0 if (load(data, at) == _BACKSLASH) & (load(data, at + 1) == _U) else -1
    for place in range(2, 6):
        value = value << 4 | load(_HEX_DIGITS, load(data, at + place))
    return value


def _put_character(out: Bytes, filled: int, point: int) -> int:
    """As UTF-8. Returns how much of `out` is filled then."""
    following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    store(out, filled, point >> 6 * following | (0xFF80 >> following & 0xFF if following else 0))
    for place in range(following):
        store(out, filled + following - place, 0x80 | point >> 6 * place & 0x3F)
    return filled + following + 1


def _string(data: Bytes, at: int, out: Bytes, filled: int) -> tuple[int, int]:
    """Copies the string at a position, without its escapes. Returns its end in `data`, and that in `out`."""
    if load(data, at) != _QUOTE:
        return UNUSUAL, filled
    at += 1
    while True:
        copy_window(out, filled, data, at)
        special = bits_equal(data, at, _QUOTE) | bits_equal(data, at, _BACKSLASH) | bits_between(data, at, 0, 0x1F)
        plain = trailing_zeros(special)
        at, filled = at + plain, filled + plain
        if plain == WINDOW:
            continue
        if load(data, at) != _BACKSLASH:
            return (at + 1 if load(data, at) == _QUOTE else UNUSUAL), filled
        escaped = load(_ESCAPES, load(data, at + 1))
        if escaped:
            store(out, filled, escaped)
            at, filled = at + 2, filled + 1
            continue
        point = _code_unit(data, at)
        if 0xD800 <= point < 0xDC00 and 0xDC00 <= _code_unit(data, at + 6) < 0xE000:
            at += 6
            point = 0x10000 + (point - 0xD800 << 10) + _code_unit(data, at) - 0xDC00
        if point < 0 or 0xD800 <= point < 0xE000:
            return UNUSUAL, filled
        at, filled = at + 6, _put_character(out, filled, point)


def _after_digits(data: Bytes, at: int) -> int:
    """There must be some, and fewer than a window."""
    count = trailing_zeros(~bits_between(data, at, _ZERO, _NINE))
    return at + count if 0 < count < WINDOW else UNUSUAL


def _after_literal(data: Bytes, at: int) -> int:
    """A number, true, false or null."""
    word = load_word(data, at)
    if (word & 0xFFFFFFFF == _TRUE) | (word & 0xFFFFFFFF == _NULL):
        return at + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    at += load(data, at) == _MINUS
    at = at + 1 if load(data, at) == _ZERO else _after_digits(data, at)
    if at != UNUSUAL and load(data, at) == _DOT:
        at = _after_digits(data, at + 1)
    if at != UNUSUAL and load(data, at) | _FOLD == _E:
        has_sign = (load(data, at + 1) == _MINUS) | (load(data, at + 1) == _PLUS)
        at = _after_digits(data, at + 1 + has_sign)
    return at


def _is_name(out: Bytes, start: int, stop: int, name: Bytes) -> bool:
    if stop - start != len(name):
        return False
    differing = 0
    for place in range(len(name)):
        differing |= load(out, start + place) ^ load(name, place)
    return differing == 0


def _record(data: Bytes, at: int, name: Bytes, out: Bytes, filled: int) -> tuple[int, int]:
    """Reads the object at a position, and copies its field. Other strings go to `out` too, and are written over."""
    depth = objects = found = 0
    is_wanted = False
    while at != UNUSUAL:
        byte, has_opened = load(data, at), False
        if is_wanted:
            at, filled = _string(data, at, out, filled)
            found += 1
        elif (byte == _OPEN_OBJECT) | (byte == _OPEN_ARRAY):
            depth, objects = depth + 1, objects << 1 | (byte == _OPEN_OBJECT)
            at, has_opened = at + 1, True
        else:
            at = _string(data, at, out, filled)[0] if byte == _QUOTE else _after_literal(data, at)
        if at == UNUSUAL or depth > _DEEPEST:
            break

        at = _after_spaces(data, at)
        while depth and load(data, at) == (_CLOSE_OBJECT if objects & 1 else _CLOSE_ARRAY):
            depth, objects, has_opened = depth - 1, objects >> 1, False
            at = _after_spaces(data, at + 1)
        if not depth:
            return (at if found == 1 else UNUSUAL), filled
        if not has_opened:
            if load(data, at) != _COMMA:
                break
            at = _after_spaces(data, at + 1)

        is_wanted = False
        if objects & 1:
            at, key_end = _string(data, at, out, filled)
            if at == UNUSUAL or load(data, _after_spaces(data, at)) != _COLON:
                break
            at = _after_spaces(data, _after_spaces(data, at) + 1)
            is_wanted = depth == 1 and _is_name(out, filled, key_end, name)
    return UNUSUAL, filled


@kernel
def take_field(data: Bytes, size: int, name: Bytes, out: Bytes, offsets: Longs, lines: Longs) -> tuple[int, int]:
    """Copies the string that each record has under a name, and notes its line. Returns the records and the lines.

    It returns UNUSUAL unless every line is blank, or is one object that has such a string.
    """
    records = line = at = 0
    while at < size:
        at = _after_spaces(data, at)
        if load(data, at) != _LF:
            at, filled = _record(data, at, name, out, load(offsets, records))
            if at == UNUSUAL or load(data, at) != _LF:
                return UNUSUAL, line
            store(lines, records, line)
            store(offsets, records + 1, filled)
            records += 1
        at, line = at + 1, line + 1
    return records, line
