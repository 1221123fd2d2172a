"""The class of every code point, as the regex engine inside `tokenizers` sees it.

Python's `unicodedata` may follow another Unicode version, so it is not asked.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import tokenizers

from tokenloom.kernels.ascii_windows import GPT2_DIGITS
from tokenloom.kernels.primitives import Array
from tokenloom.kernels.scanners import LETTER, LOWER, MARK, NUMBER, SPACE, UPPER
from tokenloom.machine import cache_folder, write_atomically


def _matching(members: str, text: str) -> str:
    """The characters of `text` that are in the regex class with these members."""
    others = tokenizers.Regex(f"[^{members}]+")
    return str(tokenizers.normalizers.Replace(others, "").normalize_str(text))


def _derive() -> Array:
    everything = np.r_[0:0xD800, 0xE000:0x110000].astype("<u4").tobytes().decode("utf-32-le")
    members = {SPACE: r"\s", NUMBER: r"\p{N}", MARK: r"\p{M}", LETTER: r"\p{L}"}
    classed = _matching("".join(members.values()), everything)
    table = np.zeros(0x110000, np.uint8)
    members |= {UPPER: r"\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}", LOWER: r"\p{Ll}\p{Lm}\p{Lo}\p{M}"}
    for value, pattern in members.items():
        table[np.frombuffer(_matching(pattern, classed).encode("utf-32-le"), "<u4")] |= value
    return table


def _with_newer_digits() -> Array:
    """The table for the library's step `Digits`, which does not ask the regex engine, and may know more digits."""
    table = class_table().copy()
    others = np.setdiff1d(np.flatnonzero(table == 0), np.arange(0xD800, 0xE000)).astype("<u4")
    pieces = tokenizers.pre_tokenizers.Digits().pre_tokenize_str(others.tobytes().decode("utf-32-le"))
    table[[ord(digit) for piece, _ in pieces[1::2] for digit in piece]] = NUMBER
    return table


def class_table(scanner: int | None = None) -> Array:
    """The class of each code point, as this scanner needs it. It is derived once, and then cached on disk."""
    if scanner == GPT2_DIGITS:
        return _cached("digits", _with_newer_digits)
    return _cached("classes-2", _derive)


@cache
def _cached(name: str, derive: Callable[[], Array]) -> Array:
    path = cache_folder() / f"{name}-{tokenizers.__version__}.zlib"
    with suppress(OSError, zlib.error):
        return np.frombuffer(zlib.decompress(path.read_bytes()), np.uint8).copy()
    table = derive()
    with suppress(OSError):  # a read-only home only costs the half second again
        write_atomically(path, zlib.compress(table.tobytes()))
    return table
