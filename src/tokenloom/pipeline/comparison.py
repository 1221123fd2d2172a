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
from tokenloom.notices import as_fields
from tokenloom.pipeline import domains
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import snapshots_of
from tokenloom.reporting.measurements import Measured, Measurements
from tokenloom.storage.store import Store

_SAMPLE_BYTES = 100_000_000
_AS_IT_STANDS = Clean(near_duplicates="keep")
_GAINS = {"gain", "gain_without_whitespace", "gain_on_new_text", "worst_group"}


def _seen_by(store: Store, tokenizers: Iterable[FoundTokenizer]) -> Callable[[Any], Any] | None:
    """Finds the text that any of the registered versions was trained on. That of others is unknown."""
    snapshots = (snapshots_of(store, it.manifest, needed=False)[0] for it in tokenizers)
    corpora = {corpus.corpus.digest: corpus for corpus in snapshots if corpus}.values()
    return (
        (lambda texts: np.any([evaluator.find_seen_text(store, corpus, texts) for corpus in corpora], axis=0))
        if corpora
        else None
    )


def _resolved(sources: Sequence[dict[str, Any]], **evaluate: Any) -> ResolvedDomain:
    given = {"domain": "evaluate", "sources": sources, "evaluate": evaluate}
    return domains.resolve(domain_file.from_dict(given))


def documents_by_source(store: Store, sources: Sequence[dict[str, Any]]) -> dict[str, Iterator[Document]]:
    """Each is read and cleaned as it is iterated. The names hold no credentials."""

    def documents(source: Source) -> Iterator[Document]:
        yield from (preview := Preview(_AS_IT_STANDS)).of_sources((source,), store.url)
        if not preview.stats.documents:
            raise empty_corpus([source.path], preview.accounts)

    found = _resolved(sources).spec.sources if sources else ()
    return dict(zip(labels(found), map(documents, found), strict=True))


def compare(
    store: Store,
    found: dict[str, FoundTokenizer],
    sources: Sequence[dict[str, Any]],
    texts: InMemoryTexts | None,
    terms: Any,
    languages: dict[str, Any],
) -> Measurements:
    """`sources`, and the keys `parallel` and `reference` in `languages`, are as in a domain file.

    `terms` is a file of them, or the terms themselves.
    """
    if not found or (sources and texts) or not (sources or texts or languages["parallel"]):
        raise InputError(
            "Give one tokenizer or more, and text: either on= (--on) or texts=, or parallel= (--parallel)."
        )
    is_file = isinstance(terms, str | os.PathLike)
    resolved = _resolved(sources or [{"path": "texts"}], terms=terms if is_file else None, **languages)
    settings, seen_by = resolved.spec.evaluate, _seen_by(store, found.values())
    parallel = read_parallel(settings.parallel).measured_against(settings.reference) if settings.parallel else None
    preview, reservoir = Preview(_AS_IT_STANDS), Reservoir(_SAMPLE_BYTES)
    given = resolved.spec.sources if sources else ()
    for document in preview.of_texts(texts) if texts else preview.of_sources(given, store.url):
        reservoir.add([document])
    if not (documents := reservoir.documents()) and (sources or texts):
        raise empty_corpus([source.path for source in given], preview.accounts)
    progress.begin("Measuring")
    sample = metrics.Sample(documents, seen_by)
    listed = resolved.terms if is_file else tuple(terms or ())
    measured = {name: metrics.measure(it.bundle, sample, listed, parallel) for name, it in found.items()}
    warnings = metrics.warnings_about_parallel_text(parallel, seen_by) if parallel else []
    first = next(iter(measured.values()))
    columns = {
        name: Measured(
            **dict(it.metrics),
            **as_fields(warnings),
            vocab_size=it.vocab_size,
            slices=it.slices,
            worst_terms=it.worst_terms,
            **({} if it is first else gains.compare(it, first, name).model_dump(include=_GAINS)),
        )
        for name, it in measured.items()
    }
    return Measurements(columns, preview.stats)
