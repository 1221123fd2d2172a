"""What the figures mean, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from tokenloom.storage.summaries import Corpus, Evaluation

_WORTHWHILE_GAIN = 0.10
_FEW_DOCUMENTS, _FEW_WORDS = 5_000, 1_000_000
_WORDS_PER_TOKEN = 50  # with fewer words than this for each token, many tokens are seen only a few times
_DRIFT = 0.03


@dataclass(frozen=True)
class Situation:
    corpus: Corpus
    vocab_size: int
    is_extension: bool
    destroyed: str = ""
    leaked: int = 0  # evaluation documents that are trained on too
    production_at_release: float | None = None  # its bytes per token


def advise(evaluation: Evaluation, situation: Situation) -> Iterator[str]:
    metrics, corpus = evaluation.metrics, situation.corpus
    if evaluation.measured_on == "nothing" and corpus.documents:
        yield "Nothing was held out (the corpus is too small, or holdout is 0), so compression was not measured."
    elif metrics.documents and metrics.documents < 30:
        yield f"Only {metrics.documents} documents were measured, so take the figures as rough."
    if situation.leaked:
        yield f"{situation.leaked:,} evaluation documents are in the training text too, which flatters this version."
    baseline = evaluation.against("baseline", "base")
    if baseline and baseline.gain and baseline.gain.value < _WORTHWHILE_GAIN:
        yield (
            f"The gain over {baseline.name} is {baseline.gain.value:.1%}. "
            f"Under {_WORTHWHILE_GAIN:.0%}, it may not be worth training new embeddings."
        )
    words = round(corpus.bytes * (metrics.words / metrics.bytes if metrics.words and metrics.bytes else 1 / 6))
    if not situation.is_extension:
        if corpus.documents < _FEW_DOCUMENTS or words < _FEW_WORDS:
            yield (
                f"The corpus has {corpus.documents:,} documents and about {words:,} words. Under {_FEW_DOCUMENTS:,} "
                "documents or a million words, extend an existing tokenizer instead (--base B --mode extend)."
            )
        if situation.vocab_size > 1000 and situation.vocab_size * _WORDS_PER_TOKEN > max(words, corpus.bytes // 8):
            yield (
                f"A vocabulary of {situation.vocab_size:,} is too large for this corpus: a model would see many "
                "of its tokens only a few times. `tokenloom sweep` shows what each size buys."
            )
    if situation.destroyed:
        yield f"The normalizer destroyed these characters: {' '.join(situation.destroyed[:40])}"
    production, before = evaluation.against("production"), situation.production_at_release
    if production and before and (now := production.metrics.bytes_per_token) and now < before * (1 - _DRIFT):
        yield (
            f"Production has drifted on new text: {production.name} gets {now:.2f} bytes per token, "
            f"and got {before:.2f} when it was registered."
        )
