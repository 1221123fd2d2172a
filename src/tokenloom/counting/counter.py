"""Counts the pre-tokens of any pipeline, by the fastest route that gives what `tokenizers` gives.

1. A scanner, where one implements the pipeline's pattern.
2. Where text may safely be cut before a space: count such chunks, and run the library once on each.
3. Else the library, on whole documents.

Byte-level words are counted as their bytes, not as the characters that stand for them.
"""

import re
import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any
from unicodedata import is_normalized

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers.normalizers import NFC

from tokenloom.corpus.arrow_buffers import BINARY, TEXT, column_of, padded, string_buffers, strings_in, strings_of
from tokenloom.counting.counts import Counts, CountTable, SpreadTally, WordTable
from tokenloom.counting.encoded_data import without_encoded_data
from tokenloom.counting.ragged import Pool, RaggedArray
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels import ascii_windows
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import bytes_of, engine_of, is_byte_level

_SCANNERS = {pattern: getattr(ascii_windows, name.upper()) for name, pattern in patterns.SCANNED.items()}


def scanner_for(pipeline: TextPipeline) -> int | None:
    """The scanner that gives the pipeline's pre-tokens, else the one that gives chunks, if that is safe."""
    fallback = ascii_windows.CHUNKS if pipeline.can_be_chunked else None
    return _SCANNERS.get(pipeline.sole_pattern or "", fallback)


def counting_scanner(pipeline: TextPipeline) -> int | None:
    """The scanner to count a pipeline's words with.

    A pipeline that only marks spaces makes no words to encode, but is learned from as if it did.
    """
    return ascii_windows.SPACED if pipeline.marks_start else scanner_for(pipeline)


def _after_a_space(documents: Any, *, even_a_second: bool) -> Any:
    """Puts a space before each document that is not empty. One that has a space gets it only with `even_a_second`."""
    stays = pc.invert(pc.binary_length(documents).cast(pa.bool_()))
    if not even_a_second:
        stays = pc.or_(stays, pc.starts_with(documents, " "))
    return pc.if_else(stays, documents, pc.binary_replace_slice(documents, 0, 0, " "))


def _marked(words: Any, scanner: int | None) -> Any:
    return pc.replace_substring(words, " ", "▁") if scanner == ascii_windows.SPACED else words


def _composed(documents: Any) -> Any:
    """The documents in NFC."""
    is_wide = pc.invert(pc.string_is_ascii(documents))
    if not is_wide.true_count:
        return documents
    # Python finds the few texts that change, and the library, whose Unicode may be older, changes them.
    texts = documents.filter(is_wide).to_pylist()
    if all(is_normalized("NFC", text) for text in texts):
        return documents
    composed = [text if is_normalized("NFC", text) else NFC().normalize_str(text) for text in texts]
    return pc.replace_with_mask(documents, is_wide, pa.array(composed, documents.type))


def prepared(documents: Any, pipeline: TextPipeline) -> Any:
    """The text as the pipeline's scanner must see it. Chunks are left alone, since the library sees each of them."""
    marks_start = pipeline.marks_start
    if marks_start:
        if holds_any(documents, "▁").true_count:
            documents = pc.replace_substring(documents, "▁", " ")
        return _after_a_space(documents, even_a_second=marks_start == "always")
    if pipeline.always_adds_space:
        return _after_a_space(documents, even_a_second=True)
    if pipeline.sole_pattern not in _SCANNERS:
        return documents
    if pipeline.composes:
        documents = _composed(documents)
    if pipeline.adds_space:
        return _after_a_space(documents, even_a_second=False)
    return documents


def holds_any(documents: Any, tokens: Iterable[str]) -> Any:
    """For each document, whether one of these strings stands in it."""
    # ASCII punctuation is escaped, for Arrow's regex engine.
    pattern = "|".join(re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", token) for token in tokens)
    # One search of all the text is much faster than one for each short document, and nearly always finds nothing.
    data = string_buffers(documents)[0]
    if not pc.match_substring_regex(strings_in(data, np.array([0, len(data)])), pattern).true_count:
        return column_of(np.zeros(len(documents), bool))
    return pc.match_substring_regex(documents, pattern)


def without_tokens(documents: Any, tokens: tuple[str, ...]) -> tuple[Any, Array]:
    """Splits documents at these tokens. Returns the pieces, and the index of each one's document."""
    if not tokens:
        return documents, np.arange(len(documents))
    holds = holds_any(documents, tokens)
    if not holds.true_count:
        return documents, np.arange(len(documents))
    splitter = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))
    pieces = [splitter.split(text) for text in documents.filter(holds).to_pylist()]
    is_split = holds.to_numpy(zero_copy_only=False)
    origins = np.r_[np.flatnonzero(~is_split), np.repeat(np.flatnonzero(is_split), list(map(len, pieces)))]
    parts = [documents.filter(pc.invert(holds)), pa.array(list(chain.from_iterable(pieces)), documents.type)]
    order = np.argsort(origins, kind="stable")
    return pa.concat_arrays(parts).take(order), origins[order]


class _Splitter:
    """Gives a text's pre-tokens by the library."""

    def __init__(self, pipeline: TextPipeline) -> None:
        if pipeline.can_be_chunked:
            pipeline = pipeline.for_chunks
        engine = engine_of(normalizer=pipeline.normalizer, pre_tokenizer=pipeline.pre_tokenizer)
        self._normalizer = engine.normalizer
        self._pre_tokenizer = engine.pre_tokenizer
        # SentencePiece models converted without a split still learned no token across a word's start.
        self._splits_at_marker = not pipeline.splits
        self.spell = bytes_of if is_byte_level(pipeline.pre_tokenizer) else str.encode

    def __call__(self, text: str) -> list[str]:
        if self._normalizer:
            text = self._normalizer.normalize_str(text)
        pieces = [text]
        if self._pre_tokenizer:
            pieces = [piece for piece, _ in self._pre_tokenizer.pre_tokenize_str(text)]
        if self._splits_at_marker:
            return [word for piece in pieces for word in re.findall("[▁ ]*[^▁ ]+|[▁ ]+", piece)]
        return pieces


def _punctuation_bounds(data: Array, offsets: Array) -> Array:
    """Cuts chunks at punctuation, so that the library sees far fewer distinct ones. A combining mark is not cut off."""
    is_cut = np.isin(data, list(f"{string.punctuation} \t\n\r".encode()))
    is_cut[1:] |= is_cut[:-1] & (data[1:] > 0x20) & (data[1:] < 0x7F)
    is_cut[offsets[:-1]] = True
    return np.append(np.flatnonzero(is_cut), len(data))


def _cut_at_punctuation(chunks: Counts) -> Counts:
    data, offsets = string_buffers(chunks.words)
    bounds = _punctuation_bounds(data, offsets)
    words = strings_in(data, bounds, BINARY)
    table = CountTable()
    # Each part counts as often as the chunk that it was cut from.
    table.add(Counts(words, chunks.counts[np.searchsorted(offsets, bounds[:-1], "right") - 1], 0, chunks.tokens_cut))
    return table.finish()


class WordCounter:
    """Counts how often each pre-token occurs. Each thread needs a counter of its own."""

    def __init__(self, pipeline: TextPipeline) -> None:
        self._pipeline = pipeline
        self._table = CountTable()
        self._scanner = counting_scanner(pipeline)
        self._split = _Splitter(pipeline)
        self._words: Counter[str] = Counter()

    def add(self, documents: Any, owners: Array | None = None) -> None:
        """Count an Arrow string array without nulls. Whose they are makes no difference here."""
        pieces, _ = without_tokens(documents, self._pipeline.cut)
        self._table.tokens_cut += len(pieces) - len(documents)
        if self._scanner is None:
            self._by_library((text, 1) for text in pieces.to_pylist())
        else:
            self._table.scan(prepared(pieces, self._pipeline), self._scanner)

    def _by_library(self, texts: Iterable[tuple[str, int]]) -> None:
        words = self._words
        for text, count in texts:
            for piece in self._split(text):
                words[piece] += count

    def finish(self) -> Counts:
        scanned = self._table.finish()
        if self._scanner not in (None, ascii_windows.CHUNKS):
            return replace(scanned, words=_marked(scanned.words, self._scanner))
        if self._pipeline.isolates_punctuation:
            scanned = _cut_at_punctuation(scanned)
        self._by_library(zip(scanned.strings(), scanned.counts.tolist(), strict=True))
        counted = {self._split.spell(word): count for word, count in self._words.items() if word}
        return Counts.of(counted, scanned.tokens_cut)


class _WordNumbers:
    """Gives each distinct pre-token a number, by the same three routes."""

    def __init__(self, pipeline: TextPipeline) -> None:
        self._pipeline = pipeline
        self._table = WordTable()
        self._scanner = counting_scanner(pipeline)
        self._split = _Splitter(pipeline)
        self._numbers: dict[str, int] = {}  # of the library's words
        self._chunks = Pool()
        # These two are for the parts of chunks that were cut at punctuation.
        self._part_table = WordTable()
        self._parts = Pool()

    def _by_library(self, texts: Any) -> RaggedArray:
        numbers = self._numbers
        lists = []
        for words in map(self._split, texts.to_pylist()):
            lists.append([numbers.setdefault(word, len(numbers)) for word in words if word])
        return RaggedArray.of(lists)

    def _of_chunks(self, chunks: Any) -> RaggedArray:
        if not self._pipeline.isolates_punctuation:
            return self._by_library(chunks)
        data, offsets = padded(chunks)
        bounds = _punctuation_bounds(data[: offsets[-1]], offsets)
        parts, new = self._part_table.number_words(data, bounds)
        self._parts.extend(self._by_library(new.view(TEXT)))
        return self._parts.expand(RaggedArray(parts, np.searchsorted(bounds, offsets)))

    def of(self, texts: Any) -> RaggedArray:
        """Each text's pre-tokens, as their numbers."""
        if self._scanner is None:
            return self._by_library(texts)
        numbers, new = self._table.number(prepared(texts, self._pipeline), self._scanner)
        if self._scanner != ascii_windows.CHUNKS:
            return numbers
        self._chunks.extend(self._of_chunks(new))
        return self._chunks.expand(numbers)

    def words(self) -> Any:
        """The distinct pre-tokens, in the order of their numbers."""
        if self._scanner not in (None, ascii_windows.CHUNKS):
            return _marked(self._table.words(), self._scanner)
        return pa.array(map(self._split.spell, self._numbers), BINARY)


class SpreadCounter:
    """Counts pre-tokens with their documents and owners, and passes over encoded data."""

    def __init__(self, pipeline: TextPipeline, most_owners: int) -> None:
        self._pipeline = pipeline
        self._numbers = _WordNumbers(pipeline)
        self._tally = SpreadTally(most_owners)
        self._tokens_cut = 0
        self._passed_over: set[str] = set()  # the characters of that data

    def add(self, documents: Any, owners: Array | None) -> None:
        """Counts an Arrow string array without nulls. `owners` has each document's owner."""
        assert owners is not None
        pieces, origins = without_tokens(documents, self._pipeline.cut)
        self._tokens_cut += len(pieces) - len(documents)
        remainder = without_encoded_data(pieces)
        self._tally.add(self._numbers.of(remainder.texts), owners, origins[remainder.origins])
        if not is_byte_level(self._pipeline.pre_tokenizer):
            self._passed_over.update(*remainder.removed.to_pylist())

    def finish(self) -> Counts:
        # A vocabulary of characters needs theirs too. They are doubled, as WordPiece tells a word's first from others.
        self._numbers.of(strings_of([f" {character * 2}" for character in sorted(self._passed_over)]))
        words = self._numbers.words()
        counts, spread = self._tally.finish(len(words))
        return Counts(words, counts, int(counts.sum()), self._tokens_cut, spread=spread)
