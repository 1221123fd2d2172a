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
_OWN_LENGTH, _MOST_OWN_TEXTS, _OWN_SHARE = 48, 64, 0.1


def _encoded(ids: IdMapping, texts: list[str]) -> list[list[int]]:
    """In new ids, without those that the old tokenizer cannot spell."""
    encoded = compat.ids(ids.new.engine, texts, add_special_tokens=False)
    return list(filter(None, ([token_id for token_id in each if ids.pieces[token_id]] for each in encoded)))


def _own_texts(network: LoadedModel, ids: IdMapping, first: int, budget: int) -> list[str]:
    """What the model writes after a random token: a sample of what it knew before."""
    count = min(max(round(budget * _OWN_SHARE / _OWN_LENGTH), 1), _MOST_OWN_TEXTS)
    seeds = random.Random(0).choices([was for was in ids.shared.values() if was not in ids.old.added], k=count)
    starts = network.batch([[first, seed] for seed in seeds])
    plain_sampling = {"do_sample": True, "num_beams": 1, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
    length = min(_OWN_LENGTH, network.window - 2)
    progress.begin("Sampling the original's own text")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        written = network.model.generate(**starts, **plain_sampling, max_new_tokens=length, pad_token_id=first)
    return list(ids.old.engine.decode_batch(written.tolist()))


def fill(network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable], texts: list[str], budget: int) -> int:
    """Sets each table's `fresh`. Returns how many tokens they were tuned on."""
    initialization.start(network, ids, tables)
    if not any(ids.pieces[token_id] for token_id in ids.fresh):
        return 0
    documents, first = _encoded(ids, texts), opener(ids.old)
    new_tokens = sum(token_id not in ids.shared for document in documents for token_id in document)
    budget = budget if new_tokens else 0
    if not network.is_causal or first is None:
        return tuning.distil(network, ids, tables, first, documents, budget) if budget else 0
    # Distillation reads only around new tokens. That pays where they are rare, not where the text is full of them.
    share = _MOST_DISTILLED * (1 - new_tokens / sum(map(len, documents))) ** 2 if budget else 0
    tuned = tuning.distil(network, ids, tables, first, documents, round(budget * share)) if share else 0
    watched = HeadStates(network, ids, first, documents)
    watched.calibrate(tables)
    if budget:
        own = HeadStates(network, ids, first, _encoded(ids, _own_texts(network, ids, first, budget)))
        tuned += tuning.tune(network, ids, tables, first, documents, (watched, own), budget - tuned)
    return tuned
