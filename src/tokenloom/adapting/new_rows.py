"""Makes the new tokens' rows: a start for each, and then as much tuning as was asked for."""

import random

import torch

from tokenloom import progress
from tokenloom.adapting import initialization, tuning
from tokenloom.adapting.comparison import opener
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.initialization import HeadStates
from tokenloom.adapting.model import LoadedModel
from tokenloom.tokenizer import compat

_MOST_DISTILLED = 0.6  # of a causal model's budget
# The texts that the model writes itself: the tokens in each, how many at most, and their share of the budget.
_OWN_LENGTH = 48
_MOST_OWN_TEXTS = 64
_OWN_SHARE = 0.1


def _encoded(ids: IdMapping, texts: list[str]) -> list[list[int]]:
    """The texts in new ids, without the tokens that the old tokenizer cannot spell."""
    documents = []
    for encoded in compat.ids(ids.new.engine, texts, add_special_tokens=False):
        spelled = [token_id for token_id in encoded if ids.pieces[token_id]]
        if spelled:
            documents.append(spelled)
    return documents


def _own_texts(network: LoadedModel, ids: IdMapping, first: int, budget: int) -> list[str]:
    """What the model writes after a random token: a sample of what it knew before."""
    count = min(max(round(budget * _OWN_SHARE / _OWN_LENGTH), 1), _MOST_OWN_TEXTS)
    plain_ids = [old_id for old_id in ids.shared.values() if old_id not in ids.old.added]
    seeds = random.Random(0).choices(plain_ids, k=count)
    starts = network.batch([[first, seed] for seed in seeds])
    plain_sampling = {"do_sample": True, "num_beams": 1, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
    length = min(_OWN_LENGTH, network.window - 2)
    progress.begin("Sampling the original's own text")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        written = network.model.generate(**starts, **plain_sampling, max_new_tokens=length, pad_token_id=first)
    return list(ids.old.engine.decode_batch(written.tolist()))


def fill(network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], texts: list[str], budget: int) -> int:
    """Makes each table's new rows, `fresh`, and tunes them on about `budget` tokens. Returns how many were read."""
    initialization.start(network, ids, tables)
    if not any(ids.pieces[token_id] for token_id in ids.fresh):
        return 0
    documents = _encoded(ids, texts)
    first = opener(ids.old)
    new_tokens = sum(token_id not in ids.shared for document in documents for token_id in document)
    if not new_tokens:
        budget = 0
    if not network.is_causal or first is None:
        return tuning.distil(network, ids, tables, first, documents, budget) if budget else 0

    tuned = 0
    if budget:
        # Distillation reads only around new tokens. That pays where they are rare, not where the text is full of them.
        share = _MOST_DISTILLED * (1 - new_tokens / sum(map(len, documents))) ** 2
        if share:
            tuned = tuning.distil(network, ids, tables, first, documents, round(budget * share))
    watched = HeadStates(network, ids, first, documents)
    watched.calibrate(tables)
    if budget:
        own_documents = _encoded(ids, _own_texts(network, ids, first, budget))
        own = HeadStates(network, ids, first, own_documents)
        tuned += tuning.tune(network, ids, tables, first, documents, (watched, own), budget - tuned)
    return tuned
