"""Figures as words, for the terminal, Prefect and the dashboard alike."""

import json
import os
from collections.abc import Iterator

from tokenloom.storage.summaries import Comparison, Funnel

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
}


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


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())


def funnel(corpus: Funnel) -> Iterator[tuple[str, str]]:
    fields = f"; took the text from {', '.join(map(repr, corpus.fields))}" if corpus.fields else ""
    yield "Corpus", f"kept {corpus.documents:,} of {several(corpus.read, 'document')}, {size(corpus.bytes)}{fields}"
    if corpus.dropped:
        yield "Dropped", _tally(corpus.dropped)
    if corpus.changed:
        yield "Cleaned", _tally(corpus.changed)


def change(gain: float) -> str:
    return f"{abs(gain):.{1 if abs(gain) >= 0.01 else 2}%} {'fewer' if gain >= 0 else 'more'} tokens"


def basis(comparison: Comparison, vocab_size: int, unk_rate: float | None) -> str:
    """The interval and the vocabulary sizes, without which a gain says little."""
    found, parts = comparison.gain, [f"vocabulary {vocab_size:,} against {comparison.vocab_size:,}"]
    if found and found.low is not None:
        parts.insert(0, f"95% interval {found.low:+.2%} to {found.high:+.2%}")
    if unk_rate or comparison.metrics.unk_rate:
        parts.append("an UNK counts as the bytes it hides")
    return "; ".join(parts)


def loading_line(reference: str, store_url: str) -> str:
    if store_url == os.path.expanduser("~/.tokenloom"):
        return f'tokenloom.load("{reference}")'
    return f'tokenloom.load("{reference}", store={json.dumps(store_url, ensure_ascii=False)})'
