"""The commands evaluate, audit, diff and encode, which examine tokenizers."""

from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli import options, output
from tokenloom.cli.options import argument, flag, option

commands = typer.Typer()


@commands.command()
def diff(
    old: Annotated[str, argument("OLD", "What a model uses now: a reference, a ./folder or a Hub id.")],
    new: Annotated[str, argument("NEW", "What it would move to.")],
    strict: Annotated[bool, options.strict("the move is breaking")] = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Say if a move is identical, append-only or breaking."""
    result = tokenloom.diff(old, new, store=store)
    output.show(result, as_json)
    output.exit_if(strict and result.compatibility == "breaking")


@commands.command()
def encode(
    tokenizer: options.AnyTokenizer,
    text: Annotated[str, argument("TEXT", "The text to encode.")],
    special: Annotated[bool, flag("--add-special-tokens", "Apply the template, as a model's input would.")] = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a text's tokens and ids."""
    from tokenloom.registry.find import find_tokenizer
    from tokenloom.reporting import wording

    bundle = find_tokenizer(tokenizer, options.open_store(store), whole=False).bundle
    encoding = bundle.encode(text, add_special_tokens=special)
    if as_json:
        return output.emit({"ids": encoding.ids, "tokens": encoding.tokens})
    tokens = "│".join(bundle.pieces(encoding.ids))
    ids = " ".join(map(str, encoding.ids))
    return output.facts(wording.several(len(encoding.ids), "token"), [("Tokens", tokens), ("Ids", ids)])


@commands.command()
@options.reading_options
def evaluate(
    tokenizers: Annotated[list[str], argument("TOKENIZER...", "References, ./folders or Hub ids.")],
    on: Annotated[list[str] | None, option("--on", "SOURCE...", "The text to measure on.")] = None,
    parallel: options.Parallel = None,
    reference: options.Language = None,
    terms: options.Terms = None,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Measure tokenizers on the same text."""
    with output.progress_bar():
        result = tokenloom.evaluate(
            tokenizers, on=on, terms=terms, parallel=parallel, reference=reference, store=store, **reading
        )
    output.show(result, as_json)


@commands.command()
def audit(
    reference: options.Reference,
    strict: Annotated[bool, options.strict("a token looks sensitive")] = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
) -> None:
    """List tokens that are unused or rare, or may give the corpus away."""
    with output.progress_bar():
        result = tokenloom.audit(reference, store=store)
    output.show(result, as_json)
    output.exit_if(strict and bool(result.sensitive))
