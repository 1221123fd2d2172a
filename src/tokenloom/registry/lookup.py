"""Finds versions. Imports neither Prefect nor Arrow, and `tokenizers` only to load one."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from tokenloom.errors import DamageError, InputError, NotFoundError, StorageError, suggestion
from tokenloom.machine import cache_folder
from tokenloom.notices import Notice
from tokenloom.records.base import check_name, is_name, key_of
from tokenloom.records.manifest import Manifest, NamedArtifact, Withdrawal
from tokenloom.registry import aliases, fingerprints, versions, withdrawals
from tokenloom.registry.aliases import Rollbacks
from tokenloom.registry.uses import Uses
from tokenloom.registry.withdrawals import Withdrawals
from tokenloom.reporting.versions import Version, Versions
from tokenloom.storage.store import Store

if TYPE_CHECKING:
    from tokenloom.tokenizer.bundle import Bundle

FORMS = (
    "Name a tokenizer as DOMAIN, DOMAIN@v3 or DOMAIN@ALIAS; a folder as ./folder; "
    "one on the Hub as org/name or org/name@revision, such as openai-community/gpt2."
)


def parse_reference(reference: str) -> tuple[str, str]:
    """Splits `medical@v3` into the domain and the version or alias. A bare domain means production."""
    domain, separator, selector = reference.partition("@")
    if not separator:
        return check_name(domain), aliases.PRODUCTION
    return check_name(domain), check_name(selector, "version or alias")


def pinned(selector: str) -> int | None:
    """The number that a selector such as `v3` names, or None for an alias."""
    return int(selector[1:]) if re.fullmatch(r"v\d+", selector) else None


@dataclass(frozen=True)
class Standing:
    """A domain's versions and aliases at one moment."""

    numbers: list[int]
    aliases: dict[str, int]  # `latest` too
    withdrawn: Withdrawals
    uses: Uses


class Catalog:
    """The registry as the rest of the package sees it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cache = Store(str(cache_folder() / "stores" / key_of(store.url)))

    def domains(self) -> list[str]:
        return list(filter(is_name, self.store.names("domains"))) if self.store.exists() else []

    def require(self, domain: str) -> None:
        """Raises unless the store has this domain."""
        name = check_name(domain)
        known = self.domains()
        if name not in known:
            where = f"{self.store.url}.{suggestion(domain, known)}"
            raise NotFoundError(f"There is no domain {domain!r} in the store {where}", for_terminal=FORMS)

    def standing(self, domain: str) -> Standing:
        # The aliases are read before the versions, so that none can name one that is not listed yet.
        state = aliases.state(self.store, domain)
        numbers = versions.numbers(self.store, domain)
        usable = (number for number in reversed(numbers) if number not in state.withdrawn)
        latest = next(usable, None)
        pointers = {} if latest is None else {aliases.LATEST: latest}
        return Standing(numbers, pointers | state.aliases, state.withdrawn, Uses(self.store, domain))

    def aliases(self, domain: str) -> dict[str, int]:
        return self.standing(domain).aliases

    def standing_as_far_as_known(self, domain: str) -> tuple[Standing, list[str]]:
        """A domain's standing, and the names of the damaged files that hide part of it.

        If the alias log's last entry is damaged, no alias is known, and that entry is named.
        """
        try:
            return self.standing(domain), []
        except DamageError as error:
            numbers = versions.numbers(self.store, domain)
            return Standing(numbers, {}, Withdrawals(self.store, domain, None), Uses(self.store, domain)), [error.name]

    def overview(self) -> list[dict[str, Any]]:
        """Each domain's name, number of versions and aliases."""
        standings = {domain: self.standing_as_far_as_known(domain)[0] for domain in self.domains()}
        return [
            {"name": name, "versions": len(standing.numbers), "aliases": standing.aliases}
            for name, standing in standings.items()
        ]

    def named(self, manifest: Manifest, standing: Standing) -> Version:
        """A manifest as a `Version`, with its aliases, its withdrawal and its uses."""
        names = [alias for alias, number in standing.aliases.items() if number == manifest.version]
        return Version(
            manifest,
            names,
            self.store.url,
            withdrawn=standing.withdrawn.of(manifest.version),
            _fingerprint_of=partial(fingerprints.of_manifest, self.store),
            _uses_of=standing.uses.of,
        )

    def versions(self, domain: str, numbers: list[int] | None = None) -> Versions:
        """Lists a domain's versions, or those with these numbers. Any that is damaged is left out, and named."""
        self.require(domain)
        standing, damaged = self.standing_as_far_as_known(domain)
        paths = [versions.path_of(domain, number) for number in (standing.numbers if numbers is None else numbers)]
        manifests = self.store.read_sound(paths, Manifest)
        rollbacks = Rollbacks(self.store, domain)
        sound = []
        for manifest in manifests.records:
            try:
                sound.append(replace(self.named(manifest, standing), rollback=rollbacks.of(manifest.version)))
            except DamageError as error:  # its withdrawal
                damaged.append(error.name)
        return Versions(self._as_of_today(sound), damaged=[*damaged, *manifests.damaged])

    def withdrawal_of(self, manifest: Manifest, kept: NamedArtifact) -> Withdrawal | None:
        """The withdrawal, if any, of the version that a base or baseline is a copy of.

        Its fingerprint tells, whatever it was named by.
        """
        domain, _, selector = kept.name.partition("@")
        domain = domain if is_name(domain) else manifest.domain
        if not withdrawals.numbers(self.store, domain):
            return None
        withdrawn = aliases.state(self.store, domain).withdrawn
        number = pinned(selector)
        if number:
            return withdrawn.of(number)
        return withdrawn.of_fingerprint(fingerprints.of_artifact(self.store, kept.artifact))

    def kept_beside(self, manifest: Manifest) -> dict[str, NamedArtifact]:
        """A version's base and baselines that may be used, each under a name such as `medical@v3~0`."""
        distinct = {named.name: named for named in manifest.kept_with_it}
        usable = {}
        for index, named in enumerate(distinct.values()):
            if not self.withdrawal_of(manifest, named):
                usable[f"{manifest.ref}~{index}"] = named
        return usable

    def usable_copy(self, name: str) -> tuple[Manifest, NamedArtifact]:
        """A version's own tokenizer, or with `~` one that is kept beside it."""
        manifest = self.usable(name.partition("~")[0])
        if "~" not in name:
            return manifest, NamedArtifact(name=manifest.ref, artifact=manifest.artifact)
        named = self.kept_beside(manifest).get(name)
        if named is None:
            raise NotFoundError(f"{manifest.ref} has no such base or baseline, or that one was withdrawn.")
        return manifest, named

    def of_lineage(self, manifest: Manifest, known: dict[str, list[Notice]] | None = None) -> list[Notice]:
        """Warns if a version is built on a withdrawn one, and so has its tokens.

        `known` has the answers for earlier versions.
        """
        if not manifest.base or manifest.recipe.get("mode") == "retrain":
            return []
        names = (manifest.domain, manifest.base.name.partition("@")[0], str(manifest.recipe["base"]).partition("@")[0])
        if not any(withdrawals.numbers(self.store, domain) for domain in set(filter(is_name, names))):
            return []
        while manifest.base and manifest.recipe.get("mode") != "retrain":
            base = manifest.base
            withdrawal = self.withdrawal_of(manifest, base)
            if withdrawal:
                message = f"It is built on {base.name} and has its tokens. That was withdrawn {withdrawal.account}"
                return [Notice("built_on_withdrawn", message)]
            if known and base.name in known:
                return known[base.name]
            domain, _, selector = base.name.partition("@")
            try:
                manifest = versions.read(self.store, domain, pinned(selector) or 0)
            except (InputError, DamageError):  # it is no version, or none that this store has
                break
        return []

    def _as_of_today(self, listed: list[Version]) -> list[Version]:
        """Adds to each version a warning if a base of it has been withdrawn."""
        known: dict[str, list[Notice]] = {}
        for version in listed:
            known[version.ref] = self.of_lineage(version.manifest, known)
        return [version.with_warnings(known[version.ref]) for version in listed]

    def resolve(self, reference: str) -> Version:
        """The version that a reference names. A withdrawn one is found too, so that it can be looked at."""
        return self._as_of_today([self._find(reference)])[0]

    def _find(self, reference: str) -> Version:
        domain, selector = parse_reference(reference)
        self.require(domain)
        standing = self.standing(domain)
        number = pinned(selector)
        if number is None:
            number = standing.aliases.get(selector)
        if not standing.numbers:
            message = f"{domain} has no version yet. To see why, run: tokenloom runs {domain}"
            raise NotFoundError(message, ends_with_command=True)
        # Only a mirror has gaps. Elsewhere a missing manifest is damage, as reading it will say.
        is_gap = number not in standing.numbers and versions.is_mirror(self.store, domain)
        if number is None or is_gap or not 0 < number <= standing.numbers[-1]:
            known = ", ".join(f"{alias} (v{version})" for alias, version in standing.aliases.items())
            raise NotFoundError(f"There is no {domain}@{selector}. It has {known or 'only withdrawn versions'}.")
        return self.named(versions.read(self.store, domain, number), standing)

    def usable(self, reference: str) -> Manifest:
        """The manifest of the version that a reference names. Raises if that was withdrawn."""
        version = self._find(reference)
        if version.withdrawn:
            with suppress(StorageError):  # or it would load again as soon as the store is down
                self._cache.remove(versions.path_of(version.domain, version.version))
            raise withdrawals.refusal(version.domain, version.version, version.withdrawn)
        return version.manifest

    def fetch(self, reference: str) -> tuple[Manifest, "Bundle"]:
        """Loads a version and checks its digests. If the store is down, a pinned one comes from the local cache."""
        from tokenloom.registry import artifacts

        domain, selector = parse_reference(reference)
        try:
            manifest = self.usable(reference)
        except (StorageError, NotFoundError) as error:
            is_down = isinstance(error, StorageError) or not self.store.exists()
            cached = self._cache.read(versions.path_of(domain, pinned(selector) or 0), Manifest)
            if not is_down or cached is None:
                raise
            return cached, artifacts.get(self._cache, cached.artifact)
        bundle = None
        if not self.store.is_local:
            with suppress(DamageError, StorageError):
                bundle = artifacts.get(self._cache, manifest.artifact)
        bundle = bundle or artifacts.get(self.store, manifest.artifact)
        with suppress(StorageError):  # a read-only home must not stop a lookup
            artifacts.put(self._cache, bundle)
            path = versions.path_of(domain, manifest.version)
            if self._cache.get(path) != manifest.sealed():
                self._cache.write(path, manifest)
        return manifest, bundle
