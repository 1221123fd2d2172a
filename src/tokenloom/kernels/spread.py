"""Kernel: how often each numbered word occurs, in how many documents, and whose those are.

Layout: word w has the row rows[4w : 4w + 4]. Its OWNERS cell holds how many owners are listed for it (in the upper
half), and the first link of that list. A link holds an owner (in the upper half) and the next link. Link 0 is none.

Invariant: a word lists each of its owners once, until it has `most` of them. So a list that is shorter is complete, and
whether some words have `most` owners between them does not depend on the order in which they were met.

Example: the documents 1, 2 and 3 hold the words [0, 0, 1], [0] and [0]. The first two are of owner 7.

>>> import numpy as np
>>> rows, links = np.zeros(8, np.int64), np.zeros(8, np.int64)
>>> words, offsets = np.array([0, 0, 1, 0, 0], np.int32), np.array([0, 3, 4, 5])
>>> _ = tally(words, offsets, np.array([1, 2, 3]), np.array([7, 7, 9], np.int32), rows, links, 1, 3)
>>> rows[COUNT::4].tolist(), rows[DOCUMENTS::4].tolist(), (rows[OWNERS::4] >> 32).tolist()
([4, 1], [3, 1], [2, 1])
"""

from tokenloom.kernels.primitives import Ints, Longs, kernel, load, store

COUNT, DOCUMENTS, LAST_DOCUMENT, OWNERS = range(4)
_LINK = 0xFFFFFFFF


def _note_owner(rows: Longs, links: Longs, used: int, row: int, owner: int, most: int) -> int:
    """Returns how many links are used afterwards."""
    listed = load(rows, row + OWNERS)
    if listed >> 32 >= most:
        return used
    link = listed & _LINK
    while link:
        if load(links, link) >> 32 == owner:
            return used
        link = load(links, link) & _LINK
    links[used] = owner << 32 | listed & _LINK
    rows[row + OWNERS] = (listed >> 32) + 1 << 32 | used
    return used + 1


@kernel
def tally(
    words: Ints, offsets: Longs, documents: Longs, owners: Ints, rows: Longs, links: Longs, used: int, most: int
) -> int:
    """List i of the words is from documents[i], of owners[i]. A document's lists are neighbours, and none is 0."""
    for index in range(len(offsets) - 1):
        document, owner = load(documents, index), load(owners, index)
        for at in range(load(offsets, index), load(offsets, index + 1)):
            row = 4 * load(words, at)
            store(rows, row + COUNT, load(rows, row + COUNT) + 1)
            if load(rows, row + LAST_DOCUMENT) != document:
                store(rows, row + DOCUMENTS, load(rows, row + DOCUMENTS) + 1)
                store(rows, row + LAST_DOCUMENT, document)
                used = _note_owner(rows, links, used, row, owner, most)
    return used


@kernel
def add_rows(
    words: Ints,
    counts: Longs,
    documents: Longs,
    offsets: Longs,
    owners: Ints,
    rows: Longs,
    links: Longs,
    used: int,
    most: int,
) -> int:
    """Adds a finished table, whose word i has the number words[i] and owners[offsets[i] : offsets[i + 1]]."""
    for index in range(len(words)):
        row = 4 * load(words, index)
        rows[row + COUNT] += load(counts, index)
        rows[row + DOCUMENTS] += load(documents, index)
        for at in range(load(offsets, index), load(offsets, index + 1)):
            used = _note_owner(rows, links, used, row, load(owners, at), most)
    return used


@kernel
def list_owners(rows: Longs, links: Longs, owners: Ints) -> None:
    """Writes the lists back to back."""
    filled = 0
    for row in range(0, len(rows), 4):
        link = load(rows, row + OWNERS) & _LINK
        while link:
            owners[filled] = load(links, link) >> 32
            link = load(links, link) & _LINK
            filled += 1
