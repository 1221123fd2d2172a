"""Starts a flow from this process, after checking all that can be checked without it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, cast

from tokenloom.flows import server as prefect_server

from tokenloom import progress, stopping
from tokenloom.config.spec import Domain
from tokenloom.errors import BadRecordError, InputError, StorageError
from tokenloom.ids import folder
from tokenloom.ids.job import TokenizeJob, TokenizeRequest
from tokenloom.kernels.loader import compile_ahead
from tokenloom.notices import Notice
from tokenloom.pipeline import direct, domains
from tokenloom.pipeline.plan import Plan, check_new_files, make_plan
from tokenloom.pipeline.run import RunRequest
from tokenloom.pipeline.steps import monitor as monitor_steps
from tokenloom.records.manifest import RunKind
from tokenloom.registry.lookup import Catalog
from tokenloom.registry.runs import RunJournal
from tokenloom.registry.versions import is_mirror
from tokenloom.reporting.exports import Tokenized
from tokenloom.reporting.measurements import Sweep
from tokenloom.reporting.monitored import Monitored
from tokenloom.reporting.run_result import RunResult
from tokenloom.storage.retries import retried
from tokenloom.storage.store import Store
from tokenloom.training.prepared_recipe import check_size

_SERVER_LOST = Notice(
    "prefect_lost", "The Prefect server stopped answering, and may show this run as running. The store has its result."
)


@contextmanager
def _prefect(*, verbose: bool) -> Iterator[bool]:
    """Provides a server: that of the caller's own flow, the configured one, or else an embedded one.

    Yields whether the server is embedded.
    """
    if prefect_server.is_in_flow():
        yield False
        return
    progress.begin("Starting Prefect")
    with ExitStack() as stack:
        is_embedded = bool(stack.enter_context(prefect_server.server()))
        if not verbose:
            stack.enter_context(prefect_server.quiet_console())
        if is_embedded:
            from tokenloom.tasks.draining import flush

            stack.callback(flush)
        else:
            stack.enter_context(prefect_server.impatient())
        yield is_embedded


def _call_flow(
    name: str, first_parameter: str, checked: Plan | TokenizeJob | Domain, parameters: dict[str, Any], *, verbose: bool
) -> Any:
    """Runs the flow of that name, and returns its result, even if the server could not be told of it.

    `first_parameter` is the text of the flow's first parameter. The `checked` input travels with it.
    """
    with _prefect(verbose=verbose) as is_embedded:
        from tokenloom.tasks.connection import is_outage
        from tokenloom.tasks.draining import wait_until_recorded
        from tokenloom.tasks.launch import Launch

        flow = getattr(import_module(f"tokenloom.flows.{name}"), name)
        # The parameters are checked already, and validation would make plain text of the first.
        flow = flow.with_options(validate_parameters=False)
        launch = Launch(first_parameter, checked, has_embedded_server=is_embedded)
        try:
            flow(launch, **parameters)
        except Exception as error:
            if not is_outage(error):
                raise
            stopping.abandon_threads()  # at exit, Prefect would try to send each queued event for seven seconds
            if launch.result is None:
                never_began = StorageError(
                    "The Prefect server was lost before the run began. No version was registered."
                )
                raise launch.error or never_began from None
            if isinstance(launch.result, RunResult):
                return launch.result.with_warnings([_SERVER_LOST])
        finally:
            if is_embedded and launch.last_task:
                wait_until_recorded(launch.last_task)
        return launch.result


@dataclass(frozen=True)
class Launcher:
    """Checks a command's input, and then runs its flow, or with `direct` the same steps without Prefect."""

    store: Store
    direct: bool
    verbose: bool

    @contextmanager
    def _recording_refusals(self, domain: str, kind: RunKind) -> Iterator[None]:
        """Records bad input in the block as a failed run.

        A slip in a first command is not recorded, since it should leave no domain behind.
        """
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

    def _checked(
        self, domain: Domain, kind: RunKind, *, force: bool = False, sizes: Sequence[int] = ()
    ) -> tuple[Plan, str]:
        """Checks the input. Returns the plan, and the revision under which the store keeps this run's settings."""
        progress.begin("Checking the input")
        compile_ahead()
        self.store.exists()
        with self._recording_refusals(domain.domain, kind):
            resolved = domains.resolve(domain)
            plan = retried(partial(make_plan, self.store, resolved))
            for size in sizes:
                check_size(size, plan.training.setup.least_size)
            retried(partial(check_new_files, self.store, plan.text, force=force))
        return plan, domains.save(self.store, resolved)

    @stopping.unwinding_on_sigterm()
    def retrain(self, domain: Domain, *, force: bool) -> RunResult:
        plan, revision = self._checked(domain, "retrain", force=force)
        if self.direct:
            return direct.retrain(RunRequest(domain.domain, self.store, force=force, plan=plan))
        parameters = {"store": self.store.url, "revision": revision, "force": force}
        return cast(RunResult, _call_flow("retrain", domain.domain, plan, parameters, verbose=self.verbose))

    @stopping.unwinding_on_sigterm()
    def sweep(self, domain: Domain, sizes: list[int]) -> Sweep:
        plan, revision = self._checked(domain, "sweep", sizes=sizes)
        if self.direct:
            return direct.sweep(RunRequest(domain.domain, self.store, plan=plan), sizes)
        parameters = {"store": self.store.url, "revision": revision, "sizes": sizes}
        return cast(Sweep, _call_flow("sweep", domain.domain, plan, parameters, verbose=self.verbose))

    @stopping.unwinding_on_sigterm()
    def monitor(self, domain: Domain) -> Monitored:
        monitor_steps.check(self.store, domain)
        if self.direct:
            return direct.monitor(self.store, domain)
        parameters = {"store": self.store.url}
        return cast(Monitored, _call_flow("monitor", domain.domain, domain, parameters, verbose=self.verbose))

    @stopping.unwinding_on_sigterm()
    def tokenize(self, request: TokenizeRequest) -> Tokenized:
        progress.begin("Checking the input")
        if self.direct:
            return direct.tokenize(request)
        with self._recording_refusals(request.reference.partition("@")[0], "tokenize"):
            job = retried(partial(TokenizeJob, request))
            folder.check(job)
        parameters = request.model_dump(mode="json", exclude={"reference", *request.reading}, exclude_unset=True)
        parameters["reading"] = request.reading
        return cast(Tokenized, _call_flow("tokenize", request.reference, job, parameters, verbose=self.verbose))
