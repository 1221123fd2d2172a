"""What a run works from. Making a plan checks all that can be checked without reading the corpus."""

from contextvars import ContextVar
from functools import cached_property

from tokenloom.config.recipe import Recipe
from tokenloom.config.sources import Source
from tokenloom.corpus import own_function, snapshot, survey
from tokenloom.corpus.parallel import ParallelText, read_parallel
from tokenloom.corpus.snapshot import Snapshot
from tokenloom.corpus.survey import Survey
from tokenloom.errors import InputError, RefusedError, StorageError
from tokenloom.evaluation.evaluator import Evaluator
from tokenloom.evaluation.same_as_base import faults
from tokenloom.maintenance.repair import Repair
from tokenloom.notices import Notice
from tokenloom.pipeline.domains import ResolvedDomain
from tokenloom.registry import aliases, artifacts, versions
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.registry.lookup import Catalog, pinned
from tokenloom.storage.manifest import Artifact, Manifest
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training.prepared_recipe import PreparedRecipe
from tokenloom.training.recipe_inputs import find_base

# A launcher lists the sources to check them. The run that it then starts, in the same process, takes those listings.
checked_surveys: ContextVar[dict[bool, Survey] | None] = ContextVar("checked_surveys", default=None)


class Plan:
    def __init__(self, store: Store, resolved: ResolvedDomain, *, force: bool = False) -> None:
        self.store, self.terms, self.force = store, resolved.terms, force
        self.spec = resolved.spec.model_copy(update={"clean": own_function.pinned(resolved.spec.clean)})
        self.domain = self.spec.domain
        self._warnings: list[Notice] = []
        self._stored: dict[str, Bundle] = {}
        self.secrets = resolved.secrets
        if not store.is_safe_for_several_writers:
            message = (
                f"A store on {store.url.partition('://')[0]}:// cannot create a file atomically, so two runs or "
                "promotions at once could overwrite each other. Run one at a time, or use a disk, S3, GCS or Azure."
            )
            self._warnings.append(Notice("store_for_one_writer", message))
        self.cache = ResultCache(store, force=force)
        self.repair = Repair(store, self.domain, force=force)
        if versions.is_mirror(store, self.domain):
            raise RefusedError(
                f"{self.domain} in {store.url} is a mirror. Train it in the store that it is copied from."
            )
        self.parent = self._parent()
        self.base = self._base()
        self.setup = PreparedRecipe(self.spec.tokenizer, self.base.bundle if self.base else None, self.secrets)

    def _parent(self) -> Manifest | None:
        """The version that `continue_from` names, once it exists."""
        if (selector := self.spec.tokenizer.continue_from) is None:
            return None
        if pinned(selector) is not None:
            return Catalog(self.store).usable(f"{self.domain}@{selector}")
        number = Catalog(self.store).aliases(self.domain).get(selector)
        if number is None and selector in aliases.state(self.store, self.domain).settled:
            raise RefusedError(
                f"continue_from names {selector}, whose version was withdrawn. Starting again from the base would move "
                f"ids, so first point it at another: tokenloom promote {self.domain}@vN --alias {selector}",
                ends_with_command=True,
            )
        return versions.read(self.store, self.domain, number) if number else None

    def _base(self) -> FoundTokenizer | None:
        if self.parent:
            return FoundTokenizer(self.parent.ref, self.stored(self.parent.artifact))
        return find_base(self.spec.tokenizer, self.store)

    @cached_property
    def _parent_warnings(self) -> list[Notice]:
        """An earlier Tokenloom may have lost something of the base, which every version built on that one lacks too."""
        if not self.parent:
            return []
        try:
            base = find_base(Recipe.parse(self.parent.recipe), self.store)
        except (InputError, StorageError):  # the chain goes on without its first base
            return []
        if not (base and (found := faults(self.stored(self.parent.artifact), base.bundle))):
            return []
        message = (
            f"{self.parent.ref}, which this run continues from, differs from its base {base.name}: {'; '.join(found)}. "
            "Every version built on it does too. To start again from the base, run once without continue_from."
        )
        return [Notice("parent_differs_from_base", message)]

    @cached_property
    def parallel(self) -> ParallelText | None:
        """The text that each language's cost is measured on."""
        path, reference = self.spec.evaluate.parallel, self.spec.evaluate.reference
        return read_parallel(path, self.secrets).measured_against(reference) if path else None

    @cached_property
    def baselines(self) -> dict[str, Bundle]:
        found = {}
        for name in self.spec.evaluate.baselines:
            try:
                found[name] = find_tokenizer(name, self.store, whole=False).bundle
            except (StorageError, RefusedError) as error:
                # A baseline only informs, so an outage or a withdrawal must not stop a run.
                self._warnings.append(Notice("baseline_skipped", f"The baseline {name} was skipped. {error}"))
        return found

    @property
    def warnings(self) -> list[Notice]:
        of_base = self.base.warnings if self.base else ()
        return [*self._warnings, *of_base, *self._parent_warnings, *self.repair.warnings()]

    def keep(self, bundle: Bundle) -> Artifact:
        """Stores a tokenizer, and notes it if that mends a copy."""
        return artifacts.put(self.store, bundle, self.repair.damaged.add)

    def stored(self, artifact: Artifact) -> Bundle:
        """A tokenizer as the store gives it back. It is read and parsed once in a run."""
        if artifact.key not in self._stored:
            self._stored[artifact.key] = artifacts.get(self.store, artifact)
        return self._stored[artifact.key]

    def evaluator(self, corpus: Snapshot | None, own: Snapshot | None) -> Evaluator:
        return Evaluator(self.store, self.cache, corpus, own, round(self.spec.evaluate.sample_mb * 1e6))

    def sources(self, *, for_evaluation: bool) -> tuple[Source, ...]:
        sources = self.spec.evaluate.sources if for_evaluation else self.spec.sources
        return tuple(source.with_secrets(self.secrets) for source in sources)

    def survey(self, *, for_evaluation: bool) -> Survey:
        if checked := (checked_surveys.get() or {}).pop(for_evaluation, None):
            return checked
        holdout = 1.0 if for_evaluation else self.spec.evaluate.holdout
        shard_bytes = max(round(self.spec.execution.shard_mb * 1e6), 1)
        return Survey.take(
            self.store, self.sources(for_evaluation=for_evaluation), self.spec.clean, holdout, shard_bytes
        )

    def is_stored(self, taken: Survey) -> bool:
        is_harmed = any(name.startswith("corpus/") for name in self.repair.damaged)
        return not self.force and not is_harmed and self.store.has(snapshot.path_of(taken.key))

    def preflight(self) -> dict[bool, Survey]:
        """Meets bad input before Prefect starts. Files that are in the store already are not read."""
        surveys = {it: self.survey(for_evaluation=it) for it in (False, True) if self.sources(for_evaluation=it)}
        for taken in surveys.values():
            if not self.is_stored(taken):
                work = taken.work(self.store, force=self.force)
                survey.peek(work, is_all=sum(len(each.files) for each in work) == sum(map(len, taken.files)))
        self.baselines, self.parallel, self.setup.parallel  # noqa: B018
        return surveys
