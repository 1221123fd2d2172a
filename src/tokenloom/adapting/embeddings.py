"""A model's tensors that have a row for each token."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import Self

import torch

from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.errors import RefusedError


@dataclass
class EmbeddingTable:
    """A tensor that has a row for each token, with every name that it has.

    `old` holds the original's rows and `fresh` the new tokens'. Both are matrices, with a token a row, even for a bias.
    """

    names: list[str]
    shape: list[int]  # as it is stored, with -1 for the tokens
    old: Tensor
    is_input: bool
    is_output: bool
    fresh: Tensor = None

    @property
    def is_bias(self) -> bool:
        return bool(self.old.shape[1] == 1)

    @property
    def typical_weight(self) -> float:
        """The root mean square of the original's weights."""
        return float(self.old.float().square().mean().sqrt())

    def named(self, names: list[str], *, is_output: bool) -> Self:
        """One side of a tied table, as a table of its own."""
        return replace(self, names=names, is_input=not is_output, is_output=is_output)

    def mixed(self, pieces: list[list[int]], known: int, decay: float = 1) -> Tensor:
        """For each list, the mean of its rows, in which each weighs `decay` times as much as the one before it.

        An empty list gives the mean of the first `known` rows. The others may never have been trained.
        """
        rows = self.old.float()
        shares = []
        for ids in pieces:
            weights = [decay**place for place in range(len(ids))]
            total = sum(weights)
            shares += [weight / total for weight in weights]
        offsets = [0, *accumulate(map(len, pieces))][:-1]
        means = torch.nn.functional.embedding_bag(
            torch.tensor(list(chain.from_iterable(pieces)), dtype=torch.long, device=rows.device),
            rows,
            torch.tensor(offsets, dtype=torch.long, device=rows.device),
            mode="sum",
            per_sample_weights=torch.tensor(shares, device=rows.device),
        )
        means[torch.tensor([not ids for ids in pieces], dtype=torch.bool)] = rows[:known].mean(dim=0)
        return means

    def whole(self, ids: IdMapping) -> Tensor:
        """The tensor for the new tokenizer."""
        rows = self.old.new_empty(ids.new.size, self.old.shape[1])
        rows[list(ids.shared)] = self.old[list(ids.shared.values())]
        rows[ids.fresh] = self.fresh.to(rows.dtype)
        return rows.reshape(self.shape)


def _untied(network: LoadedModel, table: EmbeddingTable) -> list[EmbeddingTable]:
    """Splits a tied table into the output's and the input's."""
    if "t5" in network.config.model_type:
        raise RefusedError("T5 scales its logits only while its rows are tied, so it cannot be untied.")
    outputs = [name for name in table.names if network.model.get_submodule(name.rpartition(".")[0]) is network.head]
    inputs = [name for name in table.names if name not in outputs]
    return [table.named(outputs, is_output=True), table.named(inputs, is_output=False)]


def tables_of(network: LoadedModel, *, untie: bool) -> list[EmbeddingTable]:
    """Finds the model's tensors that have a row for each token.

    Ties are read from the tensors, since a configuration can be wrong about them, as Flan-T5's is once loaded.
    """
    weights = network.model.state_dict()
    shapes = network.architecture.token_shapes
    names_by_address = defaultdict(list)
    for name in shapes:
        names_by_address[weights[name].data_ptr()].append(name)
    input_address = network.embedding.weight.data_ptr()
    output_address = network.head.weight.data_ptr() if network.head is not None else None

    tables = []
    for address, names in names_by_address.items():
        rows = weights[names[0]].reshape(network.rows, -1)
        table = EmbeddingTable(
            names, shapes[names[0]], rows, is_input=address == input_address, is_output=address == output_address
        )
        if untie and table.is_input and table.is_output:
            tables += _untied(network, table)
        else:
            tables.append(table)
    if not any(table.is_input for table in tables):
        raise RefusedError(f"The embeddings of a {network.config.model_type} model do not follow its vocab_size.")
    return tables
