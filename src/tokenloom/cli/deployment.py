"""The commands serve, deploy and undeploy, which run domains unattended."""

import os
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tokenloom.cli import options, output
from tokenloom.cli.options import option
from tokenloom.errors import InputError

commands = typer.Typer()


def _read_domains(files: list[str]) -> tuple[list[Any], dict[str, str]]:
    """Read and check domain files. Returns the domains, and the literal secrets of them all."""
    from tokenloom.config.credentials import secrets_in
    from tokenloom.pipeline import domains
    from tokenloom.training.prepared_recipe import PreparedRecipe

    resolved_domains = [domains.resolve_file(file) for file in files]
    for resolved in resolved_domains:
        if not resolved.spec.tokenizer.base:
            PreparedRecipe(resolved.spec.tokenizer, None)  # a bad recipe fails now, and not in a scheduled run
    names = [resolved.spec.domain for resolved in resolved_domains]
    repeated = {name for name in names if names.count(name) > 1}
    if repeated:
        raise InputError(f"Two of the files are for the domain {min(repeated)}.")
    return resolved_domains, secrets_in(resolved_domains)


def _require_server() -> None:
    """Check that a Prefect server is configured, and that it answers."""
    from tokenloom.flows import server as prefect_server

    prefect_server.without_telemetry()
    from prefect import settings

    if not settings.get_current_settings().api.url:
        raise InputError("deploy needs a Prefect server: set PREFECT_API_URL, or use `tokenloom serve`.")
    prefect_server.check_answers()


def _earlier_deployments(resolved_domains: list[Any], store: Any) -> dict[str, Any]:
    """The domains' deployments that the server has already, by their names."""
    from tokenloom.flows.deployments import ours

    earlier: dict[str, Any] = {}
    for resolved in resolved_domains:
        earlier |= ours(resolved.spec.domain, store)
    return earlier


def _prepare_deployments(
    resolved_domains: list[Any], store: Any, earlier: dict[str, Any], job_variables: Callable[[str], dict[str, Any]]
) -> dict[str, Any]:
    """Make the domains' deployments, and return them by their names.

    The store gets the domains once all are made, so a refusal changes nothing.
    An earlier deployment that its domain no longer has is deleted, and taken out of `earlier`.
    """
    from tokenloom.flows.deployments import delete, deployments_for
    from tokenloom.pipeline import domains

    stamped = [domains.stamped(store, resolved) for resolved in resolved_domains]
    deployments: dict[str, Any] = {}
    for resolved in stamped:
        deployments |= deployments_for(resolved, store, job_variables)
    for resolved in stamped:
        domains.deploy(store, resolved)
    obsolete = earlier.keys() - deployments.keys()
    delete([earlier.pop(name) for name in obsolete])
    return deployments


def _resume(earlier: dict[str, Any]) -> tuple[list[str], list[tuple[str, str]]]:
    """Resume the deployments that `serve` paused. Returns their names, and the lines to print."""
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
    files: options.DomainFiles,
    port: Annotated[
        int, typer.Option(min=1, max=65535, metavar="P", help="Of the Prefect server, if it starts one.")
    ] = 4200,
    store: options.StoreUrl = None,
) -> None:
    """Run domains on their schedules and on request, until stopped. Starts Prefect if none is configured."""
    from tokenloom.flows import server as prefect_server

    resolved_domains, secrets = _read_domains(files)
    os.environ.update(secrets)  # each run is a child process, and no two of these domains share a name
    with prefect_server.server(port) as started_url:
        import prefect

        from tokenloom.pipeline.domains import note_pause

        place = options.open_store(store)
        earlier = _earlier_deployments(resolved_domains, place)
        variables = {name: deployment.job_variables for name, deployment in earlier.items()}
        deployments = _prepare_deployments(resolved_domains, place, earlier, lambda name: variables.get(name, {}))
        _, facts = _resume(earlier)
        output.facts(None, facts)
        if started_url:
            address = started_url.removesuffix("/api")
            output.say(f"Started Prefect at {address}. In other shells: export PREFECT_API_URL={started_url}")
        for resolved in resolved_domains:
            print(f"Serving; to run now: prefect deployment run retrain/{resolved.spec.domain}", flush=True)
        os.environ.update(prefect_server.PATIENCE | os.environ)  # for the runs; this process has read its settings
        try:
            prefect.serve(*deployments.values(), print_starting_message=False)
        finally:
            for resolved in resolved_domains:
                note_pause(place, resolved.spec.domain)


@commands.command()
def deploy(
    files: options.DomainFiles,
    pool: Annotated[str, option("--pool", "POOL", "The work pool whose workers run them.")],
    assignments: Annotated[
        list[str] | None,
        option("--job-variable", "KEY=VALUE", "Such as image=IMAGE or env.NAME=VALUE. Earlier ones are kept."),
    ] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Deploy domains to a Prefect work pool."""
    resolved_domains, secrets = _read_domains(files)
    if secrets:
        raise InputError(
            "A source holds a credential, which is never stored, so no worker could use it. "
            "Write it as ${VARIABLE}, and set that variable for the workers."
        )
    _require_server()
    from tokenloom.flows import deployments

    work_pool = deployments.read_pool(pool)
    place = options.open_store(store)
    earlier = _earlier_deployments(resolved_domains, place)

    def job_variables(name: str) -> dict[str, Any]:
        # A deployment that is new runs where its domain's training does.
        domain = name.partition("/")[2]
        template = earlier.get(name) or earlier.get(f"retrain/{domain}")
        inherited = template.job_variables if template else {}
        variables = deployments.job_variables(inherited, assignments or ())
        deployments.check_pool(work_pool, variables, place)
        return variables

    runnable = {}  # each deployment's id, by its name
    for name, deployment in _prepare_deployments(resolved_domains, place, earlier, job_variables).items():
        deployment_id = deployment.apply(work_pool_name=pool)
        if not name.startswith("tokenize/"):  # which cannot be run without a parameter
            runnable[name] = str(deployment_id)
    resumed, facts = _resume(earlier)
    if as_json:
        return output.emit([{"name": name, "id": runnable[name], "resumed": name in resumed} for name in runnable])
    facts += [("Run now", f"prefect deployment run {name}") for name in runnable]
    return output.facts(f"Deployed to {pool}", facts)


@commands.command()
def undeploy(domain: options.DomainName, store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """Remove a domain's deployments and schedule. Its versions stay."""
    from tokenloom.flows import server as prefect_server

    with prefect_server.server():  # with none configured, it is the database that `serve` used
        from tokenloom.flows.deployments import remove

        removed = remove(domain, options.open_store(store))
    if as_json:
        return output.emit({"domain": domain, "removed": removed})
    return output.facts(f"{domain} is no longer deployed. Its versions stay.", [("Removed", name) for name in removed])
