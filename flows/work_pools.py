"""A deployment's job variables, and what a work pool that starts containers needs."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import WorkPool
from prefect.exceptions import ObjectNotFound
from tokenloom.flows.server import PATIENCE

from tokenloom.errors import InputError
from tokenloom.storage.store import Store


def read_pool(name: str) -> WorkPool:
    with get_client(sync_client=True) as client:
        try:
            return client.read_work_pool(name)
        except ObjectNotFound:
            raise InputError(
                f"There is no work pool {name!r}. `prefect worker start --pool {name} --type process` makes it."
            ) from None


def _assign(variables: dict[str, Any], assignment: str) -> None:
    """A value is JSON if it can be, as in `prefect deploy`. `env.NAME` sets one variable, and `null` removes one."""
    key, equals, text = assignment.partition("=")
    if not key or not equals:  # it is not quoted, since it may be a credential
        raise InputError("Write a --job-variable as KEY=VALUE, such as image=team/tokenloom:1 or env.NAME=value.")
    outer, dot, inner = key.partition(".")
    holder, name = (variables.setdefault(outer, {}), inner) if dot else (variables, key)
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
    """Those that a deployment has, with some changed."""
    variables = deepcopy(dict(earlier))
    for assignment in assignments:
        _assign(variables, assignment)
    environment = variables.get("env") or {}
    if isinstance(environment, dict):  # Kubernetes also takes a list
        variables["env"] = PATIENCE | environment
    return variables


def check_pool(pool: WorkPool, variables: Mapping[str, Any], store: Store) -> None:
    """Refuses what would fail, or lose its result, only once a run is due."""
    declared = pool.base_job_template.get("variables", {}).get("properties", {})
    if pool.type not in ("docker", "kubernetes") and "image" not in declared:
        return
    where = f"The {pool.type} pool {pool.name} starts each run in a new container"
    if store.is_local:
        raise InputError(f"{where}, so a store at {store.url} would be lost with it. Use a bucket: --store s3://…")
    default = declared.get("image", {}).get("default") or ""
    if not variables.get("image") and (not default or "prefecthq/prefect" in default):
        raise InputError(f"{where}, and needs an image that has Tokenloom. Pass --job-variable image=IMAGE.")
