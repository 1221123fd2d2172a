"""The results of `gc`, `mirror` and `status`."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from tokenloom.reporting.view import Result, View
from tokenloom.reporting.wording import several, size
from tokenloom.storage.records import Record, WithWarnings

ProblemKind = Literal["failed", "stuck", "overdue", "held_back", "damaged"]


class GcResult(Result, WithWarnings):
    deleted: bool
    files: tuple[str, ...]
    bytes: int
    erased: tuple[str, ...]  # the versions that lose their text
    rewritten: tuple[str, ...]  # files that stay, less the text of source files that have gone

    def _view(self) -> View:
        what, facts = f"{several(len(self.files), 'file')}, {size(self.bytes)}", []
        if self.erased:
            facts.append(("Erased" if self.deleted else "Would erase", f"the text of {', '.join(self.erased)}"))
        if self.rewritten:
            rewritten = f"{several(len(self.rewritten), 'file')}, without the text of sources that have gone"
            facts.append(("Rewrote" if self.deleted else "Would rewrite", rewritten))
        title = f"Removed {what}." if self.deleted else f"Would remove {what}. Pass --delete to do it."
        return View(title, [*facts, *(("Warning", warning) for warning in self.warnings)])


class Mirrored(Result, WithWarnings):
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
    kind: ProblemKind
    message: str
    ends_with_command: bool = Field(default=False, exclude=True)


class DomainStatus(Record):
    name: str
    versions: int = 0
    aliases: dict[str, int] = {}
    last_run: datetime | None = None
    last_run_seconds: float | None = None
    last_success: datetime | None = None
    next_run: datetime | None = None
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()  # worth knowing, and no cause for alarm


class Status(Result):
    ok: bool
    domains: tuple[DomainStatus, ...]

    def _view(self) -> View:
        facts = []
        for domain in self.domains:
            facts += [(domain.name, problem.message) for problem in domain.problems]
            if not domain.problems:
                notes = [f"production is v{domain.aliases['production']}"] if "production" in domain.aliases else []
                times = {"last run": domain.last_run, "next run": domain.next_run}
                notes += [f"{what} {when:%Y-%m-%d %H:%M} UTC" for what, when in times.items() if when]
                facts.append((domain.name, "; ".join(["fine", *notes])))
            facts += [(domain.name, note) for note in domain.notes]
        troubled = sum(bool(domain.problems) for domain in self.domains)
        return View(
            f"Attention is needed in {several(troubled, 'domain')}" if troubled else "Nothing needs attention", facts
        )
