"""Measures the original and the result on the same texts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch

from tokenloom import progress
from tokenloom.adapting import measuring
from tokenloom.adapting.id_mapping import IdMapping
from tokenloom.adapting.loaders import SentenceModel
from tokenloom.adapting.model import LoadedModel, Tensor
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.reporting.adaptation import BeforeAndAfter, MeasuredText, Similarity
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import Bundle

SAMPLE_BYTES, LONGEST = 100_000, 10_000
# A causal model reads this many old tokens of each text; a small one more, as many as take about as long.
_LEAST_TOKENS, _TOKENS_BY_PARAMETERS = 16_000, 2e12
_MOST_LINES = 1000


def _passages(text: str) -> Iterator[str]:
    """Cut at line ends, so that a sample of one long file is not only its start."""
    while len(text) > LONGEST:
        end = text.rfind("\n", LONGEST // 2, LONGEST) + 1 or LONGEST
        yield text[:end]
        text = text[end:]
    yield text


def sample_of(documents: Iterable[Document]) -> list[str]:
    reservoir = Reservoir(SAMPLE_BYTES)
    reservoir.add(
        Document(passage) for document in documents for passage in _passages(document.text) if passage.strip()
    )
    return [document.text for document in reservoir.documents()]


def _token_counts(tokenizer: Bundle, texts: list[str]) -> list[int]:
    return list(map(len, compat.ids(tokenizer.engine, texts, add_special_tokens=False)))


def lines_of(texts: Sequence[str]) -> list[str]:
    """Short texts, as queries are, show a changed token most."""
    return list(dict.fromkeys(line for text in texts for line in text.splitlines() if line.strip()))[:_MOST_LINES]


class ModelComparison:
    """Making one measures the original, which can then leave memory."""

    def __init__(self, original: LoadedModel | SentenceModel, ids: IdMapping, samples: Mapping[str, list[str]]) -> None:
        self._ids = ids
        self._first = measuring.opener(ids.old)
        self._samples = dict(samples)
        self.embeds = isinstance(original, SentenceModel) or original.is_bare_encoder
        if isinstance(original, LoadedModel) and self._predicts(original):
            budget = max(_LEAST_TOKENS, _TOKENS_BY_PARAMETERS / original.model.num_parameters())
            for name, texts in samples.items():
                counts = torch.tensor(_token_counts(ids.old, texts)).cumsum(dim=0)
                self._samples[name] = texts[: int((counts < budget).sum()) + 1]
        self._before = self._figures("the original", original, ids.old, self._first)

    def _predicts(self, model: LoadedModel) -> bool:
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
                figures[name] = measuring.mean_states(model, tokenizer, lines_of(texts))
            elif self._predicts(model) and first is not None:
                figures[name] = measuring.bits_per_byte(model, tokenizer, first, texts, step)
        return figures

    def with_result(self, result: LoadedModel | SentenceModel) -> list[MeasuredText]:
        ids = self._ids
        first = None if self._first is None else ids.moved(self._first)
        after = self._figures("the result", result, ids.new, first)
        measured = []
        for name, texts in self._samples.items():
            price = similarity = None
            if self.embeds:
                cosines = torch.nn.functional.cosine_similarity(self._before[name], after[name]).clamp(max=1)
                similarity = Similarity(mean=float(cosines.mean()), lowest=float(cosines.min()))
            elif name in after:
                price = BeforeAndAfter(before=self._before[name], after=after[name])
            was, now = (sum(_token_counts(tokenizer, texts)) for tokenizer in (ids.old, ids.new))
            tokens = BeforeAndAfter(before=was, after=now)
            measured.append(
                MeasuredText(name=name, documents=len(texts), tokens=tokens, bits_per_byte=price, similarity=similarity)
            )
        return measured
