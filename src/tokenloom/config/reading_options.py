"""The options that say how a source is read, declared once.

Each becomes a key of a source in the domain file, and an option of every command and function that reads.
This module imports no library, which keeps `tokenloom --help` quick.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

F = TypeVar("F", bound=Callable[..., Any])
Format = Literal["text", "csv", "jsonl", "json", "parquet", "arrow", "xlsx"]


@dataclass(frozen=True)
class Help:
    """How an option is shown in `--help`."""

    metavar: str
    text: str


# Each option, with its type, its help and its default.
class ReadingOptions:
    text: Annotated[
        tuple[str, ...],
        Help("FIELD", "A field or column with the text, such as body or messages.content. Several are joined."),
    ] = ()
    split: Annotated[
        Literal["line", "paragraph", "file"] | None, Help("line|paragraph|file", "What a document is in plain text.")
    ] = None
    encoding: Annotated[str, Help("E", "The encoding of files with no byte-order mark. Default: utf-8.")] = "utf-8"
    format: Annotated[
        Format | None, Help("F", "text, csv, jsonl, json, parquet, arrow or xlsx, whatever the suffix.")
    ] = None
    exclude: Annotated[tuple[str, ...], Help("GLOB", "Files or folders to leave out.")] = ()
    group_by: Annotated[str | None, Help("FIELD", "The field with each document's group, such as its language.")] = None
    owner: Annotated[
        str | None, Help("FIELD", "The field that says whose a document is. One owner's documents count as one.")
    ] = None
    on_error: Annotated[Literal["stop", "skip"], Help("stop|skip", "What a bad record does. Default: stop.")] = "stop"
    extract: Annotated[
        bool | None, Help("", "Take the text of HTML, XML, PDF, DOCX and web archives. Default: yes, but not in code.")
    ] = None
    join: Annotated[
        str | None, Help("TEXT", "What joins a list's items. Default: a space for single words, else a line break.")
    ] = None
    detect_language: Annotated[bool, Help("", "Group documents that have no group by their language.")] = False
    where: Annotated[
        tuple[str, ...], Help("CONDITION", 'Keep the records that meet it, such as "lang = de, fr" or "score >= 3".')
    ] = ()
    sample: Annotated[float | None, Help("SHARE", "Keep this share of the documents, chosen by their hash.")] = None


@dataclass(frozen=True)
class ReadingOption:
    """One of the `ReadingOptions`, as data."""

    name: str
    kind: Any  # its type
    help: Help

    @property
    def is_list(self) -> bool:
        return get_origin(self.kind) is tuple

    @property
    def is_choice(self) -> bool:
        return any(get_origin(kind) is Literal for kind in (self.kind, *get_args(self.kind)))


def _declared() -> Iterator[ReadingOption]:
    for name, annotation in ReadingOptions.__annotations__.items():
        yield ReadingOption(name, *get_args(annotation))


OPTIONS = {option.name: option for option in _declared()}


def add_to_signature(function: F, parameter_for: Callable[[ReadingOption], tuple[Any, Any]]) -> F:
    """Spells the options out in the signature of a function that takes them as `**reading`, or among other keywords.

    `parameter_for` gives an option's annotation and default.
    """
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    for option in OPTIONS.values():
        annotation, default = parameter_for(option)
        named.append(inspect.Parameter(option.name, rest.KEYWORD_ONLY, annotation=annotation, default=default))
    if rest.name != "reading":
        named.append(rest)
    vars(function)["__signature__"] = signature.replace(parameters=named)
    return function


def _python_parameter(option: ReadingOption) -> tuple[Any, Any]:
    annotation = option.kind | None
    if option.is_list:
        return annotation, ()
    if option.kind is bool:
        return annotation, False
    return annotation, None


def takes_reading_options(function: F) -> F:
    """Adds the options to a public function's signature, so that `help` and notebooks show them.

    None stands for an option's default.
    """
    return add_to_signature(function, _python_parameter)
