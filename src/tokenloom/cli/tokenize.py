"""The command tokenize, which turns a corpus into ids."""

from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
@o.reading_options
def tokenize(
    reference: o.Reference,
    out: Annotated[str, argument("OUT", "The folder or fsspec URL to write to.")],
    on: Annotated[list[str] | None, option("--on", "SOURCE...", "Encode these, and not the version's corpus.")] = None,
    output_format: Annotated[
        Literal["parquet", "megatron", "bin"], option("--output-format", "parquet|megatron|bin", "Default: parquet.")
    ] = "parquet",
    bos: Annotated[
        bool | None, flag("--bos/--no-bos", "Start each document with BOS, or not. Default: as the template does.")
    ] = None,
    parse_special: Annotated[
        bool, flag("--parse-special", "Read special tokens in the text as tokens, as rendered chats need.")
    ] = False,
    no_eos: Annotated[bool, flag("--no-eos", "Do not end each document with EOS.")] = False,
    dask: o.Dask = None,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
    **reading: Any,
) -> None:
    """Write a version's corpus, or other text, as token ids."""
    with output.following_a_run(in_prefects_log=verbose and not direct):
        result = tokenloom.tokenize(
            reference,
            out,
            on=on,
            output_format=output_format,
            bos=bos,
            eos=not no_eos,
            parse_special=parse_special,
            dask=dask,
            store=store,
            direct=direct,
            verbose=verbose,
            **reading,
        )
    output.show(result, as_json)
