"""How a model splits the distinct words. A kernel does it for plain BPE, and `tokenizers` for all else."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.arrow_buffers import BINARY, column_of
from tokenloom.counting.bpe_encoder import is_plain_bpe, merge_table
from tokenloom.counting.counts import Counts
from tokenloom.counting.encoder import segment
from tokenloom.counting.ragged import RaggedArray
from tokenloom.kernels import encoder as kernel
from tokenloom.kernels.primitives import Array
from tokenloom.tokenizer.bundle import BYTE_CHARACTERS, Json, bytes_of, engine_of, token_of
from tokenloom.training.words import Words


def _by_library(model: Json, counts: Counts, is_byte_level: bool) -> RaggedArray:
    texts = list(map(token_of, counts.words.to_pylist())) if is_byte_level else counts.strings()
    return segment(engine_of(model=model).model, texts)


def _are_whole_tokens(model: Json, counts: Counts, is_byte_level: bool) -> Array:
    alphabet = set(BYTE_CHARACTERS)
    tokens = (
        map(bytes_of, filter(alphabet.issuperset, model["vocab"])) if is_byte_level else map(str.encode, model["vocab"])
    )
    return np.array(pc.is_in(counts.words, pa.array(tokens, BINARY)))


def segmented(model: Json, counts: Counts, characters: Words, *, is_byte_level: bool) -> RaggedArray:
    """The ids of each word. `characters` are the same words, as single characters or bytes."""
    if not is_plain_bpe(model) or not len(counts.counts):
        return _by_library(model, counts, is_byte_level)
    ids = np.array([model["vocab"].get(character, -1) for character in characters.alphabet], np.int32)
    spelled = RaggedArray(ids[characters.symbols], characters.offsets)
    is_special = (spelled.lengths > kernel.LONGEST) | (spelled.lengths == 0)
    is_special[np.searchsorted(spelled.offsets, np.flatnonzero(spelled.values < 0), "right") - 1] = True
    if model.get("ignore_merges"):
        is_special |= _are_whole_tokens(model, counts, is_byte_level)
    plain = RaggedArray.from_arrow(spelled.to_arrow().filter(column_of(~is_special)))
    kernel.merge_words(plain.values, plain.offsets, merge_table(model), np.empty(kernel.LONGEST, np.int64))
    special = _by_library(model, counts.take(np.flatnonzero(is_special)), is_byte_level)
    places = np.where(is_special, len(plain.lengths) + np.cumsum(is_special), np.cumsum(~is_special)) - 1
    return RaggedArray.from_arrow(pa.concat_arrays([plain.to_arrow(), special.to_arrow()]).take(column_of(places)))
