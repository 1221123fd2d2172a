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
    """The domains, and the literal secrets of all."""
    from tokenloom.pipeline import domains
    from tokenloom.training.prepared_recipe import PreparedRecipe

    found = [domains.resolve_file(file) for file in files]
    for resolved in found:
        if not resolved.spec.tokenizer.base:  # now, and not at three in the morning
            PreparedRecipe(resolved.spec.tokenizer, None)
    names = [resolved.spec.domain for resolved in found]
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(f"Two of the files are for the domain {min(twice)}.")
    return found, {name: secret for resolved in found for name, secret in resolved.secrets.items()}


def _require_server() -> None:
    from tokenloom.tasks import server as prefect_server

    prefect_server.without_telemetry()
    from prefect import settings

    if not settings.get_current_settings().api.url:
        raise InputError("deploy needs a Prefect server: set PREFECT_API_URL, or use `tokenloom serve`.")
    prefect_server.check_answers()


def _deployments(resolved_domains: list[Any], store: Any) -> tuple[list[Any], dict[str, Any]]:
    """Each domain's pair of deployments, and those of them that the server has already."""
    from tokenloom.flows.deployments import deployments_for, ours
    from tokenloom.pipeline import domains

    earlier = {name: it for resolved in resolved_domains for name, it in ours(resolved.spec.domain, store).items()}
    starts = [(resolved, domains.scheduled_since(store, resolved.spec)) for resolved in resolved_domains]
    deployments = [deployments_for(resolved.spec, store, since) for resolved, since in starts]
    for resolved, since in starts:
        domains.deploy(store, resolved, since)
    return deployments, earlier


def _resume(earlier: dict[str, Any]) -> tuple[list[str], list[tuple[str, str]]]:
    """The names of those that were resumed, and what to say."""
    from tokenloom.flows.deployments import resume

    resumed, paused = resume(earlier)
    facts = [("Resumed", f"{name}, which `serve` paused when it stopped") for name in resumed]
    facts += [
        ("Warning", f"{name} was paused in Prefect, and runs on no schedule until it is resumed there.")
        for name in paused
    ]
    return resumed, facts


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
    os.environ.update(secrets)  # each run is a child process, and no two of these domains share a name
    with prefect_server.server(port) as started:
        import prefect

        from tokenloom.pipeline.domains import note_pause

        deployments, earlier = _deployments(resolved_domains, place := o.open_store(store))
        output.facts(None, _resume(earlier)[1])
        if started:
            output.say(
                f"Started Prefect at {started.removesuffix('/api')}. In other shells: export PREFECT_API_URL={started}"
            )
        for resolved in resolved_domains:
            print(f"Serving; to run now: prefect deployment run retrain/{resolved.spec.domain}", flush=True)
        os.environ.update(prefect_server.PATIENCE | os.environ)  # for the runs; this process has read its settings
        try:
            prefect.serve(*chain.from_iterable(deployments), print_starting_message=False)
        finally:
            for resolved in resolved_domains:
                note_pause(place, resolved.spec.domain)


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
    deployments, earlier = _deployments(resolved_domains, o.open_store(store))
    made = []
    for training, encoding in deployments:
        training.job_variables = encoding.job_variables = {"env": PATIENCE}
        made.append({"name": f"retrain/{training.name}", "id": str(training.apply(work_pool_name=pool))})
        encoding.apply(work_pool_name=pool)
    resumed, facts = _resume(earlier)
    if as_json:
        return output.emit([{**it, "resumed": it["name"] in resumed} for it in made])
    commands = [("Run now", f"prefect deployment run {it['name']}") for it in made]
    return output.facts(f"Deployed to {pool}", [*facts, *commands])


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
