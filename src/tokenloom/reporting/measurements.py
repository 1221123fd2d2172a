"""The results of `evaluate` and `sweep`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.metrics import Gain, LanguageCosts, Metrics, ReadStats, Slice, SliceGain, SplitTerm
from tokenloom.reporting import languages, wording
from tokenloom.reporting.view import Result, Shown, Table, View

_BAR_WIDTH = 30


class Measured(Metrics, WithWarnings):
    """One tokenizer's figures."""

    vocab_size: int
    slices: tuple[Slice, ...]
    worst_terms: tuple[SplitTerm, ...]
    # These are against the first tokenizer.
    gain: Gain | None = None
    gain_without_whitespace: Gain | None = None
    gain_on_new_text: Gain | None = None
    worst_group: SliceGain | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Measurements(Shown, Mapping[str, Measured]):
    """Each tokenizer's figures on the same text, by the name that it was given as."""

    _measured: dict[str, Measured]
    _corpus: ReadStats  # of which a sample may have been measured

    def __getitem__(self, name: str) -> Measured:
        return self._measured[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._measured)

    def __len__(self) -> int:
        return len(self._measured)

    def to_dict(self) -> dict[str, Any]:
        return {name: measured.model_dump(mode="json") for name, measured in self.items()}

    def _figures(self) -> Table:
        first, *others = columns = list(self.values())
        rows = [
            ("Vocabulary", *(f"{it.vocab_size:,}" for it in columns)),
            ("Tokens", *(f"{it.tokens:,}" for it in columns)),
        ]
        for name, label in (wording.GAINS | {"gain": "Against the first"}).items() if others else ():
            rows.append((label, "", *(wording.gained(getattr(it, name)) for it in others)))
        if any(it.worst_group for it in others):
            worst = (it.worst_group for it in others)
            rows.append(("… at worst", "", *(f"{wording.gained(it)} ({it.name})" if it else "–" for it in worst)))
        for name, (label, _) in wording.METRICS.items():
            if any(getattr(it, name) is not None for it in columns):
                rows.append((label, *(wording.figure(name, getattr(it, name)) for it in columns)))
        sources = sum(part.kind == "source" for part in first.slices)
        for index, part in enumerate(first.slices):
            if part.kind == "group" or sources > 1:
                figures = (
                    wording.figure("bytes_per_token", it.slices[index].metrics.bytes_per_token) for it in columns
                )
                rows.append((f"Bytes per token, {part.name}", *figures))
        return Table(["", *self], rows)

    def _view(self) -> View:
        first, costs = next(iter(self.values())), {name: it.parallel for name, it in self.items() if it.parallel}
        warnings = [("Warning", it) for it in (*self._corpus.warnings, *first.warnings)]
        by_language = [languages.table(costs)] if costs else []
        if not first.documents:
            return View(parts=[*by_language, warnings])
        title = f"Measured on {first.documents:,} of {wording.several(self._corpus.documents, 'document')}."
        facts = [*islice(wording.corpus_facts(self._corpus), 1, None), *warnings]
        return View(title, parts=[self._figures(), *by_language, facts])


class Point(Record):
    size: int  # asked for
    vocab_size: int
    tokens: int
    bytes_per_token: float | None
    fertility: float | None
    term_coverage: float | None
    parallel: LanguageCosts | None = None


class Sweep(Result):
    domain: str
    documents: int
    sizes: tuple[Point, ...]
    recommended: int | None

    def _view(self) -> View:
        most = max(point.tokens for point in self.sizes)
        rows = [
            (
                f"{point.vocab_size:,}",
                *(wording.figure(it, getattr(point, it)) for it in ("bytes_per_token", "fertility", "term_coverage")),
                f"{point.tokens:,}",
                "█" * round(_BAR_WIDTH * point.tokens / most)
                + (" ← knee" if point.vocab_size == self.recommended else ""),
            )
            for point in self.sizes
        ]
        advice = f"vocab_size {self.recommended}. Larger sizes save less for each token added."
        costs = {f"{point.vocab_size:,}": point.parallel for point in self.sizes if point.parallel}
        sizes = Table(["Size", "Bytes/token", "Tokens/word", "Terms", "Held-out tokens", ""], rows, left=[5])
        facts = [("Recommended", advice if self.recommended else "nothing yet. Give three sizes or more.")]
        return View(parts=[sizes, *([languages.table(costs)] if costs else []), facts])
