"""The results of `gc`, `mirror` and `status`."""

from datetime import datetime
from typing import Literal

from pydantic import Field, field_serializer

from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.metrics import Drift, Recommendation
from tokenloom.reporting.view import Result, View
from tokenloom.reporting.wording import several, size

ProblemKind = Literal["failed", "stuck", "overdue", "held_back", "damaged", "drift", "stale", "full"]


class GcResult(Result, WithWarnings):
    """What `gc` removed, or would remove."""

    deleted: bool
    files: tuple[str, ...]
    bytes: int
    erased: tuple[str, ...]  # the versions that lose their text
    rewritten: tuple[str, ...]  # files that stay, less the text of source files that have gone

    def _view(self) -> View:
        facts = []
        if self.erased:
            facts.append(("Erased" if self.deleted else "Would erase", f"the text of {', '.join(self.erased)}"))
        if self.rewritten:
            rewritten = f"{several(len(self.rewritten), 'file')}, without the text of sources that have gone"
            facts.append(("Rewrote" if self.deleted else "Would rewrite", rewritten))
        facts += [("Warning", warning) for warning in self.warnings]
        amount = f"{several(len(self.files), 'file')}, {size(self.bytes)}"
        title = f"Removed {amount}." if self.deleted else f"Would remove {amount}. Pass --delete to do it."
        return View(title, facts)


class Mirrored(Result, WithWarnings):
    """What `mirror` copied to another store."""

    to: str
    copied: tuple[str, ...]
    present: tuple[str, ...]  # there already
    files: int
    moved: tuple[str, ...]  # aliases, such as medical@production
    withdrawn: tuple[str, ...]

    def _view(self) -> View:
        lists = {"Copied": self.copied, "There already": self.present, "Moved": self.moved, "Withdrawn": self.withdrawn}
        facts = [(label, ", ".join(names)) for label, names in lists.items() if names]
        facts += [("Warning", warning) for warning in self.warnings]
        return View(f"Copied {several(self.files, 'file')} to {self.to}", facts)


class Problem(Record):
    """Something about a domain that needs a person."""

    kind: ProblemKind
    message: str
    ends_with_command: bool = Field(default=False, exclude=True)


class InProduction(Record):
    """The figures of the version in production, as it was registered."""

    vocab_size: int
    corpus_bytes: int
    bytes_per_token: float | None


class DomainStatus(Record):
    """A domain's state. `status`, `show`, the metrics, the API and the pages all show this one."""

    name: str
    versions: int = 0
    aliases: dict[str, int] = {}
    last_run: datetime | None = None
    last_run_seconds: float | None = None
    last_success: datetime | None = None
    next_run: datetime | None = None
    next_monitor: datetime | None = None
    production: InProduction | None = None
    candidate: int | None = None  # the version that the recommendation is about
    recommendation: Recommendation | None = None
    drift: Drift | None = None  # of production, on the documents that the last retrain found new
    live_drift: Drift | None = None
    sources_last_new: datetime | None = None
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()  # worth knowing, and no cause for alarm

    @field_serializer("drift", "live_drift")
    def _figures(self, drift: Drift | None) -> dict[str, float] | None:
        return drift.to_dict() if drift else None


def _all_is_well(domain: DomainStatus) -> str:
    """The line for a domain that has no problems."""
    parts = ["fine"]
    if "production" in domain.aliases:
        parts.append(f"production is v{domain.aliases['production']}")
    if domain.last_run:
        parts.append(f"last run {domain.last_run:%Y-%m-%d %H:%M} UTC")
    if domain.next_run:
        parts.append(f"next run {domain.next_run:%Y-%m-%d %H:%M} UTC")
    return "; ".join(parts)


class Status(Result):
    """The state of each domain, and whether any needs attention."""

    ok: bool
    domains: tuple[DomainStatus, ...]

    def _view(self) -> View:
        facts = []
        for domain in self.domains:
            facts += [(domain.name, problem.message) for problem in domain.problems]
            if not domain.problems:
                facts.append((domain.name, _all_is_well(domain)))
            if domain.recommendation and domain.candidate != domain.aliases.get("production"):
                facts.append((domain.name, domain.recommendation.reason))
            facts += [(domain.name, note) for note in domain.notes]
        troubled = [domain for domain in self.domains if domain.problems]
        if troubled:
            return View(f"Attention is needed in {several(len(troubled), 'domain')}", facts)
        return View("Nothing needs attention", facts)
