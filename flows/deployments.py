"""A domain as two Prefect deployments, `retrain/<domain>` and `tokenize/<domain>`."""

from typing import Any, cast

from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from tokenloom.flows.retrain import retrain
from tokenloom.flows.tokenize import tokenize

from tokenloom.config.spec import Domain
from tokenloom.errors import InputError
from tokenloom.storage.store import Store


def _schedules(domain: Domain) -> list[Schedule]:
    if (schedule := domain.schedule) is None:
        return []
    if schedule.interval:
        return [Interval(schedule.interval, timezone=schedule.timezone)]
    try:
        return [Cron(str(schedule.cron), timezone=schedule.timezone)]
    except ValueError:
        raise InputError(f"{domain.domain}: schedule.cron: {schedule.cron!r} is no cron expression.") from None


def deployments_for(domain: Domain, store: Store) -> tuple[RunnerDeployment, RunnerDeployment]:
    """Those of `retrain` and of `tokenize`, which has no schedule, and needs the parameter `out`."""
    options: dict[str, Any] = {
        "tags": ["tokenloom", *domain.tags],
        "concurrency_limit": 1,
        "entrypoint_type": EntrypointType.MODULE_PATH,  # a worker runs in an empty folder
    }
    name = domain.domain
    training = retrain.to_deployment(
        name, parameters={"domain": name, "store": store.url}, schedules=_schedules(domain), **options
    )
    encoding = tokenize.to_deployment(
        name, parameters={"reference": name, "store": store.url, "dask": domain.execution.dask}, **options
    )
    return cast(RunnerDeployment, training), cast(RunnerDeployment, encoding)
