"""What a causal language model pays for a text, in a unit that no tokenizer changes."""

import math
from collections.abc import Sequence

import torch

from tokenloom import progress
from tokenloom.adapting.model import LoadedModel
from tokenloom.tokenizer.bundle import Bundle


def opener(tokenizer: Bundle) -> int | None:
    """The token that stands before a document, so that its first one is predicted too."""
    return next((at for at in map(tokenizer.role_id, ("bos", "eos")) if at is not None), None)


def bits_per_byte(network: LoadedModel, tokenizer: Bundle, first: int, texts: Sequence[str]) -> float:
    """Each text follows the token `first`. A long one is scored in windows that do not overlap."""
    nats = 0.0
    for text in texts:
        ids = [first, *tokenizer.encode(text).ids]
        for start in range(0, len(ids) - 1, network.window):
            window = ids[start : start + network.window + 1]
            targets = torch.tensor(window[1:], device=network.device)
            nats += float(torch.nn.functional.cross_entropy(network.output(window[:-1]), targets, reduction="sum"))
        progress.advance(len(text.encode()))
    return nats / math.log(2) / sum(len(text.encode()) for text in texts)
