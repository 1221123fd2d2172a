"""The result of `monitor`."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tokenloom.records.manifest import Run
from tokenloom.records.metrics import Drift
from tokenloom.reporting import wording
from tokenloom.reporting.maintenance import Problem
from tokenloom.reporting.view import Fact, Shown, View


@dataclass(frozen=True, repr=False)
class Monitored(Shown):
    """Whether production has drifted on live text, and whether the domain's sources are stale."""

    _run: Run
    ref: str | None  # of production
    problems: tuple[Problem, ...]  # of the kinds `drift` and `stale`, as `status` has them now
    retrain: str | None  # the name of the flow run that it started

    @property
    def domain(self) -> str:
        return self._run.domain

    @property
    def drift(self) -> Drift | None:
        """Production's drift on the live text. It has `value` and `documents`.

        None if there is no production, no live text, or no figure to go by.
        """
        return self._run.drift

    @property
    def has_drifted(self) -> bool:
        return self._run.has_drifted

    @property
    def sources_last_new(self) -> datetime | None:
        """When the sources last had something new. It is looked at only if the domain has a `max_age`."""
        return self._run.sources.last_new if self._run.sources else None

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._run.warnings

    def to_dict(self) -> dict[str, Any]:
        return {
            "domain": self.domain,
            "ref": self.ref,
            "run": self._run.id,
            "drift": self.drift.to_dict() if self.drift else None,
            "max_drift": self._run.limits.max_drift,
            "has_drifted": self.has_drifted,
            "sources_last_new": self.sources_last_new.isoformat() if self.sources_last_new else None,
            "problems": [problem.model_dump() for problem in self.problems],
            "retrain": self.retrain,
            "warnings": list(self.warnings),
            "warning_kinds": list(self._run.warning_kinds),
        }

    def _title(self) -> str:
        if self.drift is None:
            return f"{self.domain}: drift was not measured"
        if not self.drift.is_reliable:
            return f"{self.ref}: too little live text to tell"
        return f"{self.ref} has drifted" if self.has_drifted else f"{self.ref} has not drifted"

    def _view(self) -> View:
        facts: list[Fact] = []
        if self.drift:
            limit = wording.share(self._run.limits.max_drift)
            label = "Drifted" if self.has_drifted else "Drift"
            facts.append((label, f"{wording.drift(self.drift, 'live')}. The limit is {limit}."))
        if self.sources_last_new:
            facts.append(("Sources", f"last had something new on {self.sources_last_new:%Y-%m-%d %H:%M} UTC"))
        facts += [("Attention", problem.message) for problem in self.problems if problem.kind == "stale"]
        if self.retrain:
            facts.append(("Retrain", f"started as {self.retrain}"))
        facts += [("Warning", warning) for warning in self.warnings]
        return View(self._title(), facts)
