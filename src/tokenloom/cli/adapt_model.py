"""The command adapt-model, which carries a version into a model."""

from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
@o.reading_options
def adapt_model(
    reference: o.Reference,
    model: Annotated[str, argument("MODEL", "A Hub id or a folder, with the tokenizer that it has now.")],
    folder: o.Folder,
    tune: Annotated[
        int | None,
        option("--tune", "TOKENS", "Fit the new embeddings on this much of the corpus; 300 for each is good."),
    ] = None,
    untie: Annotated[
        bool, flag("--untie", "Let input and output embeddings differ. The model grows by one matrix.")
    ] = False,
    device: Annotated[
        str | None, option("--device", "D", "Such as cpu or cuda:1. Default: a GPU that has room for the model.")
    ] = None,
    on: Annotated[
        list[str] | None, option("--on", "SOURCE...", "Measure on this text too, such as your queries.")
    ] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    **reading: Any,
) -> None:
    """Give a model the embeddings for a version. Saves the two together, proves them, and measures the loss."""
    with output.progress_in_terminal_or_log():
        result = tokenloom.adapt_model(
            reference, model, folder, tune=tune, untie=untie, device=device, on=on, store=store, **reading
        )
    output.show(result, as_json)
