"""Figures as words, for the terminal, Prefect and the dashboard alike."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from tokenloom.errors import InputError
from tokenloom.records.manifest import Run
from tokenloom.records.metrics import LEAST_FOR_INTERVAL, Comparison, Drift, Gain, ReadStats, SliceGain, Training
from tokenloom.storage.store import Store

# Each metric's label and number format.
METRICS = {
    "bytes_per_token": ("Bytes per token", ".3f"),
    "fertility": ("Tokens per word", ".3f"),
    "unk_rate": ("Unknown rate", ".3%"),
    "single_token_words": ("Words in one token", ".1%"),
    "term_coverage": ("Term coverage", ".1%"),
    "vocab_used": ("Vocabulary used", ".1%"),
    "renyi_efficiency": ("Rényi efficiency", ".3f"),
    "length_p50": ("Tokens per document, median", ",.0f"),
    "length_p90": ("… 90th percentile", ",.0f"),
    "length_p99": ("… 99th percentile", ",.0f"),
    "megabytes_per_second": ("Encoding, MB/s", ".1f"),
    "round_trip": ("Exact round trips", ".1%"),
    "seen_share": ("Seen in training", ".1%"),
    "pre_tokens": ("Pre-tokens, the floor for tokens", ","),
}
# The label of each kind of gain.
GAINS = {
    "gain": "Tokens saved",
    "gain_without_whitespace": "… without white space",
    "gain_on_new_text": "… on new text",
}
_OTHER_LABELS = {"parallel": "Cost of the most expensive language", "vocab_size": "Vocabulary size", "nfc": "NFC"}


def label(key: str) -> str:
    """The name of a metric or a setting, as a person would say it."""
    if key.startswith("length_"):
        return f"Tokens per document, {key.removeprefix('length_p')}th percentile"
    if key in METRICS:
        return METRICS[key][0]
    if key in _OTHER_LABELS:
        return _OTHER_LABELS[key]
    return key[:1].upper() + key[1:].replace("_", " ")


def figure(name: str, value: float | None) -> str:
    """A metric's value in that metric's format, or a dash if there is none."""
    return "–" if value is None else format(value, METRICS[name][1])


def size(count: float) -> str:
    """A number of bytes in its largest decimal unit, such as "1.5 MB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def several(count: int, noun: str) -> str:
    """A count with its noun, such as "1 file" or "2,000 files"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first `most` names, and how many more there are."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def sampled_words(training: Training) -> str:
    """Say how much of the distinct words training learned from."""
    kept = training.kept_bytes
    whole = training.distinct_bytes
    if kept == whole:
        return f"learned from all {size(whole)} of distinct words"
    return f"learned from {size(kept)} of the {size(whole)} of distinct words ({kept / whole:.0%})"


def duration(span: timedelta) -> str:
    """A span of time in its largest unit, rounded down, such as "3 hours"."""
    seconds = span.total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return several(int(seconds // length), unit)
    return several(int(seconds // 1), "second")


def tally(counts: dict[str, int]) -> str:
    """Named counts in one line, such as "3 too short, 1 duplicate"."""
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def corpus_facts(corpus: ReadStats) -> Iterator[tuple[str, str]]:
    """Labelled lines on what was kept of a corpus, and then on what was dropped and cleaned."""
    fields = f"; took the text from {', '.join(map(repr, corpus.fields))}" if corpus.fields else ""
    yield "Corpus", f"kept {corpus.documents:,} of {several(corpus.read, 'document')}, {size(corpus.bytes)}{fields}"
    if corpus.dropped:
        yield "Dropped", tally(corpus.dropped)
    if corpus.changed:
        yield "Cleaned", tally(corpus.changed)


def _percent(share: float) -> str:
    decimals = 1 if abs(share) >= 0.01 else 2
    return f"{abs(share):.{decimals}%}"


def share(limit: float) -> str:
    """A limit as its owner wrote it: 0.05 as 5%."""
    return f"{100 * limit:g}%"


def change(gain: float) -> str:
    """A gain in words: 0.1 as "10.0% fewer tokens"."""
    direction = "fewer" if gain >= 0 else "more"
    return f"{_percent(gain)} {direction} tokens"


def gained(gain: Gain | SliceGain | None) -> str:
    """A gain in words, or "not measured"."""
    return change(gain.value) if gain else "not measured"


def overstates(gain: Gain | None, other_gain: Gain | None) -> bool:
    """Whether a gain is much larger than the same gain without white space, or on new text."""
    if not (gain and other_gain):
        return False
    margin = max(0.03, gain.value / 5)
    return gain.value > 0 and gain.value - other_gain.value >= margin


def interval(comparison: Comparison) -> tuple[float, float] | None:
    """The 95% interval of a gain. None under 30 documents, where it would be too narrow."""
    gain = comparison.gain
    if gain is None or gain.low is None or gain.high is None:
        return None
    if (comparison.metrics.documents or 0) < LEAST_FOR_INTERVAL:
        return None
    return gain.low, gain.high


def _span(low: float, high: float) -> str:
    """An interval in words, since a signed saving is hard to read beside "more tokens"."""
    if low < 0 <= high:
        return f"from {_percent(low)} more to {_percent(high)} fewer"
    least, most = sorted([low, high], key=abs)
    return f"{_percent(least)} to {_percent(most)}"


def certainty(comparison: Comparison) -> str:
    """Say how sure a gain is: its interval if it has one, and the number of documents behind it."""
    documents = several(comparison.metrics.documents or 0, "document")
    bounds = interval(comparison)
    if bounds:
        return f"95% interval {_span(*bounds)}, on {documents}"
    return f"on only {documents}"


def worst(group: SliceGain) -> str:
    """Say which group gains least, and how much."""
    return f"worst for {group.name}: {gained(group)}, on {several(group.documents, 'held-out document')}"


def basis(comparison: Comparison, vocab_size: int, unk_rate: float | None) -> str:
    """How sure a gain is, and the vocabulary sizes, without which it says little."""
    parts = [certainty(comparison), f"vocabulary {vocab_size:,} against {comparison.vocab_size:,}"]
    if unk_rate or comparison.metrics.unk_rate:
        parts.append("an UNK counts as the bytes it hides")
    return "; ".join(parts)


def breakdown(comparison: Comparison) -> str:
    """What a gain comes to without white space, on new text, and in its worst group."""
    is_all_seen = comparison.gain_on_new_text is None and (comparison.metrics.seen_share or 0) > 0
    on_new_text = "there is none" if is_all_seen else gained(comparison.gain_on_new_text)
    parts = [
        f"without white space: {gained(comparison.gain_without_whitespace)}",
        f"on new text: {on_new_text}",
    ]
    if comparison.gain_at_same_size:
        parts.append(f"at the same size: {gained(comparison.gain_at_same_size)}")
    if comparison.worst_group:
        parts.append(worst(comparison.worst_group))
    return "; ".join(parts)


def drift(measured: Drift, text: str) -> str:
    """Say how far a version has drifted. `text` says what was measured, such as "new" or "live"."""
    documents = several(measured.documents, f"{text} document")
    return f"v{measured.version} needs {change(-measured.value)} per byte on {documents} than when it was registered"


def outcome_of(run: Run) -> str:
    """What a run moved, advised and measured, in a few words for a list of runs."""
    notes = [f"moved {alias}" for alias in run.moved]
    if run.recommendation:
        notes.append(f"advised to {run.recommendation.action}")
    if run.drift:
        notes.append(f"drift {run.drift.value:+.1%}")
    return ", ".join(notes)


def loading_line(reference: str, store_url: str) -> str:
    """The line of Python that loads a version. It names the store unless that is ~/.tokenloom."""
    if store_url == os.path.expanduser("~/.tokenloom"):
        return f'tokenloom.load("{reference}")'
    return f'tokenloom.load("{reference}", store={json.dumps(store_url, ensure_ascii=False)})'


def short(reference: str) -> str:
    """`medical@v3` as `v3`. Any other name stays as it is."""
    return re.sub(r"^[^/@]+@(?=v\d+$)", "", reference)


def promotion(reference: str, is_breaking: bool) -> str:
    """The command that promotes a version."""
    flag = " --breaking" if is_breaking else ""
    return f"tokenloom promote {reference}{flag}"


def store_option(store_url: str, *, always: bool = False) -> str:
    """What a command needs at its end to work when it is pasted. In this very shell, its own store needs no naming."""
    with suppress(InputError):
        if not always and store_url == Store.at().url:
            return ""
    return f" --store {shlex.quote(store_url)}"
