"""The pieces that Unigram starts from, found in the distinct words alone.

SentencePiece finds them in a suffix array of every occurrence, which takes 13 bytes for each byte of the corpus.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SEED = np.dtype([("start", np.int64), ("length", np.int64), ("count", np.int64)])


def _best(seeds: NDArray[Any], most: int) -> NDArray[Any]:
    return seeds[np.argsort(-seeds["count"] * seeds["length"], kind="stable")[:most]]


def seeds_of(words: Mapping[str, int], longest: int, most: int) -> dict[str, int]:
    """The repeated parts of words that cover the most characters, with their counts.

    A part that always goes on in the same way is left out, since the longer one serves better. So {"abc": 2, "abd": 1}
    gives {"ab": 3, "abc": 2, "bc": 2}. Words must not hold NUL, nor "▁" but at their start.
    """
    ordered = sorted(words)
    text = "".join(f"{word}\0" for word in ordered)
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    # For each place where a part of this length starts: the count of its word, and a number for the part.
    starts = np.flatnonzero(points)
    weights = np.repeat([words[word] for word in ordered], [len(word) for word in ordered])
    parts, seeds = np.zeros(len(starts), np.int64), np.zeros(0, _SEED)
    for length in range(1, longest + 1):
        _, firsts, parts = np.unique(parts << 21 | points[starts + length - 1], return_index=True, return_inverse=True)
        counts = np.bincount(parts, weights).astype(np.int64)
        following = points[starts + length]
        is_seed = (following[firsts] == 0) | (length == longest)
        is_seed[parts[following != following[firsts][parts]]] = True
        is_seed &= (counts > 1) & (length > 1)
        found = np.zeros(is_seed.sum(), _SEED)
        found["start"], found["length"], found["count"] = starts[firsts[is_seed]], length, counts[is_seed]
        seeds = _best(np.concatenate([seeds, found]), most)
        goes_on = (following != 0) & (counts[parts] > 1)
        starts, weights, parts = starts[goes_on], weights[goes_on], parts[goes_on]
    return {text[start : start + length]: count for start, length, count in seeds.tolist()}
