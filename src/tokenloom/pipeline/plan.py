"""What a run works from. It is made once, and making it checks all that can be checked without the corpus."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tokenloom.config.recipe import Recipe
from tokenloom.config.resolved import ResolvedDomain
from tokenloom.config.spec import Domain, Gates
from tokenloom.corpus import own_function, survey
from tokenloom.corpus.parallel import ParallelText, read_parallel
from tokenloom.corpus.survey import Survey
from tokenloom.errors import DamageError, RefusedError, StorageError
from tokenloom.notices import Notice
from tokenloom.records.manifest import Manifest
from tokenloom.registry import aliases, artifacts, versions
from tokenloom.registry.find import FoundTokenizer, find_tokenizer
from tokenloom.registry.lookup import Catalog, pinned
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle
from tokenloom.training.prepared_recipe import PreparedRecipe, find_base


@dataclass(frozen=True)
class TextPlan:
    """The files of `sources`, and of `evaluate.sources`."""

    training: Survey | None
    evaluation: Survey | None


@dataclass(frozen=True)
class TrainingPlan:
    """The recipe to train, and the tokenizers that it starts from or takes its size from."""

    setup: PreparedRecipe
    base: FoundTokenizer | None
    parent: Manifest | None  # the version that `continue_from` names, which is then the base
    production: Manifest | None

    @property
    def kept_size(self) -> int | None:
        """The size of production, if `vocab_size: auto` keeps it.

        A larger vocabulary always gains, and would hide whether the text changed.
        """
        production = self.production
        if production is None or not self.has_automatic_size:
            return None
        if production.algorithm == "char" or production.recipe.get("mode") in ("extend", "prune"):
            return None
        if production.training and production.training.size:
            return production.training.size
        return production.vocab_size

    @property
    def has_automatic_size(self) -> bool:
        recipe = self.setup.recipe
        return recipe.vocab_size == "auto" and recipe.mode in (None, "retrain") and recipe.algorithm != "char"


@dataclass(frozen=True)
class EvaluationPlan:
    """What a candidate is measured on, compared with and judged by."""

    recipe: Recipe
    gates: Gates
    sample_bytes: int
    terms: tuple[str, ...]
    baselines: Mapping[str, Bundle]
    parallel: ParallelText | None  # on which each language's cost is measured
    steering: ParallelText | None  # that training used, for parity
    base_files: Mapping[str, bytes] | None  # as the base's makers saved them
    collapses_whitespace: bool


@dataclass(frozen=True)
class Plan:
    """All that a run works from. Each step is given only its own part."""

    spec: Domain
    text: TextPlan
    training: TrainingPlan
    evaluation: EvaluationPlan
    warnings: tuple[Notice, ...]


def _parent(store: Store, domain: str, selector: str | None) -> Manifest | None:
    """Reads the version that `continue_from` names. There is none until its alias exists."""
    if selector is None:
        return None
    if pinned(selector) is not None:
        return Catalog(store).usable(f"{domain}@{selector}")
    number = Catalog(store).aliases(domain).get(selector)
    if number is None and selector in aliases.state(store, domain).settled:
        raise RefusedError(
            f"continue_from names {selector}, whose version was withdrawn. Starting again from the base would move "
            f"ids, so first point it at another: tokenloom promote {domain}@vN --alias {selector}",
            ends_with_command=True,
        )
    return versions.read(store, domain, number) if number else None


def _training_plan(store: Store, spec: Domain) -> TrainingPlan:
    parent = _parent(store, spec.domain, spec.tokenizer.continue_from)
    base: FoundTokenizer | None
    if parent:
        base = FoundTokenizer(parent.ref, artifacts.get(store, parent.artifact))
    else:
        base = find_base(spec.tokenizer, store)
    number = aliases.state(store, spec.domain).aliases.get(aliases.PRODUCTION)
    production = versions.read(store, spec.domain, number) if number else None
    setup = PreparedRecipe(spec.tokenizer, base.bundle if base else None)
    return TrainingPlan(setup, base, parent, production)


def _text_plan(store: Store, spec: Domain) -> TextPlan:
    shard_bytes = max(round(spec.execution.shard_mb * 1e6), 1)

    training = evaluation = None
    if spec.sources:
        sources = tuple(source.for_training() for source in spec.sources)
        training = Survey.take(store, sources, spec.clean, spec.evaluate.holdout, shard_bytes)
    if spec.evaluate.sources:
        rules = spec.clean.model_copy(update={"near_duplicates": "keep"})
        evaluation = Survey.take(store, spec.evaluate.sources, rules, 1.0, shard_bytes)
    return TextPlan(training, evaluation)


def _baselines(store: Store, names: tuple[str, ...]) -> tuple[dict[str, Bundle], list[Notice]]:
    bundles = {}
    warnings = []
    for name in names:
        try:
            bundles[name] = find_tokenizer(name, store, whole=False).bundle
        except (StorageError, RefusedError) as error:
            # A baseline only informs, so an outage or a withdrawal must not stop a run.
            warnings.append(Notice("baseline_skipped", f"The baseline {name} was skipped. {error}"))
    return bundles, warnings


def _warnings_about(store: Store) -> Iterator[Notice]:
    if not store.is_safe_for_several_writers:
        yield Notice(
            "store_for_one_writer",
            f"A store on {store.url.partition('://')[0]}:// cannot create a file atomically, so two runs or "
            "promotions at once could overwrite each other. Run one at a time, or use a disk, S3, GCS or Azure.",
        )


def _recipe_with_nfc(spec: Domain) -> Recipe:
    """Gives the recipe an NFC normalizer, if cleaning puts its corpus in NFC.

    Otherwise, text that is not in NFC would cost more tokens than were measured.
    """
    recipe = spec.tokenizer
    if not spec.clean.nfc or recipe.base or {"nfc", "nfkc"} & set(recipe.normalizers):
        return recipe
    return recipe.model_copy(update={"normalizers": ("nfc", *recipe.normalizers)})


def make_plan(store: Store, domain: ResolvedDomain) -> Plan:
    """Lists the domain's sources, and loads its base and baselines."""
    settled = {"clean": own_function.pinned(domain.spec.clean), "tokenizer": _recipe_with_nfc(domain.spec)}
    spec = domain.spec.model_copy(update=settled)
    if versions.is_mirror(store, spec.domain):
        raise RefusedError(f"{spec.domain} in {store.url} is a mirror. Train it in the store that it is copied from.")
    training = _training_plan(store, spec)
    text = _text_plan(store, spec)
    base = training.base
    settings = spec.evaluate
    baselines, baseline_warnings = _baselines(store, settings.baselines)
    parallel = None
    if settings.parallel:
        parallel = read_parallel(settings.parallel).measured_against(settings.reference)
    evaluation = EvaluationPlan(
        recipe=spec.tokenizer,
        gates=spec.gates,
        sample_bytes=round(settings.sample_mb * 1e6),
        terms=domain.terms,
        baselines=baselines,
        parallel=parallel,
        steering=training.setup.parallel,
        base_files=base.original if base else None,
        collapses_whitespace=spec.clean.collapse_whitespace,
    )
    warnings = (*_warnings_about(store), *baseline_warnings, *(base.warnings if base else ()))
    return Plan(spec, text, training, evaluation, warnings)


def _is_known(store: Store, listed: Survey) -> bool:
    try:
        return listed.known_snapshot(store) is not None
    except DamageError:  # the run repairs that
        return False


def check_new_files(store: Store, text: TextPlan, *, force: bool) -> None:
    """Reads the start of what the store lacks, so that a command meets bad input before Prefect starts."""
    for listed in filter(None, [text.training, text.evaluation]):
        if force or not _is_known(store, listed):
            work = listed.work(store, force=force)
            to_read = sum(len(batch.files) for batch in work)
            in_all = sum(map(len, listed.files))
            survey.peek(work, is_all=to_read == in_all)
