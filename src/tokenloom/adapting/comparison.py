"""Measures the original and the result on the same texts, in units that no tokenizer changes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch

from tokenloom import progress
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.loaders import SentenceModel
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.reporting.adaptation import BeforeAndAfter, MeasuredText, Similarity
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle

SAMPLE_BYTES = 100_000
LONGEST = 10_000  # of one document in a sample
# A causal model reads this many old tokens of each text; a small one more, as many as take about as long.
_LEAST_TOKENS = 16_000
_TOKENS_BY_PARAMETERS = 2e12
_MOST_LINES = 1000
_BATCH_TOKENS = 1024


def opener(tokenizer: Bundle) -> int | None:
    """The token that stands before a document, so that its first one is predicted too."""
    for role in ("bos", "eos"):
        token_id = tokenizer.role_id(role)
        if token_id is not None:
            return token_id
    return None


def _batches(sequences: list[list[int]]) -> Iterator[list[int]]:
    """Groups sequences of about the same length into batches, and yields their places in the list."""
    waiting = sorted(range(len(sequences)), key=lambda place: -len(sequences[place]))
    while waiting:
        count = max(_BATCH_TOKENS // len(sequences[waiting[0]]), 1)
        yield waiting[:count]
        waiting = waiting[count:]


def bits_per_byte(network: LoadedModel, tokenizer: Bundle, first: int, texts: Sequence[str], step: str) -> float:
    """A causal model's loss on the texts, in bits for each of their bytes.

    Each text follows the token `first`. A long one is scored in windows that do not overlap.
    """
    documents = [[first, *ids] for ids in compat.ids(tokenizer.engine, list(texts), add_special_tokens=False)]
    size = network.window
    windows = [ids[start : start + size + 1] for ids in documents for start in range(0, len(ids) - 1, size)]
    progress.begin(step, len(windows))
    nats = 0.0
    for places in _batches(windows):
        logits = network.model(**network.batch([windows[place][:-1] for place in places]))[0]
        for place, predicted in zip(places, logits, strict=True):
            targets = torch.tensor(windows[place][1:], device=network.device)
            loss = torch.nn.functional.cross_entropy(predicted[: len(targets)].float(), targets, reduction="sum")
            nats += float(loss)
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
        means = (network.model(**arguments)[0].float() * mask).sum(1) / mask.sum(1)
        vectors.update(zip(places, means, strict=True))
    return torch.stack([vectors[place] for place in range(len(sequences))]).cpu()


def _passages(text: str) -> Iterator[str]:
    """Cuts a text at line ends, so that a sample of one long file is not only its start."""
    while len(text) > LONGEST:
        newline = text.rfind("\n", LONGEST // 2, LONGEST)
        end = LONGEST if newline == -1 else newline + 1
        yield text[:end]
        text = text[end:]
    yield text


def sample_of(documents: Iterable[Document]) -> list[str]:
    """A sample of the documents' passages, to measure on."""
    reservoir = Reservoir(SAMPLE_BYTES)
    reservoir.add(
        Document(passage) for document in documents for passage in _passages(document.text) if passage.strip()
    )
    return [document.text for document in reservoir.documents()]


def _token_counts(tokenizer: Bundle, texts: list[str]) -> list[int]:
    return list(map(len, compat.ids(tokenizer.engine, texts, add_special_tokens=False)))


def lines_of(texts: Sequence[str]) -> list[str]:
    """The texts' first distinct lines. Short texts, as queries are, show a changed token most."""
    lines = (line for text in texts for line in text.splitlines() if line.strip())
    return list(dict.fromkeys(lines))[:_MOST_LINES]


class ModelComparison:
    """Compares a model before and after it is adapted.

    The original is measured at once, so that it can then leave memory.
    """

    def __init__(self, original: LoadedModel | SentenceModel, ids: IdMapping, samples: Mapping[str, list[str]]) -> None:
        self._ids = ids
        self._first = opener(ids.old)
        self._samples = dict(samples)
        self.embeds = isinstance(original, SentenceModel) or original.is_bare_encoder
        if isinstance(original, LoadedModel) and self._predicts(original):
            budget = max(_LEAST_TOKENS, _TOKENS_BY_PARAMETERS / original.model.num_parameters())
            for name, texts in samples.items():
                counts = torch.tensor(_token_counts(ids.old, texts)).cumsum(dim=0)
                self._samples[name] = texts[: int((counts < budget).sum()) + 1]
        self._before = self._figures("the original", original, ids.old, self._first)

    def _predicts(self, model: LoadedModel) -> bool:
        """Whether the model is measured by its loss on the next token."""
        return model.is_causal and self._first is not None and not self.embeds

    def _figures(
        self, which: str, model: LoadedModel | SentenceModel, tokenizer: Bundle, first: int | None
    ) -> dict[str, float | Tensor]:
        """For each text, its bits per byte or its lines' vectors, if the model has either."""
        figures = {}
        for name, texts in self._samples.items():
            step = f"Measuring {which} on {name}"
            if isinstance(model, SentenceModel):
                progress.begin(step)
                figures[name] = model.vectors(lines_of(texts))
            elif self.embeds:
                progress.begin(step)
                figures[name] = mean_states(model, tokenizer, lines_of(texts))
            elif self._predicts(model) and first is not None:
                figures[name] = bits_per_byte(model, tokenizer, first, texts, step)
        return figures

    def with_result(self, result: LoadedModel | SentenceModel) -> list[MeasuredText]:
        """Measures the adapted model, and sets each text's figures beside the original's."""
        ids = self._ids
        first = None if self._first is None else ids.moved(self._first)
        after = self._figures("the result", result, ids.new, first)
        measured = []
        for name, texts in self._samples.items():
            loss = similarity = None
            if self.embeds:
                cosines = torch.nn.functional.cosine_similarity(self._before[name], after[name]).clamp(max=1)
                similarity = Similarity(mean=float(cosines.mean()), lowest=float(cosines.min()))
            elif name in after:
                loss = BeforeAndAfter(before=self._before[name], after=after[name])
            tokens = BeforeAndAfter(before=sum(_token_counts(ids.old, texts)), after=sum(_token_counts(ids.new, texts)))
            measured.append(
                MeasuredText(name=name, documents=len(texts), tokens=tokens, bits_per_byte=loss, similarity=similarity)
            )
        return measured
