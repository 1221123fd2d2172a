"""The commands serve, deploy and undeploy, which run domains unattended."""

import os
from itertools import chain
from typing import Annotated, Any

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import option
from tokenloom.errors import InputError

commands = typer.Typer()


def _read(files: list[str]) -> tuple[list[Any], dict[str, str]]:
    from tokenloom.pipeline import domains
    from tokenloom.training.prepared_recipe import PreparedRecipe

    pairs = [domains.resolve_file(file) for file in files]
    for resolved, _ in pairs:
        if not resolved.spec.tokenizer.base:  # now, and not at three in the morning
            PreparedRecipe(resolved.spec.tokenizer, None)
    names = [resolved.spec.domain for resolved, _ in pairs]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two of the files are for the domain {min(twice)}.")
    return [resolved for resolved, _ in pairs], {name: it for _, secrets in pairs for name, it in secrets.items()}


def _require_server() -> None:
    from tokenloom.tasks import server as prefect_server

    prefect_server.without_telemetry()
    from prefect import settings

    if not settings.get_current_settings().api.url:
        raise InputError("deploy needs a Prefect server: set PREFECT_API_URL, or use `tokenloom serve`.")
    prefect_server.check_answers()


def _deployments(resolved_domains: list[Any], store: Any) -> list[Any]:
    from tokenloom.flows.deployments import deployments_for, ours
    from tokenloom.pipeline import domains

    for resolved in resolved_domains:
        ours(resolved.spec.domain, store)
    deployments = [deployments_for(resolved.spec, store) for resolved in resolved_domains]
    for resolved in resolved_domains:
        domains.save(store, resolved, deployed=True)
    return deployments


@commands.command()
def serve(
    files: o.DomainFiles,
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="P", help="Of the Prefect server, if it starts one.")
    ] = 4200,
    store: o.StoreUrl = None,
) -> None:
    """Run domains on their schedules and on request, until stopped. Starts Prefect if none is configured."""
    from tokenloom.tasks import server as prefect_server

    resolved_domains, secrets = _read(files)
    os.environ.update(secrets)
    with prefect_server.server(port) as started:
        import prefect

        deployments = _deployments(resolved_domains, o.open_store(store))
        if started:
            output.say(
                f"Started Prefect at {started.removesuffix('/api')}. In other shells: export PREFECT_API_URL={started}"
            )
        for resolved in resolved_domains:
            print(f"Serving; to run now: prefect deployment run retrain/{resolved.spec.domain}", flush=True)
        os.environ.update(prefect_server.PATIENCE | os.environ)  # for the runs; this process has read its settings
        prefect.serve(*chain.from_iterable(deployments), print_starting_message=False)


@commands.command()
def deploy(
    files: o.DomainFiles,
    pool: Annotated[str, option("--pool", "POOL", "The work pool whose workers run them.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Deploy domains to a Prefect work pool."""
    resolved_domains, secrets = _read(files)
    if secrets:
        raise InputError(
            "A source holds a credential, which is never stored, so no worker could use it. "
            "Write it as ${VARIABLE}, and set that variable for the workers."
        )
    _require_server()
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    from tokenloom.tasks.server import PATIENCE

    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f"There is no work pool {pool!r}. `prefect worker start --pool {pool} --type process` makes it."
            ) from None
    deployments = _deployments(resolved_domains, o.open_store(store))
    made = []
    for training, encoding in deployments:
        training.job_variables = encoding.job_variables = {"env": PATIENCE}
        made.append({"name": f"retrain/{training.name}", "id": str(training.apply(work_pool_name=pool))})
        encoding.apply(work_pool_name=pool)
    if as_json:
        return output.emit(made)
    return output.facts(f"Deployed to {pool}", [("Run now", f"prefect deployment run {it['name']}") for it in made])


@commands.command()
def undeploy(domain: o.DomainName, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Remove a domain's deployments and schedule. Its versions stay."""
    from tokenloom.tasks import server as prefect_server

    with prefect_server.server():  # with none configured, it is the database that `serve` used
        from tokenloom.flows.deployments import remove

        removed = remove(domain, o.open_store(store))
    if as_json:
        return output.emit({"domain": domain, "removed": removed})
    return output.facts(f"{domain} is no longer deployed. Its versions stay.", [("Removed", name) for name in removed])
