"""The commands demo, train, run and sweep, which start a flow."""

import os
from typing import Annotated, Any

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option
from tokenloom.errors import InputError

commands = typer.Typer()
Sources = Annotated[list[str] | None, argument("SOURCE...", "Files, folders or globs, here or at any fsspec URL.")]


def _run(domain: str | dict[str, Any], as_json: bool, *, verbose: bool, **options: Any) -> None:
    with output.progress_bar(shown=not verbose):
        result = tokenloom.run(domain, verbose=verbose, **options)
    output.show(result, as_json)


@commands.command()
def demo(
    direct: o.Direct = False, store: o.StoreUrl = None, as_json: o.AsJson = False, verbose: o.Verbose = False
) -> None:
    """Train on Python's standard library. The domain is `python`, and the baseline GPT-2."""
    # Not its tests: many systems leave them out, and some are broken on purpose.
    left_out = ["site-packages", "dist-packages", "test", "tests"]
    source = {"path": "${PYTHON_STDLIB}/**/*.py", "name": "stdlib", "exclude": left_out, "on_error": "skip"}
    recipe = {"vocab_size": 16_000, "pre_tokenizer": "cl100k", "min_documents": 3}
    settings = {"tokenizer": recipe, "evaluate": {"baselines": ["openai-community/gpt2"]}}
    _run({"domain": "python", "sources": [source], **settings}, as_json, verbose=verbose, store=store, direct=direct)


@commands.command()
@o.reading_options
def train(
    domain: o.DomainName,
    sources: Sources = None,
    algorithm: Annotated[
        str | None, option("--algorithm", "A", "bpe (default), superword, wordpiece, unigram or char.")
    ] = None,
    vocab_size: Annotated[str | None, option("--vocab-size", "N|auto", "Tokens in all. Default: auto.")] = None,
    min_frequency: Annotated[int | None, option("--min-frequency", "N", "How often a token must occur.")] = None,
    min_documents: Annotated[
        int | None, option("--min-documents", "K", "Learn only from words in K documents or more.")
    ] = None,
    pre_tokenizer: Annotated[
        str | None,
        option(
            "--pre-tokenizer",
            "P",
            "cl100k (recommended), o200k (for scripts with vowel marks), qwen2, gpt2, default or whitespace.",
        ),
    ] = None,
    add_prefix_space: Annotated[bool, flag("--add-prefix-space", "Spell a text's first word like the others.")] = False,
    chat_template: Annotated[
        str | None, option("--chat-template", "FILE", "A Jinja template for conversations.")
    ] = None,
    multiple: Annotated[int | None, option("--pad-to-multiple-of", "N", "Fill up with reserved tokens.")] = None,
    lowercase: Annotated[bool, flag("--lowercase", "Lowercase all text.")] = False,
    special_tokens: Annotated[list[str] | None, option("--special-token", "T", "A control token.")] = None,
    add_tokens: Annotated[list[str] | None, option("--add-token", "T", "A term or marker that never splits.")] = None,
    add_tokens_file: Annotated[str | None, option("--add-tokens-file", "FILE", "Such terms, one a line.")] = None,
    base: Annotated[
        str | None, option("--base", "TOKENIZER", "Start from this one: a Hub id, a folder or a file.")
    ] = None,
    mode: Annotated[
        str | None, option("--mode", "M", "extend the base, prune it to --vocab-size, or retrain its pipeline.")
    ] = None,
    new_tokens: Annotated[int | None, option("--new-tokens", "N", "Tokens to append. Default: 2000.")] = None,
    keep_scripts: Annotated[
        list[str] | None, option("--keep-script", "SCRIPT", "When pruning, keep all its tokens, such as Cyrillic's.")
    ] = None,
    balance: Annotated[
        str | None, option("--balance", "X", "Weigh groups by their size to this power, such as 0.3; or as hi=4,km=2.")
    ] = None,
    parity: Annotated[
        str | None,
        option("--parity", "PARALLEL", "Give later merges to the language that this text shows to pay most."),
    ] = None,
    max_distinct_mb: Annotated[
        float | None, option("--max-distinct-mb", "N", "Bound memory: learn from at most N MB of distinct words.")
    ] = None,
    parallel: o.Parallel = None,
    reference: o.Language = None,
    baselines: Annotated[list[str] | None, option("--baseline", "TOKENIZER", "One to compare with.")] = None,
    terms: o.Terms = None,
    holdout: Annotated[float | None, option("--holdout", "F", "The share kept for evaluation. Default: 0.05.")] = None,
    dask: o.Dask = None,
    force: o.Force = False,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
    **reading: Any,
) -> None:
    """Train a tokenizer on some sources, and register it."""
    recipe = {
        **{"algorithm": algorithm, "vocab_size": vocab_size, "min_frequency": min_frequency},
        **{"min_documents": min_documents, "pre_tokenizer": pre_tokenizer, "lowercase": lowercase},
        **{"special_tokens": special_tokens, "add_tokens": add_tokens, "add_tokens_file": add_tokens_file},
        **{"add_prefix_space": add_prefix_space, "chat_template": chat_template, "pad_to_multiple_of": multiple},
        **{"base": base, "mode": mode, "new_tokens": new_tokens, "keep_scripts": keep_scripts},
        **{"balance": balance, "parity": parity, "max_distinct_mb": max_distinct_mb},
    }
    given = {
        "domain": domain,
        "sources": o.sources_from(sources, reading),
        "tokenizer": recipe,
        "evaluate": dict(baselines=baselines, terms=terms, holdout=holdout, parallel=parallel, reference=reference),
        "execution": {"dask": dask},
    }
    _run(given, as_json, verbose=verbose, store=store, force=force, direct=direct)


@commands.command()
def run(
    file: o.DomainFile,
    dask: o.Dask = None,
    force: o.Force = False,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Train and register a tokenizer as a domain file says."""
    _run(file, as_json, verbose=verbose, store=store, force=force, direct=direct, dask=dask)


@commands.command()
def sweep(
    file: o.DomainFile,
    sizes: Annotated[str, option("--sizes", "N,N,...", "The vocabulary sizes to try.")] = "4000,8000,16000,32000,64000",
    parallel: o.Parallel = None,
    reference: o.Language = None,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Compare vocabulary sizes, and recommend one. Counts once, and registers nothing."""
    from tokenloom.config import domain_file
    from tokenloom.config.recipe import Recipe
    from tokenloom.flows.launch import Launcher
    from tokenloom.storage.store import anchored

    parsed = {Recipe.parse({"vocab_size": size}, "--sizes").vocab_size for size in sizes.split(",")}
    domain = domain_file.read(file).overridden(parallel=parallel and anchored(parallel), reference=reference)
    if "auto" in parsed or len(parsed) > 50 or not domain.tokenizer.needs_corpus:
        raise InputError("A sweep takes up to 50 numbers as --sizes, and a recipe that learns from a corpus.")
    with output.progress_bar(shown=not verbose):
        launcher = Launcher(o.open_store(store), direct, verbose)
        result = launcher.sweep(domain, os.path.dirname(file), sorted(map(int, parsed)))
    output.show(result, as_json)
