"""The class of every code point, as the regex engine inside `tokenizers` sees it.

Python's `unicodedata` may follow another Unicode version, so it is not asked.
"""

import zlib
from contextlib import suppress
from functools import cache

import numpy as np
import tokenizers

from tokenloom.kernels.primitives import Array
from tokenloom.kernels.scanners import LETTER, LOWER, MARK, NUMBER, SPACE, UPPER
from tokenloom.machine import cache_folder, write_atomically


def _matching(members: str, text: str) -> str:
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


@cache
def class_table() -> Array:
    path = cache_folder() / f"classes-2-{tokenizers.__version__}.zlib"
    with suppress(OSError, zlib.error):
        return np.frombuffer(zlib.decompress(path.read_bytes()), np.uint8).copy()
    table = _derive()
    with suppress(OSError):  # a read-only home only costs the half second again
        write_atomically(path, zlib.compress(table.tobytes()))
    return table
