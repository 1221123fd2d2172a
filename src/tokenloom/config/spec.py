"""The domain file as a whole. The docstring under each key is its description in the reference and the schema."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from tokenloom.config.paths import Location, TokenizerName
from tokenloom.config.recipe import Recipe, check_groups
from tokenloom.config.section import Fraction, Keyword, Many, Section
from tokenloom.config.sources import Clean, Sources
from tokenloom.errors import InputError, suggestion
from tokenloom.records.base import check_name
from tokenloom.records.metrics import Limits

_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DEFAULT = Limits()


def _as_seconds(given: Any) -> Any:
    match = re.fullmatch(r"(\d+\.?\d*) ?([smhdw]?)", str(given).strip())
    if match:
        number, unit = match.groups()
        return float(number) * _SECONDS.get(unit, 1)
    return given


Duration = Annotated[timedelta, Field(gt=timedelta(0)), BeforeValidator(_as_seconds)]


class Evaluate(Section):
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The share of the documents that is kept out of training, to measure on."""
    sources: Sources = ()
    """Text to measure on in place of the held-out text. Each is written as in `sources`."""
    baselines: Annotated[tuple[TokenizerName, ...], Many] = ()
    """Tokenizers to compare with."""
    terms: Location | None = None
    """A file of terms, one a line, whose coverage is measured."""
    sample_mb: Annotated[float, Field(gt=0, le=1000)] = 2
    """How much of the text is measured."""
    parallel: Location | None = None
    """The same text in several languages, on which each one's cost is measured."""
    reference: str | None = None
    """The language that those costs are against. By default, English."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.reference and not self.parallel:
            raise ValueError("reference names a language of the parallel text, and none is given")
        return self


class Gates(Section):
    min_gain: Annotated[float, Field(le=1)] = 0
    """The share of tokens that it must save against production."""
    max_unk_rate: Fraction | None = None
    """The share of its tokens that may be UNK. Without this gate, a guard allows 0.05."""
    max_fertility: Annotated[float, Field(gt=0)] | None = None
    """The most tokens per word."""
    min_term_coverage: Fraction | None = None
    """The share of `evaluate.terms` that must stay whole."""
    max_group_regression: Annotated[float, Field(ge=0)] | None = None
    """The share of tokens that any language of the parallel text, else any group or source, may need beyond
    production's."""
    max_language_cost: Annotated[float, Field(ge=1)] | None = None
    """The most tokens that any language may need, as a multiple of the reference language's."""
    max_shrink: Fraction = 0.25
    """The share by which the corpus or a source may be smaller than production's. 1 turns this guard off."""
    max_sensitive_tokens: Annotated[int, Field(ge=0)] = 0
    """How many new tokens may look like an address, a key or an account number. A `plain` recipe has no such guard."""
    max_encoded_share: Fraction | None = None
    """The share of the text added since production that may be keys, hashes or base64. By default, three times the
    share in production's corpus, and 0.02 more. 1 turns this guard off."""
    min_measured: Annotated[int, Field(ge=0)] | None = None
    """How many documents must have been measured."""


class Recommend(Section):
    breaking: Fraction = _DEFAULT.breaking
    """The share of tokens that a version must save to be worth a move that changes ids."""
    append_only: Fraction = _DEFAULT.append_only
    """The same for a move that only adds tokens."""


class Schedule(Section):
    cron: str | None = None
    """Such as `0 3 * * 1`."""
    interval: Duration | None = None
    """In place of `cron`: seconds, or such as `12h` or `30d`. It counts from its first deployment."""
    timezone: str = "UTC"
    """Such as `Europe/Berlin`."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give either cron or interval (such as 3600 or 12h)")
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {self.timezone!r}; write it like Europe/Berlin") from None
        return self


class Monitor(Section):
    sources: Sources = ()
    """Live text, such as a model's recent input. Each is written as in `sources`. Only figures are stored."""
    schedule: Schedule | None = None
    """For `monitor`, written as `schedule` is."""
    max_drift: Annotated[float, Field(ge=0)] = _DEFAULT.max_drift
    """The share by which production may need more tokens per byte than at its registration. Retrains use it too."""
    max_age: Duration | None = None
    """How long the domain's own sources may have nothing new, such as `14d`."""
    retrain: bool = False
    """Start the deployment `retrain/<domain>`, once for each episode of drift."""

    @property
    def has_work(self) -> bool:
        return bool(self.sources or self.max_age)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.schedule and not self.has_work:
            raise ValueError("a schedule needs something to monitor: give sources, or max_age")
        if self.retrain and not self.sources:
            raise ValueError("retrain follows drift on live text, so it needs sources")
        return self


class Retention(Section):
    keep_text: Annotated[int, Field(ge=0)] | None = None
    """`tokenloom gc --delete` erases the text of all but this many of the newest versions."""


class Execution(Section):
    """Nothing here changes the result."""

    dask: str | None = None
    """The address of a Dask scheduler."""
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    """How many tasks run at once. By default, one a core or a Dask thread."""
    shard_mb: Annotated[float, Field(gt=0, le=1000)] = 32
    """The size of a shard's text."""


class Domain(Section):
    domain: Annotated[str, AfterValidator(check_name)]
    """Its name in the registry."""
    sources: Sources = ()
    """The text to train on. A path alone stands for a source."""
    clean: Clean = Field(default_factory=Clean)
    """What is done to each document."""
    tokenizer: Recipe = Field(default_factory=Recipe)
    """The recipe. Its keys are also the keywords of `tokenloom.train` and `tokenloom.run`."""
    evaluate: Evaluate = Field(default_factory=Evaluate)
    """What a version is measured on, and against."""
    gates: Gates = Field(default_factory=Gates)
    """Limits. A version that misses one is registered, and not staged."""
    recommend: Recommend = Field(default_factory=Recommend)
    """The gains that are worth moving production for."""
    promote: Annotated[Literal["manual", "append-only", "always"], Keyword] = "manual"
    """When a run may move production to a version that it recommends. `manual` means never, after the first."""
    schedule: Schedule | None = None
    """For `tokenloom serve` and `tokenloom deploy`."""
    monitor: Monitor = Field(default_factory=Monitor)
    """The watch on live text, and on the age of the sources."""
    retention: Retention = Field(default_factory=Retention)
    """How long the text of old versions stays."""
    tags: Annotated[tuple[str, ...], Many] = ()
    """For the deployments in Prefect."""
    execution: Execution = Field(default_factory=Execution)
    """How the work is shared. Nothing here changes the result."""

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.sources and self.tokenizer.needs_corpus:
            raise ValueError("no source is given; only an extension with new_tokens 0 needs none")
        if self.gates.max_language_cost and not self.evaluate.parallel:
            raise ValueError("gates.max_language_cost needs parallel text to measure on: set evaluate.parallel")
        check_groups(self.tokenizer, self.sources)
        return self

    @property
    def limits(self) -> Limits:
        """The limits that the recommendation and the monitor go by."""
        return Limits(
            breaking=self.recommend.breaking,
            append_only=self.recommend.append_only,
            max_drift=self.monitor.max_drift,
            max_age=self.monitor.max_age,
            has_live_text=bool(self.monitor.sources),
        )

    def overridden(self, **overrides: Any) -> Self:
        """The domain with some of the recipe's keys, or `holdout`, `parallel`, `reference` or `dask`, replaced.

        None leaves a key as it is.
        """
        sections = dict.fromkeys(Recipe.model_fields, "tokenizer") | {"dask": "execution"}
        sections |= dict.fromkeys(("holdout", "parallel", "reference"), "evaluate")
        changed: dict[str, dict[str, Any]] = {}
        for name, value in overrides.items():
            if name not in sections:
                raise InputError(f"There is no setting {name!r} to override.{suggestion(name, sections)}")
            if value is not None:
                section = sections[name]
                changed.setdefault(section, getattr(self, section).written)[name] = value
        return self.parse(self.written | changed) if changed else self
