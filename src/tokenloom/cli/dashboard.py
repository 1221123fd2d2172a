"""The commands dashboard and report."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tokenloom.cli import options, output
from tokenloom.cli.options import argument
from tokenloom.errors import RefusedError

commands = typer.Typer()


@commands.command()
def dashboard(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="P", help="The port to listen on.")] = 8787,
    host: Annotated[
        str, typer.Option(metavar="H", help="Any but loopback needs TOKENLOOM_DASHBOARD_TOKEN.")
    ] = "127.0.0.1",
    store: options.StoreUrl = None,
) -> None:
    """Serve a read-only view of the store, and its JSON API."""
    from tokenloom.dashboard.app import serve

    serve(options.open_store(store), host, port, os.environ.get("TOKENLOOM_DASHBOARD_TOKEN") or None)


def _may_replace(path: Path) -> bool:
    """Whether a file may be overwritten, since it is empty or an earlier report."""
    with path.open("rb") as file:
        start = file.read(1000)
    if not start:
        return True
    return start.startswith(b"<!doctype html>") and " · Tokenloom</title>".encode() in start


@commands.command()
def report(
    reference: options.Reference,
    file: Annotated[str, argument("FILE.html", "The file to write.")],
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a version's page as one self-contained HTML file."""
    from tokenloom.dashboard.pages import Pages
    from tokenloom.tokenizer.bundle import write_files

    path = Path(file)
    if path.is_file() and not _may_replace(path):
        raise RefusedError(f"{file} exists, and is no report of Tokenloom's. Choose another name.")
    page = Pages(options.open_store(store)).report(reference)
    write_files(path.parent, {path.name: page.encode()})
    if as_json:
        output.emit({"path": file})
    else:
        output.say(f"Wrote {file}")
