"""The commands init and inspect, which prepare a run."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenloom.cli import options as o
from tokenloom.cli import output
from tokenloom.cli.options import argument, flag
from tokenloom.errors import InputError, RefusedError
from tokenloom.reporting.escapes import printable

if TYPE_CHECKING:
    from tokenloom.reporting.view import Table

commands = typer.Typer()
_GROUPS_SHOWN = 200
_EXCERPT = 100  # characters


def _start_of(text: str) -> str:
    return text[:_EXCERPT] + ("…" if len(text) > _EXCERPT else "")


@commands.command()
def init(domain: o.DomainName, store: o.StoreUrl = None, as_json: o.AsJson = False) -> None:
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
    message = f"Wrote {path}. Point its source at your text, then: tokenloom run {path}"
    output.emit({"path": str(path)}) if as_json else output.say(message)


@commands.command()
@o.reading_options
def inspect(
    sources: Annotated[list[str], argument("SOURCE...", "Files, folders or globs; or one domain file.")],
    dump: Annotated[bool, flag("--dump", 'Print each kept document as a line of {"text": ...}.')] = False,
    store: o.StoreUrl = None,
    as_json: o.AsJson = False,
    **reading: Any,
) -> None:
    """Show what a run would keep and drop. Stores nothing."""
    from tokenloom.config.spec import Domain
    from tokenloom.corpus import own_function
    from tokenloom.corpus.preview import Preview
    from tokenloom.pipeline import domains
    from tokenloom.reporting import wording
    from tokenloom.reporting.view import View

    if dump and as_json:
        raise InputError("--dump prints a JSON value a line, and --json one in all. Choose one.")
    if len(sources) == 1 and sources[0].lower().endswith((".yaml", ".yml")) and not reading["format"]:
        if any(value is not None for value in reading.values()):
            raise InputError(
                "A domain file has its own settings for reading, such as `on_error: skip`. Set them there."
            )
        resolved = domains.resolve_file(sources[0])
    else:
        resolved = domains.resolve(Domain.parse({"domain": "inspect", "sources": o.sources_from(sources, reading)}))
    preview = Preview(own_function.pinned(resolved.spec.clean), longest=None if dump else _EXCERPT + 1)
    for_training = tuple(source.for_training() for source in resolved.spec.sources)
    first: list[str] = []
    with output.progress_bar(shown=not dump):
        for document in preview.of_sources(for_training, o.open_store(store).url):
            if dump:
                print(json.dumps({"text": document.text}))
            elif len(first) < 3:
                first.append(_start_of(document.text))
    groups = dict(sorted(((name, it) for name, it in preview.groups.items() if name), key=lambda it: -it[1]["bytes"]))
    if as_json:
        pair = {role: excerpt.model_dump() for role, excerpt in preview.near_pair.items()}
        output.emit({**preview.stats.model_dump(mode="json"), "groups": groups, "near_duplicate": pair or None})
    elif dump:
        for warning in preview.stats.warnings:
            print(f"Warning: {printable(warning)}", file=sys.stderr)
    else:
        warnings = [("Warning", warning) for warning in preview.stats.warnings]
        bad = [("Bad record", f"{it.file}, line {it.line}: {it.problem}") for it in preview.rejects[:5]]
        pair_shown = [
            (label, f"{excerpt.file}, line {excerpt.line}: {_start_of(excerpt.text)}")
            for role, label in {"dropped": "Near-duplicate", "like": "… of"}.items()
            if (excerpt := preview.near_pair.get(role))
        ]
        facts = [
            *wording.corpus_facts(preview.stats),
            *warnings,
            *bad,
            *pair_shown,
            *(("Example", example) for example in first),
        ]
        output.facts(None, facts)
        if groups:
            output.draw(View(parts=[_table_of(groups)]))


def _table_of(groups: Mapping[str, Mapping[str, int]]) -> "Table":
    from tokenloom.reporting import wording
    from tokenloom.reporting.view import Table

    rows = [(name, f"{it['documents']:,}", wording.size(it["bytes"])) for name, it in groups.items()]
    rest = [(f"… and {len(rows) - _GROUPS_SHOWN:,} more, in --json", "", "")] if rows[_GROUPS_SHOWN:] else []
    return Table(["Group", "Documents", "Text"], rows[:_GROUPS_SHOWN] + rest)
