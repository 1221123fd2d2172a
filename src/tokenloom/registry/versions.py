"""A domain's numbered manifests. Creating one is the commit point of a run."""

from collections.abc import Callable

from tokenloom.records.base import check_name
from tokenloom.records.manifest import Artifact, Erasure, Manifest
from tokenloom.storage.store import Store


def folder_of(domain: str, kind: str) -> str:
    return f"domains/{check_name(domain)}/{kind}"


def path_of(domain: str, version: int) -> str:
    return f"{folder_of(domain, 'versions')}/{version}.json"


def numbers(store: Store, domain: str, kind: str = "versions") -> list[int]:
    """The numbers of a domain's records of one kind, in ascending order."""
    stems = (name.removesuffix(".json") for name in store.names(folder_of(domain, kind)))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def mirror_mark(domain: str) -> str:
    """The path of the file that marks a domain as a mirror, whose versions may have gaps."""
    return folder_of(domain, "mirror.json")


def is_mirror(store: Store, domain: str) -> bool:
    return store.has(mirror_mark(domain))


def erasure_mark(domain: str) -> str:
    """The path of the record that says up to which version the text is erased."""
    return folder_of(domain, "erasure.json")


def erased_through(store: Store, domain: str) -> int:
    """The newest version whose text is erased, as is that of all before it; or 0."""
    erasure = store.read(erasure_mark(domain), Erasure)
    return erasure.through if erasure else 0


def why_no_text(store: Store, manifest: Manifest) -> str | None:
    """A sentence that says why the store lacks a version's text, or None if it should have it."""
    if manifest.mirrored:
        return f"This store is a mirror, and holds none of the text of {manifest.ref}."
    if manifest.snapshots and manifest.version <= erased_through(store, manifest.domain):
        return f"The text of {manifest.ref} was erased."
    return None


def read(store: Store, domain: str, version: int) -> Manifest:
    return store.need(path_of(domain, version), Manifest)


def latest(store: Store, domain: str) -> Manifest | None:
    registered = numbers(store, domain)
    return read(store, domain, registered[-1]) if registered else None


def register(store: Store, domain: str, artifact: Artifact, numbered: Callable[[int], Manifest]) -> Manifest:
    """Returns the version that holds this tokenizer: the latest one, or else a new one.

    `numbered` makes the manifest for a number. It is called again if another run takes that number first.
    """
    while True:
        newest = latest(store, domain)
        if newest and newest.artifact.identity == artifact.identity:
            return newest
        manifest = numbered(newest.version + 1 if newest else 1)
        if store.create(path_of(domain, manifest.version), manifest.sealed()):
            return manifest
