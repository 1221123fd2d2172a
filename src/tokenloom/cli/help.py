"""`--help`, with commands and options grouped by what they are for."""

from collections.abc import Iterator
from typing import Any

from typer.core import TyperCommand, TyperGroup

from tokenloom.config.reading_options import OPTIONS

COMMAND_GROUPS = {
    "Make a tokenizer": "demo inspect train init run sweep",
    "Look at versions": "list show runs history dashboard report",
    "Examine tokenizers": "evaluate diff encode audit",
    "Decide what gets loaded": "promote rollback withdraw",
    "Use a version": "pull export push adapt-model tokenize",
    "Run on a schedule": "serve deploy undeploy monitor status",
    "Look after the store": "verify gc mirror",
}
# By the parameters' names. A recipe's keys name their own headings, and a command's other options come first.
_OPTION_GROUPS = {
    "Start from a base": "",
    "Special tokens and terms": "",
    "Several languages": "parallel reference",
    "Measure": "baselines terms holdout",
    "Read the sources": " ".join(OPTIONS),
    "How it runs": "dask force direct verbose store as_json help",
}
_FEW_OPTIONS = 12  # so many need no groups


def grouped_parameters(command: Any, context: Any) -> Iterator[tuple[str, list[Any]]]:
    """Yield each heading of a command's help with its parameters, in the order in which they are shown."""
    parameters = command.get_params(context)
    group_of = {name: title for title, names in _OPTION_GROUPS.items() for name in names.split()}

    def title_of(parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return "Arguments"
        if len(parameters) <= _FEW_OPTIONS:
            return "Options"
        return getattr(parameter, "rich_help_panel", None) or group_of.get(parameter.name, "Options")

    for title in ("Arguments", "Options", *_OPTION_GROUPS):
        members = [parameter for parameter in parameters if title_of(parameter) == title]
        if members:
            yield title, members


class Command(TyperCommand):
    """A command whose help lists its options under headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, parameters in grouped_parameters(self, ctx):
            with formatter.section(title):
                records = [parameter.get_help_record(ctx) for parameter in parameters]
                formatter.write_dl([record for record in records if record])


class Group(TyperGroup):
    """The top-level command, whose help lists the others under headings."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in COMMAND_GROUPS.items():
            with formatter.section(title):
                rows = [(name.ljust(width), self.commands[name].get_short_help_str(95)) for name in names.split()]
                formatter.write_dl(rows)
