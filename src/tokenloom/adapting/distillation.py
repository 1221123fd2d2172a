"""Fits the new input rows by Token Distillation (Dobler et al., arXiv 2505.20133).

The model reads short snippets twice: in the old spelling, and with the new tokens. The new rows are moved until the
hidden states at and after them are the same both ways. Only the first half of the layers is run, which is twice as
fast, and gave better rows than all of them.
"""

import math
import random
from collections import defaultdict
from functools import partial

import torch

from tokenloom import progress
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.adapting.student import Student

_BEFORE, _AFTER = 4, 9  # tokens on either side of the new one
_SNIPPET = _BEFORE + 1 + _AFTER
_DEPTH = 0.5
_BATCH = 16
_RATE = 0.11  # of the typical size of a weight in the table


def _snippets(documents: list[list[int]], fresh: set[int], budget: int) -> list[list[int]]:
    """About `budget` tokens. A token's share follows the root of its count, so that rare ones get some too."""
    places = defaultdict(list)
    for document in documents:
        for place, at in enumerate(document):
            if at in fresh:
                places[at].append((document, place))
    if not places:
        return []
    chance = random.Random(0)
    for found in places.values():
        chance.shuffle(found)
    # Each token's turns are spread evenly over the run. One with few occurrences takes them again.
    wanted, total = max(budget // _SNIPPET, 1), sum(math.sqrt(len(found)) for found in places.values())
    turns = []
    for found in places.values():
        count = math.ceil(wanted * math.sqrt(len(found)) / total)
        turns += [((turn + chance.random()) / count, *found[turn % len(found)]) for turn in range(count)]
    turns.sort(key=lambda turn: turn[0])
    return [document[max(place - _BEFORE, 0) : place + _AFTER + 1] for _, document, place in turns[:wanted]]


def _loss(
    network: LoadedModel, ids: IdMapping, student: Student, rows: Tensor, first: list[int], snippets: list[list[int]]
) -> Tensor:
    respelled = list(map(ids.respelled, snippets))
    with torch.no_grad():
        taught = network.inner_states(network.batch([first + old for old, _ in respelled]), _DEPTH)[:, len(first) :]
        at_ends = [states[ends] for states, (_, ends) in zip(taught, respelled, strict=True)]
        targets = torch.nn.utils.rnn.pad_sequence(at_ends, batch_first=True)
    arguments = network.batch([first + student.numbers[snippet].tolist() for snippet in snippets])
    with student.reading(arguments["input_ids"], rows, sparse=True) as input_ids:
        states = network.inner_states(arguments | {"input_ids": input_ids}, _DEPTH)[:, len(first) :]
    counts = arguments["attention_mask"].bool()
    if network.is_causal:
        counts &= (arguments["input_ids"] >= network.rows).cumsum(dim=1) > 0
    return (states - targets)[counts[:, len(first) :]].square().mean()


def distil(
    network: LoadedModel,
    ids: IdMapping,
    tables: list[EmbeddingTable],
    first: int | None,
    documents: list[list[int]],
    budget: int,
) -> int:
    """Changes the input table's new rows. Returns how many tokens were read: none, if the documents hold no new one."""
    if not (snippets := _snippets(documents, set(ids.fresh), budget)):
        return 0
    table = next(table for table in tables if table.is_input)
    rows, batches = table.fresh.clone().requires_grad_(), range(0, len(snippets), _BATCH)
    loss_on = partial(_loss, network, ids, Student(network, ids, tables), rows, [] if first is None else [first])
    # Sparse, so that a row rests between its turns; plain Adam would carry it on.
    optimiser = torch.optim.SparseAdam([rows], lr=_RATE * table.typical_weight, eps=1e-12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, len(batches))
    progress.begin("Teaching the model to read the new tokens", len(snippets))
    with torch.enable_grad():
        for start in batches:
            optimiser.zero_grad()
            loss_on(batch := snippets[start : start + _BATCH]).backward()
            optimiser.step()
            schedule.step()
            progress.advance(len(batch))
    table.fresh = rows.detach()
    return sum(map(len, snippets))
