"""Judges a version against production as it is now. Two versions are measured on the newer one's held-out text."""

from dataclasses import replace
from functools import partial
from typing import Any

from tokenloom.errors import DamageError, ErasedError, TokenloomError
from tokenloom.records.manifest import Compatibility, Manifest, Run
from tokenloom.records.metrics import Comparison, Limits
from tokenloom.registry import aliases, artifacts, runs, versions
from tokenloom.registry.aliases import Rollbacks
from tokenloom.registry.recommendation import Case, recommend
from tokenloom.reporting import wording
from tokenloom.reporting.verdicts import Outcome, Verdict
from tokenloom.reporting.versions import Version
from tokenloom.storage.result_cache import LocalResultCache
from tokenloom.storage.store import Store


def _compatibility(store: Store, manifest: Manifest, production: Manifest) -> Compatibility:
    if manifest.production == production.version and manifest.compatibility:
        return manifest.compatibility
    from tokenloom.evaluation import compatibility  # imports `tokenizers`, which most verdicts do without

    return compatibility.cached(
        LocalResultCache(), production.artifact, manifest.artifact, partial(artifacts.get, store)
    )


def _measure(store: Store, newer: Manifest, older: Manifest) -> Comparison:
    # These load Arrow, and most verdicts are known without it.
    from tokenloom.evaluation import gains
    from tokenloom.evaluation.drift import AddedText
    from tokenloom.evaluation.evaluator import Evaluator
    from tokenloom.registry.version_text import snapshots_of

    cache = LocalResultCache()
    load = partial(artifacts.get, store)
    corpus, own = snapshots_of(store, newer)
    # The bytes that were measured at registration are the budget that gives the same sample again.
    sample_bytes = newer.evaluation.metrics.bytes or 1
    evaluator = Evaluator(store, cache, corpus, own, sample_bytes)
    ours = evaluator.measure(newer.artifact.digest, partial(load, newer.artifact))
    theirs = evaluator.measure(older.artifact.digest, partial(load, older.artifact))
    extra = None
    if corpus and newer.continues(older):
        extra = AddedText(store, cache, corpus, older, load, sample_bytes).extra_gain(newer.artifact)
    return gains.compare(ours, theirs, older.ref).model_copy(update={"slices": (), "extra_gain_on_added_text": extra})


def _on_newer_text(store: Store, newer: Manifest, older: Manifest) -> Comparison:
    """Compares two versions on the newer one's held-out text. Raises if that cannot be done."""
    if newer.evaluation.measured_on == "nothing":
        raise ErasedError(f"v{newer.version} has no held-out text.")
    stored = next((rival for rival in newer.evaluation.comparisons if rival.name == older.ref and rival.gain), None)
    if stored and stored.gain_without_whitespace and (stored.extra_gain_on_added_text or not newer.continues(older)):
        return stored
    try:
        why = versions.why_no_text(store, newer)
        if why:
            raise ErasedError(why)
        key = (newer.artifact.digest, older.artifact.digest, older.ref, newer.snapshots, newer.evaluation.metrics.bytes)
        return LocalResultCache().get(Comparison, partial(_measure, store, newer, older), None, *key)
    except (DamageError, ErasedError):
        if stored:  # it is incomplete, and better than nothing
            return stored
        raise


def _comparison(store: Store, manifest: Manifest, production: Manifest) -> Comparison:
    if manifest.version > production.version:
        return _on_newer_text(store, manifest, production)
    return _on_newer_text(store, production, manifest).turned(
        production.ref, production.vocab_size, production.evaluation.metrics
    )


def _figures(manifest: Manifest, comparison: Comparison, name: str) -> dict[str, Any]:
    """The fields of a verdict that state a comparison with the version called `name`."""
    assert comparison.gain is not None
    gain = comparison.gain.value
    bounds = wording.interval(comparison)
    basis = wording.basis(comparison, manifest.vocab_size, manifest.evaluation.metrics.unk_rate)
    outcome: Outcome = "better" if gain > 0 else "worse"
    if bounds is None or bounds[0] <= 0 <= bounds[1]:
        outcome = "unclear"
        basis = f"Too close or too little text to be sure: {basis}"
    return {
        "outcome": outcome,
        "summary": f"{wording.change(gain)} than {name}" if gain else f"As many tokens as {name}",
        "basis": f"{basis}.",
        "breakdown": f"{wording.breakdown(comparison)}.",
        **{key: getattr(comparison, key) for key in (*wording.GAINS, "gain_at_same_size", "worst_group")},
    }


def _with_figures(store: Store, case: Case, store_option: str) -> tuple[Case, dict[str, Any]]:
    """The case with all that can be measured, and that in the words of a verdict."""
    manifest = case.version
    name = f"v{case.production_number}"
    try:
        production = versions.read(store, manifest.domain, case.production_number)
        case = replace(case, production=production, compatibility=_compatibility(store, manifest, production))
        comparison = _comparison(store, manifest, production)
    except (DamageError, ErasedError) as error:
        return case, _not_measured(name, error, store_option)
    return replace(case, comparison=comparison), _figures(manifest, comparison, name)


def _not_measured(name: str, error: TokenloomError, store_option: str) -> dict[str, Any]:
    basis = str(error) + (store_option if error.ends_with_command else "")
    return {"outcome": "not_measured", "summary": f"Not measured against {name}", "basis": basis}


def against(
    store: Store, version: Version, production: int | None, limits: Limits, *, names_store: bool = False
) -> Verdict:
    """The verdict on a version, against the version whose number is `production`.

    `names_store` puts --store into the command, even where this process would not need it.
    """
    manifest = version.manifest
    store_option = wording.store_option(store.url, always=names_store)
    rollback = Rollbacks(store, version.domain).of(version.version)
    case = None
    if production:
        case = Case(
            version=manifest,
            production=None,
            production_number=production,
            compatibility=None,
            comparison=None,
            limits=limits,
            withdrawal=version.withdrawn,
            rollback=rollback,
        )
    if version.withdrawn:
        basis = f"It was withdrawn {version.withdrawn.account_for(version.version)}"
        recommendation = recommend(case) if case else None
        return Verdict(outcome="withdrawn", summary="Withdrawn", basis=basis, recommendation=recommendation)
    if case and production == version.version:
        return Verdict(
            outcome="in_production",
            against=version.ref,
            summary="In production",
            basis=f"Whoever loads {version.domain} gets this version.",
            recommendation=recommend(case),
        )
    answer: dict[str, Any] = {
        "outcome": "no_production",
        "summary": "Nothing is in production",
        "basis": "So there is nothing to compare it with.",
    }
    if case:
        case, answer = _with_figures(store, case, store_option)
    change = case.compatibility if case else None
    # A gate that compares was judged against the production of that time.
    then = f" (against v{manifest.production})" if manifest.production not in (None, production) else ""
    return Verdict(
        **answer,
        recommendation=recommend(case) if case else None,
        rolled_back=rollback.account_for(version.version) if rollback else None,
        against=f"{version.domain}@v{production}" if production else None,
        compatibility=change,
        held_back=tuple(f"{gate.name}{then}: {gate.reason}" for gate in version.gates.missed),
        command=wording.promotion(version.ref, change == "breaking") + store_option,
    )


def _as_last_measured(version: Version, last: Run | None) -> Version:
    """The version with its most recent evaluation.

    A run that finds a version unchanged measures it again, on newer text or under other gates.
    """
    if not (last and last.evaluation and last.version == version.version and last.status == "unchanged"):
        return version
    rival = last.evaluation.against("production")
    production = int(wording.short(rival.name)[1:]) if rival else None
    is_same_rival = production == version.manifest.production
    measured = {
        "evaluation": last.evaluation,
        "production": production,
        "compatibility": version.compatibility if is_same_rival else None,
    }
    return replace(version, manifest=version.manifest.model_copy(update=measured))


def judge(store: Store, version: Version, *, names_store: bool = False) -> Verdict:
    """Judges a version as the domain's last run would, if it met today's production."""
    production = aliases.state(store, version.domain).aliases.get(aliases.PRODUCTION)
    last = runs.last_success(store, version.domain, "retrain")
    limits = last.limits if last else Limits()
    return against(store, _as_last_measured(version, last), production, limits, names_store=names_store)
