"""Should this version go to production? The answer, against production as it is now."""

from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.records.base import Record
from tokenloom.records.manifest import Compatibility
from tokenloom.records.metrics import Gain, Recommendation, SliceGain
from tokenloom.reporting import wording
from tokenloom.reporting.maintenance import Problem
from tokenloom.reporting.versions import Version
from tokenloom.reporting.view import Fact, View

Outcome = Literal["better", "worse", "unclear", "not_measured", "in_production", "no_production", "withdrawn"]
_CHANGES = {
    "identical": "It gives the same ids as {}.",
    "append-only": "Every id of {} stays, and a model needs rows for the new ones.",
    "breaking": "A model trained with {} cannot use it: ids or pipeline differ.",
}


class Verdict(Record):
    """How a version stands against production, and what to do about it."""

    recommendation: Recommendation | None = None  # None if nothing is in production
    outcome: Outcome
    against: str | None = None  # production's reference
    summary: str
    basis: str  # how sure the summary is, or why there is no figure
    breakdown: str | None = None  # where the gain comes from
    gain: Gain | None = None
    gain_without_whitespace: Gain | None = None
    gain_on_new_text: Gain | None = None
    gain_at_same_size: Gain | None = None
    worst_group: SliceGain | None = None
    compatibility: Compatibility | None = None
    held_back: tuple[str, ...] = ()  # the gates and guards that it missed when it was registered
    rolled_back: str | None = None  # when, by whom and why
    command: str | None = None

    @property
    def is_recommended(self) -> bool:
        return self.recommendation is not None and self.recommendation.action == "promote"

    @property
    def is_advised_against(self) -> bool:
        if self.recommendation:
            return not self.is_recommended
        return bool(self.held_back or self.rolled_back)

    @property
    def change(self) -> str:
        """What the move means for a model, as a sentence. It is empty if the compatibility is unknown."""
        if not self.compatibility:
            return ""
        return _CHANGES[self.compatibility].format(wording.short(self.against or ""))

    def facts(self) -> list[Fact]:
        """The verdict as labelled lines, without those that have nothing to say."""
        lines = [
            ("Recommendation", self.recommendation.reason if self.recommendation else None),
            ("Rolled back", self.rolled_back),
            ("Verdict", f"{self.summary}. {self.basis}"),
            ("", self.breakdown),
            ("Change", f"{self.compatibility}. {self.change}" if self.compatibility else None),
            *(("Held back", reason) for reason in self.held_back),
            ("Take it anyway" if self.is_advised_against else "Take it", self.command),
        ]
        return [(label, text) for label, text in lines if text]


@dataclass(frozen=True, repr=False)
class Judged(Version):
    """A version with its verdict and its domain's problems, which is what `show` prints."""

    verdict: Verdict
    problems: tuple[Problem, ...]  # of its domain

    def to_dict(self) -> dict[str, Any]:
        verdict = self.verdict.model_dump(mode="json")
        return {
            **super().to_dict(),
            "recommendation": verdict["recommendation"],
            "verdict": verdict,
            "problems": [problem.model_dump() for problem in self.problems],
        }

    def _view(self) -> View:
        divider = [("", ""), ("Registered", f"{self.created:%Y-%m-%d %H:%M} UTC. What follows was measured then.")]
        # The verdict on any other version lists its missed gates itself.
        missed = self._outcome() if self.verdict.outcome == "in_production" else ()
        attention = [("Attention", problem.message) for problem in self.problems if problem.kind != "held_back"]
        return View(self._title(), [*self.verdict.facts(), *attention, *divider], self._record(*missed))
