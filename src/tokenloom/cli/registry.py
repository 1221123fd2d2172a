"""The commands that read the registry (list, runs, history, show) and that change it (promote, rollback, withdraw)."""

from typing import Annotated

import typer

import tokenloom
from tokenloom.cli import options, output
from tokenloom.cli.options import argument, flag, option

_RUNS_SHOWN = 20
Alias = Annotated[str, option("--alias", "A", "Default: production.")]

commands = typer.Typer()


@commands.command("list")
def list_versions(
    domain: Annotated[str | None, argument("[DOMAIN]", "List this domain's versions.")] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """List the domains, or one domain's versions."""
    from tokenloom.registry.lookup import Catalog
    from tokenloom.reporting.view import Table, View

    catalog = Catalog(options.open_store(store))
    if domain is not None:
        catalog.require(domain)
        return output.show(tokenloom.Registry(store).versions(domain), as_json)
    domains = catalog.overview()
    if as_json:
        return output.emit(domains)
    if not domains:
        return output.say(f"The store {catalog.store.url} has no domain yet. Try `tokenloom demo`.")
    rows = []
    for overview in domains:
        aliases = ", ".join(f"{alias} v{number}" for alias, number in overview["aliases"].items())
        rows.append((overview["name"], str(overview["versions"]), aliases))
    return output.draw(View(parts=[Table(["Domain", "Versions", "Aliases"], rows, left=[0, 2])]))


@commands.command()
def runs(
    domain: options.DomainName,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: 20; all with --json.")] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """List a domain's runs, the newest first."""
    if limit is None and not as_json:
        limit = _RUNS_SHOWN
    output.show(tokenloom.Registry(store).runs(domain, limit=limit), as_json)


@commands.command()
def history(domain: options.DomainName, store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """List who moved a domain's aliases, when and why."""
    output.show(tokenloom.Registry(store).history(domain), as_json)


@commands.command()
def show(
    reference: Annotated[str, argument("REF", "A version, or ./FOLDER for the version that a model has.")],
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a version: how it stands against production now, and its corpus, measurements and gates."""
    from tokenloom.maintenance import status
    from tokenloom.registry import pack
    from tokenloom.registry.verdict import judge
    from tokenloom.reporting.verdicts import Judged

    version = tokenloom.Registry(store).resolve(reference)
    packed_store = pack.opened(options.open_store(store), version.domain)
    verdict = judge(packed_store, version)
    problems = status.problems_of(packed_store, version.domain)
    output.show(version._as(Judged, verdict, problems), as_json)


@commands.command()
def promote(
    reference: options.Reference,
    alias: Alias = "production",
    breaking: Annotated[bool, flag("--breaking", "Move production although old ids change.")] = False,
    reason: options.Reason = "",
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Point production, or another alias, at a version."""
    output.show(tokenloom.Registry(store).promote(reference, alias=alias, breaking=breaking, reason=reason), as_json)


@commands.command()
def rollback(
    domain: options.DomainName,
    alias: Alias = "production",
    reason: options.Reason = "",
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Undo the last move of production."""
    output.show(tokenloom.Registry(store).rollback(domain, alias=alias, reason=reason), as_json)


@commands.command()
def withdraw(
    reference: options.Reference,
    reason: Annotated[str, option("--reason", "TEXT", "Why. Whoever tries to load the version reads it.")],
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Stop a version from being loaded, for good."""
    output.show(tokenloom.Registry(store).withdraw(reference, reason=reason), as_json)
