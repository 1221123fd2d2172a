"""Where the rows of new tokens start.

An input row starts at the mean of its old pieces. In a causal model, an output row starts close to the first piece,
which is what the model would have said next. Its logit is then shifted, until the model predicts the token about as
often as the corpus has it.
"""

from collections import Counter
from collections.abc import Iterator

import torch

from tokenloom import progress
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.model import LoadedModel, Tensor

_OUTPUT_DECAY = 0.25  # the weight of each further piece in an output row, against the one before it
_WATCHED_TOKENS = 8000  # old tokens that the model is watched on, in all
_PASSAGE = 200  # new tokens from one document
_ROUNDS = 10  # of shifting the logits
_MOST_SHIFT = 8.0
_BLOCK = 1000  # states whose logits are computed at once
_BLIND_SHIFT = -2.0  # without a corpus: about one in seven uses of a first piece goes on to the whole token
_INPUT_SHRINK = 0.7  # towards the mean of all rows, where the row serves as input alone
_RIDGE = 0.01
# A tied row is an input too, which a long vector would disturb. So there it is kept short, and less exact.
_TIED_RIDGE = 10.0


def start(network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable]) -> None:
    """Sets each table's new rows from the old rows of their pieces."""
    pieces = [ids.pieces[token_id] for token_id in ids.fresh]
    known = min(network.rows, ids.old.size)
    for table in tables:
        only_predicts = network.is_causal and not table.is_input and (table.is_output or table.is_bias)
        table.fresh = table.mixed(pieces, known, _OUTPUT_DECAY if only_predicts else 1)
        if network.is_causal and table.is_input and not table.is_output:
            table.fresh = torch.lerp(table.mixed([[]], known), table.fresh, _INPUT_SHRINK)


class HeadStates:
    """The states that the original's head gets on some text, at the places where a new token could start."""

    def __init__(self, network: LoadedModel, ids: IdMapping, first: int, documents: list[list[int]]) -> None:
        """`documents` are in new ids. If there are none, the new tokens themselves serve as text."""
        self._network = network
        self._ids = ids
        self._is_spelled = torch.tensor([bool(ids.pieces[token_id]) for token_id in ids.fresh], device=network.device)
        counts = Counter(token_id for document in documents for token_id in document)
        self._shares = None
        if documents:
            total = counts.total()
            self._shares = torch.tensor(
                [(counts[token_id] + 0.5) / total for token_id in ids.fresh], device=network.device
            )
        else:
            spelled = [token_id for token_id in ids.fresh if ids.pieces[token_id]]
            documents = [spelled[place : place + _PASSAGE] for place in range(0, min(len(spelled), 2000), _PASSAGE)]
        self._kept = torch.tensor(list(ids.shared.values()), device=network.device)
        self._old_shares = torch.zeros(len(self._kept), device=network.device)
        watched = list(self._watch(first, documents))
        self.states, self.old_mass, self.next_rows = (torch.cat(part) for part in zip(*watched, strict=True))

    def likeliest(self, count: int) -> Tensor:
        """The old tokens that the model predicted most."""
        return self._kept[self._old_shares.topk(min(count, len(self._kept))).indices]

    def _watch(self, first: int, documents: list[list[int]]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each place: the state, the log of the old tokens' summed odds, and which new row comes next, or -1."""
        network = self._network
        left = _WATCHED_TOKENS
        rows = {token_id: row for row, token_id in enumerate(self._ids.fresh)}
        progress.begin("Watching the original", left)
        for document in documents:
            old, ends = self._ids.respelled(document[:_PASSAGE])
            places = [0, *(end + 1 for end in ends[:-1] if end + 1 < network.window)]
            states = network.head_states(network.batch([[first, *old][: network.window]]))[0, places]
            logits = network.logits(network.head(states.to(network.head.weight.dtype)).float())[:, self._kept]
            self._old_shares += logits.softmax(dim=1).sum(dim=0)
            following = torch.tensor(
                [rows.get(token_id, -1) for token_id in document[: len(places)]], device=network.device
            )
            yield states, logits.logsumexp(dim=1), following
            progress.advance(len(old))
            left -= len(old)
            if left <= 0:
                return

    def _constant_direction(self, ridge: float) -> Tensor:
        """A short vector whose product with every state is near 1. Added to a row, it does the work of a bias."""
        states = self.states.cpu().double()
        gram = states.T @ states
        gram += ridge * gram.diagonal().mean() * torch.eye(len(gram))
        return torch.linalg.solve(gram, states.sum(dim=0)).to(self.states.dtype).to(self._network.device)

    def _predicted_shares(self, rows: Tensor, bias: Tensor) -> Tensor:
        """How often the model would predict each new token on the watched text, given these rows."""
        total = torch.zeros(len(rows), device=rows.device)
        for states, old_mass in zip(self.states.split(_BLOCK), self.old_mass.split(_BLOCK), strict=True):
            logits = self._network.logits(states @ rows.T + bias)
            total += (logits - torch.logaddexp(old_mass, logits.logsumexp(dim=1))[:, None]).exp().sum(dim=0)
        return total / len(self.states)

    def calibrate(self, tables: list[EmbeddingTable]) -> None:
        """Shifts each new token's logit, until the model predicts it about as often as the corpus has it."""
        output = next(table for table in tables if table.is_output)
        bias = next((table for table in tables if table.is_bias), None)
        if bias is None:
            shifted = output
            direction = self._constant_direction(_TIED_RIDGE if output.is_input else _RIDGE)
        else:
            shifted = bias
            direction = torch.ones(1, device=self._network.device)
        step = self._is_spelled[:, None] * direction / self._network.logit_scale  # raises a logit by about 1
        if self._shares is None:
            blind_shift = 0 if shifted.is_input else _BLIND_SHIFT * step
            shifted.fresh = shifted.fresh + blind_shift
            return
        unshifted = shifted.fresh
        shifts = torch.zeros_like(self._shares)
        for _ in range(_ROUNDS):
            predicted = self._predicted_shares(output.fresh, bias.fresh[:, 0] if bias else 0)
            shifts = (shifts + (self._shares / predicted).log()).clamp(-_MOST_SHIFT, _MOST_SHIFT)
            shifted.fresh = unshifted + shifts[:, None] * step
