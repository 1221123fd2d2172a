"""Byte-level BPE in a kernel. Its table of merges is worth making only for a whole corpus."""

from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import column_of, string_buffers
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels import encoder as kernel
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Bundle, Json, bytes_of, token_of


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


class ByteMerger:
    """Gives the ids of pre-tokens."""

    def __init__(self, bundle: Bundle, library_model: Any) -> None:
        model = bundle.document["model"]
        self._library_model = library_model
        self._byte_ids = np.array([model["vocab"][character] for character in BYTE_CHARACTERS], np.int32)
        self._merges = merge_table(model)
        # With `ignore_merges`, a pre-token that is in the vocabulary is one token. The caller must look these up first.
        alphabet = set(BYTE_CHARACTERS)
        entries = model["vocab"].items() if model.get("ignore_merges") else ()
        self.whole_words = {bytes_of(token): at for token, at in entries if token and alphabet.issuperset(token)}

    def _merged(self, words: Any) -> RaggedArray:
        data, offsets = string_buffers(words)
        ids = self._byte_ids.take(data)
        kernel.merge_words(ids, offsets, self._merges, np.empty(kernel.LONGEST, np.int64))
        return RaggedArray(ids[: offsets[-1]], offsets)

    def ids_of(self, words: Any) -> RaggedArray:
        is_long = np.diff(string_buffers(words)[1]) > kernel.LONGEST
        if not is_long.any():
            return self._merged(words)
        spelled = (token_of(word.encode()) for word in words.filter(column_of(is_long)).to_pylist())
        by_library = RaggedArray.of([[token.id for token in self._library_model.tokenize(word)] for word in spelled])
        short_first = RaggedArray.joined([self._merged(words.filter(column_of(~is_long))), by_library])
        return short_first.take(np.argsort(np.argsort(is_long, kind="stable")))
