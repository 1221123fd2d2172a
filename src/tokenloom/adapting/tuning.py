"""Fits the new input rows by Token Distillation (Dobler et al., arXiv 2505.20133).

The model reads short snippets twice: in the old spelling, and with the new tokens. The new rows are moved until the
hidden states at and after them are the same both ways. Only the first half of the layers is run, which is twice as
fast, and gave better rows than all of them.
"""

import math
import random
from collections import defaultdict
from typing import Any

import torch

from tokenloom import progress
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor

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


class _Student:
    """Runs the original as if its embedding had the new rows."""

    def __init__(self, network: LoadedModel, ids: IdMapping, table: EmbeddingTable) -> None:
        self._network, self._ids, self._table = network, ids, table
        self._places = {at: place for place, at in enumerate(ids.fresh)}
        self.rows = table.fresh.clone().requires_grad_()
        model = network.model
        self._embedding = (model.get_encoder() if network.has_encoder else model).get_input_embeddings()
        # Some embeddings, such as Gemma's, scale what they look up.
        some = table.old.float().norm(dim=1).argmax()
        self._scale = float(self._embedding(some[None]).float().norm() / table.old[some].float().norm())

    def loss(self, snippets: list[list[int]], first: list[int]) -> Tensor:
        network, pieces, pad = self._network, self._ids.pieces, torch.nn.utils.rnn.pad_sequence
        respelled = list(map(self._ids.respelled, snippets))
        with torch.no_grad():
            taught = network.inner_states(network.batch([first + old for old, _ in respelled]), _DEPTH)[:, len(first) :]
            targets = pad([states[ends] for states, (_, ends) in zip(taught, respelled, strict=True)], batch_first=True)
        arguments = network.batch([first + [pieces[at][-1] for at in snippet] for snippet in snippets])
        places = [torch.tensor([-1] * len(first) + [self._places.get(at, -1) for at in it]) for it in snippets]
        slots = pad(places, batch_first=True, padding_value=-1).to(network.device)

        def substitute(_: Any, __: Any, looked_up: Tensor) -> Tensor:
            rows = torch.nn.functional.embedding(slots[slots >= 0], self.rows, sparse=True)
            return looked_up.index_put((slots >= 0,), (rows * self._scale).to(looked_up.dtype))

        with self._embedding.register_forward_hook(substitute):
            states = network.inner_states(arguments, _DEPTH)[:, len(first) :]
        counts = arguments["attention_mask"].bool()
        if network.is_causal:
            counts &= (slots >= 0).cumsum(dim=1) > 0
        return (states - targets)[counts[:, len(first) :]].square().mean()


def tune(
    network: LoadedModel,
    ids: IdMapping,
    table: EmbeddingTable,
    first: int | None,
    documents: list[list[int]],
    budget: int,
) -> int:
    """Changes `table.fresh`. Returns how many tokens were read: none, if the documents hold no new one."""
    if not (snippets := _snippets(documents, set(ids.fresh), budget)):
        return 0
    student, batches = _Student(network, ids, table), range(0, len(snippets), _BATCH)
    # Sparse, so that a row rests between its turns; plain Adam would carry it on.
    optimiser = torch.optim.SparseAdam([student.rows], lr=_RATE * table.typical_weight, eps=1e-12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, len(batches))
    progress.begin("Tuning the new rows", len(snippets))
    with torch.enable_grad():
        for start in batches:
            optimiser.zero_grad()
            student.loss(batch := snippets[start : start + _BATCH], [] if first is None else [first]).backward()
            optimiser.step()
            schedule.step()
            progress.advance(len(batch))
    table.fresh = student.rows.detach()
    return sum(map(len, snippets))
