"""A domain as Prefect deployments: `retrain/<domain>`, `tokenize/<domain>` and perhaps `monitor/<domain>`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, cast

from prefect import Flow, get_client
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from tokenloom.flows.monitor import monitor
from tokenloom.flows.retrain import retrain
from tokenloom.flows.tokenize import tokenize

from tokenloom.config import spec
from tokenloom.config.resolved import ResolvedDomain
from tokenloom.errors import InputError, NotFoundError, RefusedError
from tokenloom.maintenance import deployed
from tokenloom.storage.records import check_name
from tokenloom.storage.store import Store, absolute


def _schedules(schedule: spec.Schedule | None, since: datetime | None, key: str) -> list[Schedule]:
    """`key` is how an error names the schedule."""
    if schedule is None:
        return []
    if schedule.interval:
        return [Interval(schedule.interval, anchor_date=since, timezone=schedule.timezone)]
    try:
        return [Cron(str(schedule.cron), timezone=schedule.timezone)]
    except ValueError:
        raise InputError(f"{key}.cron: {schedule.cron!r} is no cron expression.") from None


def deployments_for(
    resolved: ResolvedDomain, store: Store, job_variables: Callable[[str], dict[str, Any]]
) -> dict[str, RunnerDeployment]:
    """By their names. That of `tokenize` has no schedule, and needs the parameter `out`.

    `job_variables` gives those of a deployment, by its name.
    """
    domain, name = resolved.spec, resolved.spec.domain
    of_domain = {"domain": name, "store": store.url}
    wanted: list[tuple[Flow[..., Any], dict[str, Any], list[Schedule]]] = [
        (retrain, of_domain, _schedules(domain.schedule, resolved.scheduled_since, f"{name}: schedule")),
        (tokenize, {"reference": name, "store": store.url, "dask": domain.execution.dask}, []),
    ]
    if domain.monitor.has_work:
        schedules = _schedules(domain.monitor.schedule, resolved.monitored_since, f"{name}: monitor.schedule")
        wanted.append((monitor, of_domain, schedules))
    deployments = {}
    for flow, parameters, schedules in wanted:
        deployment = flow.to_deployment(
            name,
            parameters=parameters,
            schedules=list(schedules),
            job_variables=job_variables(f"{flow.name}/{name}"),
            tags=["tokenloom", *domain.tags],
            concurrency_limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,  # a worker runs in an empty folder
        )
        deployments[f"{flow.name}/{name}"] = cast(RunnerDeployment, deployment)
    return deployments


def delete(deployments: Iterable[DeploymentResponse]) -> None:
    with get_client(sync_client=True) as client:
        for deployment in deployments:
            client.delete_deployment(deployment.id)


def ours(domain: str, store: Store) -> dict[str, DeploymentResponse]:
    """The domain's deployments on the server. One of that name that works on another store is refused."""
    found = {}
    with get_client(sync_client=True) as client:
        for name in (f"retrain/{check_name(domain)}", f"tokenize/{domain}", f"monitor/{domain}"):
            with suppress(ObjectNotFound):
                deployment = client.read_deployment_by_name(name)
                if absolute(other := deployment.parameters.get("store") or "").rstrip("/") != store.url or not other:
                    owner = f"the store {other}" if other else "its workers' own store"
                    raise RefusedError(
                        f"The deployment {name} belongs to {owner}, not to {store.url}. Give this domain another "
                        f"name, or first remove that one: prefect deployment delete {name}"
                    )
                found[name] = deployment
    return found


def resume(earlier: Mapping[str, DeploymentResponse]) -> tuple[list[str], list[str]]:
    """Resumes those that `serve` paused when it stopped. Returns their names, and those that a person paused."""
    paused = {name: deployment for name, deployment in earlier.items() if deployment.paused}
    served = [name for name, deployment in paused.items() if not deployment.work_pool_name]
    with get_client(sync_client=True) as client:
        for name in served:
            client.resume_deployment(paused[name].id)
    return served, [name for name in paused if name not in served]


def remove(domain: str, store: Store) -> list[str]:
    """Returns the names of the deployments."""
    found = ours(domain, store)
    if not found and not store.has(deployed.path_of(domain)):
        raise NotFoundError(f"The domain {domain} is not deployed from {store.url}.")
    delete(found.values())
    store.remove(deployed.path_of(domain))
    return list(found)
