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
GAINS = {
    "gain": "Tokens saved",
    "gain_without_whitespace": "… without white space",
    "gain_on_new_text": "… on new text",
}


_OTHER_LABELS = {"parallel": "Cost of the most expensive language", "vocab_size": "Vocabulary size", "nfc": "NFC"}


def label(key: str) -> str:
    """Of a metric or a setting, as a person would say it."""
    if key.startswith("length_"):
        return f"Tokens per document, {key.removeprefix('length_p')}th percentile"
    return METRICS[key][0] if key in METRICS else _OTHER_LABELS.get(key, key[:1].upper() + key[1:].replace("_", " "))


def figure(name: str, value: float | None) -> str:
    return "–" if value is None else format(value, METRICS[name][1])


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def sampled_words(training: Training) -> str:
    kept, whole = training.kept_bytes, training.distinct_bytes
    if kept == whole:
        return f"learned from all {size(whole)} of distinct words"
    return f"learned from {size(kept)} of the {size(whole)} of distinct words ({kept / whole:.0%})"


def duration(span: timedelta) -> str:
    """In its largest unit, rounded down."""
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, length = next((it for it in units if span.total_seconds() >= it[1]), ("second", 1))
    return several(int(span.total_seconds() // length), unit)


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def corpus_facts(corpus: ReadStats) -> Iterator[tuple[str, str]]:
    fields = f"; took the text from {', '.join(map(repr, corpus.fields))}" if corpus.fields else ""
    yield "Corpus", f"kept {corpus.documents:,} of {several(corpus.read, 'document')}, {size(corpus.bytes)}{fields}"
    if corpus.dropped:
        yield "Dropped", tally(corpus.dropped)
    if corpus.changed:
        yield "Cleaned", tally(corpus.changed)


def _percent(share: float) -> str:
    return f"{abs(share):.{1 if abs(share) >= 0.01 else 2}%}"


def share(limit: float) -> str:
    """A limit as its owner wrote it: 0.05 as 5%."""
    return f"{100 * limit:g}%"


def change(gain: float) -> str:
    return f"{_percent(gain)} {'fewer' if gain >= 0 else 'more'} tokens"


def gained(gain: Gain | SliceGain | None) -> str:
    return change(gain.value) if gain else "not measured"


def overstates(gain: Gain | None, other_gain: Gain | None) -> bool:
    """Whether a gain is much larger than one of its two companions."""
    return bool(gain and other_gain and gain.value > 0 and gain.value - other_gain.value >= max(0.03, gain.value / 5))


def interval(comparison: Comparison) -> tuple[float, float] | None:
    """None under 30 documents, where it would be too narrow."""
    gain = comparison.gain
    if (
        gain is None
        or gain.low is None
        or gain.high is None
        or (comparison.metrics.documents or 0) < LEAST_FOR_INTERVAL
    ):
        return None
    return gain.low, gain.high


def _span(low: float, high: float) -> str:
    """In words, since a signed saving is hard to read beside "more tokens"."""
    if low < 0 <= high:
        return f"from {_percent(low)} more to {_percent(high)} fewer"
    least, most = sorted([low, high], key=abs)
    return f"{_percent(least)} to {_percent(most)}"


def certainty(comparison: Comparison) -> str:
    documents, bounds = several(comparison.metrics.documents or 0, "document"), interval(comparison)
    return f"95% interval {_span(*bounds)}, on {documents}" if bounds else f"on only {documents}"


def worst(group: SliceGain) -> str:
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
    parts = [
        f"without white space: {gained(comparison.gain_without_whitespace)}",
        f"on new text: {'there is none' if is_all_seen else gained(comparison.gain_on_new_text)}",
    ]
    if comparison.gain_at_same_size:
        parts.append(f"at the same size: {gained(comparison.gain_at_same_size)}")
    if comparison.worst_group:
        parts.append(worst(comparison.worst_group))
    return "; ".join(parts)


def drift(found: Drift, text: str) -> str:
    """`text` says what was measured, such as "new" or "live"."""
    documents = several(found.documents, f"{text} document")
    return f"v{found.version} needs {change(-found.value)} per byte on {documents} than when it was registered"


def outcome_of(run: Run) -> str:
    """For a list of runs."""
    notes = [f"moved {alias}" for alias in run.moved]
    if run.recommendation:
        notes.append(f"advised to {run.recommendation.action}")
    if run.drift:
        notes.append(f"drift {run.drift.value:+.1%}")
    return ", ".join(notes)


def loading_line(reference: str, store_url: str) -> str:
    if store_url == os.path.expanduser("~/.tokenloom"):
        return f'tokenloom.load("{reference}")'
    return f'tokenloom.load("{reference}", store={json.dumps(store_url, ensure_ascii=False)})'


def short(reference: str) -> str:
    """`medical@v3` as `v3`. Any other name stays as it is."""
    return re.sub(r"^[^/@]+@(?=v\d+$)", "", reference)


def promotion(reference: str, is_breaking: bool) -> str:
    return f"tokenloom promote {reference}{' --breaking' if is_breaking else ''}"


def store_option(store_url: str, *, always: bool = False) -> str:
    """What a command needs at its end to work when it is pasted. In this very shell, its own store needs no naming."""
    with suppress(InputError):
        if not always and store_url == Store.at().url:
            return ""
    return f" --store {shlex.quote(store_url)}"
