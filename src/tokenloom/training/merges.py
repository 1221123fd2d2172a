"""Learns merges from words of any symbols, and spells out the tokens that they make."""

import mmap
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, column_of, string_buffers, strings_in
from tokenloom.counting.character_classes import class_table
from tokenloom.errors import InputError
from tokenloom.kernels import learner, parity, token_rules
from tokenloom.kernels.primitives import Array
from tokenloom.machine import release_memory
from tokenloom.tokenizer.bundle import bytes_of
from tokenloom.training.words import Steering, Words

# Lays words out for the kernels that merge pairs, and runs those.


MAX_SYMBOLS = 2**31 - 2  # positions are 32 bits
_MAP_NORESERVE = 0x4000  # in `mmap` only from Python 3.13
_BLOCK = 1 << 18  # symbols that are laid out at once
_PLACES_A_CELL = 1.25  # above this, the stale ones are dropped


@dataclass(frozen=True)
class Limits:
    """On each new token."""

    min_frequency: int = 1
    longest: int | None = None
    least_owners: int = 1


_NO_LIMITS = Limits()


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
    order = np.argsort(np.minimum(words.counts, 0xFFFF).astype(np.uint16), kind="stable")
    return order[np.argsort(words.steering.languages[order], kind="stable")] if words.steering else order


def _runs(words: Words, order: Array, ends: Array) -> Array:
    steering = words.steering
    columns = [words.counts, *((steering.languages, steering.in_parallel) if steering else ())]
    is_last = np.zeros(len(order), bool)
    is_last[-1] = True
    for column in columns:
        ordered = column[order]
        is_last[:-1] |= ordered[1:] != ordered[:-1]
    runs = np.zeros((int(is_last.sum()), 4), np.int64)
    runs[:, learner.END] = ends[is_last] + 1
    for field, column in enumerate(columns, learner.WEIGHT):
        runs[:, field] = column[order[is_last]]
    return runs


def _spelled(symbol: str, words: Words) -> bytes:
    if words.is_byte_level:
        with suppress(UnicodeEncodeError):  # an added token is spelled as it stands, and is in no word
            return bytes_of(symbol)
    return symbol.removeprefix(words.prefix).encode()


def _rules(
    words: Words, order: Array, ends: Array, limits: Limits, wanted: int
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The arrays of `token_rules.may_merge`."""
    if words.owners is None:
        no_longs, no_ints = np.zeros(0, np.int64), np.zeros(0, np.int32)
        return no_longs, no_longs, no_ints, no_ints, no_longs, np.zeros(0, np.uint8)
    spellings = [_spelled(symbol, words) for symbol in words.alphabet]
    data, offsets = np.frombuffer(b"".join(spellings), np.uint8), np.cumsum([0, *map(len, spellings)])
    shapes = np.zeros(token_rules.FIELDS * (len(words.alphabet) + wanted + 1), np.int64)
    token_rules.describe(data, offsets, class_table(), shapes)
    owners = words.owners.take(order)
    return ends, owners.offsets, owners.values, np.zeros(limits.least_owners, np.int32), shapes, class_table()


class _Learner:
    def __init__(self, words: Words, wanted: int, floor: int, limits: Limits) -> None:
        size, alphabet = len(words.symbols), len(words.alphabet)
        # Worst-case sizes. Pages that are never touched cost no memory.
        initial = min(size, alphabet**2)
        most = min(3 * size, initial + 2 * wanted * (alphabet + wanted)) + 1
        self._cells, self._pairs, heap = np.empty(size + 1, np.int32), reserve(4 * most), reserve(2 * most)
        order = _order(words)
        ends = np.cumsum(np.diff(words.offsets)[order])
        made = self._lay_out(words, order, ends, np.zeros(2 << initial.bit_length(), np.int32))
        self._runs, self._rules = _runs(words, order, ends), _rules(words, order, ends, limits, wanted)
        del order, ends
        release_memory()
        blocks = np.arange(0, size + 1, 1 << learner.RUN_SHIFT)
        first_runs = np.searchsorted(self._runs[:, learner.END], blocks, "right").astype(np.int32)

        tokens = alphabet + wanted
        lengths = np.zeros(tokens, np.int64)
        lengths[:alphabet] = [max(len(symbol.removeprefix(words.prefix)), 1) for symbol in words.alphabet]
        state = np.array([0, 0, 0, alphabet, floor, limits.longest or 2**62, int(_PLACES_A_CELL * size)], np.int64)
        places, kept_as = reserve(3 * size // 2 + 1).view(np.int32), np.empty(max(made, 2 * tokens), np.int32)
        learner.list_pairs(self._cells, self._pairs, places, heap, kept_as, lengths, state, made)
        by_token = np.full(2 * tokens, -1, np.int64), np.ones(tokens, np.int64), lengths
        self._arrays = self._cells, self._runs.ravel(), first_runs, self._pairs, places, heap, kept_as, *by_token, state

    def _lay_out(self, words: Words, order: Array, ends: Array, slots: Array) -> int:
        """Fills the cells. Returns the number of pairs."""
        symbols, made = np.ascontiguousarray(words.symbols), 0
        offsets = words.offsets if symbols.itemsize == 1 else words.offsets * symbols.itemsize
        as_bytes = strings_in(symbols, np.ascontiguousarray(offsets, np.int64), BINARY)
        self._cells[0] = learner.NO_PAIR
        for first, last in pairwise([0, *np.searchsorted(ends, np.arange(_BLOCK, len(symbols), _BLOCK)), len(order)]):
            start, block = ends[first - 1] if first else 0, order[first:last]
            taken = string_buffers(as_bytes.take(column_of(block)))[0].view(symbols.dtype)
            (cells := self._cells[start + 1 : start + 1 + len(taken)])[:] = taken
            made = learner.number_pairs(cells, ends[first:last] - start, words.counts[block], slots, self._pairs, made)
        return made

    def by_count(self, merges: Array) -> int:
        return learner.learn(*self._arrays, *self._rules, merges)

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
        heaps = reserve(6 * int(bounds[-1]))
        learned = parity.learn_fairly(*self._arrays, *self._rules, languages.ravel(), heaps, merges)
        return learned, languages[:, parity.RAN_OUT_AT]


def _steered(words: Words, steering: Steering, wanted: int, floor: int, limits: Limits) -> Learned:
    """Once every language has run out, the merges go by their counts again."""
    merging, merges = _Learner(words, wanted, floor, limits), np.empty((wanted, 3), np.int64)
    plain = merging.by_count(merges[: steering.after])
    fair, ran_out_at = merging.by_language(steering, merges[plain:])
    rest = merging.by_count(merges[plain + fair :])
    ran_out = {name: plain + int(at) for name, at in zip(steering.names, ran_out_at, strict=True) if at >= 0}
    return Learned(merges[: plain + fair + rest], ran_out)


def learn(words: Words, wanted: int, limits: Limits = _NO_LIMITS) -> Learned:
    """Up to `wanted` merges. If the words have owners, they follow the rules of `kernels/token_rules.py`."""
    if len(words.symbols) > MAX_SYMBOLS:
        raise InputError(
            f"The distinct words hold {len(words.symbols):,} symbols, and the limit is {MAX_SYMBOLS:,}. "
            "Set max_distinct_mb to 2000 or less."
        )
    wanted, least = min(wanted, len(words.symbols)), max(limits.min_frequency, 1)
    merges = np.empty((wanted, 3), np.int64)
    if not wanted:
        return Learned(merges, {})
    if words.steering:  # a small language needs even its rarest pairs
        return _steered(words, words.steering, wanted, least, limits)
    # Most pairs are far too rare to win. Guess how rare; a guess too high shows, and costs one more pass.
    # The second guess is the better one where most words are distinct, as in Chinese.
    occurrences = int(np.diff(words.offsets) @ words.counts)
    guess = max(occurrences // (1000 * wanted + 1), len(words.symbols) // (80 * wanted))
    learned = _Learner(words, wanted, max(guess, least), limits).by_count(merges)
    if learned < wanted and guess > least:
        learned = _Learner(words, wanted, least, limits).by_count(merges)
    return Learned(merges[:learned], {})


# Learns merges from words of any symbols, and spells out the tokens that they make.


@dataclass(frozen=True)
class Merge:
    left: str
    right: str
    token: str
    count: int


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
    limits: Limits,
    *,
    taken: Collection[str],
    free: Collection[str] = (),
) -> tuple[list[Merge], dict[str, int]]:
    """The merges that make `wanted` new tokens, or as many as the words give; and the languages that ran out of pairs.

    A merge that would spell a `taken` string is left out, with all that builds on it: it would
    turn plain text into a special token, or change how a base encodes text with no new token.
    Tokens in `free` have their id already, so they do not count.
    """
    asked = wanted + len(free)
    while wanted:
        learned = learn(words, asked, limits)
        merges, missing = [], wanted
        for merge in _spell(words, learned.merges, taken):
            merges.append(merge)
            missing -= merge.token not in free
            if not missing:
                break
        if not missing or len(learned.merges) < asked:
            return merges, {name: at for name, at in learned.ran_out.items() if at <= len(merges)}
        asked += 2 * missing + 16
    return [], {}
