"""How a model splits the distinct words. A kernel does it for plain BPE, and `tokenizers` for all else."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.arrow_buffers import BINARY, padded
from tokenloom.counting.counts import Counts, WordTable
from tokenloom.counting.ragged import Pool, RaggedArray
from tokenloom.encoding.encoder import is_plain_bpe, merge_table, segment
from tokenloom.kernels import encoder as kernel
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Json, bytes_of, engine_of, token_of
from tokenloom.training import words


def _by_library(model: Json, counts: Counts, is_byte_level: bool) -> RaggedArray:
    texts = list(map(token_of, counts.words.to_pylist())) if is_byte_level else counts.strings()
    return segment(engine_of(model=model).model, texts)


def _are_whole_tokens(model: Json, counts: Counts, is_byte_level: bool) -> Array:
    """For each word, whether it is in the model's vocabulary."""
    if is_byte_level:
        alphabet = set(BYTE_CHARACTERS)
        tokens = (bytes_of(token) for token in model["vocab"] if alphabet.issuperset(token))
    else:
        tokens = (token.encode() for token in model["vocab"])
    return np.array(pc.is_in(counts.words, pa.array(tokens, BINARY)))


def _by_merges(model: Json, counts: Counts, is_byte_level: bool) -> RaggedArray:
    """Splits the words in the kernel, as a model without `ignore_merges` would.

    The library takes long words, and those with unknown characters.
    """
    characters = words.spelled(counts, is_byte_level=is_byte_level)
    ids = np.array([model["vocab"].get(character, -1) for character in characters.alphabet], np.int32)
    spelled = RaggedArray(ids[characters.symbols], characters.offsets)
    is_special = (spelled.lengths > kernel.LONGEST) | (spelled.lengths == 0)
    is_special[np.searchsorted(spelled.offsets, np.flatnonzero(spelled.values < 0), "right") - 1] = True
    plain = spelled.take(np.flatnonzero(~is_special))
    kernel.merge_words(plain.values, plain.offsets, merge_table(model), np.empty(kernel.LONGEST, np.int64))
    plain = RaggedArray(plain.values[: plain.offsets[-1]], plain.offsets)
    if not is_special.any():
        return plain
    special = _by_library(model | {"ignore_merges": False}, counts.take(np.flatnonzero(is_special)), is_byte_level)
    # Sorting twice inverts the order, which puts each word back in its own row.
    return RaggedArray.joined([plain, special]).take(np.argsort(np.argsort(is_special, kind="stable")))


def _seams(model: Json, is_byte_level: bool) -> Array:
    """For each pair of bytes, whether they are two ASCII characters that no merge joins."""
    seams = np.zeros((256, 256), bool)
    is_known = np.array([is_byte_level or chr(byte) in model["vocab"] for byte in range(128)])
    seams[:128, :128] = is_known[:, None] | is_known  # two unknown ones may become one UNK
    spell = bytes_of if is_byte_level else str.encode
    for joint in {left[-1:] + right[:1] for left, right in model["merges"]}:
        pair = spell(joint)
        if len(pair) == 2:
            seams[pair[0], pair[1]] = False
    return seams.ravel()


def _pieces(counts: Counts, seams: Array) -> tuple[Any, list[RaggedArray]]:
    """Cuts the words at seams. Returns the distinct pieces, and for each block of words the numbers of theirs."""
    table = WordTable()
    blocks = []
    for block in counts.blocks():
        data, offsets = padded(block.words)
        text = data[: offsets[-1]]
        is_bound = np.zeros(len(text) + 1, bool)
        is_bound[1:-1] = seams.take(text[:-1].astype(np.uint16) << 8 | text[1:])
        is_bound[offsets] = True
        bounds = np.flatnonzero(is_bound)
        blocks.append(RaggedArray(table.number_words(data, bounds)[0], np.searchsorted(bounds, offsets)))
    return table.words(), blocks


def segmented(model: Json, counts: Counts, *, is_byte_level: bool) -> RaggedArray:
    """The ids of each word.

    A base that splits only at spaces has long words, but they are made of far fewer pieces, which are merged once each.
    """
    if not is_plain_bpe(model) or not len(counts.counts):
        return _by_library(model, counts, is_byte_level)
    pieces, blocks = _pieces(counts, _seams(model, is_byte_level))
    pool = Pool()
    pool.extend(_by_merges(model, Counts(pieces, np.ones(len(pieces), np.int64)), is_byte_level))
    ids = RaggedArray.joined(list(map(pool.expand, blocks)))
    if not model.get("ignore_merges"):
        return ids
    # With `ignore_merges`, a word that is in the vocabulary is one token. Such words get new rows, after the others.
    whole = np.flatnonzero(_are_whole_tokens(model, counts, is_byte_level))
    rows = np.arange(len(counts.counts))
    rows[whole] = len(rows) + np.arange(len(whole))
    return RaggedArray.joined([ids, _by_library(model, counts.take(whole), is_byte_level)]).take(rows)
