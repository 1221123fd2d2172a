"""Judges a version against production as it is now, on the version's own held-out sample."""

from contextlib import suppress
from functools import partial
from typing import Any

from tokenloom.errors import DamageError, ErasedError, TokenloomError
from tokenloom.registry import aliases, artifacts, versions
from tokenloom.reporting import wording
from tokenloom.reporting.verdicts import Outcome, Verdict
from tokenloom.reporting.versions import Version
from tokenloom.storage.manifest import Compatibility, Manifest
from tokenloom.storage.result_cache import LocalResultCache
from tokenloom.storage.store import Store
from tokenloom.storage.summaries import Comparison


def _compatibility(store: Store, manifest: Manifest, production: Manifest) -> Compatibility:
    if manifest.production == production.version and manifest.compatibility:
        return manifest.compatibility
    from tokenloom.evaluation import compatibility  # imports `tokenizers`, which most verdicts do without

    return compatibility.cached(
        LocalResultCache(), production.artifact, manifest.artifact, partial(artifacts.get, store)
    )


def _measure(store: Store, manifest: Manifest, production: Manifest) -> Comparison:
    # These load Arrow, and most verdicts are known without it.
    from tokenloom.evaluation import gains
    from tokenloom.evaluation.evaluator import Evaluator
    from tokenloom.registry.version_text import snapshots_of

    # The bytes that were measured at registration are the budget that gives the same sample again.
    sample_bytes = manifest.evaluation.metrics.bytes or 1
    evaluator = Evaluator(store, LocalResultCache(), *snapshots_of(store, manifest), sample_bytes)
    ours, theirs = (
        evaluator.measure(artifact.digest, partial(artifacts.get, store, artifact))
        for artifact in (manifest.artifact, production.artifact)
    )
    return gains.compare(ours, theirs, production.ref).model_copy(update={"slices": ()})


def _comparison(store: Store, manifest: Manifest, production: Manifest) -> Comparison | str | TokenloomError:
    """Or the reason why there can be none."""
    if manifest.evaluation.measured_on == "nothing":
        return "It has no held-out text."
    stored = next((it for it in manifest.evaluation.comparisons if it.name == production.ref and it.gain), None)
    if stored and stored.gain_without_whitespace:  # else it is incomplete, and is measured again
        return stored
    try:
        if why := versions.why_no_text(store, manifest):
            return stored or why
        key = (
            manifest.artifact.digest,
            production.artifact.digest,
            manifest.snapshots,
            manifest.evaluation.metrics.bytes,
        )
        return LocalResultCache().get(Comparison, partial(_measure, store, manifest, production), None, *key)
    except (DamageError, ErasedError) as error:
        return stored or error


def _figures(manifest: Manifest, comparison: Comparison, name: str) -> dict[str, Any]:
    assert comparison.gain is not None
    bounds = wording.interval(comparison)
    outcome: Outcome = "unclear" if bounds is None or bounds[0] <= 0 <= bounds[1] else "better"
    summary = (
        f"{wording.change(comparison.gain.value)} than {name}" if comparison.gain.value else f"As many tokens as {name}"
    )
    basis = wording.basis(comparison, manifest.vocab_size, manifest.evaluation.metrics.unk_rate)
    return {
        "outcome": "worse" if outcome == "better" and comparison.gain.value < 0 else outcome,
        "summary": summary,
        "basis": f"Too close or too little text to be sure: {basis}." if outcome == "unclear" else f"{basis}.",
        "breakdown": f"{wording.companions(comparison)}.",
        **{key: getattr(comparison, key) for key in (*wording.GAINS, "worst_group")},
    }


def judge(store: Store, version: Version, *, names_store: bool = False) -> Verdict:
    """`names_store` puts --store into the command, even where this process would not need it."""
    manifest, number = version.manifest, aliases.state(store, version.domain).aliases.get(aliases.PRODUCTION)
    if withdrawal := version.withdrawn:
        basis = f"It was withdrawn {withdrawal.account}"
        return Verdict(outcome="withdrawn", summary="Withdrawn", basis=basis)
    if number == version.version:
        basis = f"Whoever loads {version.domain} gets this version."
        return Verdict(outcome="in_production", against=version.ref, summary="In production", basis=basis)
    store_option = wording.store_option(store.url, always=names_store)
    answer: dict[str, Any] = {"outcome": "no_production", "summary": "Nothing is in production"}
    answer["basis"], change = "So there is nothing to compare it with.", None
    if number is not None:
        try:
            production = versions.read(store, version.domain, number)
            change = _compatibility(store, manifest, production)
            comparison = _comparison(store, manifest, production)
        except DamageError as error:
            comparison = error
        if isinstance(comparison, TokenloomError):
            comparison = str(comparison) + (store_option if comparison.ends_with_command else "")
        answer = {"outcome": "not_measured", "summary": f"Not measured against v{number}", "basis": comparison}
        if isinstance(comparison, Comparison):
            answer = _figures(manifest, comparison, f"v{number}")
    # A gate that compares was judged against the production of that time.
    then = f" (against v{manifest.production})" if manifest.production not in (None, number) else ""
    command = wording.promotion(version.ref, change == "breaking")
    rollback = None
    with suppress(DamageError):  # `status` reports that
        rollback = aliases.rollback_of(store, version.domain, version.version)
    return Verdict(
        **answer,
        rolled_back=rollback and rollback.account,
        against=f"{version.domain}@v{number}" if number else None,
        compatibility=change,
        held_back=tuple(f"{gate.name}{then}: {gate.reason}" for gate in version.gates.missed),
        command=command + store_option,
    )
