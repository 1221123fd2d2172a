"""The commands that read the registry (list, runs, history, show) and that change it (promote, rollback, withdraw)."""

from typing import Annotated

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

# The commands list, runs, history and show, which read the registry.


commands = typer.Typer()


@commands.command("list")
def list_versions(
    domain: Annotated[str | None, argument("[DOMAIN]", "List this domain's versions.")] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """List the domains, or one domain's versions."""
    from tokenloom.registry.lookup import Catalog
    from tokenloom.reporting.view import Table, View

    catalog = Catalog(o.open_store(store))
    if domain is not None:
        catalog.require(domain)
        return output.show(tokenloom.Registry(store).versions(domain), as_json)
    domains = catalog.overview()
    if as_json:
        return output.emit(domains)
    if not domains:
        return output.say(f"The store {catalog.store.url} has no domain yet. Try `tokenloom demo`.")
    rows = [
        (it["name"], str(it["versions"]), ", ".join(f"{alias} v{number}" for alias, number in it["aliases"].items()))
        for it in domains
    ]
    return output.draw(View(parts=[Table(["Domain", "Versions", "Aliases"], rows, left=[0, 2])]))


@commands.command()
def runs(
    domain: o.DomainName,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Default: 20; all with --json.")] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """List a domain's runs, the newest first."""
    output.show(tokenloom.Registry(store).runs(domain, limit=limit or (None if as_json else 20)), as_json)


@commands.command()
def history(domain: o.DomainName, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """List who moved a domain's aliases, when and why."""
    output.show(tokenloom.Registry(store).history(domain), as_json)


@commands.command()
def show(
    reference: Annotated[str, argument("REF", "A version, or ./FOLDER for the version that a model has.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a version: how it stands against production now, and its corpus, measurements and gates."""
    from tokenloom.maintenance import status
    from tokenloom.registry import pack
    from tokenloom.registry.verdict import judge
    from tokenloom.reporting.verdicts import Judged

    version = tokenloom.Registry(store).resolve(reference)
    look = pack.opened(o.open_store(store), version.domain)
    output.show(version._as(Judged, judge(look, version), status.problems_of(look, version.domain)), as_json)


# The commands promote, rollback and withdraw, which decide what gets loaded.


Alias = Annotated[str, option("--alias", "A", "Default: production.")]


@commands.command()
def promote(
    reference: o.Reference,
    alias: Alias = "production",
    breaking: Annotated[bool, flag("--breaking", "Move production although old ids change.")] = False,
    reason: o.Reason = "",
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Point production, or another alias, at a version."""
    output.show(tokenloom.Registry(store).promote(reference, alias=alias, breaking=breaking, reason=reason), as_json)


@commands.command()
def rollback(
    domain: o.DomainName,
    alias: Alias = "production",
    reason: o.Reason = "",
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Undo the last move of production."""
    output.show(tokenloom.Registry(store).rollback(domain, alias=alias, reason=reason), as_json)


@commands.command()
def withdraw(
    reference: o.Reference,
    reason: Annotated[str, option("--reason", "TEXT", "Why. Whoever tries to load the version reads it.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Stop a version from being loaded, for good."""
    output.show(tokenloom.Registry(store).withdraw(reference, reason=reason), as_json)
