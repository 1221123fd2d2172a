"""The dashboard's reads of the store. What never changes is remembered."""

from functools import lru_cache

from tokenloom.errors import NotFoundError
from tokenloom.registry import artifacts, diff
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.changes import Diff
from tokenloom.storage.manifest import Artifact, Manifest, Named
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle


def kept_beside(manifest: Manifest) -> dict[str, Named]:
    """Its base and baselines, each under the name by which the dashboard loads it."""
    kept = {named.name: named for named in (manifest.base, *manifest.baselines) if named}
    return {f"{manifest.ref}~{index}": named for index, named in enumerate(kept.values())}


class Library:
    def __init__(self, store: Store) -> None:
        self.store, self.catalog = store, Catalog(store)
        self._bundle = lru_cache(8)(lambda stored: artifacts.get(store, Artifact.model_validate_json(stored)))

    def bundle(self, artifact: Artifact) -> Bundle:
        return self._bundle(artifact.model_dump_json())

    def find(self, name: str) -> tuple[str, Bundle, Manifest | None]:
        """Only what the store holds: never a path, and never the Hub."""
        reference, mark, _ = name.partition("~")
        manifest = self.catalog.resolve(reference).manifest
        if not mark:
            return manifest.ref, self.bundle(manifest.artifact), manifest
        if (named := kept_beside(manifest).get(name)) is None:
            raise NotFoundError(f"{manifest.ref} names no such base or baseline.")
        return named.name, self.bundle(named.artifact), None

    def compare(self, old: str, new: str) -> Diff:
        (_, was, first), (_, now, second) = self.find(old), self.find(new)
        return diff.compare(was, now, (first, second) if first and second else None)

    def vocabulary(self, name: str) -> list[str]:
        bundle = self.find(name)[1]
        return bundle.pieces(range(bundle.size))
