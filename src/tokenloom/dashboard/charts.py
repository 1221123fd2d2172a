"""A domain's charts, as traces for Plotly."""

from dataclasses import dataclass
from html import escape
from typing import Any

from tokenloom.reporting import wording
from tokenloom.storage.manifest import Manifest, Run

_ACROSS_VERSIONS = {
    "bytes_per_token": ("Higher is better", ".3~f"),
    "fertility": ("Lower is better", ".3~f"),
    "term_coverage": ("Higher is better", ".1~%"),
    "unk_rate": ("Lower is better", ".3~%"),
}


@dataclass(frozen=True)
class Chart:
    title: str
    hint: str
    figure: dict[str, Any]


def _line(name: str, points: dict[str, float | None], **style: Any) -> dict[str, Any]:
    # Plotly reads some HTML in a name.
    shape = {"type": "scatter", "mode": "lines+markers", "name": escape(name, quote=False)}
    return {**shape, "x": list(points), "y": list(points.values()), **style}


def across_versions(manifests: list[Manifest]) -> list[Chart]:
    """Held-out text grows with the corpus, so each version stands beside what was measured with it."""
    charts = []
    for metric, (hint, ticks) in _ACROSS_VERSIONS.items():
        own = {f"v{it.version}": getattr(it.evaluation.metrics, metric) for it in manifests}
        rivals: dict[str, dict[str, float | None]] = {}
        for manifest in manifests:
            for rival in manifest.evaluation.comparisons:
                if rival.roles != ("staging",):
                    name = "production then" if "production" in rival.roles else rival.name
                    name = name if "baseline" in rival.roles or name != rival.name else "its base"
                    rivals.setdefault(name, {})[f"v{manifest.version}"] = getattr(rival.metrics, metric)
        if any(value is not None for value in own.values()):
            lines = [_line("this version", own), *(_line(*it, line={"dash": "dot"}) for it in rivals.items())]
            charts.append(
                Chart(
                    wording.METRICS[metric][0], hint, {"data": lines, "ticks": ticks, "from_zero": metric == "unk_rate"}
                )
            )
    return charts


def across_runs(runs: list[Run]) -> list[Chart]:
    """The oldest first, and numbered: two may start within a second."""
    numbers = list(range(1, len(runs) + 1))
    times = [f"{run.started:%Y-%m-%d %H:%M} UTC" for run in runs]

    def bars(name: str, values: list[float]) -> dict[str, Any]:
        # A thousand bars are slow to draw, and too thin to see.
        shape = {"type": "bar"} if len(runs) <= 60 else {"type": "scatter", "mode": "none", "stackgroup": "all"}
        return {**shape, "name": name, "x": numbers, "y": values}

    sizes = {"x": numbers, "y": [run.corpus.bytes if run.corpus else None for run in runs], "text": times}
    steps = dict.fromkeys(step for run in runs for step in run.seconds)
    figures = {
        ("Corpus size", "Bytes kept"): [{"type": "scatter", "name": "corpus", "connectgaps": True, **sizes}],
        ("Time in each step", "Seconds"): [bars(step, [run.seconds.get(step, 0) for run in runs]) for step in steps],
        ("Work reused", "Shards"): [
            bars("reused", [run.work.shards_reused for run in runs]),
            bars("counted", [run.work.shards_counted for run in runs]),
        ],
    }
    common = {"from_zero": True, "runs": len(runs)}
    return [
        Chart(title, hint, {"data": data, "ticks": "~s" if title == "Corpus size" else "", **common})
        for (title, hint), data in figures.items()
        if runs
    ]
