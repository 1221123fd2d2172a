"""What steps hand each other."""

from dataclasses import dataclass
from typing import Final

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.notices import SENSITIVE_TOKENS, Notice
from tokenloom.records.base import Record
from tokenloom.records.manifest import Artifact, Compatibility, NamedArtifact
from tokenloom.records.metrics import Drift, Evaluation, Training
from tokenloom.reporting import wording
from tokenloom.reporting.audits import KINDS
from tokenloom.tokenizer.bundle import Bundle


@dataclass(frozen=True)
class Listing:
    """Files that are all in the store as shards, with their snapshot if a run has seen just these before."""

    survey: Survey
    snapshot: Snapshot | None


# These two are not dataclasses, because Prefect would search those for futures, file by file and shard by shard.


class Listings:
    """The ingested files of `sources`, and of `evaluate.sources`."""

    def __init__(self, training: Listing | None, evaluation: Listing | None) -> None:
        self.training: Final = training
        self.evaluation: Final = evaluation


class Corpora:
    """The documents that are kept of `sources`, and of `evaluate.sources`."""

    def __init__(self, training: Snapshot | None, evaluation: Snapshot | None) -> None:
        self.training: Final = training
        self.evaluation: Final = evaluation


class FlaggedTokens(Record):
    """How many tokens an audit would point at."""

    sensitive: int
    memorised: int = 0  # long ones that a single document repeats

    def warnings(self, ref: str) -> list[Notice]:
        findings = []
        if self.sensitive:
            findings.append(f"{wording.several(self.sensitive, 'token')} {KINDS['sensitive'][1]}")
        if self.memorised:
            findings.append(f"{wording.several(self.memorised, 'long token')} from a single document")
        if not findings:
            return []
        message = f"The vocabulary has {', and '.join(findings)}. See: tokenloom audit {ref}"
        return [Notice(SENSITIVE_TOKENS, message)]


class Assessment(Record):
    """What the step `evaluate` found out about a candidate."""

    flagged: FlaggedTokens
    warnings: tuple[Notice, ...]  # about the evaluation sources, and from the checks
    evaluation: Evaluation
    sample: str  # its key
    baselines: tuple[NamedArtifact, ...]
    production: int | None
    compatibility: Compatibility | None
    drift: Drift | None


class OtherSize(Record):
    """What the recipe gives at another size. It is only measured, so it is cached, and is not an artifact."""

    files: dict[str, str]

    @property
    def bundle(self) -> Bundle:
        return Bundle({name: text.encode() for name, text in self.files.items()})


class Candidate(Record):
    """A trained tokenizer, which is yet to be evaluated and registered."""

    artifact: Artifact
    algorithm: str
    base: NamedArtifact | None
    warnings: tuple[Notice, ...]
    advice: tuple[Notice, ...] = ()
    training: Training | None = None
    fitting_size: int | None = None  # that `vocab_size: auto` would choose for this corpus, with no production
    at_production_size: OtherSize | None = None  # the same corpus and recipe, for a fair comparison
    at_fitting_size: OtherSize | None = None  # if the corpus has outgrown the size that was kept
    version: int | None = None  # set if the version to continue from already has this corpus and recipe
