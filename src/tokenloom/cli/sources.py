"""The commands init and inspect, which prepare a run."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenloom.cli import options, output
from tokenloom.cli.options import argument, flag
from tokenloom.errors import InputError, RefusedError
from tokenloom.reporting.escapes import printable

if TYPE_CHECKING:
    from tokenloom.config.resolved import ResolvedDomain
    from tokenloom.corpus.preview import Preview
    from tokenloom.reporting.view import Fact, Table

_EXAMPLES_SHOWN = 3
_REJECTS_SHOWN = 5
_GROUPS_SHOWN = 200
_EXCERPT = 100  # characters

commands = typer.Typer()


def _start_of(text: str) -> str:
    if len(text) <= _EXCERPT:
        return text
    return text[:_EXCERPT] + "…"


@commands.command()
def init(domain: options.DomainName, store: options.StoreUrl = None, as_json: options.AsJson = False) -> None:
    """Write a commented domain file, DOMAIN.yaml. Editors check it by the schema that is written beside it."""
    from tokenloom.config import schema
    from tokenloom.records.base import check_name

    path = Path(f"{check_name(domain)}.yaml")
    template = Path(__file__).with_name("domain.yaml").read_text(encoding="utf-8")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(template.replace("DOMAIN", domain))
    except FileExistsError:
        raise RefusedError(f"{path} exists already.") from None
    Path(schema.FILE).write_text(json.dumps(schema.json_schema(), indent=1) + "\n")
    if as_json:
        output.emit({"path": str(path)})
    else:
        output.say(f"Wrote {path}. Point its source at your text, then: tokenloom run {path}")


@commands.command()
@options.reading_options
def inspect(
    sources: Annotated[list[str], argument("SOURCE...", "Files, folders or globs; or one domain file.")],
    dump: Annotated[bool, flag("--dump", 'Print each kept document as a line of {"text": ...}.')] = False,
    store: options.StoreUrl = None,
    as_json: options.AsJson = False,
    **reading: Any,
) -> None:
    """Show what a run would keep and drop. Stores nothing."""
    from tokenloom.corpus import own_function
    from tokenloom.corpus.preview import Preview
    from tokenloom.reporting.view import View

    if dump and as_json:
        raise InputError("--dump prints a JSON value a line, and --json one in all. Choose one.")
    resolved = _domain_to_inspect(sources, reading)
    preview = Preview(own_function.pinned(resolved.spec.clean), longest=None if dump else _EXCERPT + 1)
    for_training = tuple(source.for_training() for source in resolved.spec.sources)
    examples: list[str] = []
    with output.progress_bar(shown=not dump):
        for document in preview.of_sources(for_training, options.open_store(store).url):
            if dump:
                print(json.dumps({"text": document.text}))
            elif len(examples) < _EXAMPLES_SHOWN:
                examples.append(_start_of(document.text))

    groups = _groups_by_size(preview)
    if as_json:
        pair = {role: excerpt.model_dump() for role, excerpt in preview.near_pair.items()}
        output.emit({**preview.stats.model_dump(mode="json"), "groups": groups, "near_duplicate": pair or None})
    elif dump:
        for warning in preview.stats.warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    else:
        output.facts(None, _facts_of(preview, examples))
        if groups:
            output.draw(View(parts=[_table_of(groups)]))


def _domain_to_inspect(sources: list[str], reading: dict[str, Any]) -> "ResolvedDomain":
    """Read the domain file that was given, or make a domain of the sources and the reading options."""
    from tokenloom.config.spec import Domain
    from tokenloom.pipeline import domains

    is_domain_file = len(sources) == 1 and sources[0].lower().endswith((".yaml", ".yml")) and not reading["format"]
    if not is_domain_file:
        return domains.resolve(Domain.parse({"domain": "inspect", "sources": options.sources_from(sources, reading)}))
    if any(value is not None for value in reading.values()):
        raise InputError("A domain file has its own settings for reading, such as `on_error: skip`. Set them there.")
    return domains.resolve_file(sources[0])


def _groups_by_size(preview: "Preview") -> dict[str, Mapping[str, int]]:
    """The documents and bytes of each named group, the largest first."""
    named = {name: counts for name, counts in preview.groups.items() if name}
    largest_first = sorted(named, key=lambda name: -named[name]["bytes"])
    return {name: named[name] for name in largest_first}


def _facts_of(preview: "Preview", examples: list[str]) -> list["Fact"]:
    """The lines that say what was kept and dropped, with examples."""
    from tokenloom.reporting import wording

    facts = list(wording.corpus_facts(preview.stats))
    facts += [("Warning", warning) for warning in preview.stats.warnings]
    for reject in preview.rejects[:_REJECTS_SHOWN]:
        facts.append(("Bad record", f"{reject.file}, line {reject.line}: {reject.problem}"))
    for role, label in {"dropped": "Near-duplicate", "like": "… of"}.items():
        excerpt = preview.near_pair.get(role)
        if excerpt:
            facts.append((label, f"{excerpt.file}, line {excerpt.line}: {_start_of(excerpt.text)}"))
    facts += [("Example", example) for example in examples]
    return facts


def _table_of(groups: Mapping[str, Mapping[str, int]]) -> "Table":
    from tokenloom.reporting import wording
    from tokenloom.reporting.view import Table

    rows = [(name, f"{counts['documents']:,}", wording.size(counts["bytes"])) for name, counts in groups.items()]
    shown = rows[:_GROUPS_SHOWN]
    if len(rows) > _GROUPS_SHOWN:
        shown.append((f"… and {len(rows) - _GROUPS_SHOWN:,} more, in --json", "", ""))
    return Table(["Group", "Documents", "Text"], shown)
