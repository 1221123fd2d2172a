"""Measures tokenizers on the same text, outside a run: nothing is stored."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from tokenloom import progress
from tokenloom.config import domain_file
from tokenloom.config.spec import Clean
from tokenloom.corpus.given import GivenTexts
from tokenloom.corpus.preview import Preview
from tokenloom.corpus.reading import empty_corpus
from tokenloom.corpus.sample import Reservoir
from tokenloom.errors import InputError
from tokenloom.evaluation import metrics
from tokenloom.execution import resolving
from tokenloom.reporting.measurements import Measured, Measurements
from tokenloom.tokenizer.bundle import Bundle

_SAMPLE_BYTES = 100_000_000


def compare(
    bundles: dict[str, Bundle], sources: Sequence[dict[str, Any]], texts: Iterable[Any] | None, terms: Any
) -> Measurements:
    """`sources` are as in a domain file. `terms` is a file of them, or the terms themselves."""
    if not bundles or bool(sources) == (texts is not None):
        raise InputError("Give one tokenizer or more, and either on= (files) or texts=.")
    is_file = isinstance(terms, str | os.PathLike)
    given = {
        "domain": "evaluate",
        "sources": sources or [{"path": "texts"}],
        "evaluate": {"terms": terms if is_file else None},
    }
    resolved, secrets = resolving.resolve(domain_file.from_dict(given))
    os.environ.update(secrets)

    preview, reservoir = Preview(Clean()), Reservoir(_SAMPLE_BYTES)
    for document in preview.of_sources(resolved.spec.sources) if texts is None else preview.of_texts(GivenTexts(texts)):
        reservoir.add([document])
    if not (documents := reservoir.documents()):
        raise empty_corpus([source.path for source in resolved.spec.sources if sources], preview.funnel.dropped)

    progress.begin("Measuring")
    sample, listed = metrics.Sample(documents), resolved.terms if is_file else tuple(terms or ())
    measured = {name: metrics.measure(bundle, sample, listed) for name, bundle in bundles.items()}
    first = next(iter(measured.values()))
    columns = {
        name: Measured(
            **dict(it.metrics),
            vocab_size=it.vocab_size,
            slices=it.slices,
            worst_terms=it.worst_terms,
            gain=None if it is first else metrics.gain(it, first),
        )
        for name, it in measured.items()
    }
    return Measurements(columns, preview.funnel.documents)
