"""Whether a version may be staged."""

from collections.abc import Iterator

from tokenloom.config.spec import Gates
from tokenloom.evaluation.metrics import Measurement
from tokenloom.storage.summaries import Comparison, GateReport, GateResult


def _worst_regression(ours: Measurement, production: Comparison) -> tuple[float | None, str]:
    """The largest rise in tokens among the groups or, where there are none, the sources."""
    kind = "group" if any(each.kind == "group" for each in ours.slices) else "source"
    pairs = zip(ours.slices, production.slices, strict=True)
    changes = [(new.cost / old.cost - 1, new.name) for new, old in pairs if new.kind == kind and old.cost]
    return max(changes) if changes else (None, "")


def _results(gates: Gates, ours: Measurement, production: Comparison | None) -> Iterator[GateResult]:
    gain = production.gain.value if production and production.gain else None
    regression, group = _worst_regression(ours, production) if production else (None, "")
    measured = {
        "min_gain": (gain, "the gain over production", ".2%"),
        "max_unk_rate": (ours.metrics.unk_rate, "the unknown rate", ".3%"),
        "max_fertility": (ours.metrics.fertility, "fertility", ".3f"),
        "min_term_coverage": (ours.metrics.term_coverage, "term coverage", ".1%"),
        "max_group_regression": (regression, f"the regression of {group or 'the worst group'}", ".2%"),
    }
    for name, (value, what, style) in measured.items():
        if (limit := getattr(gates, name)) is None:
            continue
        is_floor = name.startswith("min_")
        if production is None and name in ("min_gain", "max_group_regression"):
            status, reason = "skipped", "there is no other version in production to compare with"
        elif value is None:
            missing = "no terms are given" if name == "min_term_coverage" else "there is no text to evaluate on"
            status, reason = "failed", f"{what} could not be measured: {missing}"
        else:
            status = "passed" if (value >= limit if is_floor else value <= limit) else "failed"
            reason = f"{what} is {value:{style}}, and must be at {'least' if is_floor else 'most'} {limit:{style}}"
        yield GateResult.model_validate(
            {"name": name, "status": status, "value": value, "limit": limit, "reason": reason}
        )


def judge(gates: Gates, ours: Measurement, production: Comparison | None) -> GateReport:
    results = tuple(_results(gates, ours, production))
    return GateReport(passed=all(result.status != "failed" for result in results), results=results)
