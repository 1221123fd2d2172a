"""A domain's charts by version, laid out here so that a page needs no library to draw them.

All places are per cent of the plot, from its left and its top.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tokenloom.reporting import wording
from tokenloom.reporting.languages import dearest_first
from tokenloom.storage.manifest import Manifest, Run
from tokenloom.storage.summaries import Evaluation, LanguageCosts, Metrics

Points = dict[int, float]  # by version
_MOST_DOTS, _MOST_RIVALS = 40, 3
_SIZE_UNITS = {"bytes": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_TIME_UNITS = {"s": 1.0, "min": 60, "h": 3600}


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
    withdrawn: frozenset[int] = frozenset()
    shown: int | None = None  # whose figures a chart opens on, if not production's


@dataclass(frozen=True)
class Chart:
    title: str
    hint: str
    series: list[Series]
    places: dict[int, float]  # of each version
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    production: int | None
    withdrawn: list[int]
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
    low, high = 0 if from_zero else min(values), max(values)
    if (lacking := (abs(high) * 0.04 or 1) - (high - low)) > 0:
        low, high = max(low - lacking / 2, 0), high + lacking / 2
    step = round_step(high - low, 4)
    return [at * step for at in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _version_ticks(first: int, last: int) -> list[int]:
    step = max(int(round_step(max(last - first, 1), 5)), 1)
    return [first, *(at for at in range(first + 1, last + 1) if at % step == 0 and at - first > step / 2)]


def _chart(
    title: str,
    hint: str,
    lines: dict[str, Points],
    show: Callable[[float], str],
    units: dict[str, float],
    numbers: list[int],
    marks: Marks,
) -> Chart:
    """An axis with a unit starts at zero, and takes the largest unit that its values reach twice."""
    values = [value for points in lines.values() for value in points.values()]
    unit = max(
        (name for name, size in units.items() if max(values) >= 2 * size),
        key=units.__getitem__,
        default=next(iter(units), ""),
    )
    size = units.get(unit, 1)
    ticks = value_ticks([value / size for value in values], from_zero=bool(units))
    digits = max(-math.floor(math.log10(ticks[1] - ticks[0]) + 1e-9), 0)

    def x(version: int) -> float:
        return round(4 + 92 * (version - numbers[0]) / (numbers[-1] - numbers[0]), 2) if numbers[1:] else 50

    def y(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    series = []
    for name, points in lines.items():
        places = [f"{x(version)} {y(value / size)}" for version, value in points.items()]
        dots = "".join(f"M{place}h0" for place in places) if len(numbers) <= _MOST_DOTS or len(places) == 1 else ""
        series.append(Series(name, "M" + "L".join(places), dots, {at: show(value) for at, value in points.items()}))
    return Chart(
        title,
        hint,
        series,
        {version: x(version) for version in numbers},
        [(x(version), f"v{version}") for version in _version_ticks(numbers[0], numbers[-1])],
        [(y(tick), f"{tick:,.{digits}f}{'' if unit in ('', '%') else ' '}{unit}") for tick in ticks],
        marks.production if marks.production in numbers else None,
        sorted(marks.withdrawn.intersection(numbers)),
        next(it for it in (marks.shown, marks.production, max(series[0].values)) if it and it in numbers),
    )


def _value(metrics: Metrics, metric: str) -> float | None:
    found = getattr(metrics, metric)
    return found.cost[found.worst] if isinstance(found, LanguageCosts) else found


def _quality(manifests: list[Manifest], metric: str) -> dict[str, Points]:
    """Held-out text grows with the corpus, so each version stands beside what was measured with it."""
    own = {it.version: value for it in manifests if (value := _value(it.evaluation.metrics, metric)) is not None}
    rivals: dict[str, Points] = {}
    for manifest in manifests:
        for rival in manifest.evaluation.comparisons:
            names = {"production": "production then", "baseline": rival.name, "base": "its base"}
            name = next((it for role, it in names.items() if role in rival.roles), None)
            if name and (value := _value(rival.metrics, metric)) is not None:
                rivals.setdefault(name, {})[manifest.version] = value
    newest = sorted(rivals, key=lambda name: (name != "production then", -max(rivals[name])))[:_MOST_RIVALS]
    return {"itself": own, **{name: rivals[name] for name in newest}}


def by_version(manifests: list[Manifest], runs: list[Run], marks: Marks) -> list[Chart]:
    """The oldest manifest first. A chart with nothing but zeros is left out."""
    by_id = {run.id: run for run in runs}
    sizes: Points = {it.version: it.corpus.bytes for it in manifests}
    times: Points = {it.version: sum(by_id[it.run].seconds.values()) for it in manifests if it.run in by_id}

    def figure(name: str) -> Callable[[float], str]:
        return lambda value: wording.figure(name, value)

    wanted: list[tuple[str, str, dict[str, Points], Callable[[float], str], dict[str, float]]] = [
        ("Bytes per token", "higher is better", _quality(manifests, "bytes_per_token"), figure("bytes_per_token"), {}),
        ("Dearest language", "times the reference's tokens", _quality(manifests, "parallel"), "{:.2f}×".format, {}),
        ("Corpus size", "text kept", {"corpus": sizes}, wording.size, _SIZE_UNITS),
        ("Run time", "of the run that made it", {"run": times}, "{:.1f} s".format, _TIME_UNITS),
        (
            "Term coverage",
            "higher is better",
            _quality(manifests, "term_coverage"),
            figure("term_coverage"),
            {"%": 0.01},
        ),
        ("Unknown rate", "lower is better", _quality(manifests, "unk_rate"), figure("unk_rate"), {"%": 0.01}),
    ]
    numbers = [manifest.version for manifest in manifests]
    return [_chart(*it, numbers, marks) for it in wanted if any(next(iter(it[2].values())).values())]


def by_language(evaluation: Evaluation) -> tuple[list[str], dict[str, list[Bar]]] | None:
    """The tokenizers' names, and each language's bars, the dearest first. All bars have one scale, which is tokens."""
    if not (own := evaluation.metrics.parallel):
        return None
    rivals = [(it.name, it.metrics.parallel) for it in evaluation.comparisons if it.metrics.parallel]
    costs = dict([("This version", own), *rivals[:_MOST_RIVALS]])
    most = max(tokens for it in costs.values() for tokens in it.tokens.values()) or 1
    return list(costs), {
        name: [Bar(it.tokens[name], it.cost[name], round(100 * it.tokens[name] / most, 1)) for it in costs.values()]
        for name in dearest_first(own)
    }
