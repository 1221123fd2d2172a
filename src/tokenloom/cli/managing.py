"""Commands that move aliases, hand a version on, or look after the store."""

import os
from contextlib import suppress
from typing import Annotated, Any, Literal

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()
Alias = Annotated[str, option("--alias", "A", "Default: production.")]


def _moved(event: str, move: Any, as_json: bool) -> None:
    domain = move.ref.partition("@")[0]
    if os.environ.get("PREFECT_API_URL") and move.alias == "production" and move.previous != move.version:
        from tokenloom.tasks.server import quieten

        quieten(verbose=False)
        from tokenloom.tasks.events import announce

        with suppress(Exception):  # the move stands, whether or not Prefect hears of it
            announce(event, domain, move.version, compatibility=move.compatibility)
    if as_json:
        return output.emit(move)
    was = f", was v{move.previous}" if move.previous not in (None, move.version) else ""
    state = "is already" if move.previous == move.version else "is now"
    return output.facts(f"{domain}@{move.alias} {state} v{move.version}{was}", [("Note", note) for note in move.notes])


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
    from tokenloom.registry import promotion

    _moved(
        "promoted", promotion.promote(o.open_store(store), reference, alias, breaking=breaking, reason=reason), as_json
    )


@commands.command()
def rollback(
    domain: o.DomainName,
    alias: Alias = "production",
    reason: o.Reason = "",
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Undo the last move of production."""
    from tokenloom.registry import promotion

    _moved("rolled-back", promotion.rollback(o.open_store(store), domain, alias, reason=reason), as_json)


def _wrote(name: str, folder: str, files: list[str], as_json: bool, **more: str) -> None:
    if as_json:
        return output.emit({"ref": name, **more, "path": folder, "files": files})
    return output.say(f"Wrote {name} to {folder}: {', '.join(files)}")


@commands.command()
def pull(reference: o.Reference, folder: o.Folder, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Write a version's folder, for AutoTokenizer."""
    from tokenloom.registry.names import find_tokenizer

    found = find_tokenizer(reference, o.open_store(store))
    _wrote(found.name, folder, found.bundle.save(folder), as_json, digest=found.bundle.digest)


@commands.command()
def export(
    reference: o.Reference,
    folder: o.Folder,
    kind: Annotated[Literal["tiktoken", "vocab"], option("--format", "tiktoken|vocab", "The format to write.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a version for tiktoken, or as vocabulary files."""
    from tokenloom.delivery import push as delivery
    from tokenloom.registry.names import find_tokenizer

    found = find_tokenizer(reference, place := o.open_store(store))
    _wrote(found.name, folder, delivery.export(place, found, folder, kind), as_json)


@commands.command()
def push(
    reference: o.Reference,
    repository: Annotated[str, argument("HUB_REPO", "Such as org/name. It is made if it does not exist.")],
    public: Annotated[bool, flag("--public", "Let everyone read it.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Upload a version to the Hugging Face Hub, privately."""
    from tokenloom.delivery import push as delivery
    from tokenloom.registry.names import find_tokenizer

    found = find_tokenizer(reference, o.open_store(store))
    url = delivery.push(found, repository, public=public)
    output.emit({"ref": found.name, "url": url}) if as_json else output.say(f"Pushed {found.name}: {url}")


@commands.command()
def adapt_model(
    reference: o.Reference,
    model: Annotated[str, argument("MODEL", "A Hub id or a folder, with the tokenizer that it has now.")],
    folder: o.Folder,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Resize a model's embeddings for a version. Saves the two together."""
    from tokenloom.delivery.adapting import adapt
    from tokenloom.registry.names import find_tokenizer

    found = find_tokenizer(reference, o.open_store(store))
    result = adapt(found.bundle.with_pad(), model, folder)
    if as_json:
        return output.emit(result)
    rows = f"{result.rows_kept:,} kept; {result.rows_new:,} start at the mean of their old pieces, and need training"
    lines = [("Rows", rows), *(("Warning", warning) for warning in result.warnings)]
    return output.facts(f"Saved {model} with {found.name} to {folder}", lines)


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
