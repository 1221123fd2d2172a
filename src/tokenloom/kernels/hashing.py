"""Kernel: an open-addressing table from words to 64-bit counts.

Layout: slot i is slots[2i] (the key; 0 if free) and slots[2i + 1] (the count). A word under 8 bytes
is its own key: its bytes, with its length in the top byte. A longer word has a negative key: the
top 32 bits of its hash, then its position in `arena`, which holds its length and its bytes in
8-byte cells. Invariant: either key gives the home slot without the arena, so growing reads no word.
The caller makes room first, and `data` is followed by at least 8 readable bytes.

Example: of the words "to", "be" and "to", the first has the key 0x02_0000000000_6F74 (the length 2,
then "o" and "t"), and ends with the count 2.

>>> import numpy as np
>>> slots, arena, state = np.zeros(16, np.int64), np.zeros(8, np.int64), np.array([0, 1, 0, 0])
>>> data = np.array(list(b"tobeto" + bytes(8)), np.uint8)
>>> add(slots, arena, state, data, np.array([0, 2, 4, 6]), np.ones(3, np.int64), np.zeros(3, np.int64))
>>> sorted((hex(key), count) for key, count in slots.reshape(-1, 2).tolist() if key)
[('0x200000000006562', 1), ('0x200000000006f74', 2)]
"""

from tokenloom.kernels.primitives import Bytes, Ints, Longs, kernel, load, load_word, prefetch, wrapping_multiply
from tokenloom.kernels.scanners import scan

_MULTIPLIER = 0x2545F4914F6CDD1D
_POSITION = 0xFFFFFFFF
_SIGN = -(1 << 63)
_LOOK_AHEAD = 24
# state[...]: used slots, used arena cells, the document being scanned, pre-tokens scanned but not added
USED, ARENA_USED, DOCUMENT, PENDING = 0, 1, 2, 3


def _first_bytes(word: int, length: int) -> int:
    return word if length >= 8 else word & (1 << 8 * length) - 1


def _short_key(data: Bytes, start: int, length: int) -> int:
    return load_word(data, start) & (1 << 8 * (length & 7)) - 1 | length << 56


def _long_key(data: Bytes, start: int, length: int) -> int:
    mixed = length
    for at in range(start, start + length - 8, 8):
        mixed = wrapping_multiply(mixed ^ load_word(data, at), _MULTIPLIER)
        mixed ^= mixed >> 29
    return wrapping_multiply(mixed ^ load_word(data, start + length - 8), _MULTIPLIER) & ~_POSITION | _SIGN


def _home(key: int, mask: int) -> int:
    mixed = wrapping_multiply(key & ~(key >> 63 & _POSITION), _MULTIPLIER)
    return wrapping_multiply(mixed ^ mixed >> 32, _MULTIPLIER) >> 31 & mask


def _same_word(arena: Longs, cell: int, data: Bytes, start: int, length: int) -> bool:
    if load(arena, cell) != length:
        return False
    for at in range(0, length, 8):
        if load(arena, cell + 1 + (at >> 3)) != _first_bytes(load_word(data, start + at), length - at):
            return False
    return True


def _slot(slots: Longs, arena: Longs, state: Longs, data: Bytes, key: int, start: int, length: int) -> int:
    """A word's slot. A new word is put into a free one."""
    mask = len(slots) - 2
    slot = _home(key, mask)
    while True:
        found = load(slots, slot)
        if found == key:
            return slot
        if found == 0:
            if key < 0:
                cell = state[ARENA_USED]
                arena[cell] = length
                for at in range(0, length, 8):
                    arena[cell + 1 + (at >> 3)] = _first_bytes(load_word(data, start + at), length - at)
                state[ARENA_USED] = cell + 1 + (length + 7 >> 3)
                key |= cell
            slots[slot] = key
            state[USED] += 1
            return slot
        if key < 0 and found & ~_POSITION == key and _same_word(arena, found & _POSITION, data, start, length):
            return slot
        slot = slot + 2 & mask


def find_slot(slots: Longs, arena: Longs, state: Longs, data: Bytes, bounds: Longs, keys: Longs, index: int) -> int:
    """The slot of word number `index`."""
    if index + _LOOK_AHEAD < len(bounds) - 1:
        prefetch(slots, _home(load(keys, index + _LOOK_AHEAD), len(slots) - 2))
    start = load(bounds, index)
    return _slot(slots, arena, state, data, load(keys, index), start, load(bounds, index + 1) - start)


def fill_keys(data: Bytes, bounds: Longs, keys: Longs) -> None:
    """Keys come first, so that the loop over the table can fetch slots long before it needs them."""
    for index in range(len(bounds) - 1):
        start, length = load(bounds, index), load(bounds, index + 1) - load(bounds, index)
        keys[index] = _short_key(data, start, length) if length < 8 else _long_key(data, start, length)


@kernel
def add(slots: Longs, arena: Longs, state: Longs, data: Bytes, bounds: Longs, counts: Longs, keys: Longs) -> None:
    """Add counts[i] to the word between bounds[i] and bounds[i + 1]. `keys` is scratch space."""
    fill_keys(data, bounds, keys)
    for index in range(len(bounds) - 1):
        slots[find_slot(slots, arena, state, data, bounds, keys, index) + 1] += load(counts, index)


@kernel
def number(
    slots: Longs, arena: Longs, state: Longs, data: Bytes, bounds: Longs, keys: Longs, numbers: Ints, fresh: Longs
) -> int:
    """Give each word a number, in the order of first sight; its slot holds that in place of a count.

    `fresh` gets the index of each word that is new. Returns how many there are.
    """
    fill_keys(data, bounds, keys)
    found = 0
    for index in range(len(bounds) - 1):
        known = load(state, USED)
        slot = find_slot(slots, arena, state, data, bounds, keys, index)
        if load(state, USED) > known:
            slots[slot + 1] = known
            fresh[found] = index
            found += 1
        numbers[index] = load(slots, slot + 1)
    return found


def _add_once(slots: Longs, arena: Longs, state: Longs, data: Bytes, bounds: Longs, keys: Longs, longer: Longs) -> None:
    """As `add` with counts of 1. A branch on the length would often be mispredicted, so long words go last."""
    mask, shorts, longs = len(slots) - 2, 0, 0
    for index in range(len(bounds) - 1):
        start, length = load(bounds, index), load(bounds, index + 1) - load(bounds, index)
        keys[shorts], longer[longs] = _short_key(data, start, length), index
        shorts += length < 8
        longs += length >= 8
    for at in range(longs):
        start = load(bounds, load(longer, at))
        keys[shorts + at] = key = _long_key(data, start, load(bounds, load(longer, at) + 1) - start)
        prefetch(slots, _home(key, mask))
    for at in range(shorts):
        prefetch(slots, _home(load(keys, min(at + _LOOK_AHEAD, shorts - 1)), mask))
        slots[_slot(slots, arena, state, data, load(keys, at) & ~_SIGN, 0, 0) + 1] += 1
    for at in range(longs):
        if at + _LOOK_AHEAD < longs:
            found = load(slots, _home(load(keys, shorts + at + _LOOK_AHEAD), mask))
            prefetch(arena, found & found >> 63 & _POSITION)
        start = load(bounds, load(longer, at))
        length = load(bounds, load(longer, at) + 1) - start
        slots[_slot(slots, arena, state, data, load(keys, shorts + at), start, length) + 1] += 1


@kernel
def count(
    slots: Longs,
    arena: Longs,
    state: Longs,
    data: Bytes,
    offsets: Longs,
    scanner: int,
    classes: Bytes,
    bounds: Longs,
    keys: Longs,
    longer: Longs,
) -> bool:
    """Scan and add, a block at a time. Returns False, to be called again, when the table needs room."""
    while True:
        if not state[PENDING]:
            state[PENDING], state[DOCUMENT] = scan(data, offsets, state[DOCUMENT], scanner, classes, bounds)
        words = state[PENDING]
        if not words:
            return True
        cells = 2 * words + (bounds[words] - bounds[0] >> 3)
        if 3 * (state[USED] + words) > len(slots) or state[ARENA_USED] + cells > len(arena):
            return False
        _add_once(slots, arena, state, data, bounds[: words + 1], keys, longer)
        bounds[0] = bounds[words]
        state[PENDING] = 0


def _stirred(value: int) -> int:
    for _ in range(2):
        value = wrapping_multiply(value ^ value >> 32 & _POSITION, _MULTIPLIER)
    return value ^ value >> 32 & _POSITION


@kernel
def lasting_hashes(data: Bytes, bounds: Longs, skipped: int, hashes: Longs) -> None:
    """Of each word, less its first bytes. Stored tables and sampled words depend on these, so they never change."""
    for index in range(len(hashes)):
        start, stop = load(bounds, index) + skipped, load(bounds, index + 1)
        value = _stirred(stop - start)
        for at in range(start, stop, 8):
            value = _stirred(value ^ _first_bytes(load_word(data, at), stop - at))
        hashes[index] = value


@kernel
def move(old: Longs, slots: Longs) -> None:
    mask = len(slots) - 2
    for index in range(0, len(old), 2):
        key = load(old, index)
        if key:
            slot = _home(key, mask)
            while load(slots, slot):
                slot = slot + 2 & mask
            slots[slot] = key
            slots[slot + 1] = load(old, index + 1)


@kernel
def export(slots: Longs, arena: Longs, data: Bytes, offsets: Longs, counts: Longs) -> None:
    """Write the words back to back, as Arrow lays out strings."""
    word = at = 0
    for slot in range(0, len(slots), 2):
        key = load(slots, slot)
        if key > 0:
            for byte in range(key >> 56):
                data[at + byte] = key >> 8 * byte & 0xFF
            at += key >> 56
        elif key < 0:
            cell = key & _POSITION
            for byte in range(load(arena, cell)):
                data[at + byte] = load(arena, cell + 1 + (byte >> 3)) >> 8 * (byte & 7) & 0xFF
            at += load(arena, cell)
        if key:
            counts[word] = load(slots, slot + 1)
            word += 1
            offsets[word] = at
