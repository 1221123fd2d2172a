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
        self._words = list(map(token_of, counts.words.to_pylist())) if job.blueprint.is_byte_level else counts.strings()
        self._counts = counts.counts
        too_rare = np.sort(self._counts)[:-_FAMILIAR_WORDS].max(initial=0)
        common = compress(self._words, self._counts > too_rare)
        self._runs = {word[at : at + size] for word in common for size in (2, 3) for at in range(len(word))}

    def uses(self, model: Json) -> Counter[str]:
        segmenter = engine_of(model=model).model
        ids = segment(segmenter, self._words)
        totals = np.zeros(ids.values.max(initial=0) + 1, np.int64)
        np.add.at(totals, ids.values, np.repeat(self._counts, np.diff(ids.offsets)))
        return Counter({segmenter.id_to_token(at): int(totals[at]) for at in np.flatnonzero(totals).tolist()})

    def is_familiar(self, text: str) -> bool:
        """Whether the corpus has each run of three characters in it, as it has for most words of its own language."""
        return all(text[at : at + 3] in self._runs for at in range(max(len(text) - 2, 1)))


def _only(model: Json, kept: set[str]) -> Json:
    """The model with only these tokens, numbered again."""
    if model["type"] == "Unigram":
        vocab = [entry for entry in model["vocab"] if entry[0] in kept]
        unk = None if model["unk_id"] is None else vocab.index(model["vocab"][model["unk_id"]])
        return {**model, "vocab": vocab, "unk_id": unk}
    tokens = sorted(kept, key=model["vocab"].__getitem__)
    smaller = {**model, "vocab": {token: at for at, token in enumerate(tokens)}}
    if "merges" in model:
        smaller["merges"] = [pair for pair in model["merges"] if kept.issuperset((*pair, "".join(pair)))]
    return smaller


def _parts(model: Json, tokens: set[str]) -> dict[str, list[str]]:
    """What each token falls into without its last merge: "abc" gives ["ab", "c"] if "ab" is merged before "bc"."""
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model["merges"])}
    found = {}
    for token in tokens:
        parts = list(token)
        while len(parts) > 2:
            rank, at = min((ranks.get(pair, math.inf), at) for at, pair in enumerate(pairwise(parts)))
            if rank == math.inf:
                break
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        found[token] = parts
    return found


def _leaves_first(
    model: Json, corpus: _CorpusWords, loose: set[str], fixed: set[str], wanted: int, merit: Callable[[str], object]
) -> set[str]:
    """Removes only tokens that no other is built from, so the rest stay reachable. Their uses pass to their parts."""
    uses, parts = corpus.uses(model), _parts(model, loose | (fixed & {"".join(pair) for pair in model["merges"]}))
    built_on: dict[str, int] = defaultdict(int)
    for token, pieces in parts.items():
        for piece in set(pieces) - {token}:
            built_on[piece] += 1

    def entry(token: str) -> tuple[int, object, str]:
        return uses[token] * (len(parts[token]) - 1), merit(token), token

    kept, leaves = set(loose), sorted(entry(token) for token in loose if not built_on[token])
    while len(kept) > wanted and leaves:
        kept.remove(token := heapq.heappop(leaves)[-1])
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
    """A removed token's text goes to others, so use is counted again after each round."""
    kept = set(loose)
    while len(kept) > wanted:
        uses = corpus.uses(_only(model, kept | fixed))
        used = sum(token in uses for token in kept)
        ranked = sorted(kept, key=lambda token: (uses[token], merit(token)), reverse=True)
        kept = set(ranked[: max(wanted, int(used * (1 - _SHARE_A_ROUND)))])
    return kept


def _fixed(job: TrainingJob, base: Bundle, tokens: list[str], prefix: str) -> set[str]:
    """Special, added and protected tokens, bytes, the alphabet, and the scripts that are kept whole."""
    model = base.document["model"]
    named = {*job.last_tokens(()), *inserted_by(base.document["post_processor"])}
    named.update(scripts.tokens_of(base, job.recipe.keep_scripts))
    named.update(BYTE_PIECES if model.get("byte_fallback") else ())
    if base.unk_id is not None:
        named.add(base.engine.id_to_token(base.unk_id))
    return {token for token in tokens if token in named or len(token.removeprefix(prefix)) <= 1}


def _with_entries(model: Json, entries: list[str]) -> Json:
    """With the protected terms whole."""
    if model["type"] != "Unigram":
        tokens = dict.fromkeys([*model["vocab"], *entries])
        return {**model, "vocab": {token: at for at, token in enumerate(tokens)}, "ignore_merges": True}
    scores = dict(model["vocab"])
    lowest = min(score for score in scores.values() if score > -500)
    scores |= {entry: lowest for entry in entries if entry not in scores}
    unigram.make_reachable(scores, (), entries)
    return {**model, "vocab": [list(entry) for entry in scores.items()]}


def train(job: TrainingJob) -> tuple[Json, int]:
    base, size = job.base, int(job.recipe.vocab_size)
    assert base is not None
    model, corpus = base.document["model"], _CorpusWords(job)
    prefix = model.get("continuing_subword_prefix") or ""
    scores = dict(model["vocab"]) if base.kind == "Unigram" else {token: -at for token, at in model["vocab"].items()}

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
    return _with_entries(pruned, job.protected.entries) if job.protected.entries else pruned, size
