"""The store as one run of a domain uses it: with its caches, and the damage that the run has found."""

from tokenloom.evaluation.evaluator import Evaluator
from tokenloom.maintenance.repair import Repair
from tokenloom.pipeline.results import Corpora
from tokenloom.registry import artifacts
from tokenloom.storage.manifest import Artifact
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle


class Workspace:
    def __init__(self, store: Store, domain: str, *, force: bool) -> None:
        """With `force`, nothing that is cached is used."""
        self.store, self.domain, self.force = store, domain, force
        self.cache = ResultCache(store, force=force)
        self.repair = Repair(store, domain, force=force)
        self._bundles: dict[str, Bundle] = {}
        self._evaluators: dict[Corpora, Evaluator] = {}

    def keep(self, bundle: Bundle) -> Artifact:
        """Stores a tokenizer, and notes it if that repairs a copy."""
        return artifacts.put(self.store, bundle, self.repair.damaged.add)

    def stored(self, artifact: Artifact) -> Bundle:
        """A tokenizer as the store gives it back. It is read and parsed once in a run."""
        if artifact.key not in self._bundles:
            self._bundles[artifact.key] = artifacts.get(self.store, artifact)
        return self._bundles[artifact.key]

    def evaluator(self, corpora: Corpora, sample_bytes: int) -> Evaluator:
        """One for all steps, so that its sample is drawn once."""
        fresh = Evaluator(self.store, self.cache, corpora.training, corpora.evaluation, sample_bytes)
        return self._evaluators.setdefault(corpora, fresh)
