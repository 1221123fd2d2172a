"""Encodes many documents fast, by asking `tokenizers` only once about each distinct word.

It takes the counter's three routes. A document that holds an added token always goes to the library whole.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tokenizers

from tokenloom.corpus.arrow_buffers import BINARY, column_of, padded, string_buffers
from tokenloom.counting.counter import holds_any, prepared, scanner_for
from tokenloom.counting.counts import WordTable
from tokenloom.counting.ragged import Pool, RaggedArray
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels import ascii_windows
from tokenloom.kernels import encoder as kernel
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Bundle, Json, bytes_of, engine_of, token_of

_PER_CALL = 2000
_MOST_WORDS = 2_000_000  # then the remembered words are forgotten, which bounds memory
_LIBRARY_BYTES = 2_000_000  # in one call; the library takes a hundred times as much memory


def is_plain_bpe(model: Json) -> bool:
    """Whether a model is a BPE with none of the options that the kernel lacks."""
    options = ("dropout", "continuing_subword_prefix", "end_of_word_suffix")
    return "merges" in model and not any(map(model.get, options))


def can_merge(bundle: Bundle) -> bool:
    """Whether `ByteMerger` can encode this tokenizer's words."""
    model = bundle.document["model"]
    return is_plain_bpe(model) and bundle.is_byte_level and set(BYTE_CHARACTERS) <= model["vocab"].keys()


def merge_table(model: Json) -> Array:
    """The model's merges, as the hash table in which the kernel looks them up."""
    ids = model["vocab"]
    rows = np.array([(ids[left], ids[right], ids[left + right]) for left, right in model["merges"]], np.int64)
    merges = np.zeros(8 << len(rows).bit_length(), np.int64)
    kernel.index_merges(rows.reshape(-1, 3), merges)
    return merges


class ByteMerger:
    """Gives the ids of pre-tokens, by byte-level BPE in a kernel.

    Its table of merges is worth making only for a whole corpus.
    """

    def __init__(self, bundle: Bundle, library_model: Any) -> None:
        model = bundle.document["model"]
        self._library_model = library_model
        self._byte_ids = np.array([model["vocab"][character] for character in BYTE_CHARACTERS], np.int32)
        self._merges = merge_table(model)
        # With `ignore_merges`, a pre-token that is in the vocabulary is one token. The caller must look these up first.
        self.whole_words: dict[bytes, int] = {}
        if model.get("ignore_merges"):
            alphabet = set(BYTE_CHARACTERS)
            for token, token_id in model["vocab"].items():
                if token and alphabet.issuperset(token):
                    self.whole_words[bytes_of(token)] = token_id

    def _merged(self, words: Any) -> RaggedArray:
        data, offsets = string_buffers(words)
        ids = self._byte_ids.take(data)
        kernel.merge_words(ids, offsets, self._merges, np.empty(kernel.LONGEST, np.int64))
        return RaggedArray(ids[: offsets[-1]], offsets)

    def ids_of(self, words: Any) -> RaggedArray:
        """The ids of each word in an Arrow array. The library takes those that are too long for the kernel."""
        is_long = np.diff(string_buffers(words)[1]) > kernel.LONGEST
        if not is_long.any():
            return self._merged(words)
        spelled = (token_of(word.encode()) for word in words.filter(column_of(is_long)).to_pylist())
        by_library = RaggedArray.of([[token.id for token in self._library_model.tokenize(word)] for word in spelled])
        short_first = RaggedArray.joined([self._merged(words.filter(column_of(~is_long))), by_library])
        # Sorting twice inverts the order, which puts each word back in its own row.
        return short_first.take(np.argsort(np.argsort(is_long, kind="stable")))


def segment(model: Any, texts: Sequence[str]) -> RaggedArray:
    """The ids that a model gives to each of these pre-tokens."""
    engine = tokenizers.Tokenizer(model)
    ids = [np.zeros(0, np.int32)]
    lengths = [np.zeros(1, np.int64)]
    for start in range(0, len(texts), 50 * _PER_CALL):
        stop = min(start + 50 * _PER_CALL, len(texts))
        calls = [texts[first : first + _PER_CALL] for first in range(start, stop, _PER_CALL)]
        encodings = engine.encode_batch(calls, is_pretokenized=True)
        ids.append(np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int32))
        lengths += [
            np.bincount(np.array(encoding.word_ids, np.int64), minlength=len(call))
            for encoding, call in zip(encodings, calls, strict=True)
        ]
    return RaggedArray(np.concatenate(ids), np.cumsum(np.concatenate(lengths)))


class Encoder:
    """Encodes documents to ids, and adds no special tokens. Each thread needs an encoder of its own."""

    def __init__(self, bundle: Bundle, *, specials_as_text: bool = False, in_bulk: bool = False) -> None:
        self._engine = bundle.engine_without_specials if specials_as_text else bundle.engine
        self._is_byte_level = bundle.is_byte_level
        matched = [token for token in bundle.added.values() if not (specials_as_text and token["special"])]
        self._added = [token["content"] for token in matched]
        pipeline = TextPipeline.of(bundle)
        self._pipeline = pipeline
        # A normalised token can match text that is spelled otherwise, so searching for it would miss some.
        is_hidden = pipeline.normalizer is not None and any(token["normalized"] for token in matched)
        self._scanner = None if is_hidden else scanner_for(pipeline)
        self._chunk_engine = self._engine
        if self._scanner is not None and pipeline.always_adds_space:
            self._chunk_engine = bundle.copy()
            self._chunk_engine.encode_special_tokens = specials_as_text
            self._chunk_engine.pre_tokenizer = engine_of(pre_tokenizer=pipeline.for_chunks.pre_tokenizer).pre_tokenizer
        is_mergeable = in_bulk and self._scanner not in (None, ascii_windows.CHUNKS) and can_merge(bundle)
        self._merger = ByteMerger(bundle, self._engine.model) if is_mergeable else None
        self._forget_words()

    def _forget_words(self) -> None:
        self._table = WordTable()
        self._pool = Pool()
        if self._merger and self._merger.whole_words:
            self._table.number_words(*padded(pa.array(list(self._merger.whole_words), BINARY)))
            self._pool.extend(RaggedArray.of([[token_id] for token_id in self._merger.whole_words.values()]))

    def _by_library(self, texts: Any, engine: Any = None) -> RaggedArray:
        batches = np.cumsum(pc.binary_length(texts).to_numpy() + 50) // _LIBRARY_BYTES
        bounds = [0, *(np.flatnonzero(np.diff(batches)) + 1), len(texts)]
        engine = engine or self._engine
        parts = []
        for start, stop in pairwise(bounds):
            encodings = engine.encode_batch_fast(texts[start:stop].to_pylist(), add_special_tokens=False)
            parts.append(RaggedArray.of([encoding.ids for encoding in encodings]).to_arrow())
        return RaggedArray.from_arrow(pa.concat_arrays(parts))

    def _by_words(self, documents: Any, scanner: int) -> RaggedArray:
        """Encodes the words that are new, and copies the remembered ids of all others."""
        if self._pool.size > _MOST_WORDS:
            self._forget_words()
        words, new = self._table.number(prepared(documents, self._pipeline), scanner)
        if self._merger:
            self._pool.extend(self._merger.ids_of(new))
        elif scanner == ascii_windows.CHUNKS:
            self._pool.extend(self._by_library(new, self._chunk_engine))
        elif self._is_byte_level:
            spelled = [token_of(word) for word in new.cast(pa.large_binary()).to_pylist()]
            self._pool.extend(segment(self._engine.model, spelled))
        else:
            self._pool.extend(segment(self._engine.model, new.to_pylist()))
        return self._pool.expand(words)

    def encode(self, documents: Any) -> RaggedArray:
        """The ids of each document in an Arrow string array."""
        if self._scanner is None:
            return self._by_library(documents)
        if not self._added:
            return self._by_words(documents, self._scanner)
        holds = holds_any(documents, self._added)
        if not holds.true_count:
            return self._by_words(documents, self._scanner)
        parts = [
            self._by_words(documents.filter(pc.invert(holds)), self._scanner),
            self._by_library(documents.filter(holds)),
        ]
        # Sorting twice inverts the order, which puts each document back in its own row.
        places = np.argsort(np.argsort(holds.to_numpy(zero_copy_only=False), kind="stable"))
        return RaggedArray.from_arrow(pa.concat_arrays([part.to_arrow() for part in parts]).take(places))
