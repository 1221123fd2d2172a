"""Shrinks a base to the tokens that the corpus uses most. The kept ones stay in their order, and in the pipeline."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import compress, pairwise

import numpy as np

from tokenloom.encoding.encoder import segment
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle, Json, engine_of, token_of
from tokenloom.training import scripts, unigram
from tokenloom.training.blueprint import inserted_by
from tokenloom.training.job import TrainingJob
from tokenloom.training.prepared_recipe import check_size

_SHARE_A_ROUND = 0.2  # of the tokens in use that go before the corpus is segmented again
_FAMILIAR_WORDS = 200_000


class _CorpusWords:
    """The distinct words, spelled as the base's model sees them."""

    def __init__(self, job: TrainingJob) -> None:
        counts = job.counts
        if job.blueprint.is_byte_level:
            self._words = list(map(token_of, counts.words.to_pylist()))
        else:
            self._words = counts.strings()
        self._counts = counts.counts
        too_rare = np.sort(self._counts)[:-_FAMILIAR_WORDS].max(initial=0)
        common = compress(self._words, self._counts > too_rare)
        self._runs = {word[start : start + size] for word in common for size in (2, 3) for start in range(len(word))}

    def uses(self, model: Json) -> Counter[str]:
        """How often the model uses each token on the corpus."""
        segmenter = engine_of(model=model).model
        ids = segment(segmenter, self._words)
        totals = np.zeros(ids.values.max(initial=0) + 1, np.int64)
        np.add.at(totals, ids.values, np.repeat(self._counts, np.diff(ids.offsets)))
        used_ids = np.flatnonzero(totals).tolist()
        return Counter({segmenter.id_to_token(token_id): int(totals[token_id]) for token_id in used_ids})

    def is_familiar(self, text: str) -> bool:
        """Whether the corpus has each run of three characters in it, as it has for most words of its own language."""
        return all(text[start : start + 3] in self._runs for start in range(max(len(text) - 2, 1)))


def _only(model: Json, kept: set[str]) -> Json:
    """The model with only these tokens, numbered again."""
    if model["type"] == "Unigram":
        vocab = [entry for entry in model["vocab"] if entry[0] in kept]
        unk = None if model["unk_id"] is None else vocab.index(model["vocab"][model["unk_id"]])
        return {**model, "vocab": vocab, "unk_id": unk}
    tokens = sorted(kept, key=model["vocab"].__getitem__)
    smaller = {**model, "vocab": {token: token_id for token_id, token in enumerate(tokens)}}
    if "merges" in model:
        smaller["merges"] = [pair for pair in model["merges"] if kept.issuperset((*pair, "".join(pair)))]
    return smaller


def _parts(model: Json, tokens: set[str]) -> dict[str, list[str]]:
    """What each token falls into without its last merge: "abc" gives ["ab", "c"] if "ab" is merged before "bc"."""
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    parts_by_token = {}
    for token in tokens:
        parts = list(token)
        while len(parts) > 2:
            rank, place = min((ranks.get(pair, math.inf), index) for index, pair in enumerate(pairwise(parts)))
            if rank == math.inf:
                break
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        parts_by_token[token] = parts
    return parts_by_token


def _leaves_first(
    model: Json, corpus: _CorpusWords, loose: set[str], fixed: set[str], wanted: int, merit: Callable[[str], object]
) -> set[str]:
    """Chooses which of a BPE's `loose` tokens stay.

    It removes only tokens that no other is built from, so the rest stay reachable. Their uses pass to their parts.
    """
    uses = corpus.uses(model)
    fixed_merged = fixed & {"".join(pair) for pair in model["merges"]}
    parts = _parts(model, loose | fixed_merged)
    built_on: dict[str, int] = defaultdict(int)
    for token, pieces in parts.items():
        for piece in set(pieces) - {token}:
            built_on[piece] += 1

    def entry(token: str) -> tuple[int, object, str]:
        cost_of_removal = uses[token] * (len(parts[token]) - 1)  # in tokens that the corpus would grow by
        return cost_of_removal, merit(token), token

    kept = set(loose)
    leaves = sorted(entry(token) for token in loose if not built_on[token])  # a sorted list is a heap
    while len(kept) > wanted and leaves:
        _, _, token = heapq.heappop(leaves)
        kept.remove(token)
        for piece in parts[token]:
            uses[piece] += uses[token]
        for piece in set(parts[token]) & kept:
            built_on[piece] -= 1
            if not built_on[piece]:
                heapq.heappush(leaves, entry(piece))
    return kept


def _in_rounds(
    model: Json, corpus: _CorpusWords, loose: set[str], fixed: set[str], wanted: int, merit: Callable[[str], object]
) -> set[str]:
    """Chooses which of a WordPiece's or Unigram's `loose` tokens stay.

    A removed token's text goes to others, so use is counted again after each round.
    """
    kept = set(loose)
    while len(kept) > wanted:
        uses = corpus.uses(_only(model, kept | fixed))
        used = sum(token in uses for token in kept)
        ranked = sorted(kept, key=lambda token: (uses[token], merit(token)), reverse=True)
        kept = set(ranked[: max(wanted, int(used * (1 - _SHARE_A_ROUND)))])
    return kept


def _fixed(job: TrainingJob, base: Bundle, tokens: list[str], prefix: str) -> set[str]:
    """The tokens that must stay: special, added and protected ones, bytes, the alphabet, and the kept scripts."""
    model = base.document["model"]
    named = {*job.last_tokens(()), *inserted_by(base.document["post_processor"])}
    named.update(scripts.tokens_of(base, job.recipe.keep_scripts))
    if model.get("byte_fallback"):
        named.update(BYTE_PIECES)
    if base.unk_id is not None:
        named.add(base.engine.id_to_token(base.unk_id))
    return {token for token in tokens if token in named or len(token.removeprefix(prefix)) <= 1}


def _with_entries(model: Json, entries: list[str]) -> Json:
    """The model with entries that keep the protected terms whole."""
    if model["type"] != "Unigram":
        tokens = dict.fromkeys([*model["vocab"], *entries])
        return {**model, "vocab": {token: token_id for token_id, token in enumerate(tokens)}, "ignore_merges": True}
    scores = dict(model["vocab"])
    lowest = min(score for score in scores.values() if score > -500)
    scores |= {entry: lowest for entry in entries if entry not in scores}
    unigram.make_reachable(scores, (), entries)
    return {**model, "vocab": [list(entry) for entry in scores.items()]}


def train(job: TrainingJob) -> tuple[Json, int]:
    """Prunes the base's model. Returns it with the size that it aimed for."""
    base = job.base
    size = int(job.recipe.vocab_size)
    assert base is not None
    model = base.document["model"]
    corpus = _CorpusWords(job)
    prefix = model.get("continuing_subword_prefix") or ""
    if base.kind == "Unigram":
        scores = dict(model["vocab"])
    else:
        scores = {token: -token_id for token, token_id in model["vocab"].items()}

    def merit(token: str) -> tuple[bool, float, int]:
        """Settles ties, above all among unused tokens: the corpus's own language first, then the base's own order."""
        return corpus.is_familiar(token.removeprefix(prefix)), scores[token], -base.vocab[token]

    fixed = _fixed(job, base, list(scores), prefix)
    least = len(fixed) + len(job.last_tokens(fixed))
    if base.kind != "BPE":  # a BPE needs more: the tokens that the fixed ones are built from
        check_size(size, least, job.recipe.keep_scripts)
    choose = _leaves_first if base.kind == "BPE" else _in_rounds
    kept = choose(model, corpus, set(scores) - fixed, fixed, size - least, merit)
    check_size(size, least + len(kept), job.recipe.keep_scripts)
    pruned = _only(model, kept | fixed)
    if job.protected.entries:
        pruned = _with_entries(pruned, job.protected.entries)
    return pruned, size
