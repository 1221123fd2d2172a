"""The fingerprints of stored tokenizers. Versions that share one are twins, and share what is decided about them."""

from contextlib import suppress

from tokenloom.errors import DamageError
from tokenloom.records.base import Record
from tokenloom.records.manifest import Artifact, Manifest
from tokenloom.registry import versions
from tokenloom.storage.result_cache import LocalResultCache
from tokenloom.storage.store import Store


class _Fingerprint(Record):
    value: str


def of_artifact(store: Store, artifact: Artifact) -> str | None:
    """Computes the fingerprint of a stored tokenizer, and caches it. Returns None if its files are damaged."""

    def compute() -> _Fingerprint:
        # These import `tokenizers`, which most lookups do without.
        from tokenloom.registry import artifacts
        from tokenloom.tokenizer.fingerprint import fingerprint_of

        return _Fingerprint(value=fingerprint_of(artifacts.get(store, artifact)))

    with suppress(DamageError):
        return LocalResultCache().get(_Fingerprint, compute, None, artifact.key).value
    return None


def of_manifest(store: Store, manifest: Manifest) -> str | None:
    """The fingerprint that a manifest records, or else that of its files."""
    return manifest.fingerprint or of_artifact(store, manifest.artifact)


def of_version(store: Store, domain: str, number: int) -> str | None:
    """The fingerprint of a version, or None if damage hides it."""
    with suppress(DamageError):
        return of_manifest(store, versions.read(store, domain, number))
    return None


def are_twins(store: Store, domain: str, one: int, other: int | None) -> bool:
    """Whether two versions have the same fingerprint. A version is its own twin, even if it is damaged."""
    if other is None or one == other:
        return one == other
    fingerprint = of_version(store, domain, one)
    return fingerprint is not None and fingerprint == of_version(store, domain, other)
