"""Learns merges from words of any symbols, and spells out the tokens that they make."""

import mmap
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokenloom.corpus.arrow_buffers import BINARY, column_of, string_buffers, strings_in
from tokenloom.counting.character_classes import class_table
from tokenloom.errors import InputError
from tokenloom.kernels import learner, parity, token_rules
from tokenloom.kernels.primitives import Array
from tokenloom.machine import release_memory
from tokenloom.tokenizer.bundle import bytes_of
from tokenloom.training.words import Steering, Words

MAX_SYMBOLS = 2**31 - 2  # positions are 32 bits
_MAP_NORESERVE = 0x4000  # in `mmap` only from Python 3.13
_BLOCK = 1 << 18  # symbols that are laid out at once
_PLACES_A_CELL = 1.25  # above this, the stale ones are dropped


@dataclass(frozen=True)
class Limits:
    """What each new token must satisfy."""

    min_frequency: int = 1
    longest: int | None = None
    least_owners: int = 1


_NO_LIMITS = Limits()


@dataclass(frozen=True)
class Learned:
    """The merges as the kernels give them, in numbers."""

    merges: Array  # rows of left, right and count; merge i makes symbol len(alphabet) + i
    ran_out: dict[str, int]  # the languages that ran out of pairs, each with the number of merges by then


@dataclass(frozen=True)
class Merge:
    """A merge, spelled out: `left` and `right` become `token`."""

    left: str
    right: str
    token: str
    count: int


class _Rules(NamedTuple):
    """The arrays of `token_rules.may_merge`, in the order in which the kernels take them."""

    ends: Array
    starts: Array
    owners: Array
    seen: Array
    shapes: Array
    classes: Array


class _Tables(NamedTuple):
    """The arrays of `learner.learn`, in the order in which the kernels take them."""

    cells: Array
    runs: Array
    first_runs: Array
    pairs: Array
    places: Array
    heap: Array
    kept_as: Array
    known: Array
    spans: Array
    lengths: Array
    state: Array


def reserve(cells: int) -> Array:
    """Allocates an array of which little will be used. Linux refuses a plain one that exceeds its memory."""
    if cells < 2**29 or sys.platform != "linux":
        return np.empty(cells, np.int64)
    return np.frombuffer(mmap.mmap(-1, 8 * cells, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.int64)


def _order(words: Words) -> Array:
    """Orders the words by language and then by count, so that they make few runs.

    The counts are capped, since small integers are sorted in linear time.
    """
    order = np.argsort(np.minimum(words.counts, 0xFFFF).astype(np.uint16), kind="stable")
    if not words.steering:
        return order
    return order[np.argsort(words.steering.languages[order], kind="stable")]


def _runs(words: Words, order: Array, ends: Array) -> Array:
    """A row for each run of neighbouring words that agree in their count, and in their steering if they have any."""
    columns = [words.counts]
    if words.steering:
        columns += [words.steering.languages, words.steering.in_parallel]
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


def _rules(words: Words, order: Array, ends: Array, limits: Limits, wanted: int) -> _Rules:
    """The arrays by which the kernel applies the safeguards. They are empty if the words have no owners."""
    if words.owners is None:
        no_longs = np.zeros(0, np.int64)
        no_ints = np.zeros(0, np.int32)
        no_bytes = np.zeros(0, np.uint8)
        return _Rules(ends=no_longs, starts=no_longs, owners=no_ints, seen=no_ints, shapes=no_longs, classes=no_bytes)
    spellings = [_spelled(symbol, words) for symbol in words.alphabet]
    data = np.frombuffer(b"".join(spellings), np.uint8)
    offsets = np.cumsum([0, *map(len, spellings)])
    shapes = np.zeros(token_rules.FIELDS * (len(words.alphabet) + wanted + 1), np.int64)
    token_rules.describe(data, offsets, class_table(), shapes)
    owners = words.owners.take(order)
    return _Rules(
        ends=ends,
        starts=owners.offsets,
        owners=owners.values,
        seen=np.zeros(limits.least_owners, np.int32),
        shapes=shapes,
        classes=class_table(),
    )


class _Learner:
    """Lays words out for the kernels that merge pairs, and runs those. Pairs rarer than `floor` are passed over."""

    def __init__(self, words: Words, wanted: int, floor: int, limits: Limits) -> None:
        size = len(words.symbols)
        alphabet = len(words.alphabet)
        # Worst-case sizes. Pages that are never touched cost no memory.
        initial = min(size, alphabet**2)
        most = min(3 * size, initial + 2 * wanted * (alphabet + wanted)) + 1
        self._cells = np.empty(size + 1, np.int32)
        self._pairs = reserve(4 * most)
        heap = reserve(2 * most)

        order = _order(words)
        ends = np.cumsum(np.diff(words.offsets)[order])
        made = self._lay_out(words, order, ends, np.zeros(2 << initial.bit_length(), np.int32))
        self._runs = _runs(words, order, ends)
        self._rules = _rules(words, order, ends, limits, wanted)
        del order, ends
        release_memory()
        blocks = np.arange(0, size + 1, 1 << learner.RUN_SHIFT)
        first_runs = np.searchsorted(self._runs[:, learner.END], blocks, "right").astype(np.int32)

        tokens = alphabet + wanted
        lengths = np.zeros(tokens, np.int64)
        lengths[:alphabet] = [max(len(symbol.removeprefix(words.prefix)), 1) for symbol in words.alphabet]
        state = np.zeros(learner.MOST_PLACES + 1, np.int64)
        state[learner.TOKENS_MADE] = alphabet
        state[learner.FLOOR] = floor
        state[learner.LONGEST] = limits.longest or 2**62
        state[learner.MOST_PLACES] = int(_PLACES_A_CELL * size)
        places = reserve(3 * size // 2 + 1).view(np.int32)
        kept_as = np.empty(max(made, 2 * tokens), np.int32)
        learner.list_pairs(self._cells, self._pairs, places, heap, kept_as, lengths, state, made)
        self._tables = _Tables(
            cells=self._cells,
            runs=self._runs.ravel(),
            first_runs=first_runs,
            pairs=self._pairs,
            places=places,
            heap=heap,
            kept_as=kept_as,
            known=np.full(2 * tokens, -1, np.int64),
            spans=np.ones(tokens, np.int64),
            lengths=lengths,
            state=state,
        )

    def _lay_out(self, words: Words, order: Array, ends: Array, slots: Array) -> int:
        """Fills the cells, a block of words at a time. Returns the number of pairs."""
        symbols = np.ascontiguousarray(words.symbols)
        offsets = words.offsets if symbols.itemsize == 1 else words.offsets * symbols.itemsize
        as_bytes = strings_in(symbols, np.ascontiguousarray(offsets, np.int64), BINARY)
        self._cells[0] = learner.NO_PAIR
        block_bounds = [0, *np.searchsorted(ends, np.arange(_BLOCK, len(symbols), _BLOCK)), len(order)]
        made = 0
        for first, last in pairwise(block_bounds):
            start = ends[first - 1] if first else 0
            block = order[first:last]
            taken = string_buffers(as_bytes.take(column_of(block)))[0].view(symbols.dtype)
            cells = self._cells[start + 1 : start + 1 + len(taken)]
            cells[:] = taken
            made = learner.number_pairs(cells, ends[first:last] - start, words.counts[block], slots, self._pairs, made)
        return made

    def by_count(self, merges: Array) -> int:
        """Fills `merges`, the most frequent pair first. Returns how many rows it filled."""
        return learner.learn(*self._tables, *self._rules, merges)

    def by_language(self, steering: Steering, merges: Array) -> tuple[int, Array]:
        """Fills `merges` as parity chooses them.

        Returns how many rows it filled, and for each language after how many of these merges it ran out of pairs.
        """
        runs = self._runs
        count = len(steering.names)
        starts = np.r_[1, runs[:, learner.END]]
        bounds = starts[np.searchsorted(runs[:, learner.LANGUAGE], np.arange(count + 1))]
        languages = np.zeros((count + 1, parity.FIELDS), np.int64)  # the last row is for words of no language
        np.add.at(
            languages[:, parity.LENGTH], runs[:, learner.LANGUAGE], np.diff(starts) * runs[:, learner.IN_PARALLEL]
        )
        languages = languages[:-1]
        languages[:, parity.START] = bounds[:-1]
        languages[:, parity.STOP] = bounds[1:]
        languages[:, parity.HEAP] = 6 * bounds[:-1]
        languages[:, parity.RAN_OUT_AT] = parity.NOT_YET
        heaps = reserve(6 * int(bounds[-1]))
        learned = parity.learn_fairly(*self._tables, *self._rules, languages.ravel(), heaps, merges)
        return learned, languages[:, parity.RAN_OUT_AT]


def _steered(words: Words, steering: Steering, wanted: int, floor: int, limits: Limits) -> Learned:
    """Learns for parity: first by count, then by language, and by count again once every language has run out."""
    merging = _Learner(words, wanted, floor, limits)
    merges = np.empty((wanted, 3), np.int64)
    plain = merging.by_count(merges[: steering.after])
    fair, ran_out_at = merging.by_language(steering, merges[plain:])
    rest = merging.by_count(merges[plain + fair :])
    ran_out = {}
    for name, merges_made in zip(steering.names, ran_out_at, strict=True):
        if merges_made >= 0:
            ran_out[name] = plain + int(merges_made)
    return Learned(merges[: plain + fair + rest], ran_out)


def learn(words: Words, wanted: int, limits: Limits = _NO_LIMITS) -> Learned:
    """Learns up to `wanted` merges. If the words have owners, they follow the rules of `kernels/token_rules.py`."""
    if len(words.symbols) > MAX_SYMBOLS:
        raise InputError(
            f"The distinct words hold {len(words.symbols):,} symbols, and the limit is {MAX_SYMBOLS:,}. "
            "Set max_distinct_mb to 2000 or less."
        )
    wanted = min(wanted, len(words.symbols))
    least = max(limits.min_frequency, 1)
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


def _spell(words: Words, rows: Array, taken: Collection[str]) -> Iterator[Merge]:
    """Spells out the kernel's merges. It skips one whose token is there already, and all that build on that one."""
    spelled: list[str | None] = list(words.alphabet)
    seen = set(taken)
    for left_symbol, right_symbol, count in rows.tolist():
        left, right = spelled[left_symbol], spelled[right_symbol]
        if left is None or right is None:
            spelled.append(None)
            continue
        token = left + right.removeprefix(words.prefix)
        if token in seen:
            spelled.append(None)
            continue
        seen.add(token)
        spelled.append(token)
        yield Merge(left, right, token, count)


def _first_merges(candidates: Iterator[Merge], wanted: int, free: Collection[str]) -> tuple[list[Merge], int]:
    """Takes merges until they have made `wanted` tokens that are not `free`. Also returns how many are missing."""
    merges = []
    missing = wanted
    for merge in candidates:
        merges.append(merge)
        if merge.token not in free:
            missing -= 1
        if missing == 0:
            break
    return merges, missing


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
    if wanted == 0:
        return [], {}
    # How many merges will be left out shows only afterwards. If too few remain, learning starts again, for more.
    to_learn = wanted + len(free)
    while True:
        learned = learn(words, to_learn, limits)
        merges, missing = _first_merges(_spell(words, learned.merges, taken), wanted, free)
        is_exhausted = len(learned.merges) < to_learn  # the words have no more pairs to give
        if missing == 0 or is_exhausted:
            break
        to_learn += 2 * missing + 16
    ran_out = {name: merges_made for name, merges_made in learned.ran_out.items() if merges_made <= len(merges)}
    return merges, ran_out
