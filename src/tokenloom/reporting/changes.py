"""The results of `diff`, `promote`, `rollback` and `withdraw`."""

from typing import Any

from pydantic import Field

from tokenloom.records.base import Record
from tokenloom.records.manifest import Compatibility
from tokenloom.reporting.view import Fact, Result, View
from tokenloom.reporting.wording import METRICS, figure, label

_EXAMPLES = 8
_NUMBER_FORMATS = {float: ",.5g", int: ","}


def _formatted(value: Any) -> str:
    if value is None:
        return "–"
    return format(value, _NUMBER_FORMATS.get(type(value), ""))


class Change(Record):
    """A setting or a figure, as the old tokenizer and the new one have it."""

    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{_formatted(self.old)} → {_formatted(self.new)}"


class Diff(Result):
    """How two tokenizers differ, and whether a model can move from the old one to the new one."""

    compatibility: Compatibility
    reasons: tuple[str, ...]
    vocab_size: Change
    added: int
    removed: int
    moved: int
    examples: dict[str, tuple[str, ...]]
    recipe: dict[str, Change] = {}
    corpus: dict[str, Change] = {}
    metrics: dict[str, Change] = {}
    names: tuple[str, str] = Field(default=("old", "new"), exclude=True)

    def changes_in(self, section: str) -> dict[str, str]:
        """Each change of "recipe", "corpus" or "metrics" in words, with a metric as every other page writes it."""
        changes: dict[str, Change] = getattr(self, section)
        if section != "metrics":
            return {key: str(change) for key, change in changes.items()}
        described = {}
        for key, change in changes.items():
            if key in METRICS:
                described[label(key)] = f"{figure(key, change.old)} → {figure(key, change.new)}"
            else:
                described[label(key)] = str(change)
        return described

    def _view(self) -> View:
        facts = [("Why", reason) for reason in self.reasons]
        for kind, examples in self.examples.items():
            if examples:
                shown = " ".join(map(repr, examples[:_EXAMPLES]))
                facts.append((kind.capitalize(), f"{getattr(self, kind):,}, such as {shown}"))
        for section in ("recipe", "corpus", "metrics"):
            facts += [(section.capitalize(), f"{name}: {change}") for name, change in self.changes_in(section).items()]
        return View(f"{' → '.join(self.names)}: {self.compatibility}", facts)


def _left_behind(models: tuple[str, ...], remedy: str) -> list[Fact]:
    return [("Left behind", f"The model in {folder} {remedy}.") for folder in models]


class Promotion(Result):
    """The move of an alias, by `promote` or `rollback`."""

    alias: str
    ref: str
    version: int
    previous: int | None
    compatibility: Compatibility | None
    notes: tuple[str, ...]
    left_behind: tuple[str, ...] = ()  # the folders of the recorded models that have the previous version

    def _view(self) -> View:
        domain = self.ref.partition("@")[0]
        alias = f"{domain}@{self.alias}"
        if self.previous == self.version:
            title = f"{alias} is already v{self.version}"
        elif self.previous:
            title = f"{alias} is now v{self.version}, was v{self.previous}"
        else:
            title = f"{alias} is now v{self.version}"
        facts = [("Note", note) for note in self.notes]
        facts += _left_behind(self.left_behind, f"has v{self.previous}, and must be pinned to it")
        return View(title, facts)


class Withdrawn(Result):
    """A version that was withdrawn, and what else that affects."""

    ref: str
    reason: str
    unset: tuple[str, ...]  # the aliases that named it
    twins: tuple[str, ...] = ()  # that are withdrawn with it
    built_on_it: tuple[str, ...]
    left_behind: tuple[str, ...] = ()  # the folders of the recorded models that have it

    def _view(self) -> View:
        facts = [("Unset", alias) for alias in self.unset]
        if self.twins:
            facts.append(("Twins", f"These give the same ids, and are withdrawn with it: {', '.join(self.twins)}."))
        if self.built_on_it:
            facts.append(("Warning", f"Its tokens are also in what was built on it: {', '.join(self.built_on_it)}."))
        facts += _left_behind(self.left_behind, "has this version, and holds a copy of its vocabulary")
        return View(f"{self.ref} is withdrawn: {self.reason}", facts)
