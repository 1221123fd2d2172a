"""Cuts e-mail addresses, keys, hashes and base64 out of the text that is learned from. The corpus keeps them."""

import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import column_of, padded, strings_in
from tokenloom.kernels import encoded
from tokenloom.kernels.encoded import CAPITAL, DIGIT, JOINER, SMALL
from tokenloom.kernels.primitives import Array

_MEMBERS = {
    SMALL: string.ascii_lowercase,
    CAPITAL: string.ascii_uppercase,
    DIGIT: string.digits,
    JOINER: "+/=_-",
}
_FLAGS = {
    encoded.UNUSUAL: "jkqwxyzJKQWXYZ",
    encoded.HEX: string.hexdigits,
    encoded.IN_ADDRESS: string.ascii_letters + string.digits + "._%+-",
}
# About ten times the logarithm of how much likelier a step is in base64 than in an identifier.
_STEP_SCORES = {
    SMALL: {SMALL: -9, CAPITAL: 14, DIGIT: 20, JOINER: -22},
    CAPITAL: {SMALL: -2, CAPITAL: -3, DIGIT: 12, JOINER: -22},
    DIGIT: {SMALL: 16, CAPITAL: 16, DIGIT: 0, JOINER: -22},
    JOINER: {SMALL: -3, CAPITAL: -3, DIGIT: 0, JOINER: -22},
}


def _kind_of(character: str) -> int:
    return sum(bits for bits, members in (_MEMBERS | _FLAGS).items() if character in members)


# The tables above, as the kernels take them.
_STEPS = np.array([_STEP_SCORES.get(kind, {}).get(following, 0) for kind in range(8) for following in range(8)])
_KINDS = np.array([_kind_of(chr(byte)) for byte in range(256)], np.uint8)


@dataclass(frozen=True)
class Remainder:
    """What is left of some documents once their encoded data is cut out."""

    texts: Any  # the pieces that are left, as an Arrow array
    origins: Array  # the index of each one's document
    removed: Any  # the pieces that were cut out


def _finds(data: Array, offsets: Array) -> Array:
    """Finds the encoded data, as rows of start and stop, in order. Finds that overlap are joined."""
    bounds = np.empty(len(data) // 2 + 2 * (len(data) // encoded.SHORTEST), np.int64)  # an address takes five bytes
    filled = encoded.find_runs(data, offsets, _KINDS, _STEPS, bounds)
    filled += encoded.find_addresses(data, offsets, _KINDS, bounds[filled:])
    finds = bounds[:filled].reshape(-1, 2)
    if not filled:
        return finds
    starts, stops = finds[np.argsort(finds[:, 0])].T
    stops = np.maximum.accumulate(stops)
    is_apart = starts[1:] >= stops[:-1]
    return np.stack([starts[np.r_[True, is_apart]], stops[np.r_[is_apart, True]]], axis=1)


def without_encoded_data(documents: Any) -> Remainder:
    """Cuts the encoded data out of an Arrow string array. A document falls into pieces where some stood."""
    data, offsets = padded(documents)
    finds = _finds(data, offsets)
    if not len(finds):
        return Remainder(documents, np.arange(len(documents)), documents[:0])
    bounds = np.sort(np.concatenate([offsets, finds.ravel()]))
    bounds = bounds[np.r_[True, bounds[1:] > bounds[:-1]]]
    is_removed = np.zeros(len(bounds) - 1, bool)
    is_removed[np.searchsorted(bounds, finds[:, 0])] = True
    origins = np.searchsorted(offsets, bounds[:-1][~is_removed], "right") - 1
    # The spare bytes come along as one more piece, so that the text need not be copied again to get them.
    pieces = strings_in(data, np.append(bounds, len(data)))
    kept = pieces.filter(column_of(np.append(~is_removed, True)))[:-1]
    return Remainder(kept, origins, pieces[:-1].filter(column_of(is_removed)))
