"""Kernel: greedy pair merging over weighted integer sequences.

Layout. All words lie back to back, one cell an initial symbol. Cell p is cells[2p], its state, and
cells[2p + 1], the index of its word's count in `weights`. A token covers spans[token] cells. The
state of its first cell is the number of the pair that starts there, or NO_PAIR. If it covers
several, the state of its last cell is minus its span, which leads back to the first.
Pair n is pairs[4n : 4n + 4]: its count, its tokens (left << 32 | right), and the range of `places`
that lists, in ascending order, the cells where it started when it was made.

Invariant. Only the merge that makes a token makes pairs with it, so afterwards a pair's count only
falls. Hence a pair below `floor` can be forgotten at once, and a stale heap entry is too high,
never too low. The highest count wins, then the lowest left token, then the lowest right token, as in
`tokenizers`. The work is linear in the length of the words.

With `least_documents` over 1, each word has an entry of its own in `weights`, and word w stands in the
documents owners[starts[w] : starts[w + 1]]. A pair in fewer documents is dropped when its turn comes.

Example: a, b and c are the symbols 0, 1 and 2; "abab" occurs twice and "abc" once. The pair (a, b)
occurs 2 * 2 + 1 = 5 times, and becomes token 3. The words are then [3, 3] and [3, 2], so (3, 3), with
the count 2, is next. `training.merges.learn` lays out the arrays:

>>> import numpy as np
>>> from tokenloom.training import merges
>>> words = merges.Words(np.array([0, 1, 0, 1, 0, 1, 2]), np.array([0, 4, 7]), np.array([2, 1]), "abc")
>>> merges.learn(words, 2).tolist()
[[0, 1, 5], [3, 3, 2]]
"""

from tokenloom.kernels.primitives import Ints, Longs, Triples, kernel, load, prefetch, wrapping_multiply

NO_PAIR = -1
COUNT, TOKENS, FIRST, LAST = 0, 1, 2, 3
_RIGHT = 0xFFFFFFFF
_LOOK_AHEAD = 12


@kernel
def number_pairs(symbols: Ints, ends: Longs, cells: Ints, weights: Longs, slots: Ints, pairs: Longs) -> int:
    """Give each initial pair a number, count it, and put its occurrences in LAST. `slots` is all -1."""
    mask = len(slots) - 1
    made = start = 0
    for end in ends:
        for cell in range(start, end - 1):
            tokens = load(symbols, cell) << 32 | load(symbols, cell + 1)
            slot = wrapping_multiply(tokens ^ tokens >> 13, 0x2545F4914F6CDD1D) >> 32 & mask
            while slots[slot] >= 0 and pairs[4 * slots[slot] + TOKENS] != tokens:
                slot = slot + 1 & mask
            if slots[slot] < 0:
                slots[slot] = made
                _start_pair(pairs, made, tokens)
                made += 1
            _occur(cells, pairs, cell, load(slots, slot), load(weights, load(cells, 2 * cell + 1)))
        if end > start:
            cells[2 * end - 2] = NO_PAIR
        start = end
    return made


def _start_pair(pairs: Longs, pair: int, tokens: int) -> None:
    pairs[4 * pair + COUNT] = pairs[4 * pair + LAST] = 0
    pairs[4 * pair + TOKENS] = tokens


def _occur(cells: Ints, pairs: Longs, cell: int, pair: int, weight: int) -> None:
    cells[2 * cell] = pair
    pairs[4 * pair + COUNT] += weight
    pairs[4 * pair + LAST] += 1


def _beats(heap: Longs, pairs: Longs, count: int, pair: int, entry: int) -> bool:
    if count != load(heap, 2 * entry):
        return count > load(heap, 2 * entry)
    return load(pairs, 4 * pair + TOKENS) < load(pairs, 4 * load(heap, 2 * entry + 1) + TOKENS)


def _push(heap: Longs, pairs: Longs, entry: int, pair: int) -> None:
    count = load(pairs, 4 * pair + COUNT)
    while entry and _beats(heap, pairs, count, pair, entry - 1 >> 1):
        parent = entry - 1 >> 1
        heap[2 * entry], heap[2 * entry + 1] = heap[2 * parent], heap[2 * parent + 1]
        entry = parent
    heap[2 * entry], heap[2 * entry + 1] = count, pair


def _replace_top(heap: Longs, pairs: Longs, size: int, count: int, pair: int) -> None:
    entry = 0
    while 2 * entry + 1 < size:
        child = 2 * entry + 1
        if child + 1 < size and _beats(heap, pairs, load(heap, 2 * child + 2), load(heap, 2 * child + 3), child):
            child += 1
        if _beats(heap, pairs, count, pair, child):
            break
        heap[2 * entry], heap[2 * entry + 1] = heap[2 * child], heap[2 * child + 1]
        entry = child
    heap[2 * entry], heap[2 * entry + 1] = count, pair


def _admit(
    pairs: Longs, heap: Longs, kept_as: Ints, lengths: Longs, used: Longs, made: int, floor: int, longest: int
) -> None:
    """Keep the new pairs that can still win, renumbered without gaps. `used`: pairs, places, heap entries."""
    first = load(used, 0)
    for pair in range(first, made):
        count, tokens = load(pairs, 4 * pair + COUNT), load(pairs, 4 * pair + TOKENS)
        kept_as[pair - first] = NO_PAIR
        if count >= floor and load(lengths, tokens >> 32) + load(lengths, tokens & _RIGHT) <= longest:
            kept = kept_as[pair - first] = load(used, 0)
            occurrences = load(pairs, 4 * pair + LAST)
            pairs[4 * kept + COUNT], pairs[4 * kept + TOKENS] = count, tokens
            pairs[4 * kept + FIRST] = pairs[4 * kept + LAST] = used[1]
            _push(heap, pairs, load(used, 2), kept)
            used[0] += 1
            used[1] += occurrences
            used[2] += 1


def _place(cells: Ints, pairs: Longs, places: Ints, cell: int, pair: int) -> None:
    cells[2 * cell] = pair
    if pair != NO_PAIR:
        places[pairs[4 * pair + LAST]] = cell
        pairs[4 * pair + LAST] += 1


def _before(cells: Ints, cell: int) -> int:
    """The first cell of the token before; at the start of a word, one whose state is NO_PAIR."""
    return cell + min(load(cells, 2 * cell - 2), -1)


def _new_pair(pairs: Longs, known: Longs, neighbour: int, tokens: int, first: int, made: int) -> tuple[int, int]:
    """A new pair is fixed by its other token, so a plain array finds it where a hash table would be slow."""
    pair = load(known, neighbour)
    if first <= pair < made and load(pairs, 4 * pair + TOKENS) == tokens:
        return pair, made
    known[neighbour] = made
    _start_pair(pairs, made, tokens)
    return made, made + 1


def _is_widespread(
    cells: Ints, pairs: Longs, places: Ints, pair: int, owners: Longs, starts: Longs, marks: Longs, least: int
) -> bool:
    """Whether a pair stands in `least` documents. `marks` has the last pair that each document counted for."""
    found = 0
    for place in range(load(pairs, 4 * pair + FIRST), load(pairs, 4 * pair + LAST)):
        cell = load(places, place)
        if load(cells, 2 * cell) == pair:
            word = load(cells, 2 * cell + 1)
            for at in range(load(starts, word), load(starts, word + 1)):
                found += load(marks, load(owners, at)) != pair
                marks[load(owners, at)] = pair
            if found >= least:
                return True
    return False


@kernel
def learn(
    cells: Ints,
    weights: Longs,
    pairs: Longs,
    made: int,
    places: Ints,
    heap: Longs,
    kept_as: Ints,
    known: Longs,
    spans: Longs,
    lengths: Longs,
    used: Longs,
    floor: int,
    longest: int,
    owners: Longs,
    starts: Longs,
    marks: Longs,
    least_documents: int,
    merges: Triples,
) -> int:
    """Fill `merges` with rows of left, right and count, and return how many. Cell 0 is a word by itself."""
    _admit(pairs, heap, kept_as, lengths, used, made, floor, longest)
    for cell in range(len(cells) // 2):
        if load(cells, 2 * cell) != NO_PAIR:
            _place(cells, pairs, places, cell, load(kept_as, load(cells, 2 * cell)))

    alphabet = len(spans) - len(merges)
    learned = 0
    while learned < len(merges) and used[2]:
        best = load(heap, 1)
        count = load(pairs, 4 * best + COUNT)
        is_current = count == heap[0]
        if is_current or count < floor:
            used[2] -= 1
            _replace_top(heap, pairs, load(used, 2), load(heap, 2 * used[2]), load(heap, 2 * used[2] + 1))
        else:
            _replace_top(heap, pairs, load(used, 2), count, best)
        if not is_current:
            continue
        if least_documents > 1 and not _is_widespread(
            cells, pairs, places, best, owners, starts, marks, least_documents
        ):
            continue

        left, right = load(pairs, 4 * best + TOKENS) >> 32, load(pairs, 4 * best + TOKENS) & _RIGHT
        token = alphabet + learned
        merges[learned, 0], merges[learned, 1], merges[learned, 2] = left, right, count
        learned += 1
        left_span, span = load(spans, left), load(spans, left) + load(spans, right)
        spans[token], lengths[token] = span, lengths[left] + lengths[right]

        first = made = load(used, 0)
        start, stop = load(pairs, 4 * best + FIRST), load(pairs, 4 * best + LAST)
        merged = start
        for place in range(start, stop):
            if place + _LOOK_AHEAD < stop:
                prefetch(cells, 2 * load(places, place + _LOOK_AHEAD))
            cell = load(places, place)
            if load(cells, 2 * cell) != best:
                continue
            places[merged] = cell
            merged += 1
            weight = load(weights, load(cells, 2 * cell + 1))
            previous = _before(cells, cell)
            old = load(cells, 2 * previous)
            # Where the old pair was forgotten, the new one is no more frequent and no shorter.
            if old != NO_PAIR:
                pairs[4 * old + COUNT] -= weight
                neighbour = load(pairs, 4 * old + TOKENS) >> 32
                if old >= first:
                    pairs[4 * old + LAST] -= 1
                new, made = _new_pair(pairs, known, 2 * neighbour, neighbour << 32 | token, first, made)
                _occur(cells, pairs, previous, new, weight)
            old = load(cells, 2 * (cell + left_span))
            cells[2 * cell] = cells[2 * (cell + left_span)] = NO_PAIR
            cells[2 * (cell + span - 1)] = -span
            if old != NO_PAIR:
                pairs[4 * old + COUNT] -= weight
                neighbour = load(pairs, 4 * old + TOKENS) & _RIGHT
                new, made = _new_pair(pairs, known, 2 * neighbour + 1, token << 32 | neighbour, first, made)
                _occur(cells, pairs, cell, new, weight)

        _admit(pairs, heap, kept_as, lengths, used, made, floor, longest)
        last_placed = -1
        for place in range(start, merged):
            if place + _LOOK_AHEAD < merged:
                prefetch(cells, 2 * load(places, place + _LOOK_AHEAD))
            cell = load(places, place)
            previous = _before(cells, cell)
            if previous != last_placed and load(cells, 2 * previous) != NO_PAIR:
                _place(cells, pairs, places, previous, load(kept_as, load(cells, 2 * previous) - first))
            if load(cells, 2 * cell) != NO_PAIR:
                _place(cells, pairs, places, cell, load(kept_as, load(cells, 2 * cell) - first))
            last_placed = cell
    return learned
