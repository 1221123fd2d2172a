"""Kernel: greedy pair merging over weighted integer sequences.

Layout. All words lie back to back, one cell an initial symbol. A token covers spans[token] cells. Its first cell holds
the number of the pair that starts there, or NO_PAIR. If it covers several, its last cell holds minus its span, which
leads back to the first. Cell 0 is a word by itself.

Neighbouring words with the same count make a run, so that no cell must hold a count. Row r of `runs` has the run's
END, and its WEIGHT, which is that count. first_runs[cell >> RUN_SHIFT] is where the search for a cell's run starts.

Pair n is pairs[4n : 4n + 4]: its count, its tokens (left << 32 | right), and the range of `places` that lists, in
ascending order, the cells where it started when it was listed.

Invariant. Only the merge that makes a token makes pairs with it, so afterwards a pair's count only falls. Hence a pair
below the floor can be forgotten at once, and a stale heap entry is too high, never too low. The work is linear in the
length of the words.

A pair that `token_rules.py` does not allow is dropped when its turn comes. It stays in the cells, since a longer
token may still start or end there.

Example: a, b and c are the symbols 0, 1 and 2; "abab" occurs twice and "abc" once. The pair (a, b) occurs
2 * 2 + 1 = 5 times, and becomes token 3. The words are then [3, 3] and [3, 2], so (3, 3), with the count 2, is next.
`training.merges` lays out the arrays:

>>> import numpy as np
>>> from tokenloom.training import merges, words
>>> sequences = words.Words(np.array([0, 1, 0, 1, 0, 1, 2]), np.array([0, 4, 7]), np.array([2, 1]), "abc")
>>> merges.learn(sequences, 2).merges.tolist()
[[0, 1, 5], [3, 3, 2]]
"""

from tokenloom.kernels.pair_heap import COUNT, FIRST, LAST, TOKENS, pop, push, replace_top
from tokenloom.kernels.primitives import Bytes, Ints, Longs, Triples, kernel, load, prefetch, wrapping_multiply
from tokenloom.kernels.token_rules import may_merge

NO_PAIR = -1
END, WEIGHT, LANGUAGE, IN_PARALLEL = 0, 1, 2, 3  # runs[4 * run + ...]; the last two are for `parity.py`
RUN_SHIFT = 8
# state[...]: how many pairs, places, heap entries and tokens there are, and then the settings
PAIRS, PLACES, ENTRIES, TOKENS_MADE, FLOOR, LONGEST, MOST_PLACES = range(7)
_RIGHT = 0xFFFFFFFF
_LOOK_AHEAD = 32


def run_of(runs: Longs, first_runs: Ints, cell: int, run: int) -> int:
    """`run` is that of an earlier cell, and mostly the answer."""
    if load(runs, 4 * run + END) <= cell:
        run = load(first_runs, cell >> RUN_SHIFT)
        while load(runs, 4 * run + END) <= cell:
            run += 1
    return run


def _start_pair(pairs: Longs, pair: int, tokens: int) -> None:
    pairs[4 * pair + COUNT] = pairs[4 * pair + LAST] = 0
    pairs[4 * pair + TOKENS] = tokens


def _occur(cells: Ints, pairs: Longs, cell: int, pair: int, weight: int) -> None:
    cells[cell] = pair
    pairs[4 * pair + COUNT] += weight
    pairs[4 * pair + LAST] += 1


@kernel
def number_pairs(cells: Ints, ends: Longs, weights: Longs, slots: Ints, pairs: Longs, made: int) -> int:
    """Replaces some words' symbols by their pairs' numbers. A slot holds a pair's number plus 1, or 0."""
    mask = len(slots) - 1
    start = 0
    for word in range(len(ends)):
        end = load(ends, word)
        for cell in range(start, end - 1):
            tokens = load(cells, cell) << 32 | load(cells, cell + 1)
            slot = wrapping_multiply(tokens ^ tokens >> 13, 0x2545F4914F6CDD1D) >> 32 & mask
            while load(slots, slot) and load(pairs, 4 * (load(slots, slot) - 1) + TOKENS) != tokens:
                slot = slot + 1 & mask
            if not load(slots, slot):
                _start_pair(pairs, made, tokens)
                made += 1
                slots[slot] = made
            _occur(cells, pairs, cell, load(slots, slot) - 1, load(weights, word))
        if end > start:
            cells[end - 1] = NO_PAIR
        start = end
    return made


def _admit(pairs: Longs, heap: Longs, kept_as: Ints, lengths: Longs, state: Longs, made: int) -> None:
    """Keep the new pairs that can still win, renumbered without gaps. Each one's LAST holds its occurrences."""
    first = load(state, PAIRS)
    for pair in range(first, made):
        count, tokens = load(pairs, 4 * pair + COUNT), load(pairs, 4 * pair + TOKENS)
        kept_as[pair - first] = NO_PAIR
        length = load(lengths, tokens >> 32) + load(lengths, tokens & _RIGHT)
        if count >= load(state, FLOOR) and length <= load(state, LONGEST):
            kept = kept_as[pair - first] = load(state, PAIRS)
            occurrences = load(pairs, 4 * pair + LAST)
            pairs[4 * kept + COUNT], pairs[4 * kept + TOKENS] = count, tokens
            pairs[4 * kept + FIRST] = pairs[4 * kept + LAST] = state[PLACES]
            push(heap, pairs, load(state, ENTRIES), count, kept)
            state[PAIRS] += 1
            state[PLACES] += occurrences
            state[ENTRIES] += 1


def _place(cells: Ints, pairs: Longs, places: Ints, cell: int, pair: int) -> None:
    cells[cell] = pair
    if pair != NO_PAIR:
        places[load(pairs, 4 * pair + LAST)] = cell
        pairs[4 * pair + LAST] += 1


@kernel
def list_pairs(
    cells: Ints, pairs: Longs, places: Ints, heap: Longs, kept_as: Ints, lengths: Longs, state: Longs, made: int
) -> None:
    """Lists the places of the pairs that `number_pairs` made."""
    _admit(pairs, heap, kept_as, lengths, state, made)
    for cell in range(len(cells)):
        if load(cells, cell) != NO_PAIR:
            _place(cells, pairs, places, cell, load(kept_as, load(cells, cell)))


def _drop_stale_places(cells: Ints, pairs: Longs, places: Ints, state: Longs) -> None:
    """Each merged place adds up to two, so the lists would otherwise grow to three times the cells."""
    filled = 0
    for pair in range(load(state, PAIRS)):
        start, stop = load(pairs, 4 * pair + FIRST), load(pairs, 4 * pair + LAST)
        pairs[4 * pair + FIRST] = filled
        if load(pairs, 4 * pair + COUNT) >= load(state, FLOOR):
            for place in range(start, stop):
                prefetch(cells, load(places, min(place + 2 * _LOOK_AHEAD, len(places) - 1)))
                cell = load(places, place)
                places[filled] = cell
                filled += load(cells, cell) == pair
        pairs[4 * pair + LAST] = filled
    state[PLACES] = filled


def _before(cells: Ints, cell: int) -> int:
    """The first cell of the token before; at the start of a word, one that holds NO_PAIR."""
    return cell + min(load(cells, cell - 1), -1)


def _fetch_neighbours(cells: Ints, pairs: Longs, cell: int, left_span: int) -> None:
    """Starts to fetch the pairs whose counts a merge at this cell would change. A stale place does no harm."""
    prefetch(pairs, 4 * max(load(cells, max(_before(cells, cell), 0)), 0))
    prefetch(pairs, 4 * max(load(cells, cell + left_span), 0))


def _new_pair(pairs: Longs, known: Longs, neighbour: int, tokens: int, first: int, made: int) -> tuple[int, int]:
    """A new pair is fixed by its other token, so a plain array finds it where a hash table would be slow."""
    pair = load(known, neighbour)
    if first <= pair < made and load(pairs, 4 * pair + TOKENS) == tokens:
        return pair, made
    known[neighbour] = made
    _start_pair(pairs, made, tokens)
    return made, made + 1


@kernel
def merge(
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
    best: int,
) -> None:
    """Makes the next token of a pair. Afterwards the pair's places are those where it was merged."""
    if load(state, PLACES) > load(state, MOST_PLACES):
        _drop_stale_places(cells, pairs, places, state)
    left, right = load(pairs, 4 * best + TOKENS) >> 32, load(pairs, 4 * best + TOKENS) & _RIGHT
    token = load(state, TOKENS_MADE)
    state[TOKENS_MADE] += 1
    left_span, span = load(spans, left), load(spans, left) + load(spans, right)
    spans[token], lengths[token] = span, lengths[left] + lengths[right]

    first = made = load(state, PAIRS)
    start, stop = load(pairs, 4 * best + FIRST), load(pairs, 4 * best + LAST)
    merged, run = start, 0
    for place in range(start, stop):
        if place + _LOOK_AHEAD < stop:
            prefetch(cells, load(places, place + _LOOK_AHEAD))
            _fetch_neighbours(cells, pairs, load(places, place + _LOOK_AHEAD // 2), left_span)
        cell = load(places, place)
        if load(cells, cell) != best:
            continue
        places[merged] = cell
        merged += 1
        run = run_of(runs, first_runs, cell, run)
        weight = load(runs, 4 * run + WEIGHT)
        previous = _before(cells, cell)
        old = load(cells, previous)
        # Where the old pair was forgotten, the new one is no more frequent and no shorter.
        if old != NO_PAIR:
            pairs[4 * old + COUNT] -= weight
            neighbour = load(pairs, 4 * old + TOKENS) >> 32
            if old >= first:
                pairs[4 * old + LAST] -= 1
            new, made = _new_pair(pairs, known, 2 * neighbour, neighbour << 32 | token, first, made)
            _occur(cells, pairs, previous, new, weight)
        old = load(cells, cell + left_span)
        cells[cell] = cells[cell + left_span] = NO_PAIR
        cells[cell + span - 1] = -span
        if old != NO_PAIR:
            pairs[4 * old + COUNT] -= weight
            neighbour = load(pairs, 4 * old + TOKENS) & _RIGHT
            new, made = _new_pair(pairs, known, 2 * neighbour + 1, token << 32 | neighbour, first, made)
            _occur(cells, pairs, cell, new, weight)
    pairs[4 * best + COUNT], pairs[4 * best + LAST] = 0, merged

    _admit(pairs, heap, kept_as, lengths, state, made)
    last_placed = -1
    for place in range(start, merged):
        if place + _LOOK_AHEAD < merged:
            prefetch(cells, load(places, place + _LOOK_AHEAD))
        cell = load(places, place)
        previous = _before(cells, cell)
        if previous != last_placed and load(cells, previous) != NO_PAIR:
            _place(cells, pairs, places, previous, load(kept_as, load(cells, previous) - first))
        if load(cells, cell) != NO_PAIR:
            _place(cells, pairs, places, cell, load(kept_as, load(cells, cell) - first))
        last_placed = cell


def note_merge(merges: Triples, index: int, pairs: Longs, pair: int) -> None:
    tokens = load(pairs, 4 * pair + TOKENS)
    merges[index, 0], merges[index, 1], merges[index, 2] = tokens >> 32, tokens & _RIGHT, load(pairs, 4 * pair + COUNT)


@kernel
def learn(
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
    merges: Triples,
) -> int:
    """Fills `merges` with rows of left, right and count, and returns how many."""
    learned = 0
    while learned < len(merges) and state[ENTRIES]:
        best = load(heap, 1)
        count = load(pairs, 4 * best + COUNT)
        is_current = count == heap[0]
        if is_current or count < load(state, FLOOR):
            state[ENTRIES] -= 1
            pop(heap, pairs, load(state, ENTRIES))
        else:
            replace_top(heap, pairs, load(state, ENTRIES), count, best)
        token = load(state, TOKENS_MADE)
        if is_current and may_merge(cells, pairs, places, ends, starts, owners, seen, shapes, classes, best, token):
            note_merge(merges, learned, pairs, best)
            merge(cells, runs, first_runs, pairs, places, heap, kept_as, known, spans, lengths, state, best)
            learned += 1
    return learned
