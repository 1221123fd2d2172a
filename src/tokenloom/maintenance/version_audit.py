"""Audits a registered version against its own training text."""

from tokenloom import progress
from tokenloom.corpus import sample
from tokenloom.evaluation import audit as auditor
from tokenloom.records.manifest import Manifest, NamedArtifact
from tokenloom.registry import artifacts, version_text, versions
from tokenloom.reporting.audits import Audit
from tokenloom.storage.store import Store


def first_own_id(store: Store, domain: str, mode: str | None, base: NamedArtifact | None) -> int:
    """Where the tokens that this domain learned begin. Those of a base that it extends or prunes are not its own."""
    if base and mode == "prune":
        return artifacts.get(store, base.artifact).size
    while base and mode == "extend":
        name, _, number = base.name.partition("@v")
        if name != domain or not number.isdecimal():
            return artifacts.get(store, base.artifact).size
        earlier = versions.read(store, domain, int(number))
        mode, base = earlier.recipe.get("mode"), earlier.base
    return 0


def audit(store: Store, manifest: Manifest) -> Audit:
    """Counts each token's uses in a version's training text, and lists the tokens that deserve a look."""
    corpus, _ = version_text.snapshots_of(store, manifest)
    progress.begin("Counting tokens", corpus.training_bytes if corpus else None)
    first_id = first_own_id(store, manifest.domain, manifest.recipe.get("mode"), manifest.base)
    batches = sample.training_documents(store, corpus) if corpus else ()
    result = auditor.audit(artifacts.get(store, manifest.artifact), first_id, batches)
    scope = {
        "ref": manifest.ref,
        "min_documents": manifest.training.min_documents if manifest.training else None,
        "documents": manifest.corpus.documents,
        "owned": manifest.corpus.owned,
    }
    return result.model_copy(update=scope)
