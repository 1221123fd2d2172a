"""Finds versions. Imports neither Prefect nor Numba, and `tokenizers` only to load one."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from tokenloom.errors import DamageError, NotFoundError, StorageError, suggestion
from tokenloom.machine import cache_folder
from tokenloom.registry import aliases, versions
from tokenloom.reporting.versions import Version
from tokenloom.storage.manifest import Manifest
from tokenloom.storage.records import check_name, key_of
from tokenloom.storage.store import Store

if TYPE_CHECKING:
    from tokenloom.tokenizer.bundle import Bundle

FORMS = (
    "Name a tokenizer as DOMAIN, DOMAIN@v3 or DOMAIN@ALIAS; a folder as ./folder; "
    "one on the Hub as org/name or org/name@revision, such as openai-community/gpt2."
)


def parse_reference(reference: str) -> tuple[str, str]:
    domain, at, selector = reference.partition("@")
    return check_name(domain), check_name(selector, "version or alias") if at else aliases.PRODUCTION


def pinned(selector: str) -> int | None:
    return int(selector[1:]) if re.fullmatch(r"v\d+", selector) else None


class Catalog:
    """The registry as the rest of the package sees it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._mirror = Store(str(cache_folder() / "stores" / key_of(store.url)))

    def domains(self) -> list[str]:
        return self.store.names("domains") if self.store.exists() else []

    def require(self, domain: str) -> None:
        if check_name(domain) not in (known := self.domains()):
            where = f"{self.store.url}.{suggestion(domain, known)}"
            raise NotFoundError(f"There is no domain {domain!r} in the store {where} {FORMS}")

    def aliases(self, domain: str, numbers: list[int] | None = None) -> dict[str, int]:
        # Read before the versions, so that no alias can name one that is not listed yet.
        moved = aliases.state(self.store, domain).aliases
        numbers = versions.numbers(self.store, domain) if numbers is None else numbers
        return {aliases.LATEST: numbers[-1], **moved} if numbers else {}

    def overview(self) -> list[dict[str, Any]]:
        pointers = {domain: self.aliases(domain) for domain in self.domains()}
        return [{"name": name, "versions": it.get(aliases.LATEST, 0), "aliases": it} for name, it in pointers.items()]

    def named(self, manifest: Manifest, pointers: dict[str, int]) -> Version:
        names = [alias for alias, version in pointers.items() if version == manifest.version]
        return Version(manifest, names, self.store.url)

    def versions(self, domain: str) -> list[Version]:
        self.require(domain)
        numbers = versions.numbers(self.store, domain)
        pointers = self.aliases(domain, numbers)
        manifests = self.store.read_all([versions.path_of(domain, number) for number in numbers], Manifest)
        return [self.named(manifest, pointers) for manifest in manifests]

    def resolve(self, reference: str) -> Version:
        domain, selector = parse_reference(reference)
        self.require(domain)
        pointers = self.aliases(domain)
        number = pointers.get(selector) if pinned(selector) is None else pinned(selector)
        if not pointers:
            raise NotFoundError(f"{domain} has no version yet. `tokenloom runs {domain}` shows why.")
        if number is None or not 0 < number <= pointers[aliases.LATEST]:
            known = ", ".join(f"{alias} (v{version})" for alias, version in pointers.items())
            raise NotFoundError(f"There is no {domain}@{selector}. It has {known}.")
        return self.named(versions.read(self.store, domain, number), pointers)

    def fetch(self, reference: str) -> tuple[Manifest, "Bundle"]:
        """Loads a version and checks its digests. If the store is down, a pinned one comes from the local cache."""
        from tokenloom.registry import artifacts

        domain, selector = parse_reference(reference)
        try:
            manifest = self.resolve(reference).manifest
        except (StorageError, NotFoundError) as error:
            is_down = isinstance(error, StorageError) or not self.store.exists()
            cached = self._mirror.read(versions.path_of(domain, pinned(selector) or 0), Manifest)
            if not is_down or cached is None:
                raise
            return cached, artifacts.get(self._mirror, cached.artifact)
        bundle = None
        if not self.store.is_local:
            with suppress(DamageError, StorageError):
                bundle = artifacts.get(self._mirror, manifest.artifact)
        bundle = bundle or artifacts.get(self.store, manifest.artifact)
        with suppress(StorageError):  # a read-only home must not stop a lookup
            artifacts.put(self._mirror, bundle)
            if self._mirror.get(name := versions.path_of(domain, manifest.version)) != manifest.sealed():
                self._mirror.write(name, manifest)
        return manifest, bundle
