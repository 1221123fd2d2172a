"""Appends tokens to a base, and keeps all its ids.

New merges go on from the base's own segmentation. Those of a tokenizer trained apart would often
never apply.
"""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tokenloom.counting.character_classes import class_table
from tokenloom.counting.counts import Counts
from tokenloom.kernels.scanners import OTHER, SPACE
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle, Json, steps_of
from tokenloom.training import superword, unigram, words
from tokenloom.training.job import TrainingJob
from tokenloom.training.merges import Merge
from tokenloom.training.segmentation import segmented
from tokenloom.training.words import Words

DEFAULT_NEW_TOKENS = 2000
_WORD, _PUNCTUATION = 1, 2
_JOINERS = "\u200c\u200d"  # these stand inside Persian and Indic words


class _Model:
    """The base's model, as it grows."""

    def __init__(self, base: Bundle) -> None:
        self._original = base.document["model"]
        self.is_unigram = base.kind == "Unigram"
        self.prefix: str = self._original.get("continuing_subword_prefix") or ""
        self.scores: dict[str, float] = dict(self._original["vocab"]) if self.is_unigram else {}
        self.lowest = min((score for score in self.scores.values() if score > -500), default=0.0)
        self.merges: list[Merge] = []
        # Added tokens are copied in at their ids; loading would otherwise renumber them.
        self.ids = dict(base.vocab)
        self._size = base.size

    def append(self, token: str, score: float | None = None) -> None:
        if token not in self.ids:
            self.ids[token] = self._size
            self._size += 1
            self.scores[token] = self.lowest if score is None else score

    @property
    def tokens(self) -> list[str]:
        by_id = {token_id: token for token, token_id in self.ids.items()}
        return [by_id.get(token_id, "") for token_id in range(self._size)]

    def json(self) -> Json:
        if self.is_unigram:
            old = self._original["vocab"]
            new = [[token, self.scores.get(token, self.lowest)] for token in self.tokens[len(old) :]]
            return {**self._original, "vocab": old + new}
        model = {**self._original, "vocab": self.ids}
        if "merges" in model:
            model["merges"] = model["merges"] + [[merge.left, merge.right] for merge in self.merges]
        return model


def _missing_in(model: _Model, characters: Words) -> Iterator[dict[str, int]]:
    """Counts the characters that the model has no token for: first without its prefix, then with it."""
    for prefix in dict.fromkeys(["", model.prefix]):
        are_unknown = np.array([prefix + character not in model.ids for character in characters.alphabet], bool)
        places = np.flatnonzero(are_unknown[characters.symbols])
        rows = np.searchsorted(characters.offsets, places, "right") - 1
        if model.prefix:  # it marks all characters but a word's first
            is_meant = (characters.offsets[rows] == places) != bool(prefix)
            places, rows = places[is_meant], rows[is_meant]
        totals = np.zeros(len(are_unknown), np.int64)
        np.add.at(totals, characters.symbols[places], characters.counts[rows])
        yield {prefix + characters.alphabet[symbol]: int(totals[symbol]) for symbol in np.flatnonzero(totals).tolist()}


def _missing_characters(model: _Model, counts: Counts, is_byte_level: bool, least: int) -> list[tuple[str, int]]:
    """The characters that the base loses or spells in bytes, the most frequent first."""
    missing: Counter[str] = Counter()
    for block in counts.blocks():
        for in_block in _missing_in(model, words.spelled(block, is_byte_level=is_byte_level)):
            missing.update(in_block)
    frequent = [(character, count) for character, count in missing.items() if count >= max(least, 1)]
    return sorted(frequent, key=lambda pair: (-pair[1], pair[0]))


def _kind(token: str) -> int:
    """What a token holds, as a sum of _WORD and _PUNCTUATION. The marker alone is neither, and joins both."""
    classes = class_table()
    kind = 0
    for character in token.replace("▁", ""):
        if classes[ord(character)] not in (OTHER, SPACE) or character in _JOINERS:
            kind |= _WORD
        else:
            kind |= _PUNCTUATION
    return kind


def _cut_where_no_merge_may_be(sequences: Words, base: Bundle, model: _Model) -> Words:
    """Cuts the words so that added tokens, bytes and UNK stand alone.

    Metaspace splits only at spaces, so "therapy," and "therapy." would each take a row. So under it, words and
    punctuation are kept apart too.
    """
    kinds = np.zeros(len(sequences.alphabet), np.uint8)
    if _marks_spaces(base):
        kinds[:] = list(map(_kind, sequences.alphabet))
    opaque = [*base.added, *(model.ids[piece] for piece in BYTE_PIECES if piece in model.ids)]
    if base.unk_id is not None:
        opaque.append(base.unk_id)
    kinds[opaque] = _WORD + _PUNCTUATION
    of_symbols = kinds[sequences.symbols]
    return words.cut(sequences, (of_symbols[:-1] | of_symbols[1:]) == _WORD + _PUNCTUATION)


def _marks_spaces(base: Bundle) -> bool:
    steps = [*steps_of(base.document["normalizer"]), *steps_of(base.document["pre_tokenizer"])]
    if base.is_byte_level:
        return False
    return any(step["type"] == "Metaspace" or step.get("content") == "▁" for step in steps)


def _learn(job: TrainingJob, base: Bundle, model: _Model, wanted: int) -> None:
    """Appends up to `wanted` tokens to the model: first the characters that it lacks, then merges."""
    counts = superword.lines_of(job) if job.blueprint.algorithm == "superword" else job.counts
    is_byte_level = job.blueprint.is_byte_level
    total = max(int(counts.counts.sum()), 1)
    most_characters = (wanted + 1) // 2
    characters = _missing_characters(model, counts, is_byte_level, job.recipe.min_frequency)[:most_characters]
    for character, count in characters:
        model.append(character, math.log(count / total))

    ids = segmented(model.json(), counts, is_byte_level=is_byte_level)
    tokens = model.tokens
    sequences = Words(
        symbols=ids.values,
        offsets=ids.offsets,
        counts=counts.counts,
        alphabet=tokens,
        prefix=model.prefix,
        owners=counts.owners,
        is_byte_level=is_byte_level,
        steering=job.steering,
    )
    sequences = _cut_where_no_merge_may_be(sequences, base, model)
    del ids
    # A new special token must not be learned from plain text.
    for merge in job.merge(sequences, wanted - len(characters), tokens + job.blueprint.specials):
        model.append(merge.token, math.log(merge.count / total))
        model.merges.append(merge)


def train(job: TrainingJob) -> tuple[Json, int]:
    """Extends the base's model. Returns it with the size that it aimed for."""
    base = job.blueprint.base
    assert base is not None
    model = _Model(base)
    wanted = DEFAULT_NEW_TOKENS if job.recipe.new_tokens is None else job.recipe.new_tokens
    size = base.size + wanted + len(job.last_tokens(base.vocab))
    if wanted:
        _learn(job, base, model, wanted)
    entries = [entry for entry in job.protected.entries if entry not in base.vocab]
    for entry in entries:
        model.append(entry)
    if model.is_unigram:
        unigram.make_reachable(model.scores, model.tokens[base.size :], entries)
    grown = model.json()
    if base.kind == "BPE" and job.protected.entries:
        grown["ignore_merges"] = True
    return grown, size
