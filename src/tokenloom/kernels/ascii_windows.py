"""Part of a kernel: where pre-tokens start in up to 63 bytes of plain ASCII, all found at once.

Stepping from word to word mispredicts a branch at nearly every one. Here each class of characters is a number with a
bit for each byte, so `letters << 1` marks the bytes that follow a letter, and `spaces >> 1` those before a space.
Invariant: the window starts where a pre-token does, so nothing before it matters. It ends before the first apostrophe
or other than ASCII byte, and a start is given only if the byte after it is within the window.

Example: GPT2 cuts "go to 42, now" before " to", " 42", "," and " now".

>>> import numpy as np
>>> bits = starts(np.array(list(b"go to 42, now".ljust(64)), np.uint8), 0, 13, GPT2)
>>> [place for place in range(64) if bits >> place & 1]
[2, 5, 8, 9]
"""

from tokenloom.kernels.bits import bits_equal, first_bits
from tokenloom.kernels.primitives import Bytes, bits_between, leading_zeros, trailing_zeros, wrapping_add

# The last two cut only at spaces, and have no windows.
GPT2, GPT2_DIGITS, CL100K, QWEN2, QWEN35, O200K, TEKKEN, CHUNKS, SPACED = range(9)
_TAB, _LF, _CR, _BLANK, _APOSTROPHE, _SLASH = b"\t\n\r '/"
_ZERO, _NINE, _CAPITAL_A, _CAPITAL_Z, _SMALL_A, _SMALL_Z = b"09AZaz"


def _firsts(runs: int) -> int:
    return runs & ~(runs << 1)


def _onward(seeds: int, runs: int) -> int:
    """From each seed to the end of its run. Adding a seed sends a carry through the rest of the run."""
    return (wrapping_add(runs, seeds) ^ runs) & runs | seeds


def _backward(seeds: int, runs: int) -> int:
    """From each seed to the start of its run, in steps that double."""
    for doubling in range(6):
        seeds |= seeds >> (1 << doubling) & runs
        runs &= runs >> (1 << doubling)
    return seeds


def _later_threes(digits: int) -> int:
    """The fourth digit of each number, the seventh, and so on."""
    after_two_more = digits & digits << 1 & digits << 2
    found, step = 0, _firsts(digits) << 3 & after_two_more
    while step:
        found |= step
        step = step << 3 & after_two_more
    return found


def has_single_digits(scanner: int) -> bool:
    return (scanner == QWEN2) | (scanner == QWEN35) | (scanner == TEKKEN)


def starts(data: Bytes, at: int, end: int, scanner: int) -> int:
    """A bit for each start after the one at `at`, for a document that ends at `end`."""
    length = min(trailing_zeros(bits_between(data, at, 0x80, 0xFF) | bits_equal(data, at, _APOSTROPHE)), end - at, 63)
    inside = ~(-1 << length)
    capitals, small = bits_between(data, at, _CAPITAL_A, _CAPITAL_Z), bits_between(data, at, _SMALL_A, _SMALL_Z)
    letters, digits, blanks = capitals | small, bits_between(data, at, _ZERO, _NINE), bits_equal(data, at, _BLANK)
    spaces = blanks | bits_between(data, at, _TAB, _CR)
    others, before_text = ~(letters | digits | spaces), (inside & ~spaces) >> 1

    if scanner == GPT2:
        found = (_firsts(letters) | _firsts(digits) | _firsts(others)) & ~(blanks << 1)
        return (found | _firsts(spaces) | spaces & before_text) & inside >> 1 & ~1
    if scanner == GPT2_DIGITS:
        found = (_firsts(letters) | _firsts(others)) & ~(blanks << 1) | digits
        return (found | _firsts(spaces) | spaces & before_text & ~(digits >> 1)) & inside >> 1 & ~1
    is_cased = (scanner == O200K) | (scanner == TEKKEN)

    # In the other patterns, punctuation takes the line breaks after it.
    breaks = bits_equal(data, at, _LF) | bits_equal(data, at, _CR)
    taken = _onward(breaks & others << 1, breaks | bits_equal(data, at, _SLASH) if is_cased else breaks)
    punctuation = _firsts(others & ~taken) & ~(blanks << 1)
    found = punctuation | _firsts(spaces & ~taken) | (digits if has_single_digits(scanner) else _later_threes(digits))
    gaps = spaces & ~breaks
    found |= _firsts(letters) & ~((punctuation | gaps) << 1) | _firsts(digits) | gaps & before_text
    # The indentation after the last line break.
    if gaps & breaks >> 1:
        found |= _firsts(_backward(gaps & before_text, gaps))
    else:  # no line ends in a gap, so every gap stands before text, unless it reaches the window's end
        found |= _firsts(gaps) & first_bits(64 - leading_zeros(inside & ~gaps))
    if is_cased:
        found |= capitals & small << 1
    return found & inside >> 1 & ~1
