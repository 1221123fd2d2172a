"""A registered version, and the lists that the registry gives: of versions, of runs and of alias moves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Self, TypeVar

from tokenloom.notices import Notice, as_fields
from tokenloom.records.manifest import Compatibility, Manifest, Move, Run, Use, Withdrawal
from tokenloom.records.metrics import (
    LEAST_FOR_WORST,
    Comparison,
    Corpus,
    GateReport,
    Metrics,
    compared_slices,
    share_a_script,
)
from tokenloom.reporting import gains_table, languages, wording
from tokenloom.reporting.view import Fact, Shown, Table, View

V = TypeVar("V", bound="Version")
T = TypeVar("T", bound="Version | Run | Move | Withdrawal")


@dataclass(frozen=True, repr=False)
class Version(Shown):
    """A registered version. Its properties, `aliases` and `to_dict` are public."""

    manifest: Manifest
    aliases: list[str]
    _store_url: str
    withdrawn: Withdrawal | None = field(default=None, kw_only=True)
    rollback: Move | None = field(default=None, kw_only=True)  # that is in force; looked for only in lists
    _fingerprint_of: Callable[[Manifest], str | None] = field(kw_only=True, compare=False)
    _uses_of: Callable[[int], tuple[Use, ...]] = field(kw_only=True, compare=False)

    @property
    def domain(self) -> str:
        return self.manifest.domain

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def ref(self) -> str:
        return self.manifest.ref

    @property
    def digest(self) -> str:
        return self.manifest.artifact.digest

    @property
    def fingerprint(self) -> str | None:
        """A hash of what it does, which its twins and its saved copies share. None only if it is old and damaged."""
        return self._fingerprint_of(self.manifest)

    @property
    def used_by(self) -> tuple[Use, ...]:
        """The folders that `adapt_model` and `tokenize` wrote with it or a twin. Each has `kind`, `path` and `at`."""
        return self._uses_of(self.version)

    @property
    def created(self) -> datetime:
        return self.manifest.created

    @property
    def vocab_size(self) -> int:
        return self.manifest.vocab_size

    @property
    def corpus(self) -> Corpus:
        return self.manifest.corpus

    @property
    def metrics(self) -> Metrics:
        return self.manifest.evaluation.metrics

    @property
    def comparisons(self) -> tuple[Comparison, ...]:
        return self.manifest.evaluation.comparisons

    @property
    def gates(self) -> GateReport:
        return self.manifest.evaluation.gates

    @property
    def compatibility(self) -> Compatibility | None:
        """Its compatibility with the version that was in production when this one was measured."""
        return self.manifest.compatibility

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.manifest.warnings

    @property
    def advice(self) -> tuple[str, ...]:
        return self.manifest.evaluation.advice

    def to_dict(self) -> dict[str, Any]:
        """What `tokenloom show --json` prints, less the verdict, for which text may have to be measured."""
        stored = self.manifest.model_dump(mode="json", exclude={"artifact", "base", "baselines", "snapshots"})
        evaluation = stored.pop("evaluation")
        base = self.manifest.base
        return {
            "ref": self.ref,
            "version": self.version,
            "digest": self.digest,
            "aliases": self.aliases,
            **evaluation,
            **stored,
            "fingerprint": self.fingerprint,
            "used_by": [use.to_dict() for use in self.used_by],
            "withdrawn": self.withdrawn.to_dict() if self.withdrawn else None,
            "files": self.manifest.artifact.files,
            "base": {"name": base.name, "digest": base.artifact.digest, "commit": base.commit} if base else None,
        }

    def __repr__(self) -> str:
        return f"<Version {self.ref} {self.aliases}>"

    def _as(self, kind: type[V], *more: Any) -> V:
        """The same version as a subclass, with that one's further fields."""
        names = [declared.name for declared in fields(Version) if declared.kw_only]
        keywords = {name: getattr(self, name) for name in names}
        make: Callable[..., V] = kind
        return make(self.manifest, self.aliases, self._store_url, *more, **keywords)

    def with_warnings(self, more: Sequence[Notice]) -> Self:
        """The same version, with further warnings after its own."""
        if not more:
            return self
        notices = [*self.manifest.notices, *more]
        return replace(self, manifest=self.manifest.model_copy(update=as_fields(notices)))

    def _sampled_words(self) -> Iterator[Fact]:
        training = self.manifest.training
        if training and self.manifest.recipe.get("max_distinct_mb"):
            yield "Words", wording.sampled_words(training)

    def _rivals(self) -> list[Comparison]:
        return [rival for rival in self.comparisons if rival.name != self.ref and rival.gain]

    def _title(self) -> str:
        aliases = f" ({', '.join(self.aliases)})" if self.aliases else ""
        return f"{self.ref}{aliases}: {self.manifest.algorithm}, {self.vocab_size:,} tokens"

    def _input(self) -> Iterator[Fact]:
        """The lines on what training read."""
        if self.corpus.read:
            yield from wording.corpus_facts(self.corpus)
        yield from self._sampled_words()
        training = self.manifest.training
        if training and training.weights:
            weights = [f"{name} {weight:.3g}" for name, weight in training.weights.items()]
            yield "Weights", wording.listed(weights, 200)
        if self.corpus.rejects:
            first, *others = self.corpus.rejects
            more = f" and {len(others)} more" if others else ""
            yield "Rejects", f"in the store, {first}{more}"

    def _main_figures(self) -> Iterator[Fact]:
        metrics = self.metrics
        names = ["bytes_per_token", "fertility", "term_coverage", "unk_rate", "round_trip", "seen_share"]
        if not metrics.unk_rate:
            names.remove("unk_rate")
        figures = []
        for name in names:
            value = getattr(metrics, name)
            if value is not None:
                label, _ = wording.METRICS[name]
                figures.append(f"{label.lower()} {wording.figure(name, value)}")
        if figures:
            sample = f", on {wording.several(metrics.documents, 'document')}" if metrics.documents else ""
            yield "Measured", ", ".join(figures) + sample

    def _floor(self) -> Iterator[Fact]:
        """How much any vocabulary could still save, since each pre-token takes at least one token."""
        metrics = self.metrics
        if metrics.pre_tokens and metrics.tokens and metrics.words:
            room = max(1 - metrics.pre_tokens / metrics.tokens, 0)
            floor = f"{metrics.pre_tokens / metrics.words:.3f} pre-tokens per word"
            yield "Floor", f"{floor}: with this split pattern, no vocabulary saves more than a further {room:.1%}"

    def _worst_served(self) -> Iterator[Fact]:
        """The language that pays most or, without parallel text, the group with the fewest bytes per token."""
        slices = compared_slices(self.manifest.evaluation.slices)
        groups = [group for group in slices if (group.metrics.documents or 0) >= LEAST_FOR_WORST]
        if self.metrics.parallel:
            yield "Languages", languages.summary(self.metrics.parallel)
        elif len(groups) > 1 and share_a_script(groups):
            worst = min(groups, key=lambda group: group.metrics.bytes_per_token or 0)
            rate = wording.figure("bytes_per_token", worst.metrics.bytes_per_token)
            documents = wording.several(worst.metrics.documents or 0, "held-out document")
            yield f"Worst {worst.kind}", f"{worst.name}: bytes per token {rate}, on {documents}"

    def _measured(self) -> Iterator[Fact]:
        yield from self._main_figures()
        yield from self._floor()
        yield from self._worst_served()
        for rival in self._rivals():
            basis = wording.basis(rival, self.vocab_size, self.metrics.unk_rate)
            worst_case = f"; {wording.worst(rival.worst_group)}" if rival.worst_group else ""
            yield "Against", f"{rival.name}: {basis}{worst_case}"

    def _by_language(self) -> list[Table]:
        if not self.metrics.parallel:
            return []
        rivals = {rival.name: rival.metrics.parallel for rival in self.comparisons if rival.metrics.parallel}
        return [languages.table({self.ref: self.metrics.parallel, **rivals})]

    def _outcome(self) -> Iterator[Fact]:
        """The line on its withdrawal, or else one for each gate that it missed."""
        if self.withdrawn:
            yield "Withdrawn", self.withdrawn.account_for(self.version)
            return
        for gate in self.gates.missed:
            is_holding = gate.guard and "production" not in self.aliases
            label = "Held back" if is_holding else "Missed gate"
            yield label, f"{gate.name}: {gate.reason}"

    def _warnings(self) -> Iterator[Fact]:
        store_option = wording.store_option(self._store_url)
        for warning in self.manifest.notices:
            ending = store_option if warning.ends_with_command else ""
            yield "Warning", warning.text + ending

    def _notes(self) -> Iterator[Fact]:
        for use in self.used_by:
            yield "Used by", f"the {use.kind} in {use.path}, written {use.at:%Y-%m-%d}"
        yield from self._warnings()
        yield from (("Advice", advice) for advice in self.advice)
        if not self.withdrawn:
            yield "Load it", wording.loading_line(self.ref, self._store_url)

    def _record(self, *outcome: Fact) -> list[Table | Sequence[Fact]]:
        """All that was measured at registration."""
        gains = gains_table.table(self.metrics, self._rivals(), self.domain, " then")
        return [[*self._input(), *self._measured()], *gains, *self._by_language(), [*outcome, *self._notes()]]

    def _view(self) -> View:
        return View(self._title(), parts=self._record(*self._outcome()))


class PrintableList(list[T]):
    """A list that prints as a table."""

    header: tuple[str, ...]
    left: tuple[int, ...]  # the columns that hold text

    def __init__(self, items: Iterable[T] = (), *, damaged: Sequence[str] = ()) -> None:
        super().__init__(items)
        self.damaged = tuple(dict.fromkeys(damaged))  # the records that could not be read

    @property
    def _warning(self) -> str:
        return f"Damaged, and left out: {wording.listed(self.damaged)}. Run: tokenloom verify"

    def _row(self, item: T) -> tuple[str, ...]:
        raise NotImplementedError

    def _view(self) -> View:
        table = Table(self.header, [self._row(item) for item in self], self.left)
        warnings = [("Warning", self._warning)] if self.damaged else []
        return View(parts=[table, warnings])

    def __repr__(self) -> str:
        return self._view().text()

    def _repr_html_(self) -> str:
        return self._view().html()


class Versions(PrintableList[Version]):
    """A domain's versions."""

    header = (
        "Version",
        "Created (UTC)",
        "Tokens",
        "Bytes/token",
        "Against baseline",
        "Without white space",
        "On new text",
        "Gates",
        "Aliases",
    )
    left = (0, 1, 7, 8)

    def _row(self, item: Version) -> tuple[str, ...]:
        baseline = item.manifest.evaluation.against("baseline", "base")
        if baseline and baseline.gain:
            gains = [wording.gained(getattr(baseline, name)) for name in wording.GAINS]
        else:
            gains = ["–"] * len(wording.GAINS)
        if item.withdrawn:
            standing = ["withdrawn"]
        elif item.rollback:
            standing = [*item.aliases, "rolled back"]
        else:
            standing = item.aliases
        return (
            item.ref,
            f"{item.created:%Y-%m-%d %H:%M}",
            f"{item.vocab_size:,}",
            wording.figure("bytes_per_token", item.metrics.bytes_per_token),
            *gains,
            "passed" if item.gates.passed else "missed",
            ", ".join(standing),
        )


class Runs(PrintableList[Run]):
    """A domain's runs."""

    header = ("Started (UTC)", "Kind", "Status", "Version", "Seconds", "Files read", "")
    left = (0, 1, 2, 6)

    def _row(self, item: Run) -> tuple[str, ...]:
        return (
            f"{item.started:%Y-%m-%d %H:%M:%S}",
            item.kind,
            item.status,
            f"v{item.version}" if item.version else "",
            f"{sum(item.seconds.values()):.1f}",
            f"{item.work.files_read:,}",
            item.error.message if item.error else wording.outcome_of(item),
        )


class History(PrintableList[Move | Withdrawal]):
    """The moves of a domain's aliases, and its withdrawals."""

    header = ("When (UTC)", "Alias", "Move", "How", "Who", "Why")
    left = (0, 1, 2, 3, 4, 5)

    def _row(self, item: Move | Withdrawal) -> tuple[str, ...]:
        move = f"v{item.previous} → v{item.version}" if item.previous else f"v{item.version}"
        return f"{item.at:%Y-%m-%d %H:%M}", item.alias or "", move, item.kind, item.by, item.reason
