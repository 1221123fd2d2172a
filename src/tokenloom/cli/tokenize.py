"""The command tokenize, which turns a corpus into ids."""

from typing import Annotated, Literal

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
def tokenize(
    reference: o.Reference,
    out: Annotated[str, argument("OUT", "The folder or fsspec URL to write to.")],
    on: Annotated[list[str] | None, option("--on", "SOURCE...", "Encode these, and not the version's corpus.")] = None,
    output_format: Annotated[
        Literal["parquet", "megatron", "bin"], option("--output-format", "parquet|megatron|bin", "Default: parquet.")
    ] = "parquet",
    no_eos: Annotated[bool, flag("--no-eos", "Do not end each document with EOS.")] = False,
    text: o.Text = None,
    split: o.Split = None,
    encoding: o.Encoding = None,
    kind: o.Format = None,
    on_error: o.OnError = None,
    extract: o.Extract = False,
    join: o.Join = None,
    dask: o.Dask = None,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Write a version's corpus, or other text, as token ids."""
    with output.progress_bar(shown=not verbose):
        result = tokenloom.tokenize(
            reference,
            out,
            on=on,
            output_format=output_format,
            eos=not no_eos,
            text=text or (),
            split=split,
            encoding=encoding,
            format=kind,
            on_error=on_error,
            extract=extract,
            join=join,
            dask=dask,
            store=store,
            direct=direct,
            verbose=verbose,
        )
    output.show(result, as_json)
