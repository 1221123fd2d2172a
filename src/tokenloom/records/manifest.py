"""What the registry stores. A new field needs a default, and any other change a line in `upgrades`."""

from datetime import datetime
from typing import Any, Literal

from tokenloom.records import upgrades
from tokenloom.records.base import Record, WithWarnings
from tokenloom.records.metrics import (
    Corpus,
    Drift,
    Evaluation,
    Freshness,
    Limits,
    Recommendation,
    SourceSummary,
    Training,
)

Compatibility = Literal["identical", "append-only", "breaking"]
RunKind = Literal["retrain", "sweep", "tokenize", "monitor"]
RunStatus = Literal[
    "running", "registered", "unchanged", "swept", "tokenized", "monitored", "cancelled", "failed", "crashed"
]


class Artifact(Record):
    """A tokenizer's folder in the store."""

    key: str
    files: dict[str, str]  # the SHA-256 of each

    @property
    def digest(self) -> str:
        return self.files["tokenizer.json"]

    @property
    def identity(self) -> tuple[str, str]:
        """The digests that tell tokenizers apart. Equal tokenizers have equal ones, whatever their cards say."""
        return self.digest, self.files["tokenizer_config.json"]


class NamedArtifact(Record):
    """A base or a baseline, of which the store keeps a copy."""

    name: str
    artifact: Artifact
    commit: str | None = None  # on the Hub


class PrefectRun(Record):
    """The flow run in Prefect that a run belongs to."""

    id: str
    name: str
    url: str | None = None
    scheduled: datetime | None = None  # when a schedule had it due


class Manifest(WithWarnings):
    """A registered version: its tokenizer, what it was made from, and how it measured."""

    upgrade = upgrades.manifest

    domain: str
    version: int
    created: datetime
    artifact: Artifact
    fingerprint: str | None = None  # `registry.fingerprints` computes one that is missing
    vocab_size: int
    algorithm: str
    recipe: dict[str, Any]
    clean: dict[str, Any]
    base: NamedArtifact | None
    baselines: tuple[NamedArtifact, ...]
    corpus: Corpus
    sources: tuple[SourceSummary, ...]
    snapshots: tuple[str, ...]  # of the training sources, then of the evaluation sources
    shards: tuple[str, ...]
    training: Training | None = None
    evaluation: Evaluation
    production: int | None  # the version that it was compared with
    compatibility: Compatibility | None  # with that version
    libraries: dict[str, str]
    run: str
    prefect: PrefectRun | None
    mirrored: bool = False  # a copy without text or sources

    @property
    def ref(self) -> str:
        return f"{self.domain}@v{self.version}"

    @property
    def kept_with_it(self) -> tuple[NamedArtifact, ...]:
        """Its base and its baselines."""
        return (self.base, *self.baselines) if self.base else self.baselines

    def continues(self, earlier: "Manifest") -> bool:
        """Whether it is an extension that went on from that version, or from a later one."""
        if not self.base or not self.recipe.get("continue_from"):
            return False
        base_version = self.base.name.removeprefix(f"{self.domain}@v")
        return base_version.isdecimal() and int(base_version) >= earlier.version


class Move(Record):
    """One entry of a domain's alias log. It holds the whole state, so a lookup reads only the last."""

    number: int
    at: datetime
    by: str
    kind: Literal["run", "promote", "rollback"]
    alias: str
    version: int
    previous: int | None
    reason: str
    aliases: dict[str, int]
    settled: dict[str, int]  # for each alias, the newest version that a run may no longer move it to
    nonce: str

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"aliases", "settled", "nonce"})

    def account_for(self, version: int) -> str:
        """Says when, by whom and why a rollback left this version, or a twin of it."""
        where = "" if self.alias == "production" else f"from {self.alias} "
        twin = "" if version == self.previous else f"with its twin v{self.previous}, "
        why = f": {self.reason}" if self.reason else ""
        return f"{where}{twin}on {self.at:%Y-%m-%d} by {self.by}{why}"


class Use(Record):
    """A folder that `adapt-model` or `tokenize` wrote."""

    kind: Literal["model", "ids"]
    path: str
    at: datetime
    fingerprint: str | None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"fingerprint"})


class Withdrawal(Record):
    """Records that a version was withdrawn. It has the keys of a move, so that the two make one history."""

    at: datetime
    by: str
    kind: Literal["withdraw"] = "withdraw"
    version: int
    reason: str
    digest: str
    fingerprint: str | None = None
    number: None = None
    alias: None = None
    previous: None = None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"digest", "fingerprint"})

    @property
    def account(self) -> str:
        return f"on {self.at:%Y-%m-%d} by {self.by}: {self.reason}"

    def account_for(self, version: int) -> str:
        """Says when, by whom and why this version, or a twin of it, was withdrawn."""
        if version == self.version:
            return self.account
        return f"with its twin v{self.version}, {self.account}"


class Erasure(Record):
    """The text of a domain's versions up to this one is gone, or about to go."""

    through: int


class Work(Record):
    """How much a run read and counted, and how much it reused."""

    files_read: int = 0
    bytes_read: int = 0
    shards_counted: int = 0
    shards_reused: int = 0


class Failure(Record):
    """The error that ended a run."""

    code: str
    message: str
    ends_with_command: bool = False


class Run(WithWarnings):
    """The record of one run: its status, its timings and what it found."""

    upgrade = upgrades.run

    id: str
    domain: str
    status: RunStatus
    kind: RunKind
    may_be_scheduled: bool = False  # what started it is unknown
    started: datetime
    updated: datetime
    host: str
    process: int
    prefect: PrefectRun | None = None
    version: int | None = None
    error: Failure | None = None
    seconds: dict[str, float] = {}
    work: Work = Work()
    corpus: Corpus | None = None
    evaluation: Evaluation | None = None
    snapshots: tuple[str, ...] = ()
    sample: str | None = None  # the key of the text that it measured on, under which the measurements are cached
    moved: tuple[str, ...] = ()
    keep_text: int | None = None  # the domain's setting at the time
    limits: Limits = Limits()
    recommendation: Recommendation | None = None
    drift: Drift | None = None
    sources: Freshness | None = None
    live_text: Freshness | None = None  # of a monitor
    episode: str | None = None  # the id of the first of the monitors in a row that found too much drift
    has_started_retrain: bool = False  # it, or an earlier monitor of its episode

    @property
    def has_outcome(self) -> bool:
        """Whether it ended in success or failure.

        A cancelled run shows neither that its domain works nor that it does not.
        """
        return self.status not in ("running", "cancelled")

    @property
    def has_succeeded(self) -> bool:
        return self.status in ("registered", "unchanged", "swept", "tokenized", "monitored")

    @property
    def has_drifted(self) -> bool:
        """Whether the version that it left in production has drifted beyond the limit."""
        if not self.drift:
            return False
        return self.drift.exceeds(self.limits.max_drift) and "production" not in self.moved

    @property
    def found_stale_sources(self) -> bool:
        """Whether the sources had had nothing new for longer than `max_age` when it started."""
        max_age = self.limits.max_age
        if not max_age or not self.sources:
            return False
        return self.started - self.sources.last_new > max_age

    @property
    def recommended(self) -> int | None:
        """The version that it advised to promote."""
        if self.recommendation and self.recommendation.action == "promote":
            return self.version
        return None

    def to_dict(self) -> dict[str, Any]:
        """The run as public JSON: without internal fields, and with its evaluation's main parts at the top."""
        internal = {"host", "process", "snapshots", "sample", "keep_text", "may_be_scheduled"}
        internal |= {"limits", "sources", "live_text", "episode", "has_started_retrain"}
        shown = self.model_dump(mode="json", exclude=internal)
        measured = shown.pop("evaluation") or {}
        ref = f"{self.domain}@v{self.version}" if self.version else None
        return {
            **shown,
            "ref": ref,
            "drift": self.drift.to_dict() if self.drift else None,
            **{key: measured.get(key) for key in ("metrics", "comparisons", "gates", "advice", "advice_kinds")},
        }
