"""A run's result. Its summary leads with the decision, and fits a small terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.notices import OUTGROWN
from tokenloom.records.manifest import Run, Work
from tokenloom.records.metrics import Drift, Recommendation
from tokenloom.reporting import gains_table, languages, wording
from tokenloom.reporting.verdicts import Verdict
from tokenloom.reporting.versions import Version
from tokenloom.reporting.view import Fact, View

# The size of the summary, warnings apart.
_MOST_LINES = 14
_COLUMNS = 120
_SAFETY = {
    "identical": "Yes. It gives the same ids as {}.",
    "append-only": "Append-only. Every id of {} stays, and a model needs embeddings for the new ones.",
    "breaking": "No, breaking. A model that was trained with {} cannot use it.",
}


@dataclass(frozen=True, repr=False)
class RunResult(Version):
    """The version that a run registered or found unchanged, with what this run read and measured."""

    _run: Run
    _verdict: Verdict  # against the version that was in production when the run measured

    @property
    def status(self) -> Literal["registered", "unchanged"]:
        return "registered" if self._run.status == "registered" else "unchanged"

    @property
    def work(self) -> Work:
        """What the run did itself, and what it reused."""
        return self._run.work

    @property
    def moved(self) -> tuple[str, ...]:
        """The aliases that the run moved."""
        return self._run.moved

    @property
    def drift(self) -> Drift | None:
        """Production's drift on the documents that were added since the last run. It has `value` and `documents`."""
        return self._run.drift

    @property
    def recommendation(self) -> Recommendation | None:
        """Whether to take this version. None if nothing was in production.

        Its `action` is "promote" or "keep", and its `reason` says why.
        """
        return self._verdict.recommendation

    def to_dict(self) -> dict[str, Any]:
        """What `tokenloom run --json` prints."""
        return {
            "status": self.status,
            **super().to_dict(),
            "recommendation": self.recommendation.model_dump() if self.recommendation else None,
            "drift": self.drift.to_dict() if self.drift else None,
            "work": self.work.model_dump(),
        }

    def __repr__(self) -> str:
        return str(self)

    def _decision(self) -> Iterator[Fact]:
        """The lines that lead the summary: whether to take the version, whether that is safe, and how to do it."""
        production = self.manifest.production
        verdict = self._verdict
        if self.recommendation:
            yield "Recommendation", self.recommendation.reason
        if self.compatibility and production != self.version:
            yield "Safe?", _SAFETY[self.compatibility].format(f"v{production}")
        if verdict.rolled_back:
            yield "Rolled back", verdict.rolled_back
        yield from self._outcome()
        if self.drift and self._run.has_drifted:
            yield "Drifted", f"{wording.drift(self.drift, 'new')}."
        if "production" in self.moved:
            yield "Gates", "Passed. It is now in production."
        if "production" in self.aliases:
            yield "Load it", wording.loading_line(self.ref, self._store_url)
        elif verdict.is_recommended and verdict.command:
            yield "Take it", verdict.command

    def _about_the_corpus(self) -> Iterator[Fact]:
        if self.metrics.parallel:
            yield "Languages", languages.summary(self.metrics.parallel)
        if self.corpus.read:
            yield from ((label, text) for label, text in wording.corpus_facts(self.corpus) if label != "Cleaned")
        yield from self._sampled_words()

    def _if_there_is_room(self) -> Iterator[Fact]:
        """The lines that the summary can do without, the most important first."""
        evaluation = self.manifest.evaluation
        if self.drift and not self._run.has_drifted:
            yield "Drift", f"{wording.drift(self.drift, 'new')}."
        yield from (("Advice", advice.text) for advice in evaluation.notices if advice.kind == OUTGROWN)
        rival = evaluation.against("production") or evaluation.against("baseline", "base")
        if rival and rival.worst_group:
            yield "Groups", f"Against {wording.short(rival.name)}, it is {wording.worst(rival.worst_group)}."
        if self.corpus.read:
            read = f"read {wording.several(self.work.files_read, 'file')} ({wording.size(self.work.bytes_read)})"
            counted = f"counted {wording.several(self.work.shards_counted, 'shard')}"
            yield "Work", f"{read}; {counted}, reused {self.work.shards_reused:,}"
        yield from (("Advice", advice.text) for advice in evaluation.notices if advice.kind != OUTGROWN)

    def _headline(self) -> str:
        if self.status == "registered":
            return f"Registered {self._title()}"
        return f"Unchanged: still {self._title()}"

    def _in_one_line(self) -> str:
        """The headline and the decision as one line, for the log."""
        sentences = [f"{self._headline()}."]
        for label, text in self._decision():
            colon = "" if label.endswith("?") else ":"
            sentences.append(f"{label}{colon} {text}")
        return " ".join(sentences)

    def _view(self) -> View:
        title = self._headline()
        rivals = [rival for rival in self._rivals() if rival.roles != ("staging",)]
        decision = list(self._decision())
        table = gains_table.table(self.metrics, rivals, self.domain)
        facts = list(self._about_the_corpus())

        def view(*more: Fact) -> View:
            return View(title, decision, [*table, [*facts, *more]], _COLUMNS)

        is_advice_left_out = False
        for label, text in self._if_there_is_room():
            line_count = view((label, text)).text().count("\n") + 1
            if line_count < _MOST_LINES:  # one line is kept for the details
                facts.append((label, text))
            elif label == "Advice":
                is_advice_left_out = True
        start = "More advice, and all" if is_advice_left_out else "All"
        details = f"{start} figures are in: tokenloom show {self.ref}"
        return view(("Details", details), *self._warnings())
