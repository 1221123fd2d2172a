"""The commands verify and gc, which look after the store."""

from typing import Annotated

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import flag

commands = typer.Typer()


@commands.command()
def verify(store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Check everything stored against its digest. Exits 3 on damage."""
    from tokenloom.registry import upkeep

    result = upkeep.verify(o.open_store(store))
    if as_json:
        output.emit(result)
    elif result.ok:
        output.say(f"All {result.checked:,} files match their digests.")
    else:
        title = f"Damaged or missing: {len(result.damaged):,} of {result.checked:,} files"
        advice = "Restore them from a backup. `tokenloom run --force` makes the current corpus's files again."
        output.facts(title, [*(("File", name) for name in result.damaged), ("Advice", advice)])
    raise typer.Exit(0 if result.ok else 3)


@commands.command()
def gc(
    delete: Annotated[bool, flag("--delete", "Remove the files; without this, only count them.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Find cached files that no version or latest run needs."""
    from tokenloom.registry import upkeep
    from tokenloom.reporting import wording

    result = upkeep.collect(o.open_store(store), delete=delete)
    if as_json:
        return output.emit(result)
    what = f"{wording.several(len(result.files), 'file')}, {wording.size(result.bytes)}"
    return output.say(f"Removed {what}." if delete else f"Would remove {what}. Pass --delete to do it.")
