"""Turns a domain into Prefect deployments: `retrain/<domain>`, `tokenize/<domain>` and perhaps `monitor/<domain>`.

It also sets their job variables, and checks what a work pool that starts containers needs.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any, cast

from prefect import Flow, get_client
from prefect.client.schemas.objects import WorkPool
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType
from tokenloom.flows.monitor import monitor
from tokenloom.flows.retrain import retrain
from tokenloom.flows.server import PATIENCE
from tokenloom.flows.tokenize import tokenize

from tokenloom.config import spec
from tokenloom.config.resolved import ResolvedDomain
from tokenloom.errors import InputError, NotFoundError, RefusedError
from tokenloom.maintenance import deployed
from tokenloom.records.base import check_name
from tokenloom.storage.store import Store, absolute


def read_pool(name: str) -> WorkPool:
    with get_client(sync_client=True) as client:
        try:
            return client.read_work_pool(name)
        except ObjectNotFound:
            raise InputError(
                f"There is no work pool {name!r}. `prefect worker start --pool {name} --type process` makes it."
            ) from None


def _assign(variables: dict[str, Any], assignment: str) -> None:
    """Applies one KEY=VALUE to the job variables.

    A value is JSON if it can be, as in `prefect deploy`. `env.NAME` sets one variable, and `null` removes one.
    """
    key, equals, text = assignment.partition("=")
    if not key or not equals:  # it is not quoted, since it may be a credential
        raise InputError("Write a --job-variable as KEY=VALUE, such as image=team/tokenloom:1 or env.NAME=value.")
    outer, dot, inner = key.partition(".")
    if dot:
        holder = variables.setdefault(outer, {})
        name = inner
    else:
        holder = variables
        name = key
    if not isinstance(holder, dict):
        raise InputError(f"The job variable {outer} is no mapping, so {key} cannot be set. Give all of it, as JSON.")
    if text == "null":
        holder.pop(name, None)
        return
    holder[name] = text
    if not (dot and outer == "env"):  # an environment variable is always text
        with suppress(ValueError):
            holder[name] = json.loads(text)


def job_variables(earlier: Mapping[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Returns a deployment's earlier job variables, with the KEY=VALUE assignments applied."""
    variables = deepcopy(dict(earlier))
    for assignment in assignments:
        _assign(variables, assignment)
    environment = variables.get("env") or {}
    if isinstance(environment, dict):  # Kubernetes also takes a list
        variables["env"] = PATIENCE | environment
    return variables


def check_pool(pool: WorkPool, variables: Mapping[str, Any], store: Store) -> None:
    """Checks a work pool that starts containers, for what would fail or lose its result only once a run is due."""
    declared = pool.base_job_template.get("variables", {}).get("properties", {})
    if pool.type not in ("docker", "kubernetes") and "image" not in declared:
        return
    where = f"The {pool.type} pool {pool.name} starts each run in a new container"
    if store.is_local:
        raise InputError(f"{where}, so a store at {store.url} would be lost with it. Use a bucket: --store s3://…")
    default_image = declared.get("image", {}).get("default") or ""
    if not variables.get("image") and (not default_image or "prefecthq/prefect" in default_image):
        raise InputError(f"{where}, and needs an image that has Tokenloom. Pass --job-variable image=IMAGE.")


def _schedules(schedule: spec.Schedule | None, since: datetime | None, key: str) -> list[Schedule]:
    """Converts a domain file's schedule to Prefect's. `key` is how an error names the schedule."""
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
    """Builds the domain's deployments, by their names.

    That of `tokenize` has no schedule, and needs the parameter `out`.
    `job_variables` gives the job variables of a deployment, by its name.
    """
    domain = resolved.spec
    name = domain.domain
    domain_parameters = {"domain": name, "store": store.url}
    wanted: list[tuple[Flow[..., Any], dict[str, Any], list[Schedule]]] = [
        (retrain, domain_parameters, _schedules(domain.schedule, resolved.scheduled_since, f"{name}: schedule")),
        (tokenize, {"reference": name, "store": store.url, "dask": domain.execution.dask}, []),
    ]
    if domain.monitor.has_work:
        schedules = _schedules(domain.monitor.schedule, resolved.monitored_since, f"{name}: monitor.schedule")
        wanted.append((monitor, domain_parameters, schedules))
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


def _check_same_store(name: str, deployment: DeploymentResponse, store: Store) -> None:
    deployed_store = deployment.parameters.get("store") or ""
    if absolute(deployed_store).rstrip("/") != store.url or not deployed_store:
        owner = f"the store {deployed_store}" if deployed_store else "its workers' own store"
        raise RefusedError(
            f"The deployment {name} belongs to {owner}, not to {store.url}. Give this domain another "
            f"name, or first remove that one: prefect deployment delete {name}"
        )


def ours(domain: str, store: Store) -> dict[str, DeploymentResponse]:
    """Reads the domain's deployments from the server. One of that name that works on another store is refused."""
    deployments = {}
    with get_client(sync_client=True) as client:
        for name in (f"retrain/{check_name(domain)}", f"tokenize/{domain}", f"monitor/{domain}"):
            with suppress(ObjectNotFound):
                deployment = client.read_deployment_by_name(name)
                _check_same_store(name, deployment, store)
                deployments[name] = deployment
    return deployments


def resume(earlier: Mapping[str, DeploymentResponse]) -> tuple[list[str], list[str]]:
    """Resumes the deployments that `serve` paused when it stopped.

    Returns their names, and the names of those that a person paused.
    """
    paused = {name: deployment for name, deployment in earlier.items() if deployment.paused}
    served = [name for name, deployment in paused.items() if not deployment.work_pool_name]
    with get_client(sync_client=True) as client:
        for name in served:
            client.resume_deployment(paused[name].id)
    return served, [name for name in paused if name not in served]


def remove(domain: str, store: Store) -> list[str]:
    """Deletes the domain's deployments, and its deployed settings in the store. Returns the deployments' names."""
    deployments = ours(domain, store)
    if not deployments and not store.has(deployed.path_of(domain)):
        raise NotFoundError(f"The domain {domain} is not deployed from {store.url}.")
    delete(deployments.values())
    store.remove(deployed.path_of(domain))
    return list(deployments)
