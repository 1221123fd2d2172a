"""Promotion, rollback and withdrawal: who may move an alias, and when."""

from collections.abc import Iterator
from functools import partial

from tokenloom.errors import DamageError, InputError, RefusedError
from tokenloom.evaluation import compatibility
from tokenloom.records.base import now
from tokenloom.records.manifest import Compatibility, Manifest, Move, Withdrawal
from tokenloom.registry import aliases, artifacts, fingerprints, versions, withdrawals
from tokenloom.registry.aliases import PRODUCTION, STAGING, AliasState
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.uses import Uses
from tokenloom.reporting.changes import Promotion, Withdrawn
from tokenloom.reporting.verdicts import Verdict
from tokenloom.reporting.versions import Versions
from tokenloom.reporting.wording import listed
from tokenloom.storage.store import Store


def _compare(store: Store, previous: int | None, target: Manifest) -> tuple[Compatibility | None, tuple[str, ...]]:
    """What the move means for the alias's users, and why."""
    bundle = artifacts.get(store, target.artifact)  # a damaged version is never promoted
    if previous is None:
        return None, ()
    try:
        old = artifacts.get(store, versions.read(store, target.domain, previous).artifact)
        change = compatibility.compare(old, bundle)
    except DamageError:  # moving away from it must stay possible
        return "breaking", (f"v{previous} is damaged, so the two cannot be compared",)
    return change.compatibility, change.reasons


def _raced(domain: str, alias: str) -> RefusedError:
    return RefusedError(f"Someone else moved {domain}@{alias} meanwhile. Look at it, and try again.")


def promote(store: Store, reference: str, alias: str, *, breaking: bool, reason: str) -> Promotion:
    """Points an alias at a version. A move of production that would break its models needs `breaking`."""
    aliases.check_alias(alias)
    target = Catalog(store).usable(reference)
    domain = target.domain
    previous = aliases.state(store, domain).aliases.get(alias)
    compatibility, reasons = _compare(store, previous, target)
    if alias == PRODUCTION and compatibility == "breaking" and not breaking:
        models = Uses(store, domain).models_left_behind(previous, target.version)
        known = f" These models are recorded with v{previous}: {listed(models)}." if models else ""
        raise RefusedError(
            f"{target.ref} would break models that use production (v{previous}): {'; '.join(reasons)}.{known} "
            "Pin them to their version, then pass --breaking."
        )

    def is_as_compared(current: AliasState) -> bool:
        # Only a move of production rests on the comparison, and --breaking consents to leaving this one version.
        return alias != PRODUCTION or current.aliases.get(alias) == previous

    if previous != target.version:
        entry = aliases.move(
            store, domain, alias, target.version, kind="promote", reason=reason, allowed=is_as_compared
        )
        if entry is None:
            raise _raced(domain, alias)
        if entry.previous != previous:
            previous = entry.previous
            compatibility, reasons = _compare(store, previous, target)
    missed = (f"it missed a gate: {gate.reason}" for gate in target.evaluation.gates.missed)
    return Promotion(
        alias=alias,
        ref=target.ref,
        version=target.version,
        previous=previous,
        compatibility=compatibility,
        notes=(*reasons, *missed),
        left_behind=Uses(store, domain).models_left_behind(previous, target.version),
    )


def _trail(moves: list[Move]) -> list[int]:
    """The versions that an alias has named, the oldest first, without those whose move was undone."""
    trail: list[int] = []
    for entry in moves:
        if entry.kind == "rollback":
            trail.pop()
            while trail:  # it may have passed over withdrawn versions
                if trail.pop() == entry.version:
                    break
        trail.append(entry.version)
    return trail


def rollback(store: Store, domain: str, alias: str, *, reason: str) -> Promotion:
    """Undoes an alias's last move that has not been undone, so that a second rollback goes further back."""
    aliases.check_alias(alias)
    Catalog(store).require(domain)
    moves = [entry for entry in store.read_all(aliases.paths(store, domain), Move) if entry.alias == alias]
    trail = _trail(moves)
    state = aliases.state(store, domain)
    earlier = [version for version in trail[:-1] if version not in state.withdrawn and version != trail[-1]]
    if not earlier:
        raise RefusedError(f"{domain}@{alias} has no earlier version to go back to.")
    previous = trail[-1]
    target = versions.read(store, domain, earlier[-1])
    compatibility, reasons = _compare(store, previous, target)

    def is_as_seen(current: AliasState) -> bool:
        return current.aliases.get(alias) == (None if previous in current.withdrawn else previous)

    if not aliases.move(store, domain, alias, target.version, kind="rollback", reason=reason, allowed=is_as_seen):
        raise _raced(domain, alias)
    if compatibility == "breaking":
        reasons = (f"this move is breaking: a model that was trained with v{previous} cannot use it", *reasons)
    return Promotion(
        alias=alias,
        ref=target.ref,
        version=target.version,
        previous=previous,
        compatibility=compatibility,
        notes=reasons,
        left_behind=Uses(store, domain).models_left_behind(previous, target.version),
    )


def _built_on(refs: list[str], registered: Versions) -> tuple[str, ...]:
    """The versions that extend or prune one of these, directly or through others."""
    descendants: list[str] = []
    for later in registered:
        base = later.manifest.base
        if base and base.name in (*refs, *descendants) and later.manifest.recipe["mode"] != "retrain":
            descendants.append(later.ref)
    return tuple(descendants)


def withdraw(store: Store, reference: str, reason: str) -> Withdrawn:
    """Withdraws a version, and its twins with it, so that none of them loads. Production cannot be withdrawn."""
    if not reason.strip():
        raise InputError("Give a reason. Whoever tries to load the version will read it.")
    version = Catalog(store).resolve(reference)
    domain, number = version.domain, version.version

    before = Catalog(store).standing(domain).aliases

    def refuse_if_in_production() -> None:
        production = aliases.state(store, domain).aliases.get(PRODUCTION)
        if fingerprints.are_twins(store, domain, number, production):
            store.remove(withdrawals.path_of(domain, number))
            twin = "" if production == number else f" a twin of v{production}, which is"
            raise RefusedError(f"{version.ref} is{twin} in production. Roll back, or promote another version, first.")

    if not version.withdrawn:  # the first reason stands
        refuse_if_in_production()
        record = Withdrawal(
            at=now(),
            by=aliases.user(),
            version=number,
            reason=reason,
            digest=version.digest,
            fingerprint=version.fingerprint,
        )
        store.create(withdrawals.path_of(domain, number), record.sealed())
        refuse_if_in_production()  # again, since a promotion may have crossed this
    registered = Catalog(store).versions(domain)
    twins = {
        other.version: other.ref for other in registered if other.withdrawn and other.fingerprint == version.fingerprint
    }
    twins[number] = version.ref
    built_on_it = _built_on(list(twins.values()), registered)
    withdrawal = aliases.state(store, domain).withdrawn.of(number)
    return Withdrawn(
        ref=version.ref,
        reason=withdrawal.reason if withdrawal else reason,
        unset=tuple(alias for alias, named in before.items() if named in twins and alias != aliases.LATEST),
        twins=tuple(ref for ref in twins.values() if ref != version.ref),
        built_on_it=built_on_it,
        left_behind=Uses(store, domain).models_left_behind(number, None),
    )


def advance(store: Store, manifest: Manifest, policy: str, compared: int | None, verdict: Verdict) -> Iterator[str]:
    """Moves the aliases that a run may move, and yields them. It is safe to repeat after a crash.

    The verdict is against the version `compared`.
    """
    if not manifest.evaluation.gates.passed or verdict.rolled_back:
        return
    version = manifest.version
    is_allowed = policy == "always" or (policy == "append-only" and verdict.compatibility != "breaking")
    may_replace = is_allowed and verdict.is_recommended

    def is_open(alias: str, current: AliasState) -> bool:
        if version <= current.settled.get(alias, 0):
            return False
        if alias == STAGING:
            return True
        return current.aliases.get(alias) == compared and (compared is None or may_replace)

    reasons = {STAGING: "passed its gates", PRODUCTION: "first to pass" if compared is None else f"policy {policy}"}
    for alias, reason in reasons.items():
        allowed = partial(is_open, alias)
        if aliases.move(store, manifest.domain, alias, version, kind="run", reason=reason, allowed=allowed):
            yield alias
