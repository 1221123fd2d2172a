"""Commands that read a corpus: demo, train, run, init, inspect, sweep."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag, option
from tokenloom.errors import InputError, RefusedError

commands = typer.Typer()
Sources = Annotated[list[str] | None, argument("SOURCE...", "Files, folders or globs, here or at any fsspec URL.")]


def _retrain(domain: Any, start: Any, store: str | None, as_json: bool, verbose: bool, force: bool) -> None:
    from tokenloom.cli.launch import launch
    from tokenloom.config import domain_file

    place = o.open_store(store)
    result = launch("retrain", place, *domain_file.resolve(domain, start), verbose=verbose, force=force)
    output.emit(result) if as_json else output.report(result, place.url)


@commands.command()
def demo(store: o.StoreUrl = None, as_json: o.AsJson = False, verbose: o.Verbose = False) -> None:
    """Train on Python's standard library. The domain is `python`, and the baseline GPT-2."""
    from tokenloom.config.spec import Domain

    # Not its tests: many systems leave them out, and some are broken on purpose.
    left_out = ["site-packages", "dist-packages", "test", "tests"]
    source = {"path": "${PYTHON_STDLIB}/**/*.py", "name": "stdlib", "exclude": left_out, "on_error": "skip"}
    settings = {"tokenizer": {"vocab_size": 16_000}, "evaluate": {"baselines": ["openai-community/gpt2"]}}
    domain = Domain.parse({"domain": "python", "sources": [source], **settings})
    _retrain(domain, ".", store, as_json, verbose, force=False)


@commands.command()
def train(
    domain: o.DomainName,
    sources: Sources = None,
    text: o.Text = None,
    split: o.Split = None,
    encoding: o.Encoding = None,
    kind: o.Format = None,
    exclude: o.Exclude = None,
    group_by: o.GroupBy = None,
    on_error: o.OnError = None,
    algorithm: Annotated[
        str | None, option("--algorithm", "A", "bpe (default), superword, wordpiece, unigram or char.")
    ] = None,
    vocab_size: Annotated[str | None, option("--vocab-size", "N|auto", "Tokens in all. Default: auto.")] = None,
    min_frequency: Annotated[int | None, option("--min-frequency", "N", "How often a token must occur.")] = None,
    pre_tokenizer: Annotated[str | None, option("--pre-tokenizer", "P", "default, gpt2 or whitespace.")] = None,
    lowercase: Annotated[bool, flag("--lowercase", "Lowercase all text.")] = False,
    special_tokens: Annotated[list[str] | None, option("--special-token", "T", "A control token.")] = None,
    add_tokens: Annotated[list[str] | None, option("--add-token", "T", "A term or marker that never splits.")] = None,
    base: Annotated[str | None, option("--base", "TOKENIZER", "Start from this tokenizer.")] = None,
    mode: Annotated[str | None, option("--mode", "retrain|extend", "Keep the base's pipeline, or its ids too.")] = None,
    new_tokens: Annotated[int | None, option("--new-tokens", "N", "Tokens to append. Default: 2000.")] = None,
    baselines: Annotated[list[str] | None, option("--baseline", "TOKENIZER", "One to compare with.")] = None,
    terms: o.Terms = None,
    holdout: Annotated[float | None, option("--holdout", "F", "The share kept for evaluation. Default: 0.05.")] = None,
    dask: o.Dask = None,
    force: o.Force = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Train a tokenizer on some sources, and register it."""
    from tokenloom.config.spec import Domain

    reading = {"text": text, "split": split, "encoding": encoding, "format": kind, "group_by": group_by}
    recipe = {
        **{"algorithm": algorithm, "vocab_size": vocab_size, "min_frequency": min_frequency},
        **{"pre_tokenizer": pre_tokenizer, "lowercase": lowercase},
        **{"special_tokens": special_tokens, "add_tokens": add_tokens},
        **{"base": base, "mode": mode, "new_tokens": new_tokens},
    }
    given = {
        "domain": domain,
        "sources": o.sources_from(sources, exclude=exclude, on_error=on_error, **reading),
        "tokenizer": recipe,
        "evaluate": {"baselines": baselines, "terms": terms, "holdout": holdout},
        "execution": {"dask": dask},
    }
    _retrain(Domain.parse(given), ".", store, as_json, verbose, force)


@commands.command()
def run(
    file: o.DomainFile,
    dask: o.Dask = None,
    force: o.Force = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """The same, from a domain file."""
    from tokenloom.config import domain_file

    _retrain(domain_file.read(file).overridden(dask=dask), Path(file).parent, store, as_json, verbose, force)


@commands.command()
def init(domain: o.DomainName, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
    """Write a commented domain file, DOMAIN.yaml."""
    from tokenloom.storage.records import check_name

    path = Path(f"{check_name(domain)}.yaml")
    template = Path(__file__).with_name("domain.yaml").read_text(encoding="utf-8")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("DOMAIN", domain))
    except FileExistsError:
        raise RefusedError(f"{path} exists already.") from None
    message = f"Wrote {path}. Point its source at your text, then: tokenloom run {path}"
    output.emit({"path": str(path)}) if as_json else output.say(message)


@commands.command()
def inspect(
    sources: Annotated[list[str], argument("SOURCE...", "Files, folders or globs; or one domain file.")],
    dump: Annotated[bool, flag("--dump", 'Print each kept document as a line of {"text": ...}.')] = False,
    text: o.Text = None,
    split: o.Split = None,
    encoding: o.Encoding = None,
    kind: o.Format = None,
    exclude: o.Exclude = None,
    on_error: o.OnError = None,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
) -> None:
    """Show what a run would keep and drop. Stores nothing."""
    from tokenloom.config import domain_file
    from tokenloom.config.spec import Domain
    from tokenloom.corpus.preview import Preview
    from tokenloom.reporting import wording

    if dump and as_json:
        raise InputError("--dump prints a JSON value a line, and --json one in all. Choose one.")
    reading = {"text": text, "split": split, "encoding": encoding, "format": kind, "exclude": exclude}
    given = o.sources_from(sources, on_error=on_error, **reading)
    if len(sources) == 1 and sources[0].lower().endswith((".yaml", ".yml")) and not kind:
        if on_error or any(reading.values()):
            raise InputError(
                "A domain file has its own settings for reading, such as `on_error: skip`. Set them there."
            )
        resolved, secrets = domain_file.resolve_file(sources[0])
    else:
        resolved, secrets = domain_file.resolve(Domain.parse({"domain": "inspect", "sources": given}))
    os.environ.update(secrets)
    preview, first = Preview(resolved.spec.sources, resolved.spec.clean), list[str]()
    with output.progress_bar(shown=not dump):
        for document in preview:
            if dump:
                print(json.dumps({"text": document.text}))
            elif len(first) < 3:
                first.append(document.text[:100] + "…" * (len(document.text) > 100))
    if as_json:
        output.emit(preview.funnel)
    elif not dump:
        bad = [("Bad record", f"{it.file}, line {it.line}: {it.problem}") for it in preview.rejects[:5]]
        output.facts(None, [*wording.funnel(preview.funnel), *bad, *(("Example", example) for example in first)])


@commands.command()
def sweep(
    file: o.DomainFile,
    sizes: Annotated[str, option("--sizes", "N,N,...", "The vocabulary sizes to try.")] = "4000,8000,16000,32000,64000",
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Compare vocabulary sizes, and recommend one. Counts once, and registers nothing."""
    from tokenloom.cli.launch import launch
    from tokenloom.config import domain_file
    from tokenloom.config.spec import Recipe
    from tokenloom.reporting import wording

    parsed = {Recipe.parse({"vocab_size": size}, "--sizes").vocab_size for size in sizes.split(",")}
    resolved, secrets = domain_file.resolve_file(file)
    if "auto" in parsed or len(parsed) > 50 or not resolved.spec.tokenizer.needs_corpus:
        raise InputError("A sweep takes up to 50 numbers as --sizes, and a recipe that learns from a corpus.")
    result = launch("sweep", o.open_store(store), resolved, secrets, verbose=verbose, sizes=sorted(parsed))
    if as_json:
        return output.emit(result)
    most = max(point["tokens"] for point in result["sizes"])
    rows = [
        (
            f"{point['vocab_size']:,}",
            *(wording.figure(name, point[name]) for name in ("bytes_per_token", "fertility", "term_coverage")),
            f"{point['tokens']:,}",
            "█" * round(30 * point["tokens"] / most) + " ← knee" * (point["vocab_size"] == result["recommended"]),
        )
        for point in result["sizes"]
    ]
    output.table(["Size", "Bytes/token", "Tokens/word", "Terms", "Held-out tokens", ""], rows, left=[5])
    if result["recommended"] is None:
        return output.say("Give three sizes or more to get a recommendation.")
    return output.say(f"Recommended: vocab_size {result['recommended']}. Larger sizes save less for each token added.")
