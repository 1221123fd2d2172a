"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tokenloom.config.reading_options import F, ReadingOption, add_to_signature

if TYPE_CHECKING:
    from tokenloom.storage.store import Store


def strict(when: str) -> Any:
    """Declare `--strict`. `when` is the condition under which the command then fails."""
    return Option("--strict", help=f"Exit with 4 if {when}.")


def option(name: str, metavar: str, text: str) -> Any:
    """Declare an option that takes a value."""
    return Option(name, metavar=metavar, help=text, show_default=False)


def flag(name: str, text: str) -> Any:
    """Declare an option that takes no value."""
    return Option(name, help=text)


def argument(metavar: str, text: str) -> Any:
    """Declare a positional argument."""
    return Argument(metavar=metavar, help=text, show_default=False)


StoreUrl = Annotated[
    str | None, option("--store", "URL", "A folder or fsspec URL. Else TOKENLOOM_STORE, else ~/.tokenloom.")
]
AsJson = Annotated[bool, flag("--json", "Print one JSON value.")]
Verbose = Annotated[bool, flag("--verbose", "Show Prefect's log, and tracebacks.")]
Direct = Annotated[bool, flag("--direct", "Run the same flow with no Prefect server.")]
Force = Annotated[bool, flag("--force", "Read, count, train and measure again, whatever is cached.")]
StrictGates = Annotated[bool, strict("the version missed a gate")]
Dask = Annotated[str | None, option("--dask", "ADDRESS", "Share the work on this Dask scheduler's cluster.")]
Reason = Annotated[str, option("--reason", "TEXT", "Why, for the alias history.")]
Terms = Annotated[str | None, option("--terms", "FILE", "Domain terms, one a line, whose coverage is measured.")]
Parallel = Annotated[
    str | None, option("--parallel", "PARALLEL", "The same text in several languages, to measure each one's cost on.")
]
Language = Annotated[
    str | None, option("--reference", "LANGUAGE", "The one that the others' costs are against. Default: English.")
]
DomainName = Annotated[str, argument("DOMAIN", "Such as medical.")]
DomainFile = Annotated[str, argument("DOMAIN.yaml", "A domain file; `tokenloom init` writes one.")]
DomainFiles = Annotated[list[str], argument("DOMAIN.yaml...", "Domain files; `tokenloom init` writes one.")]
Reference = Annotated[str, argument("REF", "DOMAIN@v3, DOMAIN@ALIAS, or DOMAIN for its production version.")]
AnyTokenizer = Annotated[str, argument("TOKENIZER", "A reference, a ./folder or a Hub id (org/name).")]
Folder = Annotated[str, argument("DIR", "The folder to write to.")]


def _parameter_for(reading: ReadingOption) -> tuple[Any, Any]:
    """The annotation and the default with which Typer offers a reading option.

    Values stay text here. The domain file's models convert and check them.
    """
    name = "--" + reading.name.replace("_", "-")
    if reading.kind is bool:
        return Annotated[bool | None, flag(name, reading.help.text)], None
    if reading.kind == bool | None:
        return Annotated[bool | None, flag(f"{name}/--no-{name[2:]}", reading.help.text)], None
    kind = list[str] | None if reading.is_list else str | None
    return Annotated[kind, option(name, reading.help.metavar, reading.help.text)], None


def reading_options(command: F) -> F:
    """Add all the reading options to a command, which takes them as `**reading`."""
    return add_to_signature(command, _parameter_for)


def open_store(url: str | None) -> "Store":
    """Open the store at a URL, or the default one. Its module is imported only now, to keep `--help` quick."""
    from tokenloom.storage.store import Store

    return Store.at(url)


def sources_from(paths: list[str] | None, reading: dict[str, Any]) -> list[dict[str, Any]]:
    """Make a domain's `sources` from paths, each with the reading options that were given."""
    given = {name: value for name, value in reading.items() if value is not None}
    return [{"path": path, **given} for path in paths or ()]
