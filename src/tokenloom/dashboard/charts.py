"""A domain's charts, laid out here so that a page needs no library to draw them.

All places are per cent of the plot, from its left and its top.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from tokenloom.records.manifest import Manifest, Run
from tokenloom.records.metrics import Comparison, Evaluation, LanguageCosts, Metrics
from tokenloom.reporting import wording
from tokenloom.reporting.languages import most_expensive_first

Points = dict[int, float]  # by version, or by a run's place in time
_MOST_DOTS, _MOST_RIVALS = 40, 3
_SIZE_UNITS = {"bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_TIME_UNITS = {"s": 1.0, "min": 60, "h": 3600}
_PERCENT = {"%": 0.01}


@dataclass(frozen=True)
class Series:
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
    """The horizontal one."""

    places: dict[int, float]  # of each point
    labels: dict[int, str]
    ticks: list[tuple[float, str]]
    preferred: list[int]  # the points that a chart may open on, the best first
    production: int | None = None
    withdrawn: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Chart:
    title: str
    hint: str
    series: list[Series]
    x: Axis
    y_ticks: list[tuple[float, str]]
    shown: int


@dataclass(frozen=True)
class Bar:
    tokens: int
    cost: float
    width: float


def round_step(span: float, most: int) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that crosses the span in `most` steps."""
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power * most >= span)


def value_ticks(values: list[float], *, from_zero: bool) -> list[float]:
    """Round values that enclose these. A change of a thousandth must not fill the chart."""
    enclosed = [*values, 0] if from_zero else values
    low, high = min(enclosed), max(enclosed)
    lacking = (abs(high) * 0.04 or 1) - (high - low)
    if lacking > 0:
        low, high = max(low - lacking / 2, min(low, 0)), high + lacking / 2
    step = round_step(high - low, 4)
    return [at * step for at in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _place(value: float, first: float, last: float) -> float:
    return round(4 + 92 * (value - first) / (last - first), 2) if last > first else 50


def _axis_of_versions(numbers: list[int], marks: Marks) -> Axis:
    first, last = numbers[0], numbers[-1]
    step = max(int(round_step(max(last - first, 1), 5)), 1)
    ticks = [first, *(at for at in range(first + 1, last + 1) if at % step == 0 and at - first > step / 2)]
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
    places = {at: _place(run.started.timestamp(), first.timestamp(), last.timestamp()) for at, run in enumerate(runs)}
    return Axis(
        places=places,
        labels={at: f"{run.started:%Y-%m-%d %H:%M}, v{run.drift.version}" for at, run in enumerate(runs) if run.drift},
        ticks=[(places[at], format(runs[at].started, style)) for at in sorted({0, len(runs) - 1})],
        preferred=[len(runs) - 1],
    )


def _chart(
    title: str, hint: str, lines: dict[str, Points], show: Callable[[float], str], units: dict[str, float], x: Axis
) -> Chart:
    """An axis with a unit includes zero, and takes the largest unit that its values reach twice."""
    values = [value for points in lines.values() for value in points.values()]
    reached = [name for name, size in units.items() if max(values) >= 2 * size]
    unit = max(reached, key=units.__getitem__, default=next(iter(units), ""))
    size = units.get(unit, 1)
    ticks = value_ticks([value / size for value in values], from_zero=bool(units))
    digits = max(-math.floor(math.log10(ticks[1] - ticks[0]) + 1e-9), 0)
    suffix = unit if unit in ("", "%") else f" {unit}"

    def y(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    series = []
    for name, points in lines.items():
        places = [f"{x.places[at]} {y(value / size)}" for at, value in points.items()]
        has_dots = name != "limit" and (len(x.places) <= _MOST_DOTS or len(places) == 1)
        dots = "".join(f"M{place}h0" for place in places) if has_dots else ""
        series.append(Series(name, "M" + "L".join(places), dots, {at: show(value) for at, value in points.items()}))
    with_values = {at for points in lines.values() for at in points}
    shown = next((at for at in x.preferred if at in with_values), max(with_values))
    return Chart(title, hint, series, x, [(y(tick), f"{tick:,.{digits}f}{suffix}") for tick in ticks], shown)


def _of_rivals(manifests: list[Manifest], value_of: Callable[[Comparison], float | None]) -> dict[str, Points]:
    rivals: dict[str, Points] = {}
    for manifest in manifests:
        for rival in manifest.evaluation.comparisons:
            names = {"production": "production then", "baseline": rival.name, "base": "its base"}
            name = next((name for role, name in names.items() if role in rival.roles), None)
            value = value_of(rival)
            if name and value is not None:
                rivals.setdefault(name, {})[manifest.version] = value
    newest = sorted(rivals, key=lambda name: (name != "production then", -max(rivals[name])))
    return {name: rivals[name] for name in newest[:_MOST_RIVALS]}


def _value(metrics: Metrics, metric: str) -> float | None:
    found = getattr(metrics, metric)
    return found.cost[found.worst] if isinstance(found, LanguageCosts) else found


def _quality(manifests: list[Manifest], metric: str) -> dict[str, Points]:
    """Each version stands beside what was measured with it. There is nothing to draw if all its values are zero."""
    values = {manifest.version: _value(manifest.evaluation.metrics, metric) for manifest in manifests}
    if not any(values.values()):
        return {}
    own = {number: value for number, value in values.items() if value is not None}
    return {"itself": own, **_of_rivals(manifests, lambda rival: _value(rival.metrics, metric))}


def by_version(manifests: list[Manifest], runs: list[Run], marks: Marks) -> list[Chart]:
    """The oldest manifest first.

    Each version has other held-out text, so their bytes per token cannot be compared. Their gains can, since a gain
    is over a rival on the same text.
    """
    if not manifests:
        return []
    by_id = {run.id: run for run in runs}
    gains = _of_rivals(manifests, lambda rival: rival.gain.value if rival.gain else None)
    sizes: Points = {each.version: each.corpus.bytes for each in manifests if each.corpus.bytes}
    times: Points = {each.version: sum(by_id[each.run].seconds.values()) for each in manifests if each.run in by_id}

    def figure(name: str) -> Callable[[float], str]:
        return lambda value: wording.figure(name, value)

    wanted: list[tuple[str, str, dict[str, Points], Callable[[float], str], dict[str, float]]] = [
        ("Tokens saved", "against these, on the same text", gains, wording.change, _PERCENT),
        (
            "Most expensive language",
            "times the reference's tokens",
            _quality(manifests, "parallel"),
            "{:.2f}×".format,
            {},
        ),
        ("Corpus size", "text kept", {"corpus": sizes}, wording.size, _SIZE_UNITS),
        ("Run time", "of the run that made it", {"run": times}, "{:.1f} s".format, _TIME_UNITS),
        ("Term coverage", "higher is better", _quality(manifests, "term_coverage"), figure("term_coverage"), _PERCENT),
        ("Unknown rate", "lower is better", _quality(manifests, "unk_rate"), figure("unk_rate"), _PERCENT),
    ]
    axis = _axis_of_versions([manifest.version for manifest in manifests], marks)
    return [
        _chart(title, hint, lines, show, units, axis)
        for title, hint, lines, show, units in wanted
        if any(lines.values())
    ]


def of_drift(runs: list[Run]) -> list[Chart]:
    """One chart, or none if no run measured drift."""
    measured = sorted((run for run in runs if run.drift), key=lambda run: run.started)
    lines: dict[str, Points] = {}
    for at, run in enumerate(measured):
        if run.drift:
            lines.setdefault("live text" if run.kind == "monitor" else "new documents", {})[at] = run.drift.value
    if not lines:
        return []
    lines["limit"] = {at: run.limits.max_drift for at, run in enumerate(measured)}
    hint = "production's tokens per byte, against its registration"
    return [_chart("Drift", hint, lines, "{:+.1%}".format, _PERCENT, _axis_of_runs(measured))]


def by_language(evaluation: Evaluation) -> tuple[list[str], dict[str, list[Bar]]] | None:
    """The tokenizers' names, and each language's bars, the most expensive first. All bars have one scale, which is tokens."""
    if not (own := evaluation.metrics.parallel):
        return None
    rivals = [(it.name, it.metrics.parallel) for it in evaluation.comparisons if it.metrics.parallel]
    costs = dict([("This version", own), *rivals[:_MOST_RIVALS]])
    most = max(tokens for it in costs.values() for tokens in it.tokens.values()) or 1
    return list(costs), {
        name: [Bar(it.tokens[name], it.cost[name], round(100 * it.tokens[name] / most, 1)) for it in costs.values()]
        for name in most_expensive_first(own)
    }
