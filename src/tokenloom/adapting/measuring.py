"""How well a model serves a text, in units that no tokenizer changes."""

import math
from collections.abc import Iterator, Sequence

import torch

from tokenloom import progress
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle

_BATCH_TOKENS = 1024


def opener(tokenizer: Bundle) -> int | None:
    """The token that stands before a document, so that its first one is predicted too."""
    return next((at for at in map(tokenizer.role_id, ("bos", "eos")) if at is not None), None)


def _batches(sequences: list[list[int]]) -> Iterator[list[int]]:
    """The places of sequences of about the same length."""
    waiting = sorted(range(len(sequences)), key=lambda place: -len(sequences[place]))
    while waiting:
        count = max(_BATCH_TOKENS // len(sequences[waiting[0]]), 1)
        yield waiting[:count]
        waiting = waiting[count:]


def bits_per_byte(network: LoadedModel, tokenizer: Bundle, first: int, texts: Sequence[str], step: str) -> float:
    """Each text follows the token `first`. A long one is scored in windows that do not overlap."""
    documents = [[first, *ids] for ids in compat.ids(tokenizer.engine, list(texts), add_special_tokens=False)]
    size, nats = network.window, 0.0
    windows = [ids[start : start + size + 1] for ids in documents for start in range(0, len(ids) - 1, size)]
    progress.begin(step, len(windows))
    for places in _batches(windows):
        logits = network.model(**network.batch([windows[place][:-1] for place in places]))[0]
        for place, predicted in zip(places, logits, strict=True):
            targets = torch.tensor(windows[place][1:], device=network.device)
            nats += float(
                torch.nn.functional.cross_entropy(predicted[: len(targets)].float(), targets, reduction="sum")
            )
        progress.advance(len(places))
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)


def mean_states(network: LoadedModel, tokenizer: Bundle, texts: Sequence[str]) -> Tensor:
    """A vector for each text, as a bare encoder's users make it."""
    encoded = compat.ids(tokenizer.engine, list(texts), add_special_tokens=True)
    sequences = [ids[: network.window] or [0] for ids in encoded]
    vectors: dict[int, Tensor] = {}
    for places in _batches(sequences):
        arguments = network.batch([sequences[place] for place in places])
        mask = arguments["attention_mask"][..., None]
        vectors |= dict(zip(places, (network.model(**arguments)[0].float() * mask).sum(1) / mask.sum(1), strict=True))
    return torch.stack([vectors[place] for place in range(len(sequences))]).cpu()
