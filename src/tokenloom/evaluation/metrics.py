"""Measures one tokenizer on a sample, and on parallel text. `docs/evaluation.md` defines each figure."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from tokenloom.corpus.arrow_buffers import column_of, numbers_in, string_buffers, strings_of
from tokenloom.corpus.languages import main_script
from tokenloom.corpus.parallel import ParallelText
from tokenloom.corpus.sample import MAX_GROUPS, Document
from tokenloom.counting.counter import WordCounter
from tokenloom.counting.ragged import RaggedArray
from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.encoding.encoder import Encoder
from tokenloom.evaluation.gains import Costs, Measurement
from tokenloom.notices import Notice
from tokenloom.records.metrics import LanguageCosts, Metrics, Slice, SplitTerm
from tokenloom.reporting.wording import listed, several
from tokenloom.tokenizer.bundle import Bundle

Array = NDArray[Any]
RENYI_ALPHA = 2.5
_BLOCKS = 1000  # documents are resampled in at most this many blocks, which keeps a measurement small
_TIMED_BYTES = 200_000
_NOTABLE_SHARE = 0.1  # of a language's text; stock phrases stand in any corpus


def language_costs(parallel: ParallelText, count_tokens: Callable[[Any], int]) -> LanguageCosts:
    """What each language pays: its tokens on parallel text, over those of the reference language.

    `count_tokens` takes an Arrow array of texts.
    """
    tokens = {name: count_tokens(strings_of(sentences)) for name, sentences in parallel.sentences.items()}
    return LanguageCosts(
        reference=parallel.reference,
        cost={name: count / max(tokens[parallel.reference], 1) for name, count in tokens.items()},
        tokens=tokens,
        worst=max(tokens, key=tokens.__getitem__),
        sentences=len(parallel),
        left_out=parallel.left_out,
    )


def _trained_on(parallel: ParallelText, find_seen: Callable[[Any], Any]) -> list[Notice]:
    """Warns of the languages whose parallel text was trained on."""
    texts = [sentence for sentences in parallel.sentences.values() for sentence in sentences]
    ends = np.cumsum([len("".join(sentences).encode()) for sentences in parallel.sentences.values()])
    by_language = zip(parallel.sentences, np.split(find_seen(strings_of(texts)), ends[:-1]), strict=True)
    trained = [f"{name} ({seen.mean():.0%})" for name, seen in by_language if seen.mean() > _NOTABLE_SHARE]
    if not trained:
        return []
    message = (
        f"The parallel text was trained on, so {listed(trained)} look cheaper than they are. Measure on other text."
    )
    return [Notice("parallel_text_trained_on", message)]


def _steered_by(parallel: ParallelText, steering: ParallelText) -> list[Notice]:
    """Warns if parity was steered by the very sentences that are measured."""
    steered = {sentence for sentences in steering.sentences.values() for sentence in sentences}
    shared = sum(sentence in steered for sentence in parallel.sentences[parallel.reference])
    if shared <= _NOTABLE_SHARE * len(parallel):
        return []
    message = (
        f"parity was steered by {several(shared, 'sentence')} of the {len(parallel):,} that are measured, so the "
        "costs look more even than they will be. Steer by one part, and measure on another."
    )
    return [Notice("parallel_text_steered", message)]


def warnings_about_parallel_text(
    parallel: ParallelText, find_seen: Callable[[Any], Any] | None, steering: ParallelText | None = None
) -> list[Notice]:
    """Says why the costs of languages on this text may mislead.

    `find_seen` says for each byte of some texts whether training held it too. `steering` is parity's text.
    """
    warnings = list(parallel.warnings)
    if find_seen:
        warnings += _trained_on(parallel, find_seen)
    if steering:
        warnings += _steered_by(parallel, steering)
    return warnings


def _slices_of(documents: Sequence[Document]) -> list[tuple[Literal["source", "group"], str, list[int]]]:
    """The kind, the name and the documents' indices of each source, and of each of the largest groups."""
    sources: dict[str, list[int]] = {}
    groups: dict[str, list[int]] = {}
    for index, document in enumerate(documents):
        sources.setdefault(document.source, []).append(index)
        if document.group is not None:
            groups.setdefault(document.group, []).append(index)
    largest = sorted(groups, key=lambda name: (-len(groups[name]), name))[:MAX_GROUPS]
    slices: list[tuple[Literal["source", "group"], str, list[int]]] = []
    slices += [("source", name, sources[name]) for name in sorted(sources)]
    slices += [("group", name, groups[name]) for name in sorted(largest)]
    return slices


class Sample:
    """Documents, and what all tokenizers share about them."""

    def __init__(self, documents: Sequence[Document], find_seen: Callable[[Any], Array] | None = None) -> None:
        """`find_seen` says for each byte whether training held it too. Without it, no figure on new text is given."""
        self.texts = [document.text for document in documents]
        self.column = strings_of(self.texts)
        self.offsets = string_buffers(self.column)[1]
        self.bytes = np.diff(self.offsets)
        self.squeezed = strings_of([" ".join(text.split()) for text in self.texts])  # with single spaces only
        words = pc.split_pattern(self.squeezed, " ")
        indexed = words.flatten().dictionary_encode()
        self.words = RaggedArray(numbers_in(indexed.indices), numbers_in(words.offsets))
        self.spaced_words = pc.binary_replace_slice(indexed.dictionary, 0, 0, " ")  # each distinct word, after a space
        self.seen = find_seen(self.column) if find_seen and documents else None
        self.main = np.array([index for index, document in enumerate(documents) if not document.is_top_up], np.int64)
        self.slices = _slices_of(documents)

    @cached_property
    def seen_bytes(self) -> Array | None:
        """For each document, how many of its bytes training held too."""
        return None if self.seen is None else np.add.reduceat(self.seen, self.offsets[:-1], dtype=np.int64)

    def script_of(self, members: list[int]) -> str | None:
        """The main script of the documents with these indices."""
        return main_script("".join(self.texts[index][:200] for index in members[:50]))

    def pre_tokens(self, pipeline: TextPipeline) -> int | None:
        """How many pieces a pipeline cuts the text into, if it cuts at all."""
        if not pipeline.splits:
            return None
        counter = WordCounter(pipeline)
        counter.add(self.column.take(column_of(self.main)))
        return counter.finish().occurrences


def _by_library(bundle: Bundle, text: str) -> tuple[Array, Array]:
    """Encodes a text with `tokenizers`, and returns the byte at which each token ends and what each costs."""
    encoding = bundle.engine.encode(text, add_special_tokens=False)
    data = np.frombuffer(text.encode(), np.uint8)
    # The library's offsets count characters. In UTF-8, every byte starts one unless it is 10xxxxxx.
    character_starts = np.r_[np.flatnonzero(data & 0xC0 != 0x80), len(data)]
    starts, ends = character_starts[np.array(encoding.offsets, np.int64).reshape(-1, 2)].T
    is_unk = np.array(encoding.ids) == bundle.unk_id
    return ends, np.where(is_unk, np.maximum(ends - starts, 1), 1)


def _costs(bundle: Bundle, column: Any, ids: RaggedArray) -> Array:
    """What each encoded text costs. Only those with an UNK go through the library again."""
    costs = ids.lengths
    if bundle.unk_id is not None:
        for index in np.flatnonzero(ids.sums(ids.values == bundle.unk_id)):
            _, charges = _by_library(bundle, column[index].as_py())
            costs[index] = charges.sum()
    return costs


def _costs_of_new_text(bundle: Bundle, sample: Sample, ids: RaggedArray, costs: Array) -> Array:
    """What the text that training did not hold costs in each document. A token is new if its last byte is."""
    assert sample.seen is not None and sample.seen_bytes is not None
    # A byte-level token's length is that of its text, which spares asking the library where it ends.
    lengths = np.zeros(bundle.size, np.int64)
    if bundle.is_byte_level and bundle.document["normalizer"] is None:
        lengths[list(bundle.vocab.values())] = list(map(len, bundle.vocab))
    new = np.where(sample.seen_bytes == 0, costs, 0)
    is_partly_seen = (sample.seen_bytes > 0) & (sample.seen_bytes < sample.bytes)
    for index in np.flatnonzero(is_partly_seen).tolist():
        ends = np.cumsum(lengths[ids[index]])
        charges = np.ones(len(ids[index]), np.int64)
        if not len(ends) or ends[-1] != sample.bytes[index]:
            ends, charges = _by_library(bundle, sample.texts[index])
        last_bytes = sample.offsets[index] + np.maximum(ends - 1, 0)
        new[index] = charges[~sample.seen[last_bytes]].sum()
    return new


def costs_of_texts(bundle: Bundle, texts: Sequence[str]) -> Array:
    """Counts each text's tokens. An UNK counts as the bytes that it hides."""
    column = strings_of(list(texts))
    return _costs(bundle, column, Encoder(bundle).encode(column))


def in_blocks(costs: Array) -> Costs:
    """Sums the documents' costs into the blocks that the bootstrap draws from."""
    blocks = np.array_split(costs, min(len(costs), _BLOCKS)) if len(costs) else []
    return Costs(blocks=tuple(int(block.sum()) for block in blocks), documents=len(costs))


def _terms(bundle: Bundle, terms: Sequence[str], unk: int) -> tuple[float | None, tuple[SplitTerm, ...]]:
    """The share of the terms that stay whole, and the terms that are split worst."""
    split = []
    encodings = bundle.engine.encode_batch([" " + term for term in terms], add_special_tokens=False)
    for term, encoding in zip(terms, encodings, strict=True):
        extra = len(encoding.ids) - len(set(encoding.word_ids))
        if extra or unk in encoding.ids or not encoding.ids:
            split.append((-extra, term, SplitTerm(term=term, tokens=tuple(bundle.pieces(encoding.ids)))))
    worst = tuple(entry for _, _, entry in sorted(split, key=lambda entry: entry[:2])[:20])
    coverage = (len(terms) - len(split)) / len(terms) if terms else None
    return coverage, worst


def _are_single(encoder: Encoder, words: Any, unk: int) -> Array:
    """For each word, whether it is one token, and that is not UNK."""
    ids = encoder.encode(words)
    return np.asarray((ids.lengths == 1) & (ids.sums(ids.values == unk) == 0))


def _speed(bundle: Bundle, sample: Sample) -> float:
    """The library's own speed in MB a second, on the start of the sample."""
    count = int(np.searchsorted(sample.offsets, _TIMED_BYTES))
    engine = bundle.engine  # loaded before the clock starts
    started = time.perf_counter()
    engine.encode_batch_fast(sample.texts[:count], add_special_tokens=False)
    return int(sample.bytes[:count].sum()) / 1e6 / (time.perf_counter() - started)


def _ratio(above: float, below: float) -> float | None:
    return above / below if below else None


def _metrics(bundle: Bundle, sample: Sample, encoded: RaggedArray, is_single: Array, members: Any) -> Metrics:
    """The figures for the documents whose indices are in `members`."""
    ids = np.concatenate([encoded[index] for index in members])
    words = np.concatenate([sample.words[index] for index in members])
    size = int(sample.bytes[members].sum())
    counts = np.bincount(ids, minlength=bundle.size)
    shares = counts[counts > 0] / len(ids)
    entropy = np.log((shares**RENYI_ALPHA).sum() or 1) / (1 - RENYI_ALPHA)
    p50, p90, p99 = np.percentile(encoded.lengths[members], [50, 90, 99]).tolist()
    return Metrics(
        documents=len(members),
        tokens=len(ids),
        words=len(words),
        bytes=size,
        fertility=_ratio(len(ids), len(words)),
        bytes_per_token=_ratio(size, len(ids)),
        unk_rate=_ratio(0 if bundle.unk_id is None else int(counts[bundle.unk_id]), len(ids)),
        single_token_words=_ratio(int(is_single[words].sum()), len(words)),
        vocab_used=len(shares) / bundle.size,
        renyi_efficiency=_ratio(float(entropy), float(np.log(bundle.size))),
        length_p50=p50,
        length_p90=p90,
        length_p99=p99,
        seen_share=None if sample.seen_bytes is None else _ratio(int(sample.seen_bytes[members].sum()), size),
    )


def measure(bundle: Bundle, sample: Sample, terms: Sequence[str], parallel: ParallelText | None = None) -> Measurement:
    """Measures a tokenizer on the whole sample and on each of its slices, on the terms, and on parallel text."""
    unk = -1 if bundle.unk_id is None else bundle.unk_id
    encoder = Encoder(bundle)
    main = sample.main
    coverage, worst = _terms(bundle, terms, unk)

    def total_cost(column: Any) -> int:
        return int(_costs(bundle, column, encoder.encode(column)).sum())

    languages = language_costs(parallel, total_cost) if parallel else None
    if not sample.texts:
        without_text = Metrics(term_coverage=coverage, parallel=languages)
        return Measurement(vocab_size=bundle.size, metrics=without_text, worst_terms=worst)
    encoded = encoder.encode(sample.column)
    costs = _costs(bundle, sample.column, encoded)
    new_text_costs = Costs()
    if sample.seen_bytes is not None:
        has_new_text = main[sample.seen_bytes[main] < sample.bytes[main]]
        new_text_costs = in_blocks(_costs_of_new_text(bundle, sample, encoded, costs)[has_new_text])
    is_single = _are_single(encoder, sample.spaced_words, unk)
    metrics_of = partial(_metrics, bundle, sample, encoded, is_single)
    overall = {
        "term_coverage": coverage,
        "parallel": languages,
        "megabytes_per_second": _speed(bundle, sample),
        "pre_tokens": sample.pre_tokens(TextPipeline.of(bundle)),
    }
    return Measurement(
        vocab_size=bundle.size,
        metrics=metrics_of(main).model_copy(update=overall),
        slices=tuple(
            Slice(
                kind=kind,
                name=name,
                metrics=metrics_of(members),
                cost=int(costs[members].sum()),
                script=sample.script_of(members),
            )
            for kind, name, members in sample.slices
        ),
        worst_terms=worst,
        costs=in_blocks(costs[main]),
        costs_without_whitespace=in_blocks(_costs(bundle, sample.squeezed, encoder.encode(sample.squeezed))[main]),
        costs_of_new_text=new_text_costs,
    )
