"""The options of `train` that are keys of a recipe. `config/recipe.py` declares them."""

from collections.abc import Iterator
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from tokenloom.cli.help import Command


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
