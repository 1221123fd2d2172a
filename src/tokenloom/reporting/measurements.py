"""The results of `evaluate` and `sweep`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.metrics import Gain, LanguageCosts, Metrics, ReadStats, Slice, SliceGain, SplitTerm
from tokenloom.reporting import languages, wording
from tokenloom.reporting.view import Result, Shown, Table, View

_BAR_WIDTH = 30
_SWEEP_METRICS = ("bytes_per_token", "fertility", "term_coverage")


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

    def _gain_rows(self) -> Iterator[tuple[str, ...]]:
        """Each other tokenizer's gains against the first."""
        _, *others = self.values()
        if not others:
            return
        labels = wording.GAINS | {"gain": "Against the first"}
        for name, label in labels.items():
            gains = [wording.gained(getattr(other, name)) for other in others]
            yield label, "", *gains
        worst_groups = [other.worst_group for other in others]
        if any(worst_groups):
            gains = [f"{wording.gained(group)} ({group.name})" if group else "–" for group in worst_groups]
            yield "… at worst", "", *gains

    def _metric_rows(self) -> Iterator[tuple[str, ...]]:
        """A row for each metric that any tokenizer has."""
        for name, (label, _) in wording.METRICS.items():
            values = [getattr(measured, name) for measured in self.values()]
            if any(value is not None for value in values):
                yield label, *(wording.figure(name, value) for value in values)

    def _slice_rows(self) -> Iterator[tuple[str, ...]]:
        """The bytes per token of each group, and of each source if there are several."""
        first = next(iter(self.values()))
        sources = [part for part in first.slices if part.kind == "source"]
        for index, part in enumerate(first.slices):
            if part.kind == "group" or len(sources) > 1:
                rates = [measured.slices[index].metrics.bytes_per_token for measured in self.values()]
                yield f"Bytes per token, {part.name}", *(wording.figure("bytes_per_token", rate) for rate in rates)

    def _figures(self) -> Table:
        rows = [
            ("Vocabulary", *(f"{measured.vocab_size:,}" for measured in self.values())),
            ("Tokens", *(f"{measured.tokens:,}" for measured in self.values())),
            *self._gain_rows(),
            *self._metric_rows(),
            *self._slice_rows(),
        ]
        return Table(["", *self], rows)

    def _view(self) -> View:
        first = next(iter(self.values()))
        costs = {name: measured.parallel for name, measured in self.items() if measured.parallel}
        warnings = [("Warning", warning) for warning in (*self._corpus.warnings, *first.warnings)]
        by_language = [languages.table(costs)] if costs else []
        if not first.documents:
            return View(parts=[*by_language, warnings])
        title = f"Measured on {first.documents:,} of {wording.several(self._corpus.documents, 'document')}."
        _, *cleaning = wording.corpus_facts(self._corpus)  # the title stands in for the first line
        facts = [*cleaning, *warnings]
        return View(title, parts=[self._figures(), *by_language, facts])


class Point(Record):
    """The figures of one vocabulary size in a sweep."""

    size: int  # asked for
    vocab_size: int
    tokens: int
    bytes_per_token: float | None
    fertility: float | None
    term_coverage: float | None
    parallel: LanguageCosts | None = None


class Sweep(Result):
    """Several vocabulary sizes on the same corpus, and the one that is recommended."""

    domain: str
    documents: int
    sizes: tuple[Point, ...]
    recommended: int | None

    def _table(self) -> Table:
        most_tokens = max(point.tokens for point in self.sizes)
        rows = []
        for point in self.sizes:
            figures = [wording.figure(name, getattr(point, name)) for name in _SWEEP_METRICS]
            bar = "█" * round(_BAR_WIDTH * point.tokens / most_tokens)
            if point.vocab_size == self.recommended:
                bar += " ← knee"
            rows.append((f"{point.vocab_size:,}", *figures, f"{point.tokens:,}", bar))
        return Table(["Size", "Bytes/token", "Tokens/word", "Terms", "Held-out tokens", ""], rows, left=[5])

    def _view(self) -> View:
        tables = [self._table()]
        costs = {f"{point.vocab_size:,}": point.parallel for point in self.sizes if point.parallel}
        if costs:
            tables.append(languages.table(costs))
        if self.recommended:
            advice = f"vocab_size {self.recommended}. Larger sizes save less for each token added."
        else:
            advice = "nothing yet. Give three sizes or more."
        return View(parts=[*tables, [("Recommended", advice)]])
