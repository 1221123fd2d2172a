"""The commands status, verify, gc and mirror, which look after the store."""

from typing import Annotated

import typer

from tokenloom.cli import options, output
from tokenloom.cli.options import argument, flag, option
from tokenloom.errors import InputError

commands = typer.Typer()


@commands.command()
def status(
    domain: Annotated[str | None, argument("[DOMAIN]", "Look only at this one.")] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what needs attention, and exit 4 if anything does."""
    from tokenloom.maintenance import status

    place = options.open_store(store)
    place.require()
    result = status.status(place, domain)
    output.show(result, as_json)
    output.exit_if(not result.ok)


@commands.command()
def verify(store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """Check everything stored against its digest. Exits 3 on damage."""
    from tokenloom.maintenance import verify

    result = verify.verify(options.open_store(store))
    if as_json:
        output.emit(result)
    elif result.ok:
        output.say(f"All {result.checked:,} files match their digests.")
    else:
        title = f"Damaged or missing: {len(result.damaged):,} of {result.checked:,} files"
        advice = "A run makes its corpus's files again. Restore the others from a backup."
        files = [("File", name) for name in result.damaged]
        output.facts(title, [*files, ("Advice", advice)])
    raise typer.Exit(0 if result.ok else 3)


@commands.command()
def gc(
    delete: Annotated[bool, flag("--delete", "Remove the files; without this, only count them.")] = False,
    keep_text: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Erase the text of all but each domain's newest N versions.")
    ] = None,
    domain: Annotated[str | None, option("--domain", "DOMAIN", "Apply --keep-text to this domain alone.")] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Find files that no version or latest run needs, and text that is past its retention."""
    from tokenloom.maintenance import gc

    result = gc.collect(options.open_store(store), delete=delete, keep_text=keep_text, domain=domain)
    output.show(result, as_json)


@commands.command()
def mirror(
    references: Annotated[list[str], argument("REF...", "The versions to copy.")],
    to: Annotated[str, option("--to", "STORE", "The folder or fsspec URL of the other store.")],
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Copy versions to another store, with no text and no source paths."""
    from tokenloom.maintenance import mirror

    if not to:
        raise InputError("--to is empty. Name the other store.")
    result = mirror.mirror(options.open_store(store), references, options.open_store(to))
    output.show(result, as_json)
