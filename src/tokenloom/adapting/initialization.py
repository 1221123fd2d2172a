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
_LEAST_POSITIONS, _PASSAGE = 8000, 200  # tokens that the model is watched on, in all and from one document
_MOST_STATE_VALUES = 250_000_000
# For fitting. The rate and the leash, which holds a row near its start, are relative to a typical weight.
_STEPS, _STEP_POSITIONS, _RATE, _LEASH = 200, 2048, 0.075, 0.18
_ROUNDS, _MOST_SHIFT, _BLOCK = 10, 8.0, 1000
_BLIND_SHIFT = -2.0  # without a corpus: about one in seven uses of a first piece goes on to the whole token
_INPUT_SHRINK = 0.7  # towards the mean of all rows, where the row serves as input alone
# A tied row is an input too, which a long vector would disturb. So there it is kept short, and less exact.
_RIDGE, _TIED_RIDGE = 0.01, 10.0


def start(network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable]) -> None:
    pieces, known = [ids.pieces[at] for at in ids.fresh], min(network.rows, ids.old.size)
    for table in tables:
        only_predicts = network.is_causal and not table.is_input and (table.is_output or table.is_bias)
        table.fresh = table.mixed(pieces, known, _OUTPUT_DECAY if only_predicts else 1)
        if network.is_causal and table.is_input and not table.is_output:
            table.fresh = torch.lerp(table.mixed([[]], known), table.fresh, _INPUT_SHRINK)


class HeadStates:
    """The states that the original's head gets on some text, at the places where a new token could start."""

    def __init__(
        self, network: LoadedModel, ids: IdMapping, first: int, documents: list[list[int]], positions: int
    ) -> None:
        """`documents` are in new ids. If there are none, the new tokens themselves serve as text."""
        self._network, self._ids = network, ids
        self._is_spelled = torch.tensor([bool(ids.pieces[at]) for at in ids.fresh], device=network.device)
        counts = Counter(at for document in documents for at in document)
        self._shares = None
        if documents:
            total = counts.total()
            self._shares = torch.tensor([(counts[at] + 0.5) / total for at in ids.fresh], device=network.device)
        spelled = [at for at in ids.fresh if ids.pieces[at]]
        documents = documents or [spelled[at : at + _PASSAGE] for at in range(0, min(len(spelled), 2000), _PASSAGE)]
        most = _MOST_STATE_VALUES // network.head.weight.shape[1]
        watched = list(self._watch(first, documents, min(max(positions, _LEAST_POSITIONS), most)))
        self._states, self._old_mass, self._next = (torch.cat(part) for part in zip(*watched, strict=True))

    def __len__(self) -> int:
        return len(self._states)

    def _watch(self, first: int, documents: list[list[int]], left: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """For each place: the state, the log of the old tokens' summed odds, and which new row comes next, or -1."""
        network, kept = self._network, torch.tensor(list(self._ids.shared.values()), device=self._network.device)
        rows = {at: row for row, at in enumerate(self._ids.fresh)}
        progress.begin("Watching the original", left)
        for document in documents:
            old, ends = self._ids.respelled(document[:_PASSAGE])
            places = [0, *(end + 1 for end in ends[:-1] if end + 1 < network.window)]
            states = network.head_states(network.batch([[first, *old][: network.window]]))[0, places]
            logits = network.logits(network.head(states.to(network.head.weight.dtype)).float())
            following = torch.tensor([rows.get(at, -1) for at in document[: len(places)]], device=network.device)
            yield states, logits[:, kept].logsumexp(dim=1), following
            progress.advance(len(places))
            if (left := left - len(places)) <= 0:
                return

    def _constant_direction(self, ridge: float) -> Tensor:
        """A short vector whose product with every state is near 1. Added to a row, it does the work of a bias."""
        states = self._states[:_LEAST_POSITIONS].cpu().double()
        gram = states.T @ states
        gram += ridge * gram.diagonal().mean() * torch.eye(len(gram))
        return torch.linalg.solve(gram, states.sum(dim=0)).to(self._states.dtype).to(self._network.device)

    def _predicted_shares(self, rows: Tensor, bias: Tensor) -> Tensor:
        total = torch.zeros(len(rows), device=rows.device)
        for states, old_mass in zip(self._states.split(_BLOCK), self._old_mass.split(_BLOCK), strict=True):
            logits = self._network.logits(states @ rows.T + bias)
            total += (logits - torch.logaddexp(old_mass, logits.logsumexp(dim=1))[:, None]).exp().sum(dim=0)
        return total / len(self._states)

    def calibrate(self, tables: list[EmbeddingTable]) -> None:
        output = next(table for table in tables if table.is_output)
        bias = next((table for table in tables if table.is_bias), None)
        ridge = _TIED_RIDGE if output.is_input else _RIDGE
        direction = self._constant_direction(ridge) if bias is None else torch.ones(1, device=self._network.device)
        shifted, step = bias or output, self._is_spelled[:, None] * direction / self._network.logit_scale
        if self._shares is None:
            shifted.fresh = shifted.fresh + (0 if shifted.is_input else _BLIND_SHIFT * step)
            return
        unshifted, shifts = shifted.fresh, torch.zeros_like(self._shares)
        for _ in range(_ROUNDS):
            predicted = self._predicted_shares(output.fresh, bias.fresh[:, 0] if bias else 0)
            shifts = (shifts + (self._shares / predicted).log()).clamp(-_MOST_SHIFT, _MOST_SHIFT)
            shifted.fresh = unshifted + shifts[:, None] * step

    def fit(self, tables: list[EmbeddingTable]) -> None:
        """Trains the new output rows to predict the watched text. The model need not run again for that.

        A tied row needs it most: tuned as an input, it can come to be predicted in many places where it is wrong.
        """
        output = next(table for table in tables if table.is_output)
        bias = next((table.fresh[:, 0] for table in tables if table.is_bias), 0)
        change, chance = torch.zeros_like(output.fresh, requires_grad=True), torch.Generator().manual_seed(0)
        optimiser = torch.optim.Adam([change], lr=_RATE * (unit := output.typical_weight))
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, _STEPS)
        progress.begin("Fitting the output rows", _STEPS)
        with torch.enable_grad():
            for _ in range(_STEPS):
                at = torch.randint(len(self), (min(_STEP_POSITIONS, len(self)),), generator=chance)
                logits = self._network.logits(self._states[at] @ (output.fresh + change).T + bias)
                is_new = self._next[at] >= 0
                # An old token's own logit cannot change, so it is left out of the loss.
                loss = torch.logaddexp(self._old_mass[at], logits.logsumexp(dim=1)).sum()
                loss = (loss - logits[is_new, self._next[at][is_new]].sum()) / len(at)
                optimiser.zero_grad()
                (loss + _LEASH * (change / unit).square().sum() / len(self)).backward()
                optimiser.step()
                schedule.step()
                progress.advance(1)
        output.fresh = output.fresh + change.detach()
