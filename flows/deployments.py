"""A domain as a Prefect deployment, `retrain/<domain>`."""

from typing import Any, cast

from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from tokenloom.flows.retrain import retrain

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


def deployment_for(domain: Domain, store: Store) -> RunnerDeployment:
    options: dict[str, Any] = {
        "parameters": {"domain": domain.domain, "store": store.url},
        "schedules": _schedules(domain),
        "tags": ["tokenloom", *domain.tags],
        "concurrency_limit": 1,
        "entrypoint_type": EntrypointType.MODULE_PATH,  # a worker runs in an empty folder
    }
    return cast(RunnerDeployment, retrain.to_deployment(domain.domain, **options))
