"""Whose a document is. An owner is known only by a hash of 32 bits, and a document that has none is its own."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

NOBODY = 0


def _hash(name: str | None) -> int:
    if not name:
        return NOBODY
    # A spreadsheet saves the number 17 as 17.0, and people write an address in either case.
    spelling = re.sub(r"^(\d+)\.0+$", r"\1", name).casefold()
    return xxh32_intdigest(spelling.encode()) or 1


def hashed(names: Sequence[str | None]) -> NDArray[np.int32]:
    """The hash of each owner's name, or `NOBODY` where there is none."""
    known = {name: _hash(name) for name in set(names)}
    return np.array([known[name] for name in names], np.uint32).view(np.int32)


def or_own(owners: NDArray[np.int32], document_hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
    """The owners, with each document that has none as its own.

    Takes the second half of each document's hash, since the first decides what is held out.
    """
    return np.where(owners == NOBODY, document_hashes.astype(np.uint32).view(np.int32), owners)
