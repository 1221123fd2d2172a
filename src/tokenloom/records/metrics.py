"""What a corpus and its measurements look like in a manifest. These are part of the store's format."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, Self

from tokenloom.notices import Notice, from_fields
from tokenloom.records.base import Record, WithWarnings

LEAST_FOR_INTERVAL = 30  # documents; with fewer, a bootstrap's interval is too narrow
LEAST_FOR_WORST = 10  # documents; a group with fewer may be the worst by chance
# Either of these is enough text to raise an alarm about drift on.
_DRIFT_DOCUMENTS = 10
_DRIFT_BYTES = 20_000


class ReadStats(WithWarnings):
    """Counts what was read, kept, dropped and changed.

    Invariant: read = documents + the sum of `dropped`. The warnings are about files that may have been misread.
    """

    documents: int = 0
    bytes: int = 0
    dropped: dict[str, int] = {}
    read: int = 0
    changed: dict[str, int] = {}
    fields: tuple[str, ...] = ()  # taken as the text without being named


class Corpus(ReadStats):
    """The totals of a whole corpus."""

    held_out: int = 0
    owned: int = 0  # documents that name an owner
    digest: str | None = None  # of the documents, their weights, owners and sides; not of files or shards
    rejects: tuple[str, ...] = ()
    function_files: dict[str, str] = {}  # that the team's cleaning function read, with their digests


class SourceSummary(Record):
    """What one source gave to a corpus."""

    name: str
    path: str
    weight: float
    documents: int
    bytes: int
    file_count: int
    fingerprint: str
    files: dict[str, str]  # fingerprints of the first hundred; the snapshot has them all
    readers: int = 0  # their version; others make other bytes of the same files


class Training(Record):
    """What training learned from."""

    distinct_bytes: int  # of the distinct words
    kept_bytes: int  # fewer under max_distinct_mb
    weights: dict[str, float] = {}  # that `balance` gave the groups
    min_documents: int | None = None  # of so many owners, that each new token's text stands in; None if plain
    parallel: str | None = None  # the digest of the text that steered parity
    size: int | None = None  # that it aimed for; the corpus may have filled less


class LanguageCosts(Record):
    """What each language costs on the same sentences: its tokens over the reference's."""

    reference: str
    cost: dict[str, float]
    tokens: dict[str, int]  # an UNK counts as the bytes that it hides
    worst: str
    sentences: int
    left_out: int = 0  # sentences that some language lacks

    @property
    def mean(self) -> float:
        """The mean of the languages' token counts."""
        return sum(self.tokens.values()) / len(self.tokens)


class Metrics(Record):
    """One tokenizer's measurements on one text. A figure that was not measured is None."""

    documents: int | None = None
    tokens: int | None = None
    words: int | None = None
    bytes: int | None = None
    fertility: float | None = None
    bytes_per_token: float | None = None
    unk_rate: float | None = None
    term_coverage: float | None = None
    single_token_words: float | None = None
    vocab_used: float | None = None
    renyi_efficiency: float | None = None
    length_p50: float | None = None
    length_p90: float | None = None
    length_p99: float | None = None
    megabytes_per_second: float | None = None
    round_trip: float | None = None
    seen_share: float | None = None
    pre_tokens: int | None = None  # no vocabulary can give fewer tokens with this pipeline
    parallel: LanguageCosts | None = None


class Slice(Record):
    """The measurements on one source, or on one value of `group_by`."""

    kind: Literal["source", "group"]
    name: str
    metrics: Metrics
    cost: int  # tokens, with an UNK charged as the bytes that it hides
    script: str | None = None  # of most of its letters


class SplitTerm(Record):
    """A term, with the tokens that it is split into."""

    term: str
    tokens: tuple[str, ...]


class Gain(Record):
    """The fraction of tokens saved, with its 95% interval."""

    value: float
    low: float | None
    high: float | None
    documents: int | None = None

    def turned(self) -> "Gain":
        """What the other tokenizer saves against this one."""

        def turn(share: float) -> float:
            return 1 - 1 / (1 - share)

        if self.low is None or self.high is None:
            return self.model_copy(update={"value": turn(self.value)})
        return Gain(value=turn(self.value), low=turn(self.high), high=turn(self.low), documents=self.documents)


class SliceGain(Record):
    """The fraction of tokens saved on one source or group."""

    name: str
    value: float
    documents: int


class Comparison(Record):
    """Another tokenizer, measured on the same documents."""

    name: str
    roles: tuple[str, ...]  # production, staging, base, baseline
    vocab_size: int
    metrics: Metrics
    slices: tuple[Slice, ...]
    gain: Gain | None
    gain_without_whitespace: Gain | None = None
    gain_on_new_text: Gain | None = None
    worst_group: SliceGain | None = None
    gain_at_same_size: Gain | None = None  # over production, of this corpus and recipe at production's size
    extra_gain_on_added_text: Gain | None = None  # of a continued extension, beyond its gain on production's corpus

    def turned(self, name: str, vocab_size: int, metrics: Metrics) -> "Comparison":
        """The same comparison from the other side. The arguments are those of the tokenizer that it was made for."""

        def turn(gain: Gain | None) -> Gain | None:
            return gain.turned() if gain else None

        return Comparison(
            name=name,
            roles=(),
            vocab_size=vocab_size,
            metrics=metrics,
            slices=(),
            gain=turn(self.gain),
            gain_without_whitespace=turn(self.gain_without_whitespace),
            gain_on_new_text=turn(self.gain_on_new_text),
        )


class Recommendation(Record):
    """Whether to promote a version or to keep production, and why."""

    action: Literal["promote", "keep"]
    reason: str


class Drift(Record):
    """Production's tokens per byte on new text, over those at its registration, less 1."""

    value: float
    documents: int
    bytes: int
    version: int  # that was in production
    since: str | None = None  # where the new text begins: a snapshot's key, or for live text a time

    @property
    def is_reliable(self) -> bool:
        """Whether it was measured on enough text to raise an alarm."""
        return self.documents >= _DRIFT_DOCUMENTS or self.bytes >= _DRIFT_BYTES

    def exceeds(self, limit: float) -> bool:
        return self.is_reliable and self.value > limit

    def to_dict(self) -> dict[str, float]:
        return {"value": self.value, "documents": self.documents}


class Freshness(Record):
    """What a run saw of some sources."""

    files: str  # a key of their names and stamps
    last_new: datetime  # when they last had something new


class Limits(Record):
    """The settings by which a domain is judged, as a run found them."""

    breaking: float = 0.05
    append_only: float = 0.01
    max_drift: float = 0.1
    max_age: timedelta | None = None
    has_live_text: bool = False


class GateResult(Record):
    """The outcome of one gate, with the measured value and its limit."""

    name: str
    status: Literal["passed", "failed", "skipped"]
    value: float | None
    limit: float
    reason: str
    guard: bool = False  # on by default, and skipped where it cannot be measured


class GateReport(Record):
    """The outcomes of all gates."""

    passed: bool
    results: tuple[GateResult, ...]

    @property
    def missed(self) -> list[GateResult]:
        return [result for result in self.results if result.status == "failed"]


def compared_slices(slices: tuple[Slice, ...]) -> list[Slice]:
    """The slices to compare with each other: the groups or, where there are none, the sources."""
    groups = [part for part in slices if part.kind == "group"]
    return groups or list(slices)


def share_a_script(slices: Sequence[Slice]) -> bool:
    """Whether all slices are in one known script.

    Only then do their bytes per token, or tokens per word, say which is served worst.
    """
    scripts = {part.script for part in slices}
    return len(scripts) == 1 and None not in scripts


class Evaluation(Record):
    """All that was measured of a tokenizer: its metrics, its comparisons with others, its gates and advice."""

    measured_on: Literal["held_out", "evaluation_sources", "nothing"]
    metrics: Metrics
    slices: tuple[Slice, ...]
    worst_terms: tuple[SplitTerm, ...]
    comparisons: tuple[Comparison, ...]
    checks: tuple[str, ...]
    gates: GateReport
    advice: tuple[str, ...]
    advice_kinds: tuple[str, ...] = ()

    @property
    def notices(self) -> tuple[Notice, ...]:
        return from_fields(self.advice, self.advice_kinds)

    def in_brief(self) -> Self:
        """A copy without slices and terms. A run's record must be small, since a page reads a thousand of them."""
        comparisons = tuple(comparison.model_copy(update={"slices": ()}) for comparison in self.comparisons)
        return self.model_copy(update={"slices": (), "worst_terms": (), "comparisons": comparisons})

    def against(self, *roles: str) -> Comparison | None:
        """The first comparison with one of these roles, in their order."""
        for role in roles:
            for comparison in self.comparisons:
                if role in comparison.roles:
                    return comparison
        return None
