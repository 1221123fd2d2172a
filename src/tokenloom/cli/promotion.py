"""The commands promote, rollback and withdraw, which decide what gets loaded."""

from typing import Annotated

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import flag, option

commands = typer.Typer()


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
