"""Runs the original as if its embeddings had the new rows.

Ids here are the model's own, and the new tokens follow its last row, in the order of `IdMapping.fresh`.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor


def _scale_of(module: Any) -> float:
    """Some embeddings, such as Gemma's, scale what they look up."""
    some = module.weight[:1000].float().norm(dim=1).argmax()
    return float(module(some[None]).float().norm() / module.weight[some].float().norm())


class Student:
    def __init__(self, network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable]) -> None:
        self._network = network
        self.numbers = torch.zeros(ids.new.size, dtype=torch.long)  # for each id of the new tokenizer
        self.numbers[list(ids.shared)] = torch.tensor(list(ids.shared.values()))
        self.numbers[ids.fresh] = network.rows + torch.arange(len(ids.fresh))
        stand_ins = [(ids.pieces[token_id] or [0])[-1] for token_id in ids.fresh]
        self._stand_ins = torch.tensor([*range(network.rows), *stand_ins], device=network.device)
        owners = {
            network.model.get_submodule(name.rpartition(".")[0]): table for table in tables for name in table.names
        }
        self._lookups = [
            (module, table, _scale_of(module))
            for module, table in owners.items()
            if isinstance(module, torch.nn.Embedding)
        ]

    @contextmanager
    def reading(self, ids: Tensor, input_rows: Tensor, *, sparse: bool = False) -> Iterator[Tensor]:
        """Yields the ids to call the model with. Gradients reach `input_rows`, which are the new tokens'."""
        is_new = ids >= self._network.rows

        def substitute(rows: Tensor, scale: float, is_sparse: bool, _: Any, __: Any, looked_up: Tensor) -> Tensor:
            found = torch.nn.functional.embedding(ids[is_new] - self._network.rows, rows, sparse=is_sparse)
            return looked_up.index_put((is_new,), (found * scale).to(looked_up.dtype))

        with ExitStack() as hooks:
            for module, table, scale in self._lookups:
                rows = input_rows if table.is_input else table.fresh
                hooks.enter_context(module.register_forward_hook(partial(substitute, rows, scale, sparse)))
            yield self._stand_ins[ids]
