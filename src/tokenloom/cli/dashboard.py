"""The commands dashboard and report."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument
from tokenloom.errors import RefusedError

commands = typer.Typer()


@commands.command()
def dashboard(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="P", help="The port to listen on.")] = 8787,
    host: Annotated[
        str, typer.Option(metavar="H", help="Any but loopback needs TOKENLOOM_DASHBOARD_TOKEN.")
    ] = "127.0.0.1",
    store: o.StoreUrl = None,
) -> None:
    """Serve a read-only view of the store, and its JSON API."""
    from tokenloom.dashboard.app import serve

    serve(o.open_store(store), host, port, os.environ.get("TOKENLOOM_DASHBOARD_TOKEN") or None)


def _may_replace(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(1000)
    return not start or (start.startswith(b"<!doctype html>") and " · Tokenloom</title>".encode() in start)


@commands.command()
def report(
    reference: o.Reference,
    file: Annotated[str, argument("FILE.html", "The file to write.")],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a version's page as one self-contained HTML file."""
    from tokenloom.dashboard.pages import Pages
    from tokenloom.tokenizer.bundle import write_files

    if Path(file).is_file() and not _may_replace(Path(file)):
        raise RefusedError(f"{file} exists, and is no report of Tokenloom's. Choose another name.")
    write_files(Path(file).parent, {Path(file).name: Pages(o.open_store(store)).report(reference).encode()})
    output.emit({"path": file}) if as_json else output.say(f"Wrote {file}")
