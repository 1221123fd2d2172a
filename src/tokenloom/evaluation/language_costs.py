"""What each language pays: its tokens on parallel text, over those of a reference language."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import strings_of
from tokenloom.corpus.parallel import ParallelText
from tokenloom.notices import Notice
from tokenloom.reporting.wording import listed, several
from tokenloom.storage.summaries import LanguageCosts

_NOTABLE_SHARE = 0.1  # of a language's text; stock phrases stand in any corpus


def costs_of(parallel: ParallelText, count_tokens: Callable[[Any], int]) -> LanguageCosts:
    """`count_tokens` takes an Arrow array of texts."""
    tokens = {name: count_tokens(strings_of(sentences)) for name, sentences in parallel.sentences.items()}
    return LanguageCosts(
        reference=parallel.reference,
        cost={name: count / max(tokens[parallel.reference], 1) for name, count in tokens.items()},
        tokens=tokens,
        worst=max(tokens, key=tokens.__getitem__),
        sentences=len(parallel),
        left_out=parallel.left_out,
    )


def warnings_about(
    parallel: ParallelText, find_seen: Callable[[Any], Any] | None, steering: ParallelText | None = None
) -> list[Notice]:
    """`find_seen` says for each byte of some texts whether training held it too. `steering` is parity's text."""
    warnings = list(parallel.warnings)
    if find_seen:
        texts = [sentence for sentences in parallel.sentences.values() for sentence in sentences]
        ends = np.cumsum([len("".join(sentences).encode()) for sentences in parallel.sentences.values()])
        shares = zip(parallel.sentences, np.split(find_seen(strings_of(texts)), ends[:-1]), strict=True)
        if trained := [f"{name} ({seen.mean():.0%})" for name, seen in shares if seen.mean() > _NOTABLE_SHARE]:
            message = f"The parallel text was trained on, which flatters {listed(trained)}. Measure on other text."
            warnings.append(Notice("parallel_text_trained_on", message))
    steered = {sentence for sentences in (steering.sentences.values() if steering else ()) for sentence in sentences}
    shared = sum(sentence in steered for sentence in parallel.sentences[parallel.reference])
    if shared > _NOTABLE_SHARE * len(parallel):
        message = (
            f"parity was steered by {several(shared, 'sentence')} of the {len(parallel):,} that are measured, so the "
            "costs look more even than they will be. Steer by one part, and measure on another."
        )
        warnings.append(Notice("parallel_text_steered", message))
    return warnings
