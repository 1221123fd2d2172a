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
        self.ids, self._size = dict(base.vocab), base.size

    def append(self, token: str, score: float | None = None) -> None:
        if token not in self.ids:
            self.ids[token], self._size = self._size, self._size + 1
            self.scores[token] = self.lowest if score is None else score

    @property
    def tokens(self) -> list[str]:
        by_id = {at: token for token, at in self.ids.items()}
        return [by_id.get(at, "") for at in range(self._size)]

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
        for found in _missing_in(model, words.spelled(block, is_byte_level=is_byte_level)):
            missing.update(found)
    frequent = [(character, count) for character, count in missing.items() if count >= max(least, 1)]
    return sorted(frequent, key=lambda pair: (-pair[1], pair[0]))


def _kind(token: str) -> int:
    """A sum of _WORD and _PUNCTUATION. The marker alone is neither, and joins both."""
    classes = class_table()
    are_in_words = {classes[ord(each)] not in (OTHER, SPACE) or each in _JOINERS for each in token.replace("▁", "")}
    return _WORD * (True in are_in_words) + _PUNCTUATION * (False in are_in_words)


def _cut_where_no_merge_may_be(sequences: Words, base: Bundle, model: _Model) -> Words:
    """Added tokens, bytes and UNK stand alone.

    Metaspace splits only at spaces, so "therapy," and "therapy." would each take a row. So these are kept apart too.
    """
    kinds = np.zeros(len(sequences.alphabet), np.uint8)
    if _marks_spaces(base):
        kinds[:] = list(map(_kind, sequences.alphabet))
    opaque = [*base.added, *(model.ids[piece] for piece in BYTE_PIECES if piece in model.ids)]
    if base.unk_id is not None:
        opaque.append(base.unk_id)
    kinds[opaque] = _WORD + _PUNCTUATION
    of_symbols = kinds[sequences.symbols]
    return words.cut(sequences, of_symbols[:-1] | of_symbols[1:] == _WORD + _PUNCTUATION)


def _marks_spaces(base: Bundle) -> bool:
    steps = [*steps_of(base.document["normalizer"]), *steps_of(base.document["pre_tokenizer"])]
    return not base.is_byte_level and any(it["type"] == "Metaspace" or it.get("content") == "▁" for it in steps)


def _learn(job: TrainingJob, base: Bundle, model: _Model, wanted: int) -> None:
    found = superword.lines_of(job) if job.blueprint.algorithm == "superword" else job.counts
    is_byte_level, total = job.blueprint.is_byte_level, max(int(found.counts.sum()), 1)
    characters = _missing_characters(model, found, is_byte_level, job.recipe.min_frequency)[: (wanted + 1) // 2]
    for character, count in characters:
        model.append(character, math.log(count / total))

    ids, tokens = segmented(model.json(), found, is_byte_level=is_byte_level), model.tokens
    sequences = Words(
        ids.values, ids.offsets, found.counts, tokens, model.prefix, found.owners, is_byte_level, job.steering
    )
    sequences = _cut_where_no_merge_may_be(sequences, base, model)
    del ids
    # A new special token must not be learned from plain text.
    for merge in job.merge(sequences, wanted - len(characters), tokens + job.blueprint.specials):
        model.append(merge.token, math.log(merge.count / total))
        model.merges.append(merge)


def train(job: TrainingJob) -> tuple[Json, int]:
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
