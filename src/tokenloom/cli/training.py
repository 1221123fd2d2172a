"""The commands demo, train, run, sweep and monitor, which start a flow."""

from collections.abc import Iterator
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

import tokenloom
from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.help import Command
from tokenloom.cli.options import argument, option
from tokenloom.errors import InputError

# The options of `train` that are keys of a recipe. `config/recipe.py` declares them.


def _choices(kind: Any) -> list[str]:
    forms = [form for form in (kind, *get_args(kind)) if get_origin(form) is Literal]
    return [choice for form in forms for choice in get_args(form)]


def _declared() -> Iterator[Parameter]:
    """Values stay text here. The recipe converts and checks them."""
    from tokenloom.config.recipe import Option, Recipe
    from tokenloom.config.schema import descriptions

    described = descriptions(Recipe)
    for key, field in Recipe.model_fields.items():
        option = next((marker for marker in field.metadata if isinstance(marker, Option)), None)
        if option is None:
            continue
        is_list = get_origin(field.annotation) is tuple
        name = key.removesuffix("s") if is_list else key  # it is given once for each item
        choices = _choices(field.annotation)
        declaration = typer.Option(
            "--" + name.replace("_", "-"),
            metavar=option.metavar or None,
            help=described[key].replace("`", "") + (f" One of: {', '.join(choices)}." if len(choices) > 1 else ""),
            rich_help_panel=option.heading,
            show_default=False,
        )
        kind = list[str] if is_list else str if option.metavar else bool
        yield Parameter(key, Parameter.KEYWORD_ONLY, annotation=Annotated[kind | None, declaration], default=None)


@cache
def _options() -> list[Any]:
    """Typer makes options from a command's signature."""

    def command() -> None: ...

    vars(command)["__signature__"] = Signature(list(_declared()))
    app = typer.Typer(add_completion=False)
    app.command()(command)
    return list(typer.main.get_command(app).params)


class TakingRecipeOptions(Command):
    """Adds them when it is run or explained, since importing the recipe would slow every other command."""

    def get_params(self, ctx: Any) -> list[Any]:
        return [*_options(), *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        """The command finds the keys that were given in its context's `obj`."""
        values = {option.name: ctx.params.pop(option.name) for option in _options()}
        ctx.obj = {key: value for key, value in values.items() if value}
        return super().invoke(ctx)


# The commands demo, train, run, sweep and monitor, which start a flow.


commands = typer.Typer()
Sources = Annotated[list[str] | None, argument("SOURCE...", "Files, folders or globs, here or at any fsspec URL.")]


def _run(domain: str | dict[str, Any], as_json: bool, *, verbose: bool, strict: bool = False, **options: Any) -> None:
    with output.following_a_run(in_prefects_log=verbose and not options["direct"]):
        result = tokenloom.run(domain, verbose=verbose, **options)
    output.show(result, as_json)
    output.exit_if(strict and not result.gates.passed)


@commands.command()
def demo(
    direct: o.Direct = False, store: o.StoreUrl = None, as_json: o.AsJson = False, verbose: o.Verbose = False
) -> None:
    """Train on Python's standard library. The domain is `python`, and the baseline GPT-2."""
    # Not its tests: many systems leave them out, and some are broken on purpose.
    left_out = ["site-packages", "dist-packages", "test", "tests"]
    source = {"path": "${PYTHON_STDLIB}/**/*.py", "name": "stdlib", "exclude": left_out, "on_error": "skip"}
    recipe = {"vocab_size": 16_000}
    settings = {"tokenizer": recipe, "evaluate": {"baselines": ["openai-community/gpt2"]}}
    _run({"domain": "python", "sources": [source], **settings}, as_json, verbose=verbose, store=store, direct=direct)


@commands.command(cls=TakingRecipeOptions)
@o.reading_options
def train(
    context: typer.Context,
    domain: o.DomainName,
    sources: Sources = None,
    parallel: o.Parallel = None,
    reference: o.Language = None,
    baselines: Annotated[list[str] | None, option("--baseline", "TOKENIZER", "One to compare with.")] = None,
    terms: o.Terms = None,
    holdout: Annotated[float | None, option("--holdout", "F", "The share kept for evaluation. Default: 0.05.")] = None,
    dask: o.Dask = None,
    force: o.Force = False,
    strict: o.StrictGates = False,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
    **reading: Any,
) -> None:
    """Train a tokenizer on some sources, and register it."""
    given = {
        "domain": domain,
        "sources": o.sources_from(sources, reading),
        "tokenizer": context.obj,
        "evaluate": dict(baselines=baselines, terms=terms, holdout=holdout, parallel=parallel, reference=reference),
        "execution": {"dask": dask},
    }
    _run(given, as_json, verbose=verbose, strict=strict, store=store, force=force, direct=direct)


@commands.command()
def run(
    file: o.DomainFile,
    dask: o.Dask = None,
    force: o.Force = False,
    strict: o.StrictGates = False,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Train and register a tokenizer as a domain file says."""
    _run(file, as_json, verbose=verbose, strict=strict, store=store, force=force, direct=direct, dask=dask)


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

    parsed = {Recipe.parse({"vocab_size": size}, "--sizes").vocab_size for size in sizes.split(",")}
    domain = domain_file.read(file).overridden(parallel=parallel, reference=reference)
    if "auto" in parsed or len(parsed) > 50 or not domain.tokenizer.needs_corpus:
        raise InputError("A sweep takes up to 50 numbers as --sizes, and a recipe that learns from a corpus.")
    with output.following_a_run(in_prefects_log=verbose and not direct):
        launcher = Launcher(o.open_store(store), direct, verbose)
        result = launcher.sweep(domain, sorted(map(int, parsed)))
    output.show(result, as_json)


@commands.command()
def monitor(
    file: o.DomainFile,
    strict: Annotated[bool, o.strict("production has drifted")] = False,
    direct: o.Direct = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    verbose: o.Verbose = False,
) -> None:
    """Measure production's drift on live text. Trains nothing, and stores only figures."""
    with output.following_a_run(in_prefects_log=verbose and not direct):
        result = tokenloom.monitor(file, store=store, direct=direct, verbose=verbose)
    output.show(result, as_json)
    output.exit_if(strict and result.has_drifted)
