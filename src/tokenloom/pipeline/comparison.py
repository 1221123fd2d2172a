"""Measures tokenizers on the same text, outside a run: nothing is stored."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tokenloom import progress
from tokenloom.config import domain_file
from tokenloom.config.resolved import ResolvedDomain
from tokenloom.config.sources import Clean, Source
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.parallel import read_parallel
from tokenloom.corpus.preview import Preview
from tokenloom.corpus.reading import empty_corpus
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.corpus.survey import labels
from tokenloom.errors import InputError
from tokenloom.evaluation import evaluator, gains, metrics
from tokenloom.notices import Notice, as_fields
from tokenloom.pipeline import domains
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import snapshots_of
from tokenloom.reporting.measurements import Measured, Measurements
from tokenloom.storage.store import Store

_SAMPLE_BYTES = 100_000_000
_AS_IT_STANDS = Clean(near_duplicates="keep")
_GAINS = {"gain", "gain_without_whitespace", "gain_on_new_text", "worst_group"}


def _seen_by(store: Store, tokenizers: Iterable[FoundTokenizer]) -> Callable[[Any], Any] | None:
    """Makes a function that finds the text that any of the registered versions was trained on.

    What other tokenizers were trained on is unknown.
    """
    corpora = {}
    for tokenizer in tokenizers:
        snapshot, _ = snapshots_of(store, tokenizer.manifest, needed=False)
        if snapshot:
            corpora[snapshot.corpus.digest] = snapshot
    if not corpora:
        return None

    def find_seen(texts: Any) -> Any:
        return np.any([evaluator.find_seen_text(store, corpus, texts) for corpus in corpora.values()], axis=0)

    return find_seen


def _resolved(sources: Sequence[dict[str, Any]], **evaluate: Any) -> ResolvedDomain:
    """Validates sources and evaluation settings as those of a domain file."""
    given = {"domain": "evaluate", "sources": sources, "evaluate": evaluate}
    return domains.resolve(domain_file.from_dict(given))


def documents_by_source(store: Store, sources: Sequence[dict[str, Any]]) -> dict[str, Iterator[Document]]:
    """Gives each source's documents, under a name that holds no credentials.

    A source is read and cleaned as it is iterated.
    """

    def documents(source: Source) -> Iterator[Document]:
        preview = Preview(_AS_IT_STANDS)
        yield from preview.of_sources((source,), store.url)
        if not preview.stats.documents:
            raise empty_corpus([source.path], preview.accounts)

    validated = _resolved(sources).spec.sources if sources else ()
    return dict(zip(labels(validated), map(documents, validated), strict=True))


def _draw_sample(
    store: Store, preview: Preview, sources: tuple[Source, ...], texts: InMemoryTexts | None
) -> list[Document]:
    reservoir = Reservoir(_SAMPLE_BYTES)
    documents = preview.of_texts(texts) if texts else preview.of_sources(sources, store.url)
    for document in documents:
        reservoir.add([document])
    return reservoir.documents()


def _columns(measurements: dict[str, gains.Measurement], warnings: list[Notice]) -> dict[str, Measured]:
    """Gives each tokenizer's figures, with its gains over the first tokenizer."""
    first = next(iter(measurements.values()))
    columns = {}
    for name, measurement in measurements.items():
        gains_over_first = {}
        if measurement is not first:
            gains_over_first = gains.compare(measurement, first, name).model_dump(include=_GAINS)
        columns[name] = Measured(
            **dict(measurement.metrics),
            **as_fields(warnings),
            vocab_size=measurement.vocab_size,
            slices=measurement.slices,
            worst_terms=measurement.worst_terms,
            **gains_over_first,
        )
    return columns


def compare(
    store: Store,
    tokenizers: dict[str, FoundTokenizer],
    sources: Sequence[dict[str, Any]],
    texts: InMemoryTexts | None,
    terms: Any,
    languages: dict[str, Any],
) -> Measurements:
    """Measures the tokenizers on one sample of the sources or the texts, and compares each with the first.

    `sources`, and the keys `parallel` and `reference` in `languages`, are as in a domain file.
    `terms` is a file of terms, or the terms themselves.
    """
    if not tokenizers or (sources and texts) or not (sources or texts or languages["parallel"]):
        raise InputError(
            "Give one tokenizer or more, and text: either on= (--on) or texts=, or parallel= (--parallel)."
        )
    is_terms_file = isinstance(terms, str | os.PathLike)
    resolved = _resolved(sources or [{"path": "texts"}], terms=terms if is_terms_file else None, **languages)
    settings = resolved.spec.evaluate
    seen_by = _seen_by(store, tokenizers.values())
    parallel = None
    if settings.parallel:
        parallel = read_parallel(settings.parallel).measured_against(settings.reference)

    preview = Preview(_AS_IT_STANDS)
    given_sources = resolved.spec.sources if sources else ()
    documents = _draw_sample(store, preview, given_sources, texts)
    if not documents and (sources or texts):
        raise empty_corpus([source.path for source in given_sources], preview.accounts)

    progress.begin("Measuring")
    sample = metrics.Sample(documents, seen_by)
    listed_terms = resolved.terms if is_terms_file else tuple(terms or ())
    measurements = {
        name: metrics.measure(tokenizer.bundle, sample, listed_terms, parallel)
        for name, tokenizer in tokenizers.items()
    }
    warnings = metrics.warnings_about_parallel_text(parallel, seen_by) if parallel else []
    return Measurements(_columns(measurements, warnings), preview.stats)
