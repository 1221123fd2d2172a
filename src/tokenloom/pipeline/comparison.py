"""Measures tokenizers on the same text, outside a run: nothing is stored."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tokenloom import progress
from tokenloom.config import domain_file
from tokenloom.config.spec import Clean, Source
from tokenloom.corpus.in_memory import InMemoryTexts
from tokenloom.corpus.preview import Preview
from tokenloom.corpus.reading import empty_corpus
from tokenloom.corpus.sample import Document, Reservoir
from tokenloom.corpus.survey import labels
from tokenloom.errors import InputError
from tokenloom.evaluation import gains, metrics, overlap
from tokenloom.pipeline import domains
from tokenloom.registry.find import FoundTokenizer
from tokenloom.registry.version_text import snapshots_of
from tokenloom.reporting.measurements import Measured, Measurements
from tokenloom.storage.store import Store

_SAMPLE_BYTES = 100_000_000
_GAINS = {"gain", "gain_without_whitespace", "gain_on_new_text", "worst_group"}


def _seen_by(store: Store, tokenizers: Iterable[FoundTokenizer]) -> Callable[[Any], Any] | None:
    """Finds the text that any of the registered versions was trained on. That of others is unknown."""
    snapshots = (snapshots_of(store, it.manifest, needed=False)[0] for it in tokenizers)
    corpora = {corpus.corpus.digest: corpus for corpus in snapshots if corpus}.values()
    return (
        (lambda texts: np.any([overlap.find(store, corpus, texts) for corpus in corpora], axis=0)) if corpora else None
    )


def _resolved(sources: Sequence[dict[str, Any]], terms: Any = None) -> domains.ResolvedDomain:
    given = {"domain": "evaluate", "sources": sources, "evaluate": {"terms": terms}}
    resolved, secrets = domains.resolve(domain_file.from_dict(given))
    os.environ.update(secrets)
    return resolved


def documents_by_source(store: Store, sources: Sequence[dict[str, Any]]) -> dict[str, Iterator[Document]]:
    """Each is read and cleaned as it is iterated. The names hold no credentials."""

    def documents(source: Source) -> Iterator[Document]:
        yield from (preview := Preview(Clean())).of_sources((source,), store.url)
        if not preview.funnel.documents:
            raise empty_corpus([source.path], preview.accounts)

    found = _resolved(sources).spec.sources if sources else ()
    return dict(zip(labels(found), map(documents, found), strict=True))


def compare(
    store: Store,
    found: dict[str, FoundTokenizer],
    sources: Sequence[dict[str, Any]],
    texts: Iterable[Any] | None,
    terms: Any,
) -> Measurements:
    """`sources` are as in a domain file. `terms` is a file of them, or the terms themselves."""
    if not found or bool(sources) == (texts is not None):
        raise InputError("Give one tokenizer or more, and either on= (files) or texts=.")
    is_file = isinstance(terms, str | os.PathLike)
    resolved = _resolved(sources or [{"path": "texts"}], terms if is_file else None)
    preview, reservoir = Preview(Clean()), Reservoir(_SAMPLE_BYTES)
    read = (
        preview.of_sources(resolved.spec.sources, store.url)
        if texts is None
        else preview.of_texts(InMemoryTexts(texts))
    )
    for document in read:
        reservoir.add([document])
    if not (documents := reservoir.documents()):
        raise empty_corpus([source.path for source in resolved.spec.sources if sources], preview.accounts)

    progress.begin("Measuring")
    sample = metrics.Sample(documents, _seen_by(store, found.values()))
    listed = resolved.terms if is_file else tuple(terms or ())
    measured = {name: metrics.measure(it.bundle, sample, listed) for name, it in found.items()}
    first = next(iter(measured.values()))
    columns = {
        name: Measured(
            **dict(it.metrics),
            vocab_size=it.vocab_size,
            slices=it.slices,
            worst_terms=it.worst_terms,
            **({} if it is first else gains.compare(it, first, name).model_dump(include=_GAINS)),
        )
        for name, it in measured.items()
    }
    return Measurements(columns, preview.funnel)
