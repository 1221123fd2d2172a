"""Starts a flow from this process, after checking all that can be checked without it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, cast

from tokenloom.flows import order
from tokenloom.tasks import server as prefect_server

from tokenloom import progress
from tokenloom.config.spec import Domain, Reading
from tokenloom.errors import BadRecordError, InputError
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
from tokenloom.reporting.token_ids import Tokenized
from tokenloom.reporting.versions import RunResult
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
                stack.callback(prefect_server.is_embedded.reset, prefect_server.is_embedded.set(True))
        yield


@dataclass(frozen=True)
class Launcher:
    store: Store
    direct: bool
    verbose: bool

    @contextmanager
    def _checked(
        self, domain: Domain, start: str, *, force: bool = False, sizes: Sequence[int] = ()
    ) -> Iterator[RunRequest]:
        progress.begin("Checking the input")
        compile_ahead()
        resolved, secrets = domains.resolve(domain, start)
        os.environ.update(secrets)
        self.store.exists()
        try:
            plan = Plan(self.store, resolved, force=force)
            for size in sizes:
                check_size(size, plan.setup.least_size)
            surveys = retried(plan.preflight)
        except InputError as error:
            # This is a failed run, unless it is a slip in a first command, which should leave no domain behind.
            is_known = domain.domain in Catalog(self.store).domains() and not is_mirror(self.store, domain.domain)
            if isinstance(error, BadRecordError) or is_known:
                journal = RunJournal(self.store, domain.domain, None)
                journal.start()
                journal.fail(error)
            raise
        revision, token = domains.save(self.store, resolved, deployed=False), checked_surveys.set(surveys)
        try:
            yield RunRequest(domain.domain, self.store.url, revision, force)
        finally:
            checked_surveys.reset(token)

    def _flow(self, name: str, **parameters: Any) -> Any:
        with _prefect(verbose=self.verbose):
            from tokenloom.tasks.outage import survived

            with survived() as outcome:
                getattr(import_module(f"tokenloom.flows.{name}"), name)(store=self.store.url, **parameters)
                return outcome.result
        lost = "The Prefect server stopped answering, and may show this run as running. The store has its result."
        return (
            result.with_warning(Notice("prefect_lost", lost))
            if isinstance(result := outcome.result, RunResult)
            else result
        )

    def retrain(self, domain: Domain, start: str, *, force: bool) -> RunResult:
        """Relative paths in the domain start at `start`."""
        with self._checked(domain, start, force=force) as request:
            if self.direct:
                return order.retrain(Executor(), request)
            return cast(RunResult, self._flow("retrain", domain=request.domain, revision=request.revision, force=force))

    def sweep(self, domain: Domain, start: str, sizes: list[int]) -> Sweep:
        with self._checked(domain, start, sizes=sizes) as request:
            if self.direct:
                return order.sweep(Executor(), request, sizes)
            return cast(Sweep, self._flow("sweep", domain=request.domain, revision=request.revision, sizes=sizes))

    def tokenize(self, given: TokenizeRequest) -> Tokenized:
        progress.begin("Checking the input")
        if self.direct:
            return order.tokenize(Executor(), given)
        folder.check(retried(partial(TokenizeJob, given := given.portable())))
        reading = given.model_dump(include=set(Reading.model_fields), exclude_defaults=True)
        parameters = given.model_dump(mode="json", exclude={"store", *Reading.model_fields})
        return cast(Tokenized, self._flow("tokenize", reading=reading, **parameters))
