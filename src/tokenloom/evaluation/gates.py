"""Whether a version may be staged.

A gate is asked for, and fails if it cannot be measured. A guard is on by default, and is then skipped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tokenloom.config.spec import Gates
from tokenloom.corpus import snapshot
from tokenloom.corpus.ingest import Receipt
from tokenloom.corpus.readers import file_names
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.errors import DamageError
from tokenloom.evaluation.gains import Measurement, worst_slice
from tokenloom.records.base import Record
from tokenloom.records.manifest import Manifest, Withdrawal
from tokenloom.records.metrics import Comparison, GateReport, GateResult, SourceSummary
from tokenloom.reporting import wording
from tokenloom.reporting.audits import KINDS
from tokenloom.storage.store import Store

MAX_UNK_RATE = 0.05
# By default, added text may hold this many times production's share of encoded data, plus the margin.
_ENCODED_FACTOR = 3
_ENCODED_MARGIN = 0.02
_LEAST_ENCODED_BYTES = 5000  # a key or two in a few new documents are no broken feed


class SizeChange(NamedTuple):
    """The bytes of a corpus, or of one source, in production and now."""

    what: str
    before: int
    now: int


def _bytes_of_files(store: Store, corpus: Snapshot) -> list[int]:
    """For each source, the total size of the files that would be read today."""
    sizes = {
        account.fingerprint: account.size for name in corpus.receipts for account in store.need(name, Receipt).files
    }
    totals = []
    for files in corpus.files:
        about = file_names.about_data_sets(set(files.values()))
        total = 0
        for fingerprint, name in files.items():
            if name not in about and not file_names.is_clutter(name.split("/")[-1]):
                total += sizes.get(fingerprint, 0)
        totals.append(total)
    return totals


def _earlier_place(source: SourceSummary, earlier: Sequence[SourceSummary]) -> int | None:
    """Finds a source among the earlier ones. It is the same if it moved and kept its name, or the other way round."""
    likeness = [(other.path == source.path, other.name == source.name) for other in earlier]
    best = max(likeness, default=(False, False))
    return likeness.index(best) if any(best) else None


def size_changes(store: Store, production: Manifest, corpus: Snapshot) -> list[SizeChange]:
    """Compares the size of the corpus, and of each source, with production's.

    The sizes are those of the kept text. Across an upgrade they are those of the files, since other readers keep other
    text of the same files.
    """
    before = [source.bytes for source in production.sources]
    now = [source.bytes for source in corpus.sources]
    of_what = ""
    if any(source.readers != corpus.sources[0].readers for source in production.sources):
        try:
            before = _bytes_of_files(store, snapshot.load(store, production.snapshots[0]))
            now = _bytes_of_files(store, corpus)
            of_what = "the files of "
        except DamageError:  # its text was erased
            return []
    changes = [SizeChange(f"{of_what}the corpus", sum(before), sum(now))]
    for source, size in zip(corpus.sources, now, strict=True):
        place = _earlier_place(source, production.sources)
        if place is not None:
            changes.append(SizeChange(f"{of_what}the source {source.name}", before[place], size))
    return [change for change in changes if change.before]


class EncodedShares(Record):
    """How much of the text is keys, hashes or base64."""

    added: float  # in the documents that were added since production
    before: float  # in production's corpus
    bytes: int  # found in the sample of the added ones


@dataclass(frozen=True)
class Findings:
    """What the guards look at."""

    production: Manifest | None = None
    sizes: Sequence[SizeChange] = ()
    encoded: EncodedShares | None = None
    withdrawn: Withdrawal | None = None  # of a twin, or of a version with the same tokenizer.json
    sensitive: int | None = None  # new tokens that look so. None for a plain recipe, which asks for all that it learns


_NOTHING = Findings()


class _Figure(NamedTuple):
    """What a gate holds against its limit."""

    value: float | None
    description: str
    style: str  # a format specification


def _figures(ours: Measurement, production: Comparison | None) -> dict[str, _Figure]:
    """The figure of each gate, by the gate's name."""
    metrics = ours.metrics
    languages = metrics.parallel
    gain = production.gain.value if production and production.gain else None
    worst = None
    if production:
        worst = production.worst_group if languages else worst_slice(ours.slices, production.slices)
    regression = 0 - worst.value if worst else None  # a plain minus would turn 0.0 into -0.0
    group = worst.name if worst else ""
    language_cost = _Figure(None, "a language's cost", ".2f")
    if languages:
        description = f"the cost of {languages.worst} against {languages.reference}"
        language_cost = _Figure(languages.cost[languages.worst], description, ".2f")
    return {
        "min_gain": _Figure(gain, "the gain over production", ".2%"),
        "max_unk_rate": _Figure(metrics.unk_rate, "the unknown rate", ".3%"),
        "max_fertility": _Figure(metrics.fertility, "fertility", ".3f"),
        "min_term_coverage": _Figure(metrics.term_coverage, "term coverage", ".1%"),
        "max_group_regression": _Figure(regression, f"the regression of {group or 'the worst group'}", ".2%"),
        "max_language_cost": language_cost,
        "min_measured": _Figure(metrics.documents or 0, "the number of documents measured", ","),
    }


def _gates(gates: Gates, ours: Measurement, production: Comparison | None) -> Iterator[GateResult]:
    """Yields the result of each gate that was asked for."""
    for name, (value, description, style) in _figures(ours, production).items():
        limit = getattr(gates, name)
        if limit is None:
            continue
        if production is None and name in ("min_gain", "max_group_regression"):
            status = "skipped"
            reason = "there is no other version in production to compare with"
        elif value is None:
            missing = "no terms are given" if name == "min_term_coverage" else "there is no text to evaluate on"
            status = "failed"
            reason = f"{description} could not be measured: {missing}"
        elif name.startswith("min_"):
            status = "passed" if value >= limit else "failed"
            reason = f"{description} is {value:{style}}, and must be at least {limit:{style}}"
        else:
            status = "passed" if value <= limit else "failed"
            reason = f"{description} is {value:{style}}, and must be at most {limit:{style}}"
        yield GateResult.model_validate(
            {"name": name, "status": status, "value": value, "limit": limit, "reason": reason}
        )


def _guard(name: str, value: float | None, limit: float, reason: str) -> GateResult:
    status: Literal["passed", "failed", "skipped"]
    if value is None:
        status = "skipped"
    elif value <= limit:
        status = "passed"
    else:
        status = "failed"
        reason += f". If that is as meant, accept it with `tokenloom promote`, or raise gates.{name}"
    return GateResult(name=name, status=status, value=value, limit=limit, reason=reason, guard=True)


def _unk_guard(rate: float | None) -> GateResult:
    if rate is None:
        return _guard("max_unk_rate", None, MAX_UNK_RATE, "there is no text to count UNK tokens in")
    reason = f"{rate:.1%} of its tokens are UNK, and at most {MAX_UNK_RATE:.0%} may be"
    return _guard("max_unk_rate", rate, MAX_UNK_RATE, reason)


def _shrink_guard(limit: float, sizes: Sequence[SizeChange], production: Manifest | None) -> GateResult:
    if production is None or not sizes:
        return _guard("max_shrink", None, limit, "there is no other corpus in production to compare with")
    what, was, now = min(sizes, key=lambda size: size.now / size.before)
    shrink = max(1 - now / was, 0)
    change = f"from {wording.size(was)} in v{production.version} to {wording.size(now)}"
    reason = f"{what} shrank by {shrink:.0%}, {change}, and may by at most {limit:.0%}" if shrink else "nothing shrank"
    return _guard("max_shrink", shrink, limit, reason)


def _encoded_guard(limit: float | None, shares: EncodedShares) -> GateResult:
    if limit is None:
        limit = min(_ENCODED_FACTOR * shares.before + _ENCODED_MARGIN, 1)
    if shares.added > limit and shares.bytes < _LEAST_ENCODED_BYTES:
        return _guard("max_encoded_share", None, limit, "too little text was added since production to judge")
    reason = (
        f"{shares.added:.1%} of the text that was added since production is keys, hashes or base64, against "
        f"{shares.before:.1%} of production's corpus, and at most {limit:.1%} may be"
    )
    remedy = "; look for a broken feed" if shares.added > limit else ""
    return _guard("max_encoded_share", shares.added, limit, reason + remedy)


def _sensitive_guard(limit: float, count: int) -> GateResult:
    # It quotes no token, since a reason goes on to chats and mail.
    reason = f"it has {wording.several(count, 'new token')} {KINDS['sensitive'][1]}"
    if count:
        reason += "; `tokenloom audit` lists them, and clean.redact keeps such text out"
    return _guard("max_sensitive_tokens", count, limit, reason)


def _withdrawn_guard(twin: Withdrawal) -> GateResult:
    reason = f"it has the same tokens as v{twin.version}, which was withdrawn: {twin.reason}"
    return GateResult(name="withdrawn", status="failed", value=None, limit=0, reason=reason, guard=True)


def judge(gates: Gates, ours: Measurement, rival: Comparison | None, found: Findings = _NOTHING) -> GateReport:
    """Holds a version to its gates and to the guards. `rival` is the comparison with production."""
    results = [*_gates(gates, ours, rival), _shrink_guard(gates.max_shrink, found.sizes, found.production)]
    if found.encoded:
        results.append(_encoded_guard(gates.max_encoded_share, found.encoded))
    if gates.max_unk_rate is None:
        results.append(_unk_guard(ours.metrics.unk_rate))
    if found.sensitive is not None:
        results.append(_sensitive_guard(gates.max_sensitive_tokens, found.sensitive))
    if found.withdrawn:
        results.append(_withdrawn_guard(found.withdrawn))
    return GateReport(passed=all(result.status != "failed" for result in results), results=tuple(results))
