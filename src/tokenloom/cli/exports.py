"""The commands that put a version to use.

pull, export and push hand it on, adapt-model carries it into a model, and tokenize turns a corpus into its ids.
"""

from typing import Annotated, Any, Literal

import typer

import tokenloom
from tokenloom.cli import options, output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
def pull(
    reference: options.Reference,
    folder: options.Folder,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a version's folder, for AutoTokenizer."""
    from tokenloom.registry.find import find_tokenizer
    from tokenloom.reporting.exports import Pulled

    tokenizer = find_tokenizer(reference, options.open_store(store))
    files = tuple(tokenizer.bundle.save(folder))
    output.show(Pulled(ref=tokenizer.name, digest=tokenizer.bundle.digest, path=folder, files=files), as_json)


@commands.command()
def export(
    reference: options.Reference,
    folder: options.Folder,
    kind: Annotated[str, option("--format", "F", "sentencepiece, tiktoken, gguf or vocab.")],
    model: Annotated[str | None, option("--model", "FOLDER", "With gguf: write this model's weights too.")] = None,
    converter: Annotated[str | None, option("--converter", "PATH", "llama.cpp's convert_hf_to_gguf.py.")] = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a version for SentencePiece, tiktoken or llama.cpp, or as vocabulary files."""
    with output.progress_in_terminal_or_log():
        result = tokenloom.export(reference, folder, format=kind, model=model, converter=converter, store=store)
    output.show(result, as_json)


@commands.command()
def push(
    reference: options.Reference,
    repository: Annotated[str, argument("HUB_REPO", "Such as org/name. It is made if it does not exist.")],
    public: Annotated[bool, flag("--public", "Make a new repository public, or push to one that is.")] = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Upload a version to the Hugging Face Hub, privately."""
    from tokenloom.exports import hub
    from tokenloom.registry.find import find_tokenizer

    tokenizer = find_tokenizer(reference, options.open_store(store))
    output.show(hub.push(tokenizer, repository, public=public), as_json)


@commands.command()
@options.reading_options
def adapt_model(
    reference: options.Reference,
    model: Annotated[str, argument("MODEL", "A Hub id or a folder, with the tokenizer that it has now.")],
    folder: options.Folder,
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
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Give a model the embeddings for a version. Saves the two together, proves them, and measures the loss."""
    with output.progress_in_terminal_or_log():
        result = tokenloom.adapt_model(
            reference, model, folder, tune=tune, untie=untie, device=device, on=on, store=store, **reading
        )
    output.show(result, as_json)


@commands.command()
@options.reading_options
def tokenize(
    reference: options.Reference,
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
    dask: options.Dask = None,
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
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
