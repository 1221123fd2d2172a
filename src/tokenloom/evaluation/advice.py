"""Advice: what the figures of an evaluation mean, in plain words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenloom.notices import Notice
from tokenloom.records.metrics import LEAST_FOR_INTERVAL, Corpus, Evaluation, Metrics
from tokenloom.reporting import wording

_WORTHWHILE_GAIN = 0.10
_FEW_WORDS = 1_000_000
_FEW_BYTES = 6_000_000  # code and Chinese have few words for their size
_WORDS_PER_TOKEN = 50  # with fewer words than this for each token, many tokens are seen only a few times
_STATEMENT = re.compile(r"[ \t]+(\S+ [-+*|:]?= |.*([;{}]|\w\(.*\):?)$)")
_NEARLY_ALL = 0.9
_FINER_SPLIT = 1.5


@dataclass(frozen=True)
class Situation:
    """What the advice needs to know about the corpus and the recipe, besides the figures."""

    corpus: Corpus
    vocab_size: int
    mode: str | None
    destroyed: str = ""
    leaked: int = 0  # evaluation documents that are trained on too
    names_a_size: bool = True  # else Tokenloom chose it
    collapses_whitespace: bool = False
    weighs_groups: bool = False  # then it gives up tokens on the corpus as it is, on purpose
    takes_a_pattern: bool = True
    composes: bool = False  # the tokenizer gives the same ids for both forms of an accent
    is_code: bool = False  # its white space has a meaning, so a gain from that is real
    pre_tokens: int = 0  # into how many the default pattern cuts the sample


def looks_like_code(texts: Sequence[str]) -> bool:
    """Whether many lines are indented statements, whatever the files are called."""
    lines = [line for text in texts[:500] for line in text[:5000].splitlines() if line.strip()]
    statements = sum(1 for line in lines if _STATEMENT.match(line))
    return 10 * statements > len(lines)


def _overstated_gains(evaluation: Evaluation, situation: Situation) -> Iterator[Notice]:
    """Warns of gains that look larger than they are: once for each cause, about the first comparison that shows it."""
    # Baselines and the base come first.
    rivals = sorted(evaluation.comparisons, key=lambda rival: not {"baseline", "base"} & set(rival.roles))
    rival = next((other for other in rivals if wording.overstates(other.gain, other.gain_without_whitespace)), None)
    if rival and not situation.is_code:
        remedy = "set clean.collapse_whitespace, unless the model must see that spacing"
        if situation.collapses_whitespace:
            remedy = "count on it only if the model's input has the same line breaks"
        yield Notice(
            "gain_from_whitespace",
            f"Much of the gain over {rival.name} comes from white space: without it there are "
            f"{wording.gained(rival.gain_without_whitespace)}, not {wording.gained(rival.gain)}, so {remedy}.",
        )
    rival = next((other for other in rivals if wording.overstates(other.gain, other.gain_on_new_text)), None)
    if rival:
        yield Notice(
            "gain_from_seen_text",
            f"Much of the gain over {rival.name} comes from text that training held too: on new text there are "
            f"{wording.gained(rival.gain_on_new_text)}, not {wording.gained(rival.gain)}, "
            "so measure on a corpus from elsewhere with evaluate.sources.",
        )
    elif rivals and (evaluation.metrics.seen_share or 0) > _NEARLY_ALL:
        yield Notice(
            "little_new_text",
            f"Training held {evaluation.metrics.seen_share:.0%} of the measured text too, so the gains say little "
            "about new text: measure on a corpus from elsewhere with evaluate.sources.",
        )


def _floor(metrics: Metrics, situation: Situation) -> str | None:
    """Explains that the split pattern, and not the vocabulary, keeps the text long. None if that is not so."""
    floor = metrics.pre_tokens
    default_floor = situation.pre_tokens
    if not (floor and default_floor and metrics.tokens and metrics.words) or floor < _FINER_SPLIT * default_floor:
        return None
    words = metrics.words
    remedy = "leave the split pattern at its default" if situation.takes_a_pattern else "train a new byte-level BPE"
    return (
        f"The split pattern cuts this text into {floor / words:.1f} pre-tokens a word, and no token can span two, so "
        f"no vocabulary can save more than a further {max(1 - floor / metrics.tokens, 0):.0%}. To go below that floor, "
        f"{remedy}: o200k gives {default_floor / words:.1f}. But llama.cpp needs cl100k for text with marks."
    )


def _weak_measurement(evaluation: Evaluation, situation: Situation) -> Iterator[Notice]:
    """Warns if too little text was measured, or text that was trained on."""
    metrics = evaluation.metrics
    if evaluation.measured_on == "nothing" and situation.corpus.documents:
        yield Notice(
            "nothing_held_out",
            "Nothing was held out (the corpus is too small, or holdout is 0), so compression was not measured.",
        )
    elif metrics.documents and metrics.documents < LEAST_FOR_INTERVAL:
        yield Notice(
            "few_measured",
            f"Only {metrics.documents} documents were measured, so the figures are rough, and have no interval.",
        )
    if situation.leaked:
        yield Notice(
            "evaluation_leak",
            f"{situation.leaked:,} evaluation documents are in the training text too, "
            "so this version looks better than it is.",
        )


def _cost_for_models(evaluation: Evaluation, situation: Situation) -> Iterator[Notice]:
    """Warns if a model would have to be adapted, or would gain too little for that."""
    baseline = evaluation.against("baseline", "base")
    if situation.mode == "prune":
        yield Notice(
            "pruning_moves_ids",
            "Pruning moves ids, so a model needs `tokenloom adapt-model`. Other kinds of text will grow longer.",
        )
    elif baseline and baseline.gain and baseline.gain.value < _WORTHWHILE_GAIN and not situation.weighs_groups:
        yield Notice(
            "small_gain",
            f"It needs {wording.change(baseline.gain.value)} than {baseline.name}. "
            f"To save under {_WORTHWHILE_GAIN:.0%} may not be worth training new embeddings.",
        )


def _too_little_text(metrics: Metrics, situation: Situation) -> Iterator[Notice]:
    """Warns if the corpus is too small for a new vocabulary, or for one of this size."""
    if situation.mode not in (None, "retrain"):
        return
    corpus = situation.corpus
    words_per_byte = metrics.words / metrics.bytes if metrics.words and metrics.bytes else 1 / 6
    words = round(corpus.bytes * words_per_byte)
    if words < _FEW_WORDS and corpus.bytes < _FEW_BYTES:
        yield Notice(
            "small_corpus",
            f"The corpus has about {words:,} words. Under a million, extend an existing tokenizer instead "
            "(--base B --mode extend).",
        )
    is_large = situation.vocab_size * _WORDS_PER_TOKEN > max(words, corpus.bytes // 8)
    if situation.names_a_size and situation.vocab_size > 1000 and is_large:
        yield Notice(
            "large_vocabulary",
            f"A vocabulary of {situation.vocab_size:,} is too large for this corpus: a model would see many "
            "of its tokens only a few times. `tokenloom sweep` shows what each size buys.",
        )


def _normalization(situation: Situation) -> Iterator[Notice]:
    """Warns if the tokenizer needs its text in NFC, or loses characters."""
    corpus = situation.corpus
    if corpus.changed.get("nfc") and not situation.composes:
        yield Notice(
            "base_does_not_compose",
            f"clean.nfc composed the accents of {wording.several(corpus.changed['nfc'], 'document')}, and the base "
            "composes none. These figures hold only if you give the tokenizer text in NFC. If not, remove clean.nfc.",
        )
    if situation.destroyed:
        yield Notice(
            "lossy_normalizer", f"The normalizer destroyed these characters: {' '.join(situation.destroyed[:40])}"
        )


def advise(evaluation: Evaluation, situation: Situation) -> Iterator[Notice]:
    """Yields all the advice that applies to an evaluation."""
    yield from _weak_measurement(evaluation, situation)
    yield from _overstated_gains(evaluation, situation)
    floor = _floor(evaluation.metrics, situation)
    if floor:
        yield Notice("pattern_floor", floor)
    yield from _cost_for_models(evaluation, situation)
    yield from _too_little_text(evaluation.metrics, situation)
    yield from _normalization(situation)
