"""Promote, or keep production? This is the one place that decides. Runs, commands, pages and events show the answer."""

from dataclasses import dataclass

from tokenloom.records.manifest import Compatibility, Manifest, Move, Withdrawal
from tokenloom.records.metrics import Comparison, Limits, Recommendation
from tokenloom.reporting import wording


@dataclass(frozen=True)
class Case:
    """All that bears on moving from `production` to `version`."""

    version: Manifest
    production: Manifest | None  # None if it is damaged
    production_number: int
    compatibility: Compatibility | None
    comparison: Comparison | None  # None if the two could not be measured
    limits: Limits
    withdrawal: Withdrawal | None = None
    rollback: Move | None = None

    @property
    def least_gain(self) -> float:
        """The gain from which a move of this kind is worth it."""
        return self.limits.append_only if self.compatibility == "append-only" else self.limits.breaking


def _ruled_out(case: Case) -> str | None:
    """Why it cannot be recommended, whatever it gains."""
    if case.version.version == case.production_number:
        return "It is production itself."
    name = f"v{case.version.version}"
    if case.withdrawal:
        return f"{name} is withdrawn."
    if case.rollback:
        return f"{name} was rolled back."
    missed = case.version.evaluation.gates.missed
    if missed:
        return f"{name} is held back by {', '.join(gate.name for gate in missed)}."
    if case.compatibility == "identical":
        return f"{name} gives the same ids."
    return None


def _shortfall(case: Case, comparison: Comparison) -> str | None:
    """Why its gain is not enough. It ends the sentence that states the gain."""
    assert comparison.gain is not None
    move = "an append-only" if case.compatibility == "append-only" else "a breaking"
    worth = f"{move} move is worth it from {wording.share(case.least_gain)}"
    bounds = wording.interval(comparison)
    on_new_text = comparison.gain_on_new_text
    if comparison.gain.value < case.least_gain:
        return f"and {worth}"
    if bounds is None:
        return "and that is too little text to be sure"
    if bounds[0] <= 0:
        return "and that may be chance"
    if on_new_text is None:
        return "but all of that text stood in its training too"
    if on_new_text.value < case.least_gain:
        return f"but {wording.gained(on_new_text)} on new text, and {worth}"
    extra = comparison.extra_gain_on_added_text
    is_surely_better_on_added_text = extra is not None and (extra.low or 0) > 0
    if case.production and case.version.continues(case.production) and not is_surely_better_on_added_text:
        return "but more tokens always gain, and it is not surely better for the documents that were added"
    return None


def _changed_settings(version: Manifest, production: Manifest) -> list[str]:
    now = version.recipe | version.clean
    before = production.recipe | production.clean
    changed = [key for key in now if key in before and now[key] != before[key]]
    if bool(version.corpus.owned) != bool(production.corpus.owned):
        changed.append("owner")
    return changed


def _by_its_gain(case: Case) -> tuple[bool, str]:
    """Whether it is worth the move, and why."""
    name = f"v{case.version.version}"
    comparison = case.comparison
    if comparison is None or comparison.gain is None:
        return False, f"{name} could not be measured against it."
    sentence = f"needs {wording.gained(comparison.gain)} ({wording.certainty(comparison)})"
    if comparison.gain_at_same_size:
        sentence += f", or {wording.gained(comparison.gain_at_same_size)} at the same size"
    shortfall = _shortfall(case, comparison)
    if shortfall:
        return False, f"{name} {sentence}, {shortfall}."
    on_new_text = wording.gained(comparison.gain_on_new_text)
    return True, f"It {sentence}, and {on_new_text} on new text. That is worth the move."


def recommend(case: Case) -> Recommendation:
    """Decides whether to promote the version or keep production, and says why."""
    keep = f"Keep v{case.production_number}."
    reason = _ruled_out(case)
    if reason:
        return Recommendation(action="keep", reason=f"{keep} {reason}")
    is_worth_it, reason = _by_its_gain(case)
    if is_worth_it:
        return Recommendation(action="promote", reason=f"Promote v{case.version.version}. {reason}")
    changed = _changed_settings(case.version, case.production) if case.production else []
    if changed:
        reason += f" The recipe changed ({wording.listed(changed, 3)}), so there may be other reasons to move."
    return Recommendation(action="keep", reason=f"{keep} {reason}")
