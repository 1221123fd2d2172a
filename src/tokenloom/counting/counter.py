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

from tokenloom.corpus.arrow_buffers import BINARY, column_of, string_buffers, strings_in
from tokenloom.counting.count_table import CountTable
from tokenloom.counting.counts import Counts
from tokenloom.counting.ragged import DocumentCounts, Pool, RaggedArray
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.kernels import ascii_windows
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import bytes_of, engine_of, is_byte_level

_SCANNERS = {pattern: getattr(ascii_windows, name.upper()) for name, pattern in patterns.SCANNED.items()}


def scanner_for(pipeline: TextPipeline) -> int | None:
    """The scanner that gives the pipeline's pre-tokens, else the one that gives chunks, if that is safe."""
    return _SCANNERS.get(pipeline.sole_pattern or "", ascii_windows.CHUNKS if pipeline.can_be_chunked else None)


def counting_scanner(pipeline: TextPipeline) -> int | None:
    """A pipeline that only marks spaces makes no words to encode, but is learned from as if it did."""
    return ascii_windows.SPACED if pipeline.marks_start else scanner_for(pipeline)


def _after_a_space(documents: Any, *, even_a_second: bool) -> Any:
    stays = pc.invert(pc.binary_length(documents).cast(pa.bool_()))
    stays = stays if even_a_second else pc.or_(stays, pc.starts_with(documents, " "))
    return pc.if_else(stays, documents, pc.binary_replace_slice(documents, 0, 0, " "))


def _marked(words: Any, scanner: int | None) -> Any:
    return pc.replace_substring(words, " ", "▁") if scanner == ascii_windows.SPACED else words


def prepared(documents: Any, pipeline: TextPipeline) -> Any:
    """The text as the pipeline's scanner must see it. Chunks are left alone, since the library sees each of them."""
    if start := pipeline.marks_start:
        unmarked = pc.replace_substring(documents, "▁", " ") if holds_any(documents, "▁").true_count else documents
        return _after_a_space(unmarked, even_a_second=start == "always")
    if pipeline.sole_pattern not in _SCANNERS:
        return documents
    if pipeline.composes and (is_wide := pc.invert(pc.string_is_ascii(documents))).true_count:
        # Python finds the few texts that change, and the library, whose Unicode may be older, changes them.
        texts = documents.filter(is_wide).to_pylist()
        if not all(is_normalized("NFC", text) for text in texts):
            composed = [text if is_normalized("NFC", text) else NFC().normalize_str(text) for text in texts]
            documents = pc.replace_with_mask(documents, is_wide, pa.array(composed, documents.type))
    return _after_a_space(documents, even_a_second=False) if pipeline.adds_space else documents


def holds_any(documents: Any, tokens: Iterable[str]) -> Any:
    """For each document, whether one of these strings stands in it."""
    pattern = "|".join(re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", token) for token in tokens)
    # One search of all the text is much faster than one for each short document, and nearly always finds nothing.
    data = string_buffers(documents)[0]
    if not pc.match_substring_regex(strings_in(data, np.array([0, len(data)])), pattern).true_count:
        return column_of(np.zeros(len(documents), bool))
    return pc.match_substring_regex(documents, pattern)


def without_tokens(documents: Any, tokens: tuple[str, ...]) -> tuple[Any, Array]:
    """Splits documents at these tokens. Returns the pieces, and the index of each one's document."""
    if not tokens or not (holds := holds_any(documents, tokens)).true_count:
        return documents, np.arange(len(documents))
    splitter = re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))))
    pieces = [splitter.split(text) for text in documents.filter(holds).to_pylist()]
    is_split = holds.to_numpy(zero_copy_only=False)
    owners = np.r_[np.flatnonzero(~is_split), np.repeat(np.flatnonzero(is_split), list(map(len, pieces)))]
    parts = [documents.filter(pc.invert(holds)), pa.array(list(chain.from_iterable(pieces)), documents.type)]
    order = np.argsort(owners, kind="stable")
    return pa.concat_arrays(parts).take(order), owners[order]


class _Splitter:
    """Gives a text's pre-tokens by the library."""

    def __init__(self, pipeline: TextPipeline) -> None:
        engine = engine_of(normalizer=pipeline.normalizer, pre_tokenizer=pipeline.pre_tokenizer)
        self._normalizer, self._pre_tokenizer = engine.normalizer, engine.pre_tokenizer
        # SentencePiece models converted without a split still learned no token across a word's start.
        self._splits_at_marker = not pipeline.splits
        self.spell = bytes_of if is_byte_level(pipeline.pre_tokenizer) else str.encode

    def __call__(self, text: str) -> list[str]:
        text = self._normalizer.normalize_str(text) if self._normalizer else text
        pieces = [piece for piece, _ in self._pre_tokenizer.pre_tokenize_str(text)] if self._pre_tokenizer else [text]
        if self._splits_at_marker:
            return [word for piece in pieces for word in re.findall("[▁ ]*[^▁ ]+|[▁ ]+", piece)]
        return pieces


def _cut_at_punctuation(chunks: Counts) -> Counts:
    """Cuts chunks at punctuation, so that the library sees far fewer distinct ones. A combining mark is not cut off."""
    data, offsets = string_buffers(chunks.words)
    is_cut = np.isin(data, list(f"{string.punctuation} \t\n\r".encode()))
    is_cut[1:] |= is_cut[:-1] & (data[1:] > 0x20) & (data[1:] < 0x7F)
    is_cut[offsets[:-1]] = True
    bounds = np.append(np.flatnonzero(is_cut), len(data))
    words = strings_in(data, bounds, BINARY)
    table = CountTable()
    table.add(Counts(words, chunks.counts[np.searchsorted(offsets, bounds[:-1], "right") - 1], 0, chunks.tokens_cut))
    return table.finish()


class WordCounter:
    """Counts how often each pre-token occurs. Each thread needs a counter of its own."""

    def __init__(self, pipeline: TextPipeline) -> None:
        self._pipeline, self._table = pipeline, CountTable()
        self._scanner, self._split = counting_scanner(pipeline), _Splitter(pipeline)
        self._words: Counter[str] = Counter()

    def add(self, documents: Any) -> None:
        """Count an Arrow string array without nulls."""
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


class DocumentCounter:
    """Counts in how many documents each pre-token stands, by the same three routes."""

    def __init__(self, pipeline: TextPipeline) -> None:
        self._pipeline, self._table, self._documents = pipeline, CountTable(), DocumentCounts()
        self._scanner, self._split = counting_scanner(pipeline), _Splitter(pipeline)
        self._scanned = [pa.array([], pa.large_binary())]  # the scanner's words, in the order of their numbers
        self._numbers: dict[str, int] = {}  # of the library's words
        self._chunks = Pool()

    def _by_library(self, texts: Any) -> RaggedArray:
        numbers = self._numbers
        return RaggedArray.of(
            [[numbers.setdefault(it, len(numbers)) for it in self._split(text) if it] for text in texts.to_pylist()]
        )

    def add(self, documents: Any) -> None:
        pieces, owners = without_tokens(documents, self._pipeline.cut)
        if self._scanner is None:
            words = self._by_library(pieces)
        else:
            words, new = self._table.number(prepared(pieces, self._pipeline), self._scanner)
            if self._scanner == ascii_windows.CHUNKS:
                self._chunks.extend(self._by_library(new))
                words = self._chunks.expand(words)
            else:
                self._scanned.append(_marked(new.cast(pa.large_binary()), self._scanner))
        self._documents.add(words, owners)

    def finish(self) -> Counts:
        spelled = pa.array([self._split.spell(word) for word in self._numbers], pa.large_binary())
        words = pa.concat_arrays([*self._scanned, spelled])
        return Counts(words, self._documents.counts(len(words)))
