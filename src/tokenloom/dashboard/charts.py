"""A domain's charts, laid out here so that a page needs no library to draw them.

All places are per cent of the plot, from its left and its top.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from tokenloom.records.manifest import Manifest, Run
from tokenloom.records.metrics import Comparison, Evaluation, LanguageCosts, Metrics
from tokenloom.reporting import wording
from tokenloom.reporting.languages import most_expensive_first

Points = dict[int, float]  # by version, or by a run's place in time
_MOST_DOTS = 40
_MOST_RIVALS = 3
_SIZE_UNITS = {"bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_TIME_UNITS = {"s": 1.0, "min": 60, "h": 3600}
_PERCENT = {"%": 0.01}


@dataclass(frozen=True)
class Series:
    """One line of a chart."""

    name: str
    line: str  # SVG paths
    dots: str
    values: dict[int, str]  # as `show` prints them


@dataclass(frozen=True)
class Marks:
    """The versions that stand out."""

    production: int | None
    withdrawn: Collection[int] = ()
    rolled_back: Collection[int] = ()
    shown: int | None = None  # whose figures a chart opens on, if not production's


@dataclass(frozen=True)
class Axis:
    """A chart's horizontal axis."""

    places: dict[int, float]  # of each point
    labels: dict[int, str]
    ticks: list[tuple[float, str]]
    preferred: list[int]  # the points that a chart may open on, the best first
    production: int | None = None
    withdrawn: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    """A line chart, ready for a template to draw."""

    title: str
    hint: str
    series: list[Series]
    x: Axis
    y_ticks: list[tuple[float, str]]
    shown: int


@dataclass(frozen=True)
class Bar:
    """What one language costs with one tokenizer."""

    tokens: int
    cost: float
    width: float


@dataclass(frozen=True)
class _ChartData:
    """What a chart is to show, before it is laid out."""

    title: str
    hint: str
    lines: dict[str, Points]
    show: Callable[[float], str]  # formats a value
    units: dict[str, float]  # that the vertical axis may take, each with its size


def round_step(span: float, most: int) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that crosses the span in `most` steps."""
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power * most >= span)


def value_ticks(values: list[float], *, from_zero: bool) -> list[float]:
    """Round values that enclose these. A change of a thousandth must not fill the chart."""
    enclosed = [*values, 0] if from_zero else values
    low, high = min(enclosed), max(enclosed)
    least_span = abs(high) * 0.04 or 1
    lacking = least_span - (high - low)
    if lacking > 0:
        low = max(low - lacking / 2, min(low, 0))  # widening does not take the axis below zero
        high += lacking / 2
    step = round_step(high - low, 4)
    return [multiple * step for multiple in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _place(value: float, first: float, last: float) -> float:
    """Places a value on the horizontal axis, within a margin at each end. A single point stands in the middle."""
    if last > first:
        return round(4 + 92 * (value - first) / (last - first), 2)
    return 50


def _axis_of_versions(numbers: list[int], marks: Marks) -> Axis:
    first, last = numbers[0], numbers[-1]
    step = max(int(round_step(max(last - first, 1), 5)), 1)
    ticks = [first]
    for number in range(first + 1, last + 1):
        is_clear_of_first = number - first > step / 2
        if number % step == 0 and is_clear_of_first:
            ticks.append(number)
    notes = dict.fromkeys(marks.rolled_back, ", rolled back") | dict.fromkeys(marks.withdrawn, ", withdrawn")
    return Axis(
        places={number: _place(number, first, last) for number in numbers},
        labels={number: f"v{number}{notes.get(number, '')}" for number in numbers},
        ticks=[(_place(number, first, last), f"v{number}") for number in ticks],
        preferred=[number for number in (marks.shown, marks.production) if number],
        production=marks.production if marks.production in numbers else None,
        withdrawn=[number for number in numbers if number in marks.withdrawn],
    )


def _axis_of_runs(runs: list[Run]) -> Axis:
    first, last = runs[0].started, runs[-1].started
    style = "%H:%M" if first.date() == last.date() else "%Y-%m-%d"
    places = {}
    labels = {}
    for index, run in enumerate(runs):
        places[index] = _place(run.started.timestamp(), first.timestamp(), last.timestamp())
        if run.drift:
            labels[index] = f"{run.started:%Y-%m-%d %H:%M}, v{run.drift.version}"
    newest = len(runs) - 1
    ticks = [(places[index], format(runs[index].started, style)) for index in sorted({0, newest})]
    return Axis(places=places, labels=labels, ticks=ticks, preferred=[newest])


def _unit_for(values: list[float], units: dict[str, float]) -> str:
    """Chooses the largest unit that the values reach twice, or else the first. With no units, it is empty."""
    reached = [name for name, size in units.items() if max(values) >= 2 * size]
    if reached:
        return max(reached, key=lambda name: units[name])
    return next(iter(units), "")


def _chart(data: _ChartData, x: Axis) -> Chart:
    """Lays out a chart's lines and its vertical axis. An axis with a unit includes zero."""
    values = [value for points in data.lines.values() for value in points.values()]
    unit = _unit_for(values, data.units)
    unit_size = data.units.get(unit, 1)
    ticks = value_ticks([value / unit_size for value in values], from_zero=bool(data.units))

    def y(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    digits = max(-math.floor(math.log10(ticks[1] - ticks[0]) + 1e-9), 0)
    suffix = unit if unit in ("", "%") else f" {unit}"
    y_ticks = [(y(tick), f"{tick:,.{digits}f}{suffix}") for tick in ticks]

    series = []
    for name, points in data.lines.items():
        places = [f"{x.places[point]} {y(value / unit_size)}" for point, value in points.items()]
        line = "M" + "L".join(places)
        has_dots = name != "limit" and (len(x.places) <= _MOST_DOTS or len(places) == 1)
        dots = "".join(f"M{place}h0" for place in places) if has_dots else ""
        formatted = {point: data.show(value) for point, value in points.items()}
        series.append(Series(name, line, dots, formatted))

    with_values = {point for points in data.lines.values() for point in points}
    shown = next((point for point in x.preferred if point in with_values), max(with_values))
    return Chart(data.title, data.hint, series, x, y_ticks, shown)


def _line_name(rival: Comparison) -> str | None:
    """The name of a rival's line, or None if it gets no line."""
    if "production" in rival.roles:
        return "production then"
    if "baseline" in rival.roles:
        return rival.name
    if "base" in rival.roles:
        return "its base"
    return None


def _of_rivals(manifests: list[Manifest], value_of: Callable[[Comparison], float | None]) -> dict[str, Points]:
    """One line for each of a few rivals: production first, and then those that were measured last."""
    rivals: dict[str, Points] = {}
    for manifest in manifests:
        for rival in manifest.evaluation.comparisons:
            name = _line_name(rival)
            value = value_of(rival)
            if name and value is not None:
                rivals.setdefault(name, {})[manifest.version] = value
    newest = sorted(rivals, key=lambda name: (name != "production then", -max(rivals[name])))
    return {name: rivals[name] for name in newest[:_MOST_RIVALS]}


def _value(metrics: Metrics, metric: str) -> float | None:
    """A metric as one number. Of the languages' costs, that is the worst."""
    value = getattr(metrics, metric)
    return value.cost[value.worst] if isinstance(value, LanguageCosts) else value


def _quality(manifests: list[Manifest], metric: str) -> dict[str, Points]:
    """The lines of one metric: the versions' own, and those of the rivals that were measured with them.

    There is nothing to draw if all the versions' values are zero.
    """
    values = {manifest.version: _value(manifest.evaluation.metrics, metric) for manifest in manifests}
    if not any(values.values()):
        return {}
    own = {number: value for number, value in values.items() if value is not None}
    return {"itself": own, **_of_rivals(manifests, lambda rival: _value(rival.metrics, metric))}


def by_version(manifests: list[Manifest], runs: list[Run], marks: Marks) -> list[Chart]:
    """Draws a domain's charts over its versions. Give the oldest manifest first.

    Each version has other held-out text, so their bytes per token cannot be compared. Their gains can, since a gain
    is over a rival on the same text.
    """
    if not manifests:
        return []
    runs_by_id = {run.id: run for run in runs}
    sizes: Points = {}
    times: Points = {}
    for manifest in manifests:
        if manifest.corpus.bytes:
            sizes[manifest.version] = manifest.corpus.bytes
        if manifest.run in runs_by_id:
            times[manifest.version] = sum(runs_by_id[manifest.run].seconds.values())
    gains = _of_rivals(manifests, lambda rival: rival.gain.value if rival.gain else None)
    languages = _quality(manifests, "parallel")
    coverage = _quality(manifests, "term_coverage")
    unknown = _quality(manifests, "unk_rate")

    wanted = [
        _ChartData("Tokens saved", "against these, on the same text", gains, wording.change, _PERCENT),
        _ChartData("Most expensive language", "times the reference's tokens", languages, "{:.2f}×".format, {}),
        _ChartData("Corpus size", "text kept", {"corpus": sizes}, wording.size, _SIZE_UNITS),
        _ChartData("Run time", "of the run that made it", {"run": times}, "{:.1f} s".format, _TIME_UNITS),
        _ChartData("Term coverage", "higher is better", coverage, partial(wording.figure, "term_coverage"), _PERCENT),
        _ChartData("Unknown rate", "lower is better", unknown, partial(wording.figure, "unk_rate"), _PERCENT),
    ]
    axis = _axis_of_versions([manifest.version for manifest in manifests], marks)
    return [_chart(data, axis) for data in wanted if any(data.lines.values())]


def of_drift(runs: list[Run]) -> list[Chart]:
    """Draws the drift over these runs. The list has one chart, or none if no run measured drift."""
    measured = sorted((run for run in runs if run.drift), key=lambda run: run.started)
    lines: dict[str, Points] = {}
    for index, run in enumerate(measured):
        if run.drift:
            name = "live text" if run.kind == "monitor" else "new documents"
            lines.setdefault(name, {})[index] = run.drift.value
    if not lines:
        return []
    lines["limit"] = {index: run.limits.max_drift for index, run in enumerate(measured)}
    hint = "production's tokens per byte, against its registration"
    data = _ChartData("Drift", hint, lines, "{:+.1%}".format, _PERCENT)
    return [_chart(data, _axis_of_runs(measured))]


def by_language(evaluation: Evaluation) -> tuple[list[str], dict[str, list[Bar]]] | None:
    """Draws what each language costs: the tokenizers' names, and each language's bars, the most expensive first.

    All bars have one scale, which is tokens.
    """
    own = evaluation.metrics.parallel
    if not own:
        return None
    rivals = [(rival.name, rival.metrics.parallel) for rival in evaluation.comparisons if rival.metrics.parallel]
    by_tokenizer = dict([("This version", own), *rivals[:_MOST_RIVALS]])
    most_tokens = max(tokens for costs in by_tokenizer.values() for tokens in costs.tokens.values()) or 1

    def bar(costs: LanguageCosts, language: str) -> Bar:
        tokens = costs.tokens[language]
        return Bar(tokens, costs.cost[language], width=round(100 * tokens / most_tokens, 1))

    bars = {}
    for language in most_expensive_first(own):
        bars[language] = [bar(costs, language) for costs in by_tokenizer.values()]
    return list(by_tokenizer), bars
