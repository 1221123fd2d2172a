"""Lays words out for the kernels that merge pairs, and runs those."""

import mmap
import sys
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, column_of, string_buffers, strings_in
from tokenloom.errors import InputError
from tokenloom.kernels import learner, parity
from tokenloom.kernels.primitives import Array
from tokenloom.machine import release_memory
from tokenloom.training.words import Steering, Words

MAX_SYMBOLS = 2**31 - 2  # positions are 32 bits
_MAP_NORESERVE = 0x4000  # in `mmap` only from Python 3.13
_BLOCK = 1 << 18  # symbols that are laid out at once
_PLACES_A_CELL = 1.25  # above this, the stale ones are dropped


@dataclass(frozen=True)
class Learned:
    merges: Array  # rows of left, right and count; merge i makes symbol len(alphabet) + i
    ran_out: dict[str, int]  # the languages that ran out of pairs, each with the number of merges by then


def reserve(cells: int) -> Array:
    """Allocates an array of which little will be used. Linux refuses a plain one that exceeds its memory."""
    if cells < 2**29 or sys.platform != "linux":
        return np.empty(cells, np.int64)
    return np.frombuffer(mmap.mmap(-1, 8 * cells, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.int64)


def _order(words: Words) -> Array:
    """By language and then by count, so that the words make few runs. Small integers are sorted in linear time."""
    if words.spread.least > 1:
        return np.arange(len(words.counts))
    order = np.argsort(np.minimum(words.counts, 0xFFFF).astype(np.uint16), kind="stable")
    return order[np.argsort(words.steering.languages[order], kind="stable")] if words.steering else order


def _runs(words: Words, order: Array, ends: Array) -> Array:
    steering = words.steering
    columns = [words.counts, *((steering.languages, steering.in_parallel) if steering else ())]
    is_last = np.full(len(order), words.spread.least > 1)
    is_last[-1] = True
    for column in columns:
        ordered = column[order]
        is_last[:-1] |= ordered[1:] != ordered[:-1]
    runs = np.zeros((int(is_last.sum()), 4), np.int64)
    runs[:, learner.END] = ends[is_last] + 1
    for field, column in enumerate(columns, learner.WEIGHT):
        runs[:, field] = column[order[is_last]]
    return runs


class _Learner:
    def __init__(self, words: Words, wanted: int, floor: int, longest: int | None) -> None:
        size, alphabet, self._spread = len(words.symbols), len(words.alphabet), words.spread
        # Worst-case sizes. Pages that are never touched cost no memory.
        initial = min(size, alphabet**2)
        most = min(3 * size, initial + 2 * wanted * (alphabet + wanted)) + 1
        self._cells, self._pairs, heap = np.empty(size + 1, np.int32), reserve(4 * most), reserve(2 * most)
        self._runs, made = self._lay_out(words, np.zeros(2 << initial.bit_length(), np.int32))
        release_memory()
        blocks = np.arange(0, size + 1, 1 << learner.RUN_SHIFT)
        first_runs = np.searchsorted(self._runs[:, learner.END], blocks, "right").astype(np.int32)

        tokens = alphabet + wanted
        lengths = np.zeros(tokens, np.int64)
        lengths[:alphabet] = [max(len(symbol.removeprefix(words.prefix)), 1) for symbol in words.alphabet]
        state = np.array([0, 0, 0, alphabet, floor, longest or 2**62, int(_PLACES_A_CELL * size)], np.int64)
        places, kept_as = reserve(3 * size // 2 + 1).view(np.int32), np.empty(max(made, 2 * tokens), np.int32)
        learner.list_pairs(self._cells, self._pairs, places, heap, kept_as, lengths, state, made)
        by_token = np.full(2 * tokens, -1, np.int64), np.ones(tokens, np.int64), lengths
        self._arrays = self._cells, self._runs.ravel(), first_runs, self._pairs, places, heap, kept_as, *by_token, state

    def _lay_out(self, words: Words, slots: Array) -> tuple[Array, int]:
        """Fills the cells. Returns the runs, and the number of pairs."""
        order = _order(words)
        ends = np.cumsum(np.diff(words.offsets)[order])
        symbols, made = np.ascontiguousarray(words.symbols), 0
        offsets = words.offsets if symbols.itemsize == 1 else words.offsets * symbols.itemsize
        as_bytes = strings_in(symbols, np.ascontiguousarray(offsets, np.int64), BINARY)
        self._cells[0] = learner.NO_PAIR
        for first, last in pairwise([0, *np.searchsorted(ends, np.arange(_BLOCK, len(symbols), _BLOCK)), len(order)]):
            start, block = ends[first - 1] if first else 0, order[first:last]
            taken = string_buffers(as_bytes.take(column_of(block)))[0].view(symbols.dtype)
            (cells := self._cells[start + 1 : start + 1 + len(taken)])[:] = taken
            made = learner.number_pairs(cells, ends[first:last] - start, words.counts[block], slots, self._pairs, made)
        return _runs(words, order, ends), made

    def by_count(self, merges: Array) -> int:
        spread = self._spread
        marks = np.full(spread.owners.max(initial=0) + 1, -1, np.int64)
        return learner.learn(*self._arrays, spread.owners, spread.starts, marks, spread.least, merges)

    def by_language(self, steering: Steering, merges: Array) -> tuple[int, Array]:
        """Also returns, for each language, after how many of these merges it ran out of pairs."""
        runs, count = self._runs, len(steering.names)
        starts = np.r_[1, runs[:, learner.END]]
        bounds = starts[np.searchsorted(runs[:, learner.LANGUAGE], np.arange(count + 1))]
        languages = np.zeros((count + 1, parity.FIELDS), np.int64)  # the last row is for words of no language
        np.add.at(
            languages[:, parity.LENGTH], runs[:, learner.LANGUAGE], np.diff(starts) * runs[:, learner.IN_PARALLEL]
        )
        languages = languages[:-1]
        languages[:, parity.START], languages[:, parity.STOP] = bounds[:-1], bounds[1:]
        languages[:, parity.HEAP], languages[:, parity.RAN_OUT_AT] = 6 * bounds[:-1], parity.NOT_YET
        learned = parity.learn_fairly(*self._arrays, languages.ravel(), reserve(6 * int(bounds[-1])), merges)
        return learned, languages[:, parity.RAN_OUT_AT]


def _steered(words: Words, steering: Steering, wanted: int, floor: int, longest: int | None) -> Learned:
    """Once every language has run out, the merges go by their counts again."""
    merging, merges = _Learner(words, wanted, floor, longest), np.empty((wanted, 3), np.int64)
    plain = merging.by_count(merges[: steering.after])
    fair, ran_out_at = merging.by_language(steering, merges[plain:])
    rest = merging.by_count(merges[plain + fair :])
    ran_out = {name: plain + int(at) for name, at in zip(steering.names, ran_out_at, strict=True) if at >= 0}
    return Learned(merges[: plain + fair + rest], ran_out)


def learn(words: Words, wanted: int, *, min_frequency: int = 1, longest: int | None = None) -> Learned:
    """Up to `wanted` merges."""
    if len(words.symbols) > MAX_SYMBOLS:
        raise InputError(
            f"The distinct words hold {len(words.symbols):,} symbols, and the limit is {MAX_SYMBOLS:,}. "
            "Set max_distinct_mb to 2000 or less."
        )
    wanted, least = min(wanted, len(words.symbols)), max(min_frequency, 1)
    merges = np.empty((wanted, 3), np.int64)
    if not wanted:
        return Learned(merges, {})
    if words.steering:  # a small language needs even its rarest pairs
        return _steered(words, words.steering, wanted, least, longest)
    # Most pairs are far too rare to win. Guess how rare; a guess too high shows, and costs one more pass.
    guess = int(np.diff(words.offsets) @ words.counts) // (1000 * wanted + 1)
    learned = _Learner(words, wanted, max(guess, least), longest).by_count(merges)
    if learned < wanted and guess > least:
        learned = _Learner(words, wanted, least, longest).by_count(merges)
    return Learned(merges[:learned], {})
