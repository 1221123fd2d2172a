"""Measures one tokenizer on a sample. `docs/evaluation.md` defines each figure."""

import time
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tokenloom.corpus.sample import MAX_GROUPS, Document
from tokenloom.storage.records import Record
from tokenloom.storage.summaries import Gain, Metrics, Slice, SplitTerm
from tokenloom.tokenizer.bundle import Bundle

Array = NDArray[Any]
RENYI_ALPHA = 2.5
_BLOCKS = 1000  # documents are resampled in at most this many blocks, which keeps a measurement small
_RESAMPLES = 2000
_BATCH_CHARACTERS = 2_000_000


class Measurement(Record):
    vocab_size: int
    metrics: Metrics
    slices: tuple[Slice, ...] = ()
    worst_terms: tuple[SplitTerm, ...] = ()
    costs: tuple[int, ...] = ()  # of each block of documents


class Sample:
    """Documents, and what all tokenizers share about them."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.texts = [document.text for document in documents]
        self.bytes = np.array([len(text.encode()) for text in self.texts], np.int64)
        numbers: dict[str, int] = {}
        self.words = [
            np.array([numbers.setdefault(word, len(numbers)) for word in text.split()], np.int32) for text in self.texts
        ]
        self.distinct_words = list(numbers)
        self.main = [at for at, document in enumerate(documents) if not document.is_top_up]
        sources: dict[str, list[int]] = {}
        groups: dict[str, list[int]] = {}
        for at, document in enumerate(documents):
            sources.setdefault(document.source, []).append(at)
            if document.group is not None:
                groups.setdefault(document.group, []).append(at)
        largest = sorted(groups, key=lambda name: (-len(groups[name]), name))[:MAX_GROUPS]
        self.slices: list[tuple[Literal["source", "group"], str, list[int]]] = []
        self.slices += [("source", name, sources[name]) for name in sorted(sources)]
        self.slices += [("group", name, groups[name]) for name in sorted(largest)]


def encode_all(engine: Any, texts: Sequence[str]) -> list[Array]:
    encoded: list[Array] = []
    ends = np.cumsum([len(text) + 50 for text in texts]) // _BATCH_CHARACTERS
    for batch in np.split(np.arange(len(texts)), np.flatnonzero(np.diff(ends)) + 1):
        encodings = engine.encode_batch_fast([texts[at] for at in batch], add_special_tokens=False)
        encoded += [np.array(encoding.ids, np.int32) for encoding in encodings]
    return encoded


def _cost(bundle: Bundle, text: str, ids: Array, unk: int) -> int:
    """An UNK costs the bytes that it hides, so that losing text never looks like saving tokens."""
    if unk not in ids:
        return len(ids)
    encoding = bundle.engine.encode(text, add_special_tokens=False)
    spans = zip(encoding.ids, encoding.offsets, strict=True)
    return sum(max(len(text[start:end].encode()), 1) if at == unk else 1 for at, (start, end) in spans)


def _terms(bundle: Bundle, terms: Sequence[str], unk: int) -> tuple[float | None, tuple[SplitTerm, ...]]:
    split = []
    encodings = bundle.engine.encode_batch([" " + term for term in terms], add_special_tokens=False)
    for term, encoding in zip(terms, encodings, strict=True):
        extra = len(encoding.ids) - len(set(encoding.word_ids))
        if extra or unk in encoding.ids or not encoding.ids:
            split.append((-extra, term, SplitTerm(term=term, tokens=tuple(bundle.pieces(encoding.ids)))))
    worst = tuple(entry for _, _, entry in sorted(split, key=lambda entry: entry[:2])[:20])
    return (len(terms) - len(split)) / len(terms) if terms else None, worst


def _are_single(engine: Any, words: list[str], unk: int) -> Array:
    batches = ([" " + word for word in words[start : start + 20_000]] for start in range(0, len(words), 20_000))
    encodings = (it for batch in batches for it in engine.encode_batch_fast(batch, add_special_tokens=False))
    return np.fromiter((len(it) == 1 and it.ids[0] != unk for it in encodings), bool, len(words))


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def measure(bundle: Bundle, sample: Sample, terms: Sequence[str]) -> Measurement:
    engine, unk = bundle.engine, -1 if bundle.unk_id is None else bundle.unk_id
    coverage, worst = _terms(bundle, terms, unk)
    if not sample.texts:
        return Measurement(vocab_size=bundle.size, metrics=Metrics(term_coverage=coverage), worst_terms=worst)
    started = time.perf_counter()
    encoded = encode_all(engine, sample.texts)
    speed = int(sample.bytes.sum()) / 1e6 / (time.perf_counter() - started)
    costs = np.array([_cost(bundle, text, ids, unk) for text, ids in zip(sample.texts, encoded, strict=True)])
    is_single = _are_single(engine, sample.distinct_words, unk)

    def metrics(members: list[int], **more: float | None) -> Metrics:
        ids = np.concatenate([encoded[at] for at in members])
        words = np.concatenate([sample.words[at] for at in members])
        size = int(sample.bytes[members].sum())
        shares = np.unique(ids, return_counts=True)[1] / len(ids)
        entropy = np.log((shares**RENYI_ALPHA).sum() or 1) / (1 - RENYI_ALPHA)
        p50, p90, p99 = np.percentile([len(encoded[at]) for at in members], [50, 90, 99]).tolist()
        return Metrics(
            documents=len(members),
            tokens=len(ids),
            words=len(words),
            bytes=size,
            fertility=_ratio(len(ids), len(words)),
            bytes_per_token=_ratio(size, len(ids)),
            unk_rate=_ratio(int((ids == unk).sum()), len(ids)),
            single_token_words=_ratio(int(is_single[words].sum()), len(words)),
            vocab_used=len(shares) / bundle.size,
            renyi_efficiency=_ratio(float(entropy), float(np.log(bundle.size))),
            length_p50=p50,
            length_p90=p90,
            length_p99=p99,
            term_coverage=more.get("term_coverage"),
            megabytes_per_second=more.get("speed"),
        )

    return Measurement(
        vocab_size=bundle.size,
        metrics=metrics(sample.main, term_coverage=coverage, speed=speed),
        slices=tuple(
            Slice(kind=kind, name=name, metrics=metrics(members), cost=int(costs[members].sum()))
            for kind, name, members in sample.slices
        ),
        worst_terms=worst,
        costs=tuple(int(block.sum()) for block in np.array_split(costs[sample.main], min(len(sample.main), _BLOCKS))),
    )


def gain(ours: Measurement, theirs: Measurement) -> Gain | None:
    """The share of tokens saved. Its interval is from a bootstrap that draws the same documents for both."""
    if not sum(theirs.costs):
        return None
    value = 1 - sum(ours.costs) / sum(theirs.costs)
    if len(ours.costs) < 2:
        return Gain(value=value, low=None, high=None)
    draws = np.random.default_rng(0).integers(len(ours.costs), size=(_RESAMPLES, len(ours.costs)))
    gains = 1 - np.array(ours.costs)[draws].sum(axis=1) / np.maximum(np.array(theirs.costs)[draws].sum(axis=1), 1)
    low, high = np.percentile(gains, [2.5, 97.5]).tolist()
    return Gain(value=value, low=low, high=high)
