"""The pieces that Unigram starts from, found in the distinct words alone.

SentencePiece finds them in a suffix array of every occurrence, which takes 13 bytes for each byte of the corpus.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenloom.counting.ragged import RaggedArray

_SEED = np.dtype([("start", np.int64), ("length", np.int64), ("count", np.int64)])
_TIMES_THE_MEDIAN = 5
_GROUPS = 31  # parts that start with other characters are searched apart, which bounds the memory


def _best(seeds: NDArray[Any], most: int) -> NDArray[Any]:
    return seeds[np.argsort(-seeds["count"] * seeds["length"], kind="stable")[:most]]


@dataclass(frozen=True)
class Owners:
    """A seed must stand in words that have `least` owners between them."""

    by_word: Mapping[str, Sequence[int]]
    least: int


def _are_shared(parts: NDArray[Any], words: NDArray[Any], owners: RaggedArray, least: int) -> NDArray[np.bool_]:
    """For each distinct part. parts[i] stands in words[i]."""
    are_shared = np.bincount(parts, owners.offsets[words + 1] - owners.offsets[words] >= least) > 0
    is_open = ~are_shared[parts]
    listed = owners.take(words[is_open])
    pairs = np.unique(np.repeat(parts[is_open], listed.lengths) << 32 | listed.values.view(np.uint32))
    return np.asarray(are_shared | (np.bincount(pairs >> 32, minlength=len(are_shared)) >= least))


def _by_length(
    points: NDArray[Any],
    starts: NDArray[Any],
    words: NDArray[Any],
    word_counts: NDArray[Any],
    longest: int,
    rare: int,
    are_shared: Callable[[NDArray[Any], NDArray[Any]], NDArray[np.bool_]] | None,
) -> Iterator[NDArray[Any]]:
    """The seeds that begin at `starts`, for each length in turn. `words` has the number of each start's word."""
    parts = np.zeros(len(starts), np.int64)  # equal numbers for equal parts
    for length in range(1, longest + 1):
        _, firsts, parts = np.unique(parts << 21 | points[starts + length - 1], return_index=True, return_inverse=True)
        counts = np.bincount(parts, word_counts[words]).astype(np.int64)
        following = points[starts + length]
        is_seed = ((following[firsts] == 0) | (length == longest)) & (counts > rare)
        is_seed[parts[following != following[firsts][parts]]] = True
        is_allowed = are_shared(parts, words) if are_shared else np.ones(len(counts), bool)
        is_seed &= is_allowed & (length > 1)
        found = np.zeros(is_seed.sum(), _SEED)
        found["start"], found["length"], found["count"] = starts[firsts[is_seed]], length, counts[is_seed]
        yield found
        goes_on = (following != 0) & (((np.bincount(parts) > 1) | (counts > rare)) & is_allowed)[parts]
        starts, words, parts = starts[goes_on], words[goes_on], parts[goes_on]


def rare_count(words: Mapping[str, int], pieces: int) -> int:
    """Up to this count, a word is to be spelled with parts that it shares. It scales with any weight.

    If nearly every word could be one piece, SentencePiece would drop all smaller pieces in its first round.
    """
    counts = np.sort(np.fromiter(words.values(), np.int64))[::-1]
    return int(max(_TIMES_THE_MEDIAN * counts[len(counts) // 2], counts[min(pieces // 2, len(counts) - 1)]))


def seeds_of(
    words: Mapping[str, int], longest: int, most: int, rare: int, owners: Owners | None = None
) -> dict[str, int]:
    """The parts of words that cover the most characters, with their counts.

    A part must go on in several ways; or else be as long as it can be, and occur over `rare` times. So with `rare` 1,
    {"abc": 2, "abd": 1} gives {"ab": 3, "abc": 2, "bc": 2}. Words must not hold NUL.
    """
    ordered = sorted(words)
    text = "".join(f"{word}\0" for word in ordered)
    points = np.frombuffer(text.encode("utf-32-le"), "<u4")
    ends, counts = np.flatnonzero(points == 0), np.array([words[word] for word in ordered])
    seeds, are_shared = np.zeros(0, _SEED), None
    if owners:
        listed = RaggedArray.of([list(set(owners.by_word[word])) for word in ordered])
        are_shared = partial(_are_shared, owners=listed, least=owners.least)
    for group in range(_GROUPS):
        starts = np.flatnonzero((points % _GROUPS == group) & (points != 0))
        found = _by_length(points, starts, np.searchsorted(ends, starts), counts, longest, rare, are_shared)
        seeds = _best(np.concatenate([seeds, *found]), most)
    return {text[start : start + length]: count for start, length, count in seeds.tolist()}
