"""The commands pull, export and push, which hand a version on."""

from typing import Annotated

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
    from tokenloom.reporting.exports import Pulled

    found = find_tokenizer(reference, o.open_store(store))
    files = tuple(found.bundle.save(folder))
    output.show(Pulled(ref=found.name, digest=found.bundle.digest, path=folder, files=files), as_json)


@commands.command()
def export(
    reference: o.Reference,
    folder: o.Folder,
    kind: Annotated[str, option("--format", "F", "sentencepiece, tiktoken, gguf or vocab.")],
    model: Annotated[str | None, option("--model", "FOLDER", "With gguf: write this model's weights too.")] = None,
    converter: Annotated[str | None, option("--converter", "PATH", "llama.cpp's convert_hf_to_gguf.py.")] = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a version for SentencePiece, tiktoken or llama.cpp, or as vocabulary files."""
    with output.progress_in_terminal_or_log():
        result = tokenloom.export(reference, folder, format=kind, model=model, converter=converter, store=store)
    output.show(result, as_json)


@commands.command()
def push(
    reference: o.Reference,
    repository: Annotated[str, argument("HUB_REPO", "Such as org/name. It is made if it does not exist.")],
    public: Annotated[bool, flag("--public", "Make a new repository public, or push to one that is.")] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Upload a version to the Hugging Face Hub, privately."""
    from tokenloom.exports import hub
    from tokenloom.registry.find import find_tokenizer

    found = find_tokenizer(reference, o.open_store(store))
    output.show(hub.push(found, repository, public=public), as_json)
