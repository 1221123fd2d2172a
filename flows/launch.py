"""Starts a flow from this process, after checking all that can be checked without it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, cast

from tokenloom.flows import order
from tokenloom.tasks import server as prefect_server

from tokenloom import progress
from tokenloom.config.credentials import handed_over
from tokenloom.config.sources import Reading
from tokenloom.config.spec import Domain
from tokenloom.errors import BadRecordError, InputError, StorageError
from tokenloom.ids import folder
from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.kernels.loader import compile_ahead
from tokenloom.notices import Notice
from tokenloom.pipeline import domains
from tokenloom.pipeline.executor import Executor
from tokenloom.pipeline.plan import Plan, checked_surveys
from tokenloom.pipeline.run import RunRequest
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.registry.versions import is_mirror
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.token_ids import Tokenized
from tokenloom.storage.manifest import RunKind
from tokenloom.storage.retries import retried
from tokenloom.storage.store import Store
from tokenloom.training.prepared_recipe import check_size


@contextmanager
def _prefect(*, verbose: bool) -> Iterator[None]:
    """Provides a server: that of the caller's own flow, the configured one, or else one for this run alone."""
    with ExitStack() as stack:
        if not prefect_server.is_in_flow():
            progress.begin("Starting Prefect")
            embedded = stack.enter_context(prefect_server.server())
            if not verbose:
                stack.enter_context(prefect_server.quiet_console())
            if not embedded:
                stack.enter_context(prefect_server.impatient())
            else:
                from tokenloom.tasks.draining import flush

                stack.callback(flush)
                stack.enter_context(_set(prefect_server.is_embedded, True))
        yield


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@dataclass(frozen=True)
class Launcher:
    store: Store
    direct: bool
    verbose: bool

    @contextmanager
    def _recording_refusals(self, domain: str, kind: RunKind) -> Iterator[None]:
        """Bad input is a failed run, unless it is a slip in a first command, which should leave no domain behind."""
        try:
            yield
        except InputError as error:
            is_known = domain in Catalog(self.store).domains() and not is_mirror(self.store, domain)
            if is_known or (isinstance(error, BadRecordError) and kind != "tokenize"):
                journal = RunJournal(self.store, domain, None, kind)
                with suppress(StorageError):  # the first error is the one to report
                    journal.start()
                journal.fail(error)
                if not self.direct:
                    prefect_server.tell(lambda publishing: publishing.announce_failure(journal.run))
            raise

    @contextmanager
    def _checked(
        self, domain: Domain, start: str, kind: RunKind, *, force: bool = False, sizes: Sequence[int] = ()
    ) -> Iterator[RunRequest]:
        progress.begin("Checking the input")
        compile_ahead()
        self.store.exists()
        with self._recording_refusals(domain.domain, kind):
            plan = Plan(self.store, resolved := domains.resolve(domain, start), force=force)
            for size in sizes:
                check_size(size, plan.setup.least_size)
            surveys = retried(plan.preflight)
        revision = domains.save(self.store, resolved)
        with _set(checked_surveys, surveys), _set(handed_over, resolved.secrets):
            yield RunRequest(domain.domain, self.store.url, revision, force)

    def _flow(self, name: str, **parameters: Any) -> Any:
        with _prefect(verbose=self.verbose):
            from tokenloom.tasks.outage import survived

            with survived() as outcome:
                getattr(import_module(f"tokenloom.flows.{name}"), name)(store=self.store.url, **parameters)
                return outcome.result
        lost = "The Prefect server stopped answering, and may show this run as running. The store has its result."
        return (
            result.with_warnings([Notice("prefect_lost", lost)])
            if isinstance(result := outcome.result, RunResult)
            else result
        )

    def retrain(self, domain: Domain, start: str, *, force: bool) -> RunResult:
        """Relative paths in the domain start at `start`."""
        with self._checked(domain, start, "retrain", force=force) as request:
            if self.direct:
                return order.retrain(Executor(), request)
            return cast(RunResult, self._flow("retrain", domain=request.domain, revision=request.revision, force=force))

    def sweep(self, domain: Domain, start: str, sizes: list[int]) -> Sweep:
        with self._checked(domain, start, "sweep", sizes=sizes) as request:
            if self.direct:
                return order.sweep(Executor(), request, sizes)
            return cast(Sweep, self._flow("sweep", domain=request.domain, revision=request.revision, sizes=sizes))

    def tokenize(self, given: TokenizeRequest) -> Tokenized:
        progress.begin("Checking the input")
        if self.direct:
            return order.tokenize(Executor(), given)
        with self._recording_refusals(given.reference.partition("@")[0], "tokenize"):
            folder.check(retried(partial(TokenizeJob, given := given.portable())))
        reading = given.model_dump(include=set(Reading.model_fields), exclude_defaults=True)
        parameters = given.model_dump(mode="json", exclude={"store", *Reading.model_fields})
        with _set(handed_over, given.secrets):
            return cast(Tokenized, self._flow("tokenize", reading=reading, **parameters))
