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
    """The store as one request sees it. Nothing is fetched twice from a remote store."""

    def __init__(self, store: Store) -> None:
        self.store = store.caching("look")
        self.catalog = Catalog(self.store)
        self.damaged: set[str] = set()

    def open_domain(self, name: str) -> None:
        """Checks that a domain exists, and fetches its newest records in one request."""
        self.catalog.require(name)
        self.store.preload(pack.read(self.store, name))

    def bundle(self, artifact: Artifact) -> Bundle:
        return _bundle(self.store.url, artifact.model_dump_json())

    def find(self, name: str) -> tuple[str, Bundle, Manifest | None]:
        """Finds a tokenizer's label, files and manifest. A base or a baseline has no manifest.

        It finds only what the store holds: never a path, and never the Hub.
        """
        manifest, named = self.catalog.usable_copy(name)
        is_base_or_baseline = "~" in name
        return named.name, self.bundle(named.artifact), None if is_base_or_baseline else manifest

    def manifests(self, domain: str, numbers: Sequence[int]) -> list[Manifest]:
        """Reads the manifests of these versions. Damaged ones are left out, and noted in `damaged`."""

        def read(number: int) -> Manifest | None:
            try:
                return versions.read(self.store, domain, number)
            except DamageError:
                self.damaged.add(f"v{number}")
                return None

        return list(filter(None, self.store.each(read, numbers)))

    def compare(self, old: str, new: str) -> Diff:
        _, old_bundle, old_manifest = self.find(old)
        _, new_bundle, new_manifest = self.find(new)
        manifests = (old_manifest, new_manifest) if old_manifest and new_manifest else None
        return compatibility.compare(old_bundle, new_bundle, manifests)

    def rival_of(self, manifest: Manifest) -> int | None:
        """The version to compare with: production or, for production itself, the version before it."""
        standing = self.catalog.standing(manifest.domain)
        earlier = [
            number for number in standing.numbers if number < manifest.version and number not in standing.withdrawn
        ]
        for number in (standing.aliases.get("production"), *earlier[-1:]):
            if number and number != manifest.version:
                return number
        return None

    def _predecessor(self, manifest: Manifest) -> NamedArtifact | None:
        """What a version's tokens count as added to."""
        if manifest.base:
            if self.catalog.withdrawal_of(manifest, manifest.base):
                return None
            return manifest.base
        number = self.rival_of(manifest)
        if number is None:
            return None
        sound = self.manifests(manifest.domain, [number])
        return NamedArtifact(name=f"v{number}", artifact=sound[0].artifact) if sound else None

    def vocabulary(self, name: str) -> dict[str, Any]:
        """A tokenizer's tokens for the vocabulary browser, with the ids that count as added and what that means."""
        _, bundle, manifest = self.find(name)
        added = sorted(bundle.added)
        meaning = "special or protected"
        predecessor = self._predecessor(manifest) if manifest else None
        if predecessor:
            known = self.bundle(predecessor.artifact).vocab
            added = sorted(token_id for token, token_id in bundle.vocab.items() if token not in known)
            meaning = f"not in {predecessor.name}"
        ids = range(bundle.size)
        in_file = [bundle.engine.id_to_token(token_id) or "" for token_id in ids]
        return {"tokens": bundle.pieces(ids), "in_file": in_file, "added": added, "meaning": meaning}

    def audit(self, reference: str) -> dict[str, Any]:
        """Audits a version: rows of id, count and documents for each kind, or else the reason why there are none."""
        manifest = self.catalog.usable(reference)
        why = versions.why_no_text(self.store, manifest)
        if why:
            return {"missing": f"{why} So its tokens cannot be counted."}
        if manifest.corpus.bytes > _MOST_AUDITED_BYTES:
            command = f"tokenloom audit {manifest.ref}{store_option(self.store.url, always=True)}"
            return {"missing": f"The corpus is too large to count here. Run: {command}"}
        from tokenloom.maintenance import version_audit

        compute = partial(version_audit.audit, self.store, manifest)
        key = (manifest.artifact.digest, manifest.corpus.digest, manifest.base)
        audit = LocalResultCache().get(Audit, compute, None, *key)
        rows = {}
        for kind in KINDS:
            rows[kind] = [(token.id, token.count, token.documents) for token in getattr(audit, kind)]
        return {"kinds": rows}
