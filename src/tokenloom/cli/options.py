"""Options that several commands share."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from tokenloom.storage.store import Store


def option(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text, show_default=False)


def flag(name: str, text: str) -> Any:
    return Option(name, help=text)


def argument(metavar: str, text: str) -> Any:
    return Argument(metavar=metavar, help=text, show_default=False)


StoreUrl = Annotated[
    str | None, option("--store", "URL", "A folder or fsspec URL. Else TOKENLOOM_STORE, else ~/.tokenloom.")
]
AsJson = Annotated[bool, flag("--json", "Print one JSON value.")]
Verbose = Annotated[bool, flag("--verbose", "Show Prefect's log, and tracebacks.")]
Direct = Annotated[bool, flag("--direct", "Run the same flow with no Prefect server.")]
Force = Annotated[bool, flag("--force", "Read, count, train and measure again, whatever is cached.")]
Dask = Annotated[str | None, option("--dask", "ADDRESS", "Share the work on this Dask scheduler's cluster.")]
Reason = Annotated[str, option("--reason", "TEXT", "Why, for the alias history.")]
Terms = Annotated[str | None, option("--terms", "FILE", "Domain terms, one a line, whose coverage is measured.")]
DomainName = Annotated[str, argument("DOMAIN", "Such as medical.")]
DomainFile = Annotated[str, argument("DOMAIN.yaml", "A domain file; `tokenloom init` writes one.")]
DomainFiles = Annotated[list[str], argument("DOMAIN.yaml...", "Domain files; `tokenloom init` writes one.")]
Reference = Annotated[str, argument("REF", "DOMAIN@v3, DOMAIN@ALIAS, or DOMAIN for its production version.")]
AnyTokenizer = Annotated[str, argument("TOKENIZER", "A reference, a ./folder or a Hub id (org/name).")]
Folder = Annotated[str, argument("DIR", "The folder to write to.")]

Text = Annotated[list[str] | None, option("--text", "FIELD", "A field or column with the text; several are joined.")]
Split = Annotated[str | None, option("--split", "line|paragraph|file", "What a document is in plain text.")]
Encoding = Annotated[str | None, option("--encoding", "E", "Of files with no byte-order mark. Default: utf-8.")]
Format = Annotated[
    str | None, option("--format", "F", "text, csv, jsonl, json, parquet, arrow or xlsx, whatever the suffix.")
]
Exclude = Annotated[list[str] | None, option("--exclude", "GLOB", "Files or folders to leave out.")]
GroupBy = Annotated[str | None, option("--group-by", "FIELD", "Also measure each value of this field.")]
Extract = Annotated[bool, flag("--extract", "Take the text of HTML, XML, TMX, WET, DOCX and PDF files.")]
Join = Annotated[str | None, option("--join", "TEXT", "What joins a list's items. Default: a line break.")]
OnError = Annotated[str | None, option("--on-error", "stop|skip", "What a bad record does. Default: stop.")]


def open_store(url: str | None) -> "Store":
    from tokenloom.storage.store import Store

    return Store.at(url)


def sources_from(paths: list[str] | None, **reading: Any) -> list[dict[str, Any]]:
    return [{"path": path, **reading} for path in paths or ()]
