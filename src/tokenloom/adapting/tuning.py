"""Tunes the new tokens' rows on a corpus. Every old weight stays as it is.

`distil` teaches a model to read the new tokens, and `tune` teaches a causal one to predict them.
"""

import math
import random
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch

from tokenloom import progress
from tokenloom.adapting.embeddings import EmbeddingTable
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.initialization import HeadStates
from tokenloom.adapting.model import LoadedModel, Tensor

# For `distil`.
_BEFORE, _AFTER = 4, 9  # tokens on either side of the new one
_SNIPPET = _BEFORE + 1 + _AFTER
_DEPTH = 0.5  # the share of the layers that is run
_BATCH = 16
_DISTILLING_RATE = 0.11  # of the typical size of a weight in the table

# For `tune`.
_WINDOW = 64
_LEAST_BATCH, _MOST_BATCH = 2, 16
_STEPS = 2500  # a larger budget first makes for larger batches
_FOLLOWERS = 32  # targets that follow the same two tokens elsewhere
_FOLLOWERS_SHARE = 0.8
_REPLAYED_BATCHES = 16
_OWN_POSITIONS = 512  # of the model's own text, in each step
_OWN_WEIGHT = 0.5
_RATE, _SHARED_RATE = 0.06, 0.02  # of the typical size of a weight in the table
_LIKELY_TOKENS = 2500  # the softmax has the corpus's old tokens and this many more; the rest hold almost no probability


def _scale_of(module: Any) -> float:
    """The factor by which an embedding, such as Gemma's, scales what it looks up."""
    token_id = module.weight[:1000].float().norm(dim=1).argmax()
    return float(module(token_id[None]).float().norm() / module.weight[token_id].float().norm())


class Student:
    """Runs the original as if its embeddings had the new rows.

    Ids here are the model's own, and the new tokens follow its last row, in the order of `IdMapping.fresh`.
    """

    def __init__(self, network: LoadedModel, ids: IdMapping, tables: list[EmbeddingTable]) -> None:
        self._network = network
        self.numbers = torch.zeros(ids.new.size, dtype=torch.long)  # for each id of the new tokenizer
        self.numbers[list(ids.shared)] = torch.tensor(list(ids.shared.values()))
        self.numbers[ids.fresh] = network.rows + torch.arange(len(ids.fresh))
        stand_ins = [(ids.pieces[token_id] or [0])[-1] for token_id in ids.fresh]
        self._stand_ins = torch.tensor([*range(network.rows), *stand_ins], device=network.device)
        owners = {}
        for table in tables:
            for name in table.names:
                owners[network.model.get_submodule(name.rpartition(".")[0])] = table
        self._lookups = []
        for module, table in owners.items():
            if isinstance(module, torch.nn.Embedding):
                self._lookups.append((module, table, _scale_of(module)))

    @contextmanager
    def reading(self, ids: Tensor, input_rows: Tensor, *, sparse: bool = False) -> Iterator[Tensor]:
        """Makes the embeddings look up the new rows, and yields the ids to call the model with.

        Gradients reach `input_rows`, which are the new tokens'.
        """
        is_new = ids >= self._network.rows

        def substitute(rows: Tensor, scale: float, is_sparse: bool, _: Any, __: Any, looked_up: Tensor) -> Tensor:
            new_rows = torch.nn.functional.embedding(ids[is_new] - self._network.rows, rows, sparse=is_sparse)
            return looked_up.index_put((is_new,), (new_rows * scale).to(looked_up.dtype))

        with ExitStack() as hooks:
            for module, table, scale in self._lookups:
                rows = input_rows if table.is_input else table.fresh
                hooks.enter_context(module.register_forward_hook(partial(substitute, rows, scale, sparse)))
            yield self._stand_ins[ids]


class _Turn(NamedTuple):
    """One occurrence of a new token that is trained on."""

    time: float  # from 0 at the start of the run to 1 at its end
    document: list[int]
    place: int


def _snippets(documents: list[list[int]], fresh: set[int], budget: int) -> list[list[int]]:
    """Short passages around the new tokens, of about `budget` tokens in all.

    A token's share follows the root of its count, so that rare ones get some too.
    """
    places = defaultdict(list)
    for document in documents:
        for place, token_id in enumerate(document):
            if token_id in fresh:
                places[token_id].append((document, place))
    if not places:
        return []
    chance = random.Random(0)
    for occurrences in places.values():
        chance.shuffle(occurrences)
    # Each token's turns are spread evenly over the run. One with few occurrences takes them again.
    wanted = max(budget // _SNIPPET, 1)
    total = sum(math.sqrt(len(occurrences)) for occurrences in places.values())
    turns = []
    for occurrences in places.values():
        count = math.ceil(wanted * math.sqrt(len(occurrences)) / total)
        for number in range(count):
            document, place = occurrences[number % len(occurrences)]
            turns.append(_Turn((number + chance.random()) / count, document, place))
    turns.sort(key=lambda turn: turn.time)
    return [turn.document[max(turn.place - _BEFORE, 0) : turn.place + _AFTER + 1] for turn in turns[:wanted]]


def _loss(
    network: LoadedModel, ids: IdMapping, student: Student, rows: Tensor, first: list[int], snippets: list[list[int]]
) -> Tensor:
    """How far the hidden states with the new tokens are from those in the old spelling, as a mean squared error."""
    respelled = list(map(ids.respelled, snippets))
    with torch.no_grad():
        taught = network.inner_states(network.batch([first + old for old, _ in respelled]), _DEPTH)[:, len(first) :]
        at_ends = [states[ends] for states, (_, ends) in zip(taught, respelled, strict=True)]
        targets = torch.nn.utils.rnn.pad_sequence(at_ends, batch_first=True)
    arguments = network.batch([first + student.numbers[snippet].tolist() for snippet in snippets])
    with student.reading(arguments["input_ids"], rows, sparse=True) as input_ids:
        states = network.inner_states(arguments | {"input_ids": input_ids}, _DEPTH)[:, len(first) :]
    is_compared = arguments["attention_mask"].bool()
    if network.is_causal:
        is_compared &= (arguments["input_ids"] >= network.rows).cumsum(dim=1) > 0
    return (states - targets)[is_compared[:, len(first) :]].square().mean()


def distil(
    network: LoadedModel,
    ids: IdMapping,
    tables: list[EmbeddingTable],
    first: int | None,
    documents: list[list[int]],
    budget: int,
) -> int:
    """Fits the new input rows by Token Distillation (Dobler et al., arXiv 2505.20133).

    The model reads short snippets twice: in the old spelling, and with the new tokens. The new rows are moved until the
    hidden states at and after them are the same both ways. Only the first half of the layers is run, which is twice as
    fast, and gave better rows than all of them.

    Returns how many tokens were read: none, if the documents hold no new one.
    """
    snippets = _snippets(documents, set(ids.fresh), budget)
    if not snippets:
        return 0
    table = next(table for table in tables if table.is_input)
    rows = table.fresh.clone().requires_grad_()
    batches = range(0, len(snippets), _BATCH)
    student = Student(network, ids, tables)
    opening = [] if first is None else [first]
    # Sparse, so that a row rests between its turns; plain Adam would carry it on.
    optimiser = torch.optim.SparseAdam([rows], lr=_DISTILLING_RATE * table.typical_weight, eps=1e-12)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, len(batches))
    progress.begin("Teaching the model to read the new tokens", len(snippets))
    with torch.enable_grad():
        for start in batches:
            batch = snippets[start : start + _BATCH]
            optimiser.zero_grad()
            _loss(network, ids, student, rows, opening, batch).backward()
            optimiser.step()
            schedule.step()
            progress.advance(len(batch))
    table.fresh = rows.detach()
    return sum(map(len, snippets))


class _Corpus:
    """All documents as one sequence, with the places of each pair of tokens."""

    def __init__(self, sequence: Tensor) -> None:
        self.sequence = sequence
        self._chance = torch.Generator().manual_seed(0)
        # The two tokens before each place, as one number.
        contexts = sequence.roll(2) * (int(sequence.max()) + 1) + sequence.roll(1)
        in_order, self._places = contexts.sort(stable=True)
        self._starts = torch.searchsorted(in_order, contexts)
        self._counts = torch.searchsorted(in_order, contexts, right=True) - self._starts

    def batch(self, windows: int, length: int) -> tuple[Tensor, Tensor]:
        """Random windows and, for each of their tokens, the next one and then some that follow the same context."""
        starts = torch.randint(len(self.sequence) - length, (windows, 1), generator=self._chance)
        places = starts + torch.arange(length)
        following = places.reshape(-1, 1) + 1
        picks = torch.rand(len(following), _FOLLOWERS, generator=self._chance, dtype=torch.float64)
        others = self._places[self._starts[following] + (picks * self._counts[following]).long()]
        return self.sequence[places], self.sequence[torch.cat([following, others], dim=1)]


class _TrainedRows:
    """A table's new rows, as their start plus a change. Part of it is shared, so rare tokens learn from others."""

    def __init__(self, table: EmbeddingTable, ids: IdMapping, step_scale: Tensor) -> None:
        self._start = table.fresh
        self._step_scale = step_scale
        unit = table.typical_weight
        pieces = [ids.pieces[token_id] for token_id in ids.fresh]
        first_pieces = [old_ids[:1] for old_ids in pieces]
        last_pieces = [old_ids[-1:] for old_ids in pieces]
        known = min(len(table.old), ids.old.size)
        of_pieces = [table.mixed(chosen, known) for chosen in (first_pieces, last_pieces, pieces)]
        typical = table.mixed([[]], known)
        self._features = torch.stack([torch.ones_like(self._start), *((rows - typical) / unit for rows in of_pieces)])
        self._is_spelled = torch.tensor(list(map(bool, pieces)), device=self._start.device)[:, None]
        self._own = torch.zeros_like(self._start, requires_grad=True)
        self._shared = torch.zeros_like(self._features[:, :1], requires_grad=True)
        self.groups = [
            {"params": [self._own], "lr": _RATE * unit},
            {"params": [self._shared], "lr": _SHARED_RATE * unit},
        ]

    def value(self) -> Tensor:
        change = (self._own + (self._shared * self._features).sum(dim=0)) * self._is_spelled
        if self._step_scale is not None:
            change = change @ self._step_scale
        return self._start + change


def _step_scale(states: Tensor) -> Tensor:
    """A matrix that shortens a step in each direction in which the states are larger than in most."""
    sizes, directions = torch.linalg.eigh((states.T @ states).cpu().double())
    factors = (sizes / sizes.median().clamp(min=1e-6 * sizes.max())).clamp(min=1).rsqrt()
    return (directions * factors @ directions.T).float().to(states.device)


def _output_loss(logits: Tensor, old_mass: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy, as far as the new rows' logits change it. `rows` are the targets; an old token's is negative."""
    of_targets = logits.gather(1, rows.clamp(min=0)) * (rows >= 0)
    return (torch.logaddexp(old_mass, logits.logsumexp(dim=1)) - of_targets @ weights).mean()


class _Tuner:
    """Computes the loss of each step of `tune`. `rivals` are the old tokens that the softmax has."""

    def __init__(
        self, network: LoadedModel, student: Student, tables: list[EmbeddingTable], rivals: Tensor, own: HeadStates
    ) -> None:
        self._network = network
        self._student = student
        self._own = own
        output = next(table for table in tables if table.is_output)
        bias = next((table for table in tables if table.is_bias), None)
        self._old_rows = output.old[rivals].float()
        self._old_bias: Tensor = bias.old[rivals, 0].float() if bias else 0
        self._new_bias: Tensor = bias.fresh[:, 0] if bias else 0
        # Each token's column in the softmax: the rivals come first, and then the new tokens.
        self._columns = torch.arange(network.rows + len(output.fresh), device=network.device)
        self._columns[rivals] = torch.arange(len(rivals), device=network.device)
        self._columns[network.rows :] += len(rivals) - network.rows
        shares = [1 - _FOLLOWERS_SHARE, *[_FOLLOWERS_SHARE / _FOLLOWERS] * _FOLLOWERS]
        self._weights = torch.tensor(shares, device=network.device)
        self._recent: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_REPLAYED_BATCHES)
        self._chance = torch.Generator().manual_seed(0)

    def _new_logits(self, states: Tensor, rows: Tensor) -> Tensor:
        return self._network.logits(states @ rows.T + self._new_bias)

    def loss(self, windows: Tensor, targets: Tensor, input_rows: Tensor, output_rows: Tensor) -> Tensor:
        """The loss of the input rows on this batch, and of the output rows on recent ones and on the model's own text.

        `windows` start with the opening token, for which `targets` has none.
        """
        network, own = self._network, self._own
        with self._student.reading(windows, input_rows) as input_ids:
            states = network.head_states({"input_ids": input_ids})[:, 1:].flatten(0, 1)
        old = network.logits(states @ self._old_rows.T + self._old_bias)
        predicted = torch.cat([old, self._new_logits(states, output_rows.detach())], dim=1).log_softmax(dim=1)
        of_inputs = -(predicted.gather(1, self._columns[targets]) @ self._weights).mean()

        self._recent.append((states.detach(), old.detach().logsumexp(dim=1), targets - network.rows))
        recent, old_mass, rows = map(torch.cat, zip(*self._recent, strict=True))
        of_outputs = _output_loss(self._new_logits(recent, output_rows), old_mass, rows, self._weights)

        places = torch.randint(len(own.states), (_OWN_POSITIONS,), generator=self._chance)
        logits = self._new_logits(own.states[places], output_rows)
        elsewhere = _output_loss(logits, own.old_mass[places], own.next_rows[places, None], logits.new_ones(1))
        return of_inputs + of_outputs + _OWN_WEIGHT * elsewhere


def tune(
    network: LoadedModel,
    ids: IdMapping,
    tables: list[EmbeddingTable],
    first: int,
    documents: list[list[int]],
    states: tuple[HeadStates, HeadStates],
    budget: int,
) -> int:
    """Fits a causal model's new rows to predict the corpus, and returns how many tokens were read.

    `states` are those on the corpus, and those on the model's own text.

    A processor runs a model on little text, so four things make each token count:
    - The target is not only the next token, but also what follows the same two tokens elsewhere in the corpus.
    - Hidden states vary a thousand times more in some directions than in most. An output row's steps are scaled to
      that.
    - The output rows learn from the last few batches too, whose states are kept.
    - They also learn from text that the model wrote itself, so that they stay quiet outside the corpus's language.
    """
    watched, own = states
    student = Student(network, ids, tables)
    # -1 stands for the opening token, which the new tokenizer may lack.
    numbers = torch.cat([student.numbers, torch.tensor([first])])
    new_ids = chain.from_iterable([-1, *document] for document in documents)
    corpus = _Corpus(numbers[torch.tensor(list(new_ids))])
    length = min(_WINDOW, network.window - 1, len(corpus.sequence) - 1)
    windows = min(max(budget // (length * _STEPS), _LEAST_BATCH), _MOST_BATCH)
    steps = max(budget // (length * windows), 1)

    in_corpus = corpus.sequence[corpus.sequence < network.rows].to(network.device)
    rivals = torch.cat([in_corpus, watched.likeliest(_LIKELY_TOKENS)]).unique()
    tuner = _Tuner(network, student, tables, rivals, own)
    scale = _step_scale(watched.states)
    trained = []
    for table in tables:
        if table.is_input or table.is_output:
            trained.append((table, _TrainedRows(table, ids, scale if table.is_output else None)))
    optimiser = torch.optim.Adam([group for _, rows in trained for group in rows.groups], betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, steps)
    progress.begin("Teaching the model to predict the new tokens", steps)
    with torch.enable_grad():
        for _ in range(steps):
            read, targets = (tensor.to(network.device) for tensor in corpus.batch(windows, length))
            values = [(table, rows.value()) for table, rows in trained]
            input_rows = next(value for table, value in values if table.is_input)
            output_rows = next(value for table, value in values if table.is_output)
            optimiser.zero_grad()
            opened = torch.nn.functional.pad(read, (1, 0), value=first)
            tuner.loss(opened, targets, input_rows, output_rows).backward()
            optimiser.step()
            schedule.step()
            progress.advance(1)
    for table, rows in trained:
        table.fresh = rows.value().detach()
    return steps * windows * length
