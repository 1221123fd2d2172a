"""Opens and closes a run, and gives its steps their services."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any

from tokenloom import progress, stopping
from tokenloom.errors import DamageError
from tokenloom.evaluation.evaluator import Evaluator
from tokenloom.machine import release_memory
from tokenloom.maintenance import repair
from tokenloom.maintenance.repair import Repair
from tokenloom.notices import Notice
from tokenloom.pipeline import domains
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan, make_plan
from tokenloom.pipeline.results import Corpora
from tokenloom.records.manifest import Artifact
from tokenloom.registry import artifacts
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.escapes import printable
from tokenloom.storage.result_cache import ResultCache
from tokenloom.storage.retries import retried
from tokenloom.storage.store import Store
from tokenloom.tokenizer.bundle import Bundle


def _as_plain_text(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


# Each step says here what it did. The command line and Prefect both listen.
log = logging.getLogger("tokenloom.run")
log.addFilter(_as_plain_text)
log.addHandler(logging.NullHandler())


class Workspace:
    """The store as one run of a domain uses it: with its caches, and the damage that the run has found."""

    def __init__(self, store: Store, domain: str, *, force: bool) -> None:
        """With `force`, nothing that is cached is used."""
        self.store = store
        self.domain = domain
        self.force = force
        self.cache = ResultCache(store, force=force)
        self.repair = Repair(store, domain, force=force)
        self._bundles: dict[str, Bundle] = {}
        self._evaluators: dict[Corpora, Evaluator] = {}

    def keep(self, bundle: Bundle) -> Artifact:
        """Stores a tokenizer, and notes it if that repairs a copy."""
        return artifacts.put(self.store, bundle, self.repair.damaged.add)

    def stored(self, artifact: Artifact) -> Bundle:
        """Loads a tokenizer from the store. It is read and parsed once in a run."""
        if artifact.key not in self._bundles:
            self._bundles[artifact.key] = artifacts.get(self.store, artifact)
        return self._bundles[artifact.key]

    def evaluator(self, corpora: Corpora, sample_bytes: int) -> Evaluator:
        """Returns the corpora's evaluator. All steps share one, so that its sample is drawn once."""
        fresh = Evaluator(self.store, self.cache, corpora.training, corpora.evaluation, sample_bytes)
        return self._evaluators.setdefault(corpora, fresh)


@dataclass(frozen=True)
class RunRequest:
    """What a run is asked to do, before its domain is loaded."""

    domain: str  # a name in the store, or the path of a domain file
    store: Store
    revision: str | None = None
    force: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    plan: Plan | None = None  # if the caller has made it already, to check its input

    @property
    def name(self) -> str:
        """The domain's name. For a file, it is a guess until that has been read."""
        return PurePath(self.domain).stem if domains.is_file(self.domain) else str(self.domain)


@dataclass(frozen=True)
class Services:
    """What steps work with. They hold no settings."""

    workspace: Workspace
    executor: Executor
    journal: RunJournal
    warnings: list[Notice] = field(default_factory=list)  # those of the run so far

    def begin(self, step: str, total: int | None = None) -> None:
        """Starts the step's clock and its progress bar, which is full at `total` bytes."""
        self.journal.step(step)
        release_memory()
        progress.begin(step.capitalize(), total)

    def warn(self, warnings: Iterable[Notice]) -> None:
        """Logs each new warning, and keeps it for the result."""
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)
                log.warning(warning.text)


def start(request: RunRequest, journal: RunJournal, executor: Executor) -> tuple[Plan, Services]:
    """Starts the run's record, and makes the plan. Safe to repeat after a storage error."""
    store = request.store.caching("run")
    if request.plan:
        journal.start()
        plan = request.plan
    else:
        domain = domains.load(store, request.domain, request.revision)
        journal.note(domain=domain.spec.domain)
        journal.start()
        spec = domain.spec.overridden(**request.overrides)
        plan = make_plan(store, domain.model_copy(update={"spec": spec}))
    journal.note(keep_text=plan.spec.retention.keep_text, limits=plan.spec.limits)
    services = Services(Workspace(store, plan.spec.domain, force=request.force), executor, journal)
    services.workspace.repair.inspect(repair.CHECKED_BYTES)
    log.info("Run %s of %s, in the store %s.", journal.run.id, plan.spec.domain, store.url)
    services.warn(plan.warnings)
    return plan, services


@contextmanager
def closing(journal: RunJournal, is_cancellation: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Closes the run's record, however the block ends. `is_cancellation` is asked about a signal."""
    try:
        yield
    except BaseException as error:
        is_cancelled = stopping.is_request_to_stop(error) and is_cancellation()
        if journal.run.status == "running" and not is_cancelled:
            journal.fail(error)
        raise
    finally:
        if journal.run.status == "running":
            journal.cancel()
            log.info("The run was cancelled. The next one goes on from what it has stored.")


def attempts(services: Services) -> Iterator[AbstractContextManager[None]]:
    """Yields attempts at a run's steps, until one meets no damaged cache file.

    A damaged file and its like are discarded before the next attempt.
    Use it as: `for attempt in attempts(services): with attempt: ...`
    """
    damaged: list[str] = []

    @contextmanager
    def attempt() -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            if not repair.is_cache(error.name) or error.name in damaged:
                raise
            damaged.append(error.name)

    yield attempt()
    for name in damaged:  # each attempt that fails adds one
        log.info("%s is damaged. The steps start again, and make it anew.", name)
        retried(partial(services.workspace.repair.discard, name))
        if name == damaged[0]:
            retried(services.workspace.repair.inspect)
        services.journal.note(snapshots=())
        yield attempt()
