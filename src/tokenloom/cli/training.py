"""The commands demo, train, run, sweep and monitor, which start a flow.

`train` also has options that are keys of a recipe. `config/recipe.py` declares those.
"""

from collections.abc import Iterator
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

import tokenloom
from tokenloom.cli import options, output
from tokenloom.cli.help import Command
from tokenloom.cli.options import argument, option
from tokenloom.errors import InputError

commands = typer.Typer()
Sources = Annotated[list[str] | None, argument("SOURCE...", "Files, folders or globs, here or at any fsspec URL.")]


def _choices(kind: Any) -> list[str]:
    """The literal values that a type allows."""
    forms = [form for form in (kind, *get_args(kind)) if get_origin(form) is Literal]
    return [choice for form in forms for choice in get_args(form)]


def _recipe_parameters() -> Iterator[Parameter]:
    """Yield a parameter for each key of a recipe that is marked as an option.

    Values stay text here. The recipe converts and checks them.
    """
    from tokenloom.config.recipe import Option, Recipe
    from tokenloom.config.schema import descriptions

    described = descriptions(Recipe)
    for key, field in Recipe.model_fields.items():
        marker = next((item for item in field.metadata if isinstance(item, Option)), None)
        if marker is None:
            continue
        is_list = get_origin(field.annotation) is tuple
        name = key.removesuffix("s") if is_list else key  # it is given once for each item
        choices = _choices(field.annotation)
        help_text = described[key].replace("`", "")
        if len(choices) > 1:
            help_text += f" One of: {', '.join(choices)}."
        declaration = typer.Option(
            "--" + name.replace("_", "-"),
            metavar=marker.metavar or None,
            help=help_text,
            rich_help_panel=marker.heading,
            show_default=False,
        )
        kind: Any
        if is_list:
            kind = list[str]
        elif marker.metavar:
            kind = str
        else:
            kind = bool
        yield Parameter(key, Parameter.KEYWORD_ONLY, annotation=Annotated[kind | None, declaration], default=None)


@cache
def _recipe_options() -> list[Any]:
    """The recipe's keys as options. Typer makes options only from a command's signature, hence the empty command."""

    def command() -> None: ...

    vars(command)["__signature__"] = Signature(list(_recipe_parameters()))
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return list(typer.main.get_command(app).params)


class TakingRecipeOptions(Command):
    """A command that also takes a recipe's keys as options.

    It adds them when it is run or explained, since importing the recipe would slow every other command.
    """

    def get_params(self, ctx: Any) -> list[Any]:
        return [*_recipe_options(), *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        """Run the command, which finds the recipe's keys that were given in its context's `obj`."""
        values = {parameter.name: ctx.params.pop(parameter.name) for parameter in _recipe_options()}
        ctx.obj = {key: value for key, value in values.items() if value}
        return super().invoke(ctx)


def _run(domain: str | dict[str, Any], as_json: bool, *, verbose: bool, strict: bool = False, **keywords: Any) -> None:
    """Run a domain's flow, and print its result. `keywords` go to `tokenloom.run`."""
    with output.following_a_run(in_prefects_log=verbose and not keywords["direct"]):
        result = tokenloom.run(domain, verbose=verbose, **keywords)
    output.show(result, as_json)
    output.exit_if(strict and not result.gates.passed)


@commands.command()
def demo(
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Train on Python's standard library. The domain is `python`, and the baseline GPT-2."""
    # Not its tests: many systems leave them out, and some are broken on purpose.
    left_out = ["site-packages", "dist-packages", "test", "tests"]
    source = {"path": "${PYTHON_STDLIB}/**/*.py", "name": "stdlib", "exclude": left_out, "on_error": "skip"}
    domain = {
        "domain": "python",
        "sources": [source],
        "tokenizer": {"vocab_size": 16_000},
        "evaluate": {"baselines": ["openai-community/gpt2"]},
    }
    _run(domain, as_json, verbose=verbose, store=store, direct=direct)


@commands.command(cls=TakingRecipeOptions)
@options.reading_options
def train(
    context: typer.Context,
    domain: options.DomainName,
    sources: Sources = None,
    parallel: options.Parallel = None,
    reference: options.Language = None,
    baselines: Annotated[list[str] | None, option("--baseline", "TOKENIZER", "One to compare with.")] = None,
    terms: options.Terms = None,
    holdout: Annotated[float | None, option("--holdout", "F", "The share kept for evaluation. Default: 0.05.")] = None,
    dask: options.Dask = None,
    force: options.Force = False,
    strict: options.StrictGates = False,
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
    **reading: Any,
) -> None:
    """Train a tokenizer on some sources, and register it."""
    given = {
        "domain": domain,
        "sources": options.sources_from(sources, reading),
        "tokenizer": context.obj,
        "evaluate": dict(baselines=baselines, terms=terms, holdout=holdout, parallel=parallel, reference=reference),
        "execution": {"dask": dask},
    }
    _run(given, as_json, verbose=verbose, strict=strict, store=store, force=force, direct=direct)


@commands.command()
def run(
    file: options.DomainFile,
    dask: options.Dask = None,
    force: options.Force = False,
    strict: options.StrictGates = False,
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Train and register a tokenizer as a domain file says."""
    _run(file, as_json, verbose=verbose, strict=strict, store=store, force=force, direct=direct, dask=dask)


@commands.command()
def sweep(
    file: options.DomainFile,
    sizes: Annotated[str, option("--sizes", "N,N,...", "The vocabulary sizes to try.")] = "4000,8000,16000,32000,64000",
    parallel: options.Parallel = None,
    reference: options.Language = None,
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Compare vocabulary sizes, and recommend one. Counts once, and registers nothing."""
    from tokenloom.config import domain_file
    from tokenloom.config.recipe import Recipe
    from tokenloom.flows.launch import Launcher

    vocab_sizes = {Recipe.parse({"vocab_size": size}, "--sizes").vocab_size for size in sizes.split(",")}
    domain = domain_file.read(file).overridden(parallel=parallel, reference=reference)
    if "auto" in vocab_sizes or len(vocab_sizes) > 50 or not domain.tokenizer.needs_corpus:
        raise InputError("A sweep takes up to 50 numbers as --sizes, and a recipe that learns from a corpus.")
    with output.following_a_run(in_prefects_log=verbose and not direct):
        launcher = Launcher(options.open_store(store), direct, verbose)
        result = launcher.sweep(domain, sorted(map(int, vocab_sizes)))
    output.show(result, as_json)


@commands.command()
def monitor(
    file: options.DomainFile,
    strict: Annotated[bool, options.strict("production has drifted")] = False,
    direct: options.Direct = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    verbose: options.Verbose = False,
) -> None:
    """Measure production's drift on live text. Trains nothing, and stores only figures."""
    with output.following_a_run(in_prefects_log=verbose and not direct):
        result = tokenloom.monitor(file, store=store, direct=direct, verbose=verbose)
    output.show(result, as_json)
    output.exit_if(strict and result.has_drifted)
