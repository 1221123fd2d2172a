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
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.shards import string_buffers
from tokenloom.counting.pipeline import Pipeline
from tokenloom.counting.table import Counts, Table
from tokenloom.kernels import scanners
from tokenloom.tokenizer import patterns
from tokenloom.tokenizer.bundle import bytes_of, engine_of, is_byte_level, steps_of

_SCANNERS = {patterns.GPT2: scanners.GPT2, patterns.DEFAULT: scanners.DEFAULT}


def without_tokens(documents: Any, tokens: tuple[str, ...]) -> tuple[Any, int]:
    """Documents split where they hold one of these tokens, and how many were cut out."""
    if not tokens:
        return documents, 0
    longest_first = sorted(tokens, key=len, reverse=True)
    for_arrow = "|".join(re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", token) for token in longest_first)
    holds = pc.match_substring_regex(documents, for_arrow)
    if not holds.true_count:
        return documents, 0
    splitter = re.compile("|".join(map(re.escape, longest_first)))
    pieces = [piece for text in documents.filter(holds).to_pylist() for piece in splitter.split(text)]
    rest = documents.filter(pc.invert(holds))
    return pa.concat_arrays([rest, pa.array(pieces, rest.type)]), len(pieces) - holds.true_count


def _cut_at_punctuation(chunks: Counts) -> Counts:
    """Cuts chunks at punctuation, so that the library sees far fewer distinct ones. A combining mark is not cut off."""
    data, offsets = string_buffers(chunks.words)
    is_cut = np.isin(data, list(f"{string.punctuation} \t\n\r".encode()))
    is_cut[1:] |= is_cut[:-1] & (data[1:] > 0x20) & (data[1:] < 0x7F)
    is_cut[offsets[:-1]] = True
    bounds = np.append(np.flatnonzero(is_cut), len(data))
    words = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    table = Table()
    table.add(Counts(words, chunks.counts[np.searchsorted(offsets, bounds[:-1], "right") - 1], 0, chunks.tokens_cut))
    return table.finish()


class WordCounter:
    """Counts pre-tokens. Each thread needs a counter of its own."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._table = pipeline, Table()
        self._scanner = _SCANNERS.get(pipeline.sole_pattern or "", scanners.CHUNKS if pipeline.can_be_chunked else None)
        self._words: Counter[str] = Counter()
        engine = engine_of(normalizer=pipeline.normalizer, pre_tokenizer=pipeline.pre_tokenizer)
        self._normalizer, self._pre_tokenizer = engine.normalizer, engine.pre_tokenizer
        # SentencePiece models converted without a split still learned no token across a word's start.
        steps = steps_of(pipeline.pre_tokenizer)
        self._splits_at_marker = all(step["type"] == "Metaspace" and not step.get("split", True) for step in steps)

    def add(self, documents: Any) -> None:
        """Count an Arrow string array without nulls."""
        documents, cut = without_tokens(documents, self._pipeline.cut)
        self._table.tokens_cut += cut
        if self._scanner is None:
            self._by_library((text, 1) for text in documents.to_pylist())
        else:
            self._table.scan(documents, self._scanner)

    def _by_library(self, texts: Iterable[tuple[str, int]]) -> None:
        words, normalizer, pre_tokenizer = self._words, self._normalizer, self._pre_tokenizer
        for text, count in texts:
            text = normalizer.normalize_str(text) if normalizer else text
            pieces = [piece for piece, _ in pre_tokenizer.pre_tokenize_str(text)] if pre_tokenizer else [text]
            if self._splits_at_marker:
                pieces = [word for piece in pieces for word in re.findall("[▁ ]*[^▁ ]+|[▁ ]+", piece)]
            for piece in pieces:
                words[piece] += count

    def absorb(self, other: "WordCounter") -> None:
        self._table.add(other._table.finish())
        self._words.update(other._words)

    def finish(self) -> Counts:
        scanned = self._table.finish()
        if self._scanner not in (None, scanners.CHUNKS):
            return scanned
        if self._pipeline.isolates_punctuation:
            scanned = _cut_at_punctuation(scanned)
        self._by_library(zip(scanned.strings(), scanned.counts.tolist(), strict=True))
        spell = bytes_of if is_byte_level(self._pipeline.pre_tokenizer) else str.encode
        return Counts.of({spell(word): count for word, count in self._words.items() if word}, scanned.tokens_cut)
