"""The commands pull, export, push and adapt-model, which hand a version on."""

from typing import Annotated, Literal

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
def pull(reference: o.Reference, folder: o.Folder, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Write a version's folder, for AutoTokenizer."""
    from tokenloom.registry.find import find_tokenizer
    from tokenloom.reporting.deliveries import Pulled

    found = find_tokenizer(reference, o.open_store(store))
    files = tuple(found.bundle.save(folder))
    output.show(Pulled(ref=found.name, digest=found.bundle.digest, path=folder, files=files), as_json)


@commands.command()
def export(
    reference: o.Reference,
    folder: o.Folder,
    kind: Annotated[
        Literal["tiktoken", "gguf", "vocab"], option("--format", "tiktoken|gguf|vocab", "The format to write.")
    ],
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a version for tiktoken or llama.cpp, or as vocabulary files."""
    output.show(tokenloom.export(reference, folder, format=kind, store=store), as_json)


@commands.command()
def push(
    reference: o.Reference,
    repository: Annotated[str, argument("HUB_REPO", "Such as org/name. It is made if it does not exist.")],
    public: Annotated[bool, flag("--public", "Make a new repository public, or push to one that is.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Upload a version to the Hugging Face Hub, privately."""
    from tokenloom.exports import hub as delivery
    from tokenloom.registry.find import find_tokenizer

    found = find_tokenizer(reference, o.open_store(store))
    output.show(delivery.push(found, repository, public=public), as_json)


@commands.command()
def adapt_model(
    reference: o.Reference,
    model: Annotated[str, argument("MODEL", "A Hub id or a folder, with the tokenizer that it has now.")],
    folder: o.Folder,
    tune: Annotated[
        int | None, option("--tune", "TOKENS", "Fit the new rows on this much of the corpus; 200 for each is good.")
    ] = None,
    untie: Annotated[bool, flag("--untie", "Let input and output rows differ. The model grows by one table.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Give a model the rows for a version. Saves the two together, proves them, and shows the price."""
    with output.progress_bar():
        result = tokenloom.adapt_model(reference, model, folder, tune=tune, untie=untie, store=store)
    output.show(result, as_json)
