"""One look at the store, for one request."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from tokenloom.errors import DamageError
from tokenloom.evaluation import compatibility
from tokenloom.records.manifest import Artifact, Manifest, NamedArtifact
from tokenloom.registry import artifacts, pack, versions
from tokenloom.registry.lookup import Catalog
from tokenloom.reporting.audits import KINDS, Audit
from tokenloom.reporting.changes import Diff
from tokenloom.reporting.wording import store_option
from tokenloom.storage.result_cache import LocalResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle

_MOST_AUDITED_BYTES = 2_000_000_000


@lru_cache(8)
def _bundle(url: str, artifact: str) -> Bundle:
    return artifacts.get(Store(url), Artifact.model_validate_json(artifact))


class StoreView:
    def __init__(self, store: Store) -> None:
        self.store = store.caching("look")
        self.catalog, self.damaged = Catalog(self.store), set[str]()

    def open_domain(self, name: str) -> None:
        self.catalog.require(name)
        self.store.preload(pack.read(self.store, name))

    def bundle(self, artifact: Artifact) -> Bundle:
        return _bundle(self.store.url, artifact.model_dump_json())

    def find(self, name: str) -> tuple[str, Bundle, Manifest | None]:
        """Only what the store holds: never a path, and never the Hub."""
        manifest, named = self.catalog.usable_copy(name)
        return named.name, self.bundle(named.artifact), None if "~" in name else manifest

    def manifests(self, domain: str, numbers: Sequence[int]) -> list[Manifest]:
        """Those that are sound. The others are noted in `damaged`."""

        def read(number: int) -> Manifest | None:
            try:
                return versions.read(self.store, domain, number)
            except DamageError:
                self.damaged.add(f"v{number}")
                return None

        return list(filter(None, self.store.each(read, numbers)))

    def compare(self, old: str, new: str) -> Diff:
        (_, was, first), (_, now, second) = self.find(old), self.find(new)
        return compatibility.compare(was, now, (first, second) if first and second else None)

    def rival_of(self, manifest: Manifest) -> int | None:
        """Production or, for production itself, the version before it."""
        standing = self.catalog.standing(manifest.domain)
        earlier = [it for it in standing.numbers if it < manifest.version and it not in standing.withdrawn]
        return next(
            (it for it in (standing.aliases.get("production"), *earlier[-1:]) if it and it != manifest.version), None
        )

    def _predecessor(self, manifest: Manifest) -> NamedArtifact | None:
        """What a version's tokens count as added to."""
        if manifest.base and self.catalog.withdrawal_of(manifest, manifest.base):
            return None
        if manifest.base or (number := self.rival_of(manifest)) is None:
            return manifest.base
        found = self.manifests(manifest.domain, [number])
        return NamedArtifact(name=f"v{number}", artifact=found[0].artifact) if found else None

    def vocabulary(self, name: str) -> dict[str, Any]:
        _, bundle, manifest = self.find(name)
        added, meaning = sorted(bundle.added), "special or protected"
        if other := manifest and self._predecessor(manifest):
            known = self.bundle(other.artifact).vocab
            added, meaning = (
                sorted(at for token, at in bundle.vocab.items() if token not in known),
                f"not in {other.name}",
            )
        ids = range(bundle.size)
        in_file = [bundle.engine.id_to_token(token_id) or "" for token_id in ids]
        return {"tokens": bundle.pieces(ids), "in_file": in_file, "added": added, "meaning": meaning}

    def audit(self, reference: str) -> dict[str, Any]:
        """Rows of id, count and documents for each kind, or else the reason why there are none."""
        manifest = self.catalog.usable(reference)
        if why := versions.why_no_text(self.store, manifest):
            return {"missing": f"{why} So its tokens cannot be counted."}
        if manifest.corpus.bytes > _MOST_AUDITED_BYTES:
            command = f"tokenloom audit {manifest.ref}{store_option(self.store.url, always=True)}"
            return {"missing": f"The corpus is too large to count here. Run: {command}"}
        from tokenloom.maintenance import version_audit

        compute = partial(version_audit.audit, self.store, manifest)
        found = LocalResultCache().get(
            Audit, compute, None, manifest.artifact.digest, manifest.corpus.digest, manifest.base
        )
        return {"kinds": {kind: [(it.id, it.count, it.documents) for it in getattr(found, kind)] for kind in KINDS}}
