"""Learn merges from words of any symbols, and spell out the tokens that they make."""

import mmap
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tokenloom.errors import InputError
from tokenloom.kernels import learner
from tokenloom.kernels.primitives import Array

MAX_SYMBOLS = 2**31 - 2  # positions are 32 bits
_MAP_NORESERVE = 0x4000  # in `mmap` only from Python 3.13


@dataclass(frozen=True)
class Spread:
    """Word i stands in the documents owners[starts[i] : starts[i + 1]]. A merge must stand in `least` of them."""

    owners: Array
    starts: Array
    least: int


_ANYWHERE = Spread(np.zeros(1, np.int64), np.zeros(1, np.int64), 1)


@dataclass(frozen=True)
class Words:
    """Word i is symbols[offsets[i] : offsets[i + 1]], which index `alphabet`, and occurs counts[i] times."""

    symbols: Array
    offsets: Array
    counts: Array
    alphabet: Sequence[str]
    prefix: str = ""  # marks a symbol that continues a word, as "##" does
    spread: Spread = _ANYWHERE


@dataclass(frozen=True)
class Merge:
    left: str
    right: str
    token: str
    count: int


def learn(words: Words, wanted: int, *, min_frequency: int = 1, longest: int | None = None) -> Array:
    """Up to `wanted` rows of left, right and count. Merge i makes symbol len(alphabet) + i."""
    if len(words.symbols) > MAX_SYMBOLS:
        raise InputError(
            f"The distinct words hold {len(words.symbols):,} symbols, and the limit is {MAX_SYMBOLS:,}. "
            "Train on part of the corpus."
        )
    wanted = min(wanted, len(words.symbols))
    # Most pairs are far too rare to win. Guess how rare; a guess too high shows, and costs one more pass.
    guess = int(np.diff(words.offsets) @ words.counts.astype(np.float64)) // (1000 * wanted + 1)
    merges = _run(words, wanted, max(guess, min_frequency, 1), longest)
    if len(merges) < wanted and guess > max(min_frequency, 1):
        merges = _run(words, wanted, max(min_frequency, 1), longest)
    return merges


def reserve(cells: int) -> Array:
    """Allocates an array of which little will be used. Linux refuses a plain one that exceeds its memory."""
    if cells < 2**29 or sys.platform != "linux":
        return np.empty(cells, np.int64)
    return np.frombuffer(mmap.mmap(-1, 8 * cells, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.int64)


def _run(words: Words, wanted: int, floor: int, longest: int | None) -> Array:
    size, alphabet = len(words.symbols), len(words.alphabet)
    spread = words.spread
    if spread.least > 1:
        weights, weight_index = np.array(words.counts, np.int64), np.arange(len(words.counts))
    else:
        weights, weight_index = np.unique(words.counts, return_inverse=True)
    cells = np.empty(2 * size + 2, np.int32)
    cells[:2] = learner.NO_PAIR
    cells[3::2] = np.repeat(weight_index.astype(np.int32), np.diff(words.offsets))
    del weight_index
    # Worst-case sizes. Pages that are never touched cost no memory.
    initial = min(size, alphabet**2)
    most = min(3 * size, initial + 2 * wanted * (alphabet + wanted)) + 1
    pairs, heap = reserve(4 * most), reserve(2 * most)
    slots = np.full(2 << initial.bit_length(), -1, np.int32)
    symbols, ends = np.ascontiguousarray(words.symbols, np.int32), np.ascontiguousarray(words.offsets[1:], np.int64)
    made = learner.number_pairs(symbols, ends, cells[2:], weights, slots, pairs)
    del slots, symbols
    tokens = alphabet + wanted
    lengths = np.zeros(tokens, np.int64)
    lengths[:alphabet] = [max(len(symbol.removeprefix(words.prefix)), 1) for symbol in words.alphabet]
    merges = np.empty((wanted, 3), np.int64)
    learned = learner.learn(
        cells,
        weights,
        pairs,
        made,
        np.empty(3 * size, np.int32),
        heap,
        np.empty(max(made, 2 * tokens), np.int32),
        np.full(2 * tokens, -1, np.int64),
        np.ones(tokens, np.int64),
        lengths,
        np.zeros(3, np.int64),
        floor,
        longest or 2**62,
        spread.owners,
        spread.starts,
        np.full(spread.owners.max(initial=0) + 1, -1, np.int64),
        spread.least,
        merges,
    )
    return merges[:learned]


def _spell(words: Words, rows: Array, taken: Collection[str]) -> Iterator[Merge]:
    spelled: list[str | None] = list(words.alphabet)
    seen = set(taken)
    for left_symbol, right_symbol, count in rows.tolist():
        left, right, token = spelled[left_symbol], spelled[right_symbol], None
        if left is not None and right is not None:
            token = left + right.removeprefix(words.prefix)
            if token in seen:
                token = None
            else:
                seen.add(token)
                yield Merge(left, right, token, count)
        spelled.append(token)


def new_tokens(
    words: Words,
    wanted: int,
    *,
    taken: Collection[str],
    free: Collection[str] = (),
    min_frequency: int = 1,
    longest: int | None = None,
) -> list[Merge]:
    """The merges that make `wanted` new tokens, or as many as the words give.

    A merge that would spell a `taken` string is left out, with all that builds on it: it would
    turn plain text into a special token, or change how a base encodes text with no new token.
    Tokens in `free` have their id already, so they do not count.
    """
    asked = wanted + len(free)
    while wanted:
        rows = learn(words, asked, min_frequency=min_frequency, longest=longest)
        merges, missing = [], wanted
        for merge in _spell(words, rows, taken):
            merges.append(merge)
            missing -= merge.token not in free
            if not missing:
                return merges
        if len(rows) < asked:
            return merges
        asked += 2 * missing + 16
    return []
