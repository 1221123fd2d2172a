"""Byte-level BPE in a kernel. It is worth its compilation only for a whole corpus."""

from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import padded
from tokenloom.counting.count_table import CountTable, bounds_of
from tokenloom.counting.counts import Counts
from tokenloom.counting.ragged import RaggedArray, grown
from tokenloom.kernels import encoder as kernel
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Bundle, Json, bytes_of, token_of

_BLOCK = 16_384  # words in one call
_MOST_WORDS = 2_500_000  # then the remembered words are forgotten, which bounds memory


def is_plain_bpe(model: Json) -> bool:
    options = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
    return "merges" in model and not any(map(model.get, options))


def can_merge(bundle: Bundle) -> bool:
    model = bundle.document["model"]
    return is_plain_bpe(model) and bundle.is_byte_level and set(BYTE_CHARACTERS) <= model["vocab"].keys()


def merge_table(model: Json) -> Array:
    ids = model["vocab"]
    rows = np.array([(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]], np.int64)
    merges = np.zeros(8 << len(rows).bit_length(), np.int64)
    kernel.index_merges(rows.reshape(-1, 3), merges)
    return merges


class ByteBpeEncoder:
    """Each thread needs one of its own."""

    def __init__(self, bundle: Bundle, library_model: Any) -> None:
        model, self._library_model = bundle.document["model"], library_model
        ids, alphabet = model["vocab"], set(BYTE_CHARACTERS)
        byte_ids = np.array([ids[character] for character in BYTE_CHARACTERS], np.int32)
        self._model = byte_ids, merge_table(model), np.empty(kernel.LONGEST, np.int64)
        whole = (token for token in ids if model.get("ignore_merges") and token and alphabet.issuperset(token))
        self._whole = Counts.of({bytes_of(token): ids[token] + 1 for token in whole})
        self._keys = np.empty(_BLOCK, np.int64)
        # Kept between calls, since fresh pages cost more than the work on them.
        self._bounds, self._ends, self._out = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int32)
        self._forget()

    def _forget(self) -> None:
        self._table, self._pool, self._cursor = CountTable(), np.zeros(0, np.int32), np.array([1, 0])
        self._table.add(self._whole)

    def _by_library(self, word: bytes) -> None:
        """Encodes the long word whose slot is waiting."""
        ids, place = [it.id for it in self._library_model.tokenize(token_of(word))], self._cursor[kernel.POOL_USED]
        self._pool[place : place + len(ids) + 1] = [len(ids), *ids]
        self._table.arrays[0][self._cursor[kernel.WAITING_SLOT] + 1] = -place
        self._cursor[kernel.POOL_USED] += len(ids) + 1

    def encode(self, documents: Any, scanner: int) -> RaggedArray:
        """The result is valid until the next call."""
        if len(self._table) > _MOST_WORDS:
            self._forget()
        data, offsets = padded(documents)
        self._bounds, self._out = grown(self._bounds, len(data)), grown(self._out, len(data))
        bounds = bounds_of(data, offsets, scanner, self._bounds)
        self._ends, done = grown(self._ends, len(bounds)), 0
        while len(block := bounds[done : done + _BLOCK + 1]) > 1:
            self._table.make_room(block)
            self._pool = grown(self._pool, self._cursor[kernel.POOL_USED] + block[-1] - block[0] + len(block))
            arguments = (*self._table.arrays, data, block, self._keys, *self._model, self._pool, self._cursor)
            taken = kernel.encode(*arguments, self._out, self._ends[done:])
            if taken < len(block) - 1:
                self._by_library(data[block[taken] : block[taken + 1]].tobytes())
            done += taken
        return RaggedArray(self._out[: self._ends[done]], self._ends[np.searchsorted(bounds, offsets)])
