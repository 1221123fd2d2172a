"""A run's dealings with its Prefect server. The store has the result, so the run goes on if the server fails."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.objects import StateType
from prefect.context import FlowRunContext, TaskRunContext
from prefect.logging.handlers import APILogHandler
from prefect.utilities.urls import url_for
from tokenloom.tasks import publishing
from tokenloom.tasks.launch import Launch

from tokenloom.pipeline.run import closing, log
from tokenloom.records.manifest import PrefectRun, Run
from tokenloom.registry.runs import RunJournal
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.view import Shown

_TO_PREFECT = APILogHandler()
_TO_PREFECT.addFilter(lambda _: FlowRunContext.get() is not None)


def is_outage(error: BaseException) -> bool:
    """Whether the server is gone, failing, or too busy."""
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.TransportError)


class Connection:
    """Reports one run's progress, result or failure to its Prefect server, and to the command that launched it."""

    def __init__(self, first_parameter: str) -> None:
        self._launch = first_parameter if isinstance(first_parameter, Launch) else None
        context = FlowRunContext.get()
        self._flow_run = context.flow_run if context else None
        self._progress: UUID | None = None
        self._has_failed = False
        log.addHandler(_TO_PREFECT)
        log.setLevel(log.level or logging.INFO)

    def flow_run(self) -> PrefectRun | None:
        """Describes the current flow run for the store's records. Outside a flow there is none."""
        run = self._flow_run
        if run is None:
            return None
        has_embedded_server = self._launch.has_embedded_server if self._launch else False
        url = None if has_embedded_server else url_for(run)  # an embedded server has no page to link to
        if url:
            url = re.sub(r"(?<=://)[^/]*@", "", url)  # a login must not reach a manifest
        return PrefectRun(
            id=str(run.id),
            name=run.name,
            url=url,
            scheduled=run.expected_start_time if run.auto_scheduled else None,
        )

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Lets the run go on after the block if the server fails within it."""
        try:
            yield
        except Exception as error:
            if not is_outage(error):
                raise
            if not self._has_failed:
                log.warning("The Prefect server stopped answering. The run goes on, and the store gets its result.")
            self._has_failed = True

    def _is_cancellation(self) -> bool:
        """Whether a signal to stop means that the run was cancelled.

        An evicted pod gets the same signal as a cancelled run, and must raise an alarm.
        """
        if self._flow_run is None or self._flow_run.deployment_id is None:
            return True
        with self.surviving(), get_client(sync_client=True) as client:
            state = client.read_flow_run(self._flow_run.id).state_type
            return state in (StateType.CANCELLING, StateType.CANCELLED)
        return False

    @contextmanager
    def closing(self, journal: RunJournal) -> Iterator[None]:
        """Closes the run's record, however the block ends. A failure is also announced."""
        try:
            with closing(journal, self._is_cancellation):
                yield
        except BaseException as error:
            if self._launch and isinstance(error, Exception):
                self._launch.error = error
            if journal.run.status == "failed":
                with self.surviving():
                    publishing.announce_failure(journal.run)
            raise

    def note_task(self) -> None:
        """Notes the current task as the last one, which a launcher waits for an embedded server to record."""
        context = TaskRunContext.get()
        if self._launch and context:
            self._launch.last_task = context.task_run.id

    def report_progress(self, percent: int, description: str) -> None:
        self.note_task()
        if self._has_failed:  # each call would wait in full
            return
        with self.surviving():
            if self._progress is None:
                self._progress = cast(UUID, create_progress_artifact(percent, description=description))
            else:
                update_progress_artifact(self._progress, percent, description=description)

    def publish(self, result: RunResult, before: Run | None) -> None:
        with self.surviving():
            publishing.publish(result, before)

    def hand_back(self, result: Shown) -> dict[str, Any]:
        """Passes the result to the launcher. Returns what a flow returns: what its command prints with --json."""
        if self._launch:
            self._launch.result = result
        return dict(result.to_dict())
