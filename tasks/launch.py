"""What passes between a command and the flow that it starts in its own process."""

from typing import Any, Self, TypeVar
from uuid import UUID

from tokenloom.config.spec import Domain
from tokenloom.ids.job import TokenizeJob
from tokenloom.pipeline.plan import Plan
from tokenloom.reporting.view import Shown

Checked = Plan | TokenizeJob | Domain  # for `retrain` and `sweep`, `tokenize`, and `monitor`
T = TypeVar("T", Plan, TokenizeJob, Domain)


class Launch(str):
    """A flow's first parameter, with the checked input attached. Prefect sees and stores the text alone.

    So the input is checked once, and its credentials stay in memory. The flow's outcome is left here too,
    because Prefect raises instead of returning it if it cannot record the final state.
    """

    checked: Checked
    has_embedded_server: bool  # which ends with the run
    result: Shown | None = None
    error: Exception | None = None
    last_task: UUID | None = None

    def __new__(cls, text: str, checked: Checked, *, has_embedded_server: bool) -> Self:
        launch = super().__new__(cls, text)
        launch.checked = checked
        launch.has_embedded_server = has_embedded_server
        return launch

    def __reduce_ex__(self, _protocol: object) -> tuple[Any, ...]:
        return str, (str(self),)  # Prefect sends a flow's parameters to each Dask worker


def checked_by_launcher(first_parameter: str, kind: type[T]) -> T | None:
    """Returns the input that a command has checked, or None if the flow was started otherwise, as by a deployment."""
    if isinstance(first_parameter, Launch) and isinstance(first_parameter.checked, kind):
        return first_parameter.checked
    return None
