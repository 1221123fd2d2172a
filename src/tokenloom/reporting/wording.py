"""A run's result in sentences, for the terminal, Prefect and the dashboard alike."""

import json
from collections.abc import Iterator
from typing import Any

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
    return f"{count:,} {noun}{'s' * (count != 1)}"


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
    """What a gain must be read with."""
    found, parts = comparison.gain, [f"vocabulary {vocab_size:,} against {comparison.vocab_size:,}"]
    if found and found.low is not None:
        parts.insert(0, f"95% interval {found.low:+.2%} to {found.high:+.2%}")
    if unk_rate or comparison.metrics.unk_rate:
        parts.append("an UNK counts as the bytes it hides")
    return "; ".join(parts)


def headline(report: dict[str, Any]) -> str:
    start = {"registered": "Registered ", "unchanged": "Unchanged: still "}.get(report.get("status", ""), "")
    aliases = f" ({', '.join(report['aliases'])})" if report["aliases"] else ""
    return f"{start}{report['ref']}{aliases}: {report['algorithm']}, {report['vocab_size']:,} tokens"


def summary(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Labelled lines, from what `run --json` or `show --json` prints."""
    corpus, metrics = report["corpus"], report["metrics"]
    if corpus["read"]:
        yield from funnel(Funnel.model_validate(corpus))
    if rejects := corpus["rejects"]:
        yield "Rejects", f"in the store, {rejects[0]}" + (f" and {len(rejects) - 1} more" if rejects[1:] else "")
    if (work := report.get("work")) and corpus["read"]:
        read = f"read {several(work['files_read'], 'file')} ({size(work['bytes_read'])})"
        yield "Work", f"{read}; counted {several(work['shards_counted'], 'shard')}, reused {work['shards_reused']:,}"
    shown = ["bytes_per_token", "fertility", "term_coverage", *["unk_rate"] * bool(metrics["unk_rate"]), "round_trip"]
    if figures := [f"{METRICS[it][0].lower()} {figure(it, metrics[it])}" for it in shown if metrics[it] is not None]:
        on = f", on {several(metrics['documents'], 'document')}" if metrics["documents"] else ""
        yield "Measured", ", ".join(figures) + on
    for comparison in map(Comparison.model_validate, report["comparisons"]):
        if comparison.name != report["ref"] and comparison.gain:
            name = comparison.name + " (production)" * ("production" in comparison.roles)
            details = basis(comparison, report["vocab_size"], metrics["unk_rate"])
            yield "Gain", f"{change(comparison.gain.value)} than {name} ({details})"
    for result in report["gates"]["results"]:
        if result["status"] == "failed":
            yield "Missed gate", f"{result['name']}: {result['reason']}"
    if report["compatibility"] and "production" not in report["aliases"]:
        flag = " --breaking" * (report["compatibility"] == "breaking")
        advice = f"; to take it: tokenloom promote {report['ref']}{flag}" * report["gates"]["passed"]
        yield "Change", f"{report['compatibility']} for models on v{report['production']}{advice}"
    yield from (("Warning", warning) for warning in report["warnings"])
    yield from (("Advice", advice) for advice in report["advice"])


def loading_line(reference: str, store_url: str | None) -> str:
    return f'tokenloom.load("{reference}"' + (
        f", store={json.dumps(store_url, ensure_ascii=False)})" if store_url else ")"
    )
