"""A run's result. Its summary leads with the decision, and fits a small terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tokenloom.reporting import gains_table, languages, wording
from tokenloom.reporting.versions import Version
from tokenloom.reporting.view import Fact, View
from tokenloom.storage.manifest import Move, Work
from tokenloom.storage.summaries import Comparison

_MOST_LINES, _COLUMNS = 14, 120  # warnings apart
_SAFETY = {
    "identical": "Yes. It gives the same ids as {}.",
    "append-only": "Append-only. Every id of {} stays, and a model needs embeddings for the new ones.",
    "breaking": "No, breaking. A model that was trained with {} cannot use it.",
}


def _against(rival: Comparison) -> str:
    """Better or worse only if the interval says so."""
    assert rival.gain is not None
    bounds, name = wording.interval(rival), wording.short(rival.name)
    is_clear = bounds and not bounds[0] <= 0 <= bounds[1]
    answer = "Unclear." if not is_clear else "Yes." if rival.gain.value > 0 else "No."
    return f"{answer} {wording.change(rival.gain.value)} than production, {name} ({wording.certainty(rival)})."


@dataclass(frozen=True, repr=False)
class RunResult(Version):
    """The version that a run registered or found unchanged, with what this run read and measured."""

    status: Literal["registered", "unchanged"]
    work: Work
    moved: tuple[str, ...]  # the aliases that the run moved
    rollback: Move | None = None  # that took this version out of production

    def to_dict(self) -> dict[str, Any]:
        """What `tokenloom run --json` prints."""
        return {"status": self.status, **super().to_dict(), "work": self.work.model_dump()}

    def __repr__(self) -> str:
        return str(self)

    def _decision(self) -> Iterator[Fact]:
        before, rival = self.manifest.production, self.manifest.evaluation.against("production")
        if before == self.version:
            yield "Better?", "It is production itself."
        elif not before:
            yield "Better?", "Nothing was in production to compare it with."
        else:
            yield "Better?", _against(rival) if rival and rival.gain else f"Not measured against production, v{before}."
            if self.compatibility:
                yield "Safe?", _SAFETY[self.compatibility].format(f"v{before}")
        if self.rollback:
            yield "Rolled back", self.rollback.account
        yield from self._outcome()
        if self.gates.passed and not self.withdrawn:
            yield "Gates", "Passed." + (" It is now in production." if "production" in self.moved else "")
        yield "Next", self._next()

    def _next(self) -> str:
        store_option = wording.store_option(self._store_url)
        if "production" in self.aliases:
            return f"Load it in Python: {wording.loading_line(self.ref, self._store_url)}"
        if self.withdrawn or self.rollback:
            return f"tokenloom history {self.domain}{store_option}"
        if not self.gates.passed:
            return f"tokenloom show {self.ref}{store_option}"
        return wording.promotion(self.ref, self.compatibility == "breaking") + store_option

    def _about_the_corpus(self) -> Iterator[Fact]:
        if self.metrics.parallel:
            yield "Languages", languages.summary(self.metrics.parallel)
        if self.corpus.read:
            yield from (fact for fact in wording.funnel(self.corpus) if fact[0] != "Cleaned")
        yield from self._sampled_words()

    def _if_there_is_room(self) -> Iterator[Fact]:
        rival = self.manifest.evaluation.against("production") or self.manifest.evaluation.against("baseline", "base")
        if rival and rival.worst_group:
            yield "Groups", f"Against {wording.short(rival.name)}, it is {wording.worst(rival.worst_group)}."
        if self.corpus.read:
            read = f"read {wording.several(self.work.files_read, 'file')} ({wording.size(self.work.bytes_read)})"
            counted = f"counted {wording.several(self.work.shards_counted, 'shard')}"
            yield "Work", f"{read}; {counted}, reused {self.work.shards_reused:,}"
        yield from (("Advice", advice) for advice in self.advice)

    def _headline(self) -> str:
        return ("Registered " if self.status == "registered" else "Unchanged: still ") + self._title()

    def _in_one_line(self) -> str:
        """For the log."""
        verdict = [f"{label}{'' if label.endswith('?') else ':'} {text}" for label, text in self._decision()]
        return " ".join([f"{self._headline()}.", *verdict])

    def _view(self) -> View:
        title = self._headline()
        rivals = [it for it in self._rivals() if it.roles != ("staging",)]
        decision, table = list(self._decision()), gains_table.table(rivals, self.domain)
        facts = list(self._about_the_corpus())

        def view(*more: Fact) -> View:
            return View(title, decision, [*table, [*facts, *more]], _COLUMNS)

        left_out = 0
        for fact in self._if_there_is_room():
            if view(fact).text().count("\n") + 2 <= _MOST_LINES:
                facts.append(fact)
            else:
                left_out += fact[0] == "Advice"
        details = f"{'More advice, and all' if left_out else 'All'} figures are in: tokenloom show {self.ref}"
        return view(*([("Details", details)] if self.gates.passed else []), *self._warnings())
