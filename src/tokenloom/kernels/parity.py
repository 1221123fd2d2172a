"""Kernel: parity-aware merging (Foroutan et al., arXiv 2508.04796), on the arrays of `learner.py`.

Each merge is the best pair of the language whose parallel text is then the longest in tokens. Of two such languages,
the first is served.

Layout. The words lie language by language, so a pair's places do too. A run also has its LANGUAGE, and how often each
of its words stands IN_PARALLEL text. Words of no steered language come last. Each language has a row of `languages`,
and a heap of its own within `heaps`.

Invariant. No count is kept for a pair within a language. An entry of its heap is an upper bound, and the true count is
added up from the pair's places when the entry comes to the top.

Example: language 0 has "ab" nine times, and language 1 "cd" once. Their parallel texts are "ab" and "cdcd".

>>> import numpy as np
>>> from tokenloom.training import merges, words
>>> steering = words.Steering(["x", "y"], np.array([0, 1], np.int16), np.array([1, 2]), after=0)
>>> sequences = words.Words(np.array([0, 1, 2, 3]), np.array([0, 2, 4]), np.array([9, 1]), "abcd", steering=steering)
>>> merges.learn(sequences, 2).merges.tolist()
[[2, 3, 1], [0, 1, 9]]
"""

from tokenloom.kernels.learner import (
    FLOOR,
    IN_PARALLEL,
    LANGUAGE,
    PAIRS,
    TOKENS_MADE,
    WEIGHT,
    merge,
    note_merge,
    run_of,
)
from tokenloom.kernels.pair_heap import COUNT, FIRST, LAST, pop, push, replace_top
from tokenloom.kernels.primitives import Bytes, Ints, Longs, Triples, kernel, load
from tokenloom.kernels.token_rules import may_merge

# languages[FIELDS * language + ...]: its cells, its heap, its parallel text's tokens, and when it ran out of pairs
START, STOP, HEAP, ENTRIES, LENGTH, RAN_OUT_AT, FIELDS = range(7)
NOT_YET = -1


def _enter(languages: Longs, heaps: Longs, pairs: Longs, language: int, count: int, pair: int, floor: int) -> None:
    row = FIELDS * language
    if count >= floor and row < len(languages):
        push(heaps[load(languages, row + HEAP) :], pairs, load(languages, row + ENTRIES), count, pair)
        languages[row + ENTRIES] += 1


@kernel
def enter_pairs(
    cells: Ints,
    runs: Longs,
    first_runs: Ints,
    pairs: Longs,
    places: Ints,
    state: Longs,
    languages: Longs,
    heaps: Longs,
    first: int,
) -> None:
    """Puts each pair from number `first` on into the heaps of the languages that have it."""
    floor = load(state, FLOOR)
    for pair in range(first, load(state, PAIRS)):
        run = language = count = 0
        for place in range(load(pairs, 4 * pair + FIRST), load(pairs, 4 * pair + LAST)):
            cell = load(places, place)
            if load(cells, cell) == pair:
                run = run_of(runs, first_runs, cell, run)
                if load(runs, 4 * run + LANGUAGE) != language:
                    _enter(languages, heaps, pairs, language, count, pair, floor)
                    language, count = load(runs, 4 * run + LANGUAGE), 0
                count += load(runs, 4 * run + WEIGHT)
        _enter(languages, heaps, pairs, language, count, pair, floor)


def _count_between(
    cells: Ints, runs: Longs, first_runs: Ints, pairs: Longs, places: Ints, pair: int, start: int, stop: int
) -> int:
    place, last = load(pairs, 4 * pair + FIRST), load(pairs, 4 * pair + LAST)
    above = last
    while place < above:
        middle = place + above >> 1
        place, above = (middle + 1, above) if load(places, middle) < start else (place, middle)
    count = run = 0
    while place < last and load(places, place) < stop:
        if load(cells, load(places, place)) == pair:
            run = run_of(runs, first_runs, load(places, place), run)
            count += load(runs, 4 * run + WEIGHT)
        place += 1
    return count


def _worst_served(languages: Longs) -> int:
    """Its row, or -1 if all have run out."""
    worst = -1
    for row in range(0, len(languages), FIELDS):
        is_worse = worst < 0 or load(languages, row + LENGTH) > load(languages, worst + LENGTH)
        if is_worse and load(languages, row + RAN_OUT_AT) == NOT_YET:
            worst = row
    return worst


def _shorten(runs: Longs, first_runs: Ints, pairs: Longs, places: Ints, languages: Longs, merged: int) -> None:
    """Takes the tokens that a merged pair has saved off each language's length."""
    run = 0
    for place in range(load(pairs, 4 * merged + FIRST), load(pairs, 4 * merged + LAST)):
        run = run_of(runs, first_runs, load(places, place), run)
        if load(runs, 4 * run + IN_PARALLEL):
            languages[FIELDS * load(runs, 4 * run + LANGUAGE) + LENGTH] -= load(runs, 4 * run + IN_PARALLEL)


def _measure(cells: Ints, runs: Longs, first_runs: Ints, languages: Longs) -> None:
    """Takes the tokens that all merges so far have saved off each language's length."""
    cell, run = len(cells) - 1, 0
    while cell > 0:
        span = max(-load(cells, cell), 1)  # from a token's last cell to the last of the one before
        run = run_of(runs, first_runs, cell, 0)
        if load(runs, 4 * run + IN_PARALLEL):
            saved = (span - 1) * load(runs, 4 * run + IN_PARALLEL)
            languages[FIELDS * load(runs, 4 * run + LANGUAGE) + LENGTH] -= saved
        cell -= span


@kernel
def learn_fairly(
    cells: Ints,
    runs: Longs,
    first_runs: Ints,
    pairs: Longs,
    places: Ints,
    heap: Longs,
    kept_as: Ints,
    known: Longs,
    spans: Longs,
    lengths: Longs,
    state: Longs,
    ends: Longs,
    starts: Longs,
    owners: Ints,
    seen: Ints,
    shapes: Longs,
    classes: Bytes,
    languages: Longs,
    heaps: Longs,
    merges: Triples,
) -> int:
    """As `learner.learn`, from where that has stopped. It stops early if all languages run out of pairs."""
    _measure(cells, runs, first_runs, languages)
    enter_pairs(cells, runs, first_runs, pairs, places, state, languages, heaps, 0)
    learned = 0
    while learned < len(merges):
        row = _worst_served(languages)
        if row < 0:
            break
        own, best = heaps[load(languages, row + HEAP) :], -1
        start, stop = load(languages, row + START), load(languages, row + STOP)
        while best < 0 and load(languages, row + ENTRIES):
            pair, count = load(own, 1), 0
            if load(pairs, 4 * pair + COUNT):
                count = _count_between(cells, runs, first_runs, pairs, places, pair, start, stop)
            if count == load(own, 0) or count < load(state, FLOOR):
                token = load(state, TOKENS_MADE)
                if count == load(own, 0) and may_merge(
                    cells, pairs, places, ends, starts, owners, seen, shapes, classes, pair, token
                ):
                    best = pair
                languages[row + ENTRIES] -= 1
                pop(own, pairs, load(languages, row + ENTRIES))
            else:
                replace_top(own, pairs, load(languages, row + ENTRIES), count, pair)
        if best < 0:
            languages[row + RAN_OUT_AT] = learned
            continue
        first = load(state, PAIRS)
        note_merge(merges, learned, pairs, best)
        merge(cells, runs, first_runs, pairs, places, heap, kept_as, known, spans, lengths, state, best)
        _shorten(runs, first_runs, pairs, places, languages, best)
        enter_pairs(cells, runs, first_runs, pairs, places, state, languages, heaps, first)
        learned += 1
    return learned
