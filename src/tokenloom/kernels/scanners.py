"""Kernel: where pre-tokens end.

Layout: `data` is UTF-8, the documents back to back, followed by a window of readable bytes;
`offsets` bounds the documents. Invariant: pre-tokens tile each document, so one's end is the next
one's start, and they are those that `tokenizers` gives for the pattern in `patterns.py`. Plain ASCII is
cut by `ascii_windows.py`, and the rest here, a pre-token at a time.

Example: the documents "it's ok" and "42" have the offsets [0, 7, 9]. GPT2 cuts them into "it", "'s",
" ok" and "42".

>>> import numpy as np
>>> classes = np.zeros(128, np.uint8)
>>> classes[ord("a") : ord("z") + 1], classes[ord("0") : ord("9") + 1], classes[ord(" ")] = LETTER, NUMBER, SPACE
>>> data, bounds = np.array(list(b"it's ok42" + bytes(64)), np.uint8), np.zeros(9, np.int64)
>>> from tokenloom.kernels.ascii_windows import GPT2
>>> firsts = np.zeros(3, np.int64)
>>> found, _ = scan(data, np.array([0, 7, 9]), 0, GPT2, classes, bounds, firsts)
>>> bounds[: found + 1].tolist(), firsts.tolist()
([0, 2, 4, 7, 9], [0, 3, 4])
"""

from tokenloom.kernels.ascii_windows import (
    CHUNKS,
    GPT2_DIGITS,
    O200K,
    QWEN35,
    SPACED,
    TEKKEN,
    has_single_digits,
    starts,
)
from tokenloom.kernels.bits import list_places
from tokenloom.kernels.primitives import (
    WINDOW,
    Bytes,
    Longs,
    kernel,
    leading_zeros,
    load,
    load_word,
    store,
    trailing_zeros,
    wrapping_add,
)

# The classes of characters, as bits. `classes` holds that of every code point.
OTHER, SPACE, NUMBER, MARK, LETTER = 0, 1, 2, 4, 8
UPPER, LOWER = 16, 32  # a mark, or a letter of a script without case, has both

_BLANK, _APOSTROPHE, _SLASH, _LF, _CR = b" '/\n\r"
_S, _D, _M, _T, _L, _V, _R, _E = b"sdmtlvre"
_LONG_S = int.from_bytes("ſ".encode(), "little")  # the one other character that matches a contraction without case
_FOLD = 0x20  # makes an ASCII letter small
_ONES = 0x0101010101010101
_HIGH_BITS = 0x8080808080808080 - (1 << 64)
_LOW_BITS = 0x7F7F7F7F7F7F7F7F


def _character(data: Bytes, at: int, classes: Bytes) -> tuple[int, int]:
    """The class of the character at a position, and where the next one starts."""
    lead = load(data, at)
    if lead < 0x80:
        return load(classes, lead), at + 1
    second = load(data, at + 1) & 0x3F
    if lead < 0xE0:
        return load(classes, (lead & 0x1F) << 6 | second), at + 2
    rest = second << 6 | load(data, at + 2) & 0x3F
    if lead < 0xF0:
        return load(classes, (lead & 0x0F) << 12 | rest), at + 3
    return load(classes, (lead & 0x07) << 18 | rest << 6 | load(data, at + 3) & 0x3F), at + 4


def _while_in(data: Bytes, at: int, end: int, classes: Bytes, wanted: int) -> int:
    while at < end:
        kind, following = _character(data, at, classes)
        if not kind & wanted:
            break
        at = following
    return at


def _while_not_in(data: Bytes, at: int, end: int, classes: Bytes, unwanted: int) -> int:
    while at < end:
        kind, following = _character(data, at, classes)
        if kind & unwanted:
            break
        at = following
    return at


def _letters(data: Bytes, at: int, end: int, classes: Bytes, wanted: int, fold: int) -> int:
    """Past a run of `wanted`, which in ASCII are the small letters and, with `fold`, the capitals."""
    # Eight ASCII letters at a time: a loop over bytes would mispredict its exit once a word.
    while at < end:
        word = load_word(data, at)
        lower = (word | fold * _ONES) & _LOW_BITS
        is_letter = wrapping_add(lower, 0x1F * _ONES) & ~wrapping_add(lower, 0x05 * _ONES) & ~word
        length = trailing_zeros(~is_letter & _HIGH_BITS) >> 3
        at += length
        if length < 8:
            break
    if at >= end:
        return end
    return at if load(data, at) < 0x80 else _while_in(data, at, end, classes, wanted)


def _contraction(data: Bytes, at: int, end: int, fold: int) -> int:
    """The end of s, d, m, t, ll, ve or re at a position, or 0. With `fold`, in any case."""
    if at >= end:
        return 0
    first, second = load(data, at) | fold, load(data, at + 1) | fold
    if (first == _S) | (first == _D) | (first == _M) | (first == _T):
        return at + 1
    is_pair = (first == _L) & (second == _L) | ((first == _V) | (first == _R)) & (second == _E)
    is_long_s = (fold != 0) & (load_word(data, at) & 0xFFFF == _LONG_S)
    return at + 2 if (at + 1 < end) & (is_pair | is_long_s) else 0


def _digits(data: Bytes, at: int, end: int, classes: Bytes, most: int) -> int:
    while most and at < end:
        kind, following = _character(data, at, classes)
        if kind != NUMBER:
            break
        at, most = following, most - 1
    return at


def _line_breaks(data: Bytes, at: int, end: int, also: int) -> int:
    while at < end and (load(data, at) == _LF) | (load(data, at) == _CR) | (load(data, at) == also):
        at += 1
    return at


def _less_last_space(data: Bytes, start: int, stop: int, end: int) -> int:
    """A run of white space leaves its last character to the text after it, if it has more than one."""
    if stop == end:
        return stop
    last = stop - 1
    while load(data, last) & 0xC0 == 0x80:
        last -= 1
    return last if last > start else stop


def _gpt2(data: Bytes, start: int, end: int, classes: Bytes, splits_digits: bool) -> int:
    """With `splits_digits`, as in SmolLM2, each digit is cut out first, and so ends the text before it."""
    first = load(data, start)
    if first == _APOSTROPHE:
        stop = _contraction(data, start + 1, end, 0)
        if stop:
            return stop
    kind, at = _character(data, start + ((first == _BLANK) & (start + 1 < end)), classes)
    if kind & LETTER:
        return _letters(data, at, end, classes, LETTER, _FOLD)
    if kind == NUMBER and splits_digits:
        return start + 1 if first == _BLANK else at
    if kind == NUMBER:
        return _while_in(data, at, end, classes, NUMBER)
    if kind != SPACE:
        return _while_not_in(data, at, end, classes, LETTER | NUMBER | SPACE)
    stop = _while_in(data, at, end, classes, SPACE)
    if splits_digits and stop < end and _character(data, stop, classes)[0] == NUMBER:
        return stop
    return _less_last_space(data, start, stop, end)


def _cased_word(data: Bytes, at: int, end: int, classes: Bytes, least: int, takes_contraction: bool) -> int:
    """Capitals and then small letters, and a contraction: "XMLHttp" of "XMLHttpRequest".

    Capitals that no small letter follows are a word of their own, if the word may end before them: after a character
    without case, or at `least`, unless that is 0.
    """
    stop = least
    while at < end:
        kind, following = _character(data, at, classes)
        if not kind & UPPER:
            if kind & LOWER:
                stop = _letters(data, following, end, classes, LOWER, 0)
            break
        at = following
        if kind & LOWER:
            stop = at
    stop = stop if stop else at
    if takes_contraction and stop < end and load(data, stop) == _APOSTROPHE:
        return max(stop, _contraction(data, stop + 1, end, _FOLD))
    return stop


def _tiktoken(data: Bytes, start: int, end: int, classes: Bytes, scanner: int) -> int:
    """The patterns from CL100K to TEKKEN. In these, any one character but a digit or a line break may lead a word."""
    first, is_cased = load(data, start), (scanner == O200K) | (scanner == TEKKEN)
    if first == _APOSTROPHE and not is_cased:
        stop = _contraction(data, start + 1, end, _FOLD)
        if stop:
            return stop
    kind, at = _character(data, start, classes)
    if kind == NUMBER:
        return _digits(data, at, end, classes, 0 if has_single_digits(scanner) else 2)
    in_words = LETTER | MARK if is_cased | (scanner == QWEN35) else LETTER
    second = _character(data, at, classes)[0] if at < end else SPACE
    if kind & in_words or (second & in_words != 0) & (first != _LF) & (first != _CR):
        if is_cased:
            least = at if kind & MARK else 0
            return _cased_word(data, start if kind & LETTER else at, end, classes, least, scanner == O200K)
        return _letters(data, at, end, classes, in_words, _FOLD)
    if kind != SPACE or (first == _BLANK and not second & (NUMBER | SPACE)):
        at = _while_not_in(data, at, end, classes, (in_words if scanner == QWEN35 else LETTER) | NUMBER | SPACE)
        return _line_breaks(data, at, end, _SLASH if is_cased else _LF)
    stop = _while_in(data, at, end, classes, SPACE)
    at = stop
    while at > start and load(data, at - 1) != _LF and load(data, at - 1) != _CR:
        at -= 1
    return at if at > start else _less_last_space(data, start, stop, end)


def _chunk(data: Bytes, at: int, end: int, classes: Bytes) -> int:
    """Up to the next plain space that follows anything but white space."""
    while True:
        at = _while_not_in(data, _while_in(data, at, end, classes, SPACE), end, classes, SPACE)
        if at == end or load(data, at) == _BLANK:
            return at


def _spaced_word(data: Bytes, at: int, end: int) -> int:
    """Plain spaces, and all up to the next one."""
    while at < end and load(data, at) == _BLANK:
        at += 1
    while at < end:
        others = load_word(data, at) ^ _BLANK * _ONES
        length = trailing_zeros(wrapping_add(others, -_ONES) & ~others & _HIGH_BITS) >> 3
        at += length
        if length < 8:
            break
    return min(at, end)


@kernel
def scan(
    data: Bytes, offsets: Longs, document: int, scanner: int, classes: Bytes, bounds: Longs, firsts: Longs
) -> tuple[int, int]:
    """Fill `bounds` with ends, from the start in bounds[0]. Returns their number and the document reached.

    When document i is done, firsts[i + 1] gets the number of ends so far.
    """
    at = load(bounds, 0)
    found = 0
    room = len(bounds) - 1
    while document < len(offsets) - 1:
        end = load(offsets, document + 1)
        while at < end:
            if found == room:
                return found, document
            is_plain = scanner < CHUNKS and not load_word(data, at) & _HIGH_BITS
            if is_plain and found + WINDOW <= room:
                bits = starts(data, at, end, scanner)
                if bits:
                    found = list_places(bits, at, bounds, found + 1) - 1
                    at += 63 - leading_zeros(bits)
                    continue
            if scanner <= GPT2_DIGITS:
                at = _gpt2(data, at, end, classes, scanner == GPT2_DIGITS)
            elif scanner == SPACED:
                at = _spaced_word(data, at, end)
            elif scanner == CHUNKS:
                at = _chunk(data, at, end, classes)
            else:
                at = _tiktoken(data, at, end, classes, scanner)
            found += 1
            store(bounds, found, at)
        document += 1
        store(firsts, document, found)
    return found, document
