"""Tells Prefect a result: as artifacts to read, and as events that teams can hang notifications on."""

import re
from collections.abc import Sequence
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from tokenloom.reporting import wording
from tokenloom.reporting.escapes import markdown
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.view import Fact, Table
from tokenloom.storage.manifest import Run


def _emit(event: str, domain: str, **payload: Any) -> None:
    resource = {"prefect.resource.id": f"tokenloom.domain.{domain}", "prefect.resource.name": domain}
    emit_event(f"tokenloom.{event}", resource, payload={"domain": domain, **payload})


def announce(event: str, domain: str, version: int, **payload: Any) -> None:
    _emit(f"version.{event}", domain, version=version, ref=f"{domain}@v{version}", **payload)


def announce_failure(run: Run) -> None:
    """Without the error's message, which may quote a document, since an event goes on to chats and mail."""
    _emit("run.failed", run.domain, run=run.id, kind=run.kind, code=run.error and run.error.code)


def _as_markdown(block: Table | Sequence[Fact]) -> str:
    if isinstance(block, Table):
        rows = [block.header, ["---"] * len(block.header), *block.rows]
        return "\n".join(f"| {' | '.join(map(markdown, row))} |" for row in rows)
    return "\n".join(f"- **{label}:** {markdown(text)}" if label else f"  - {markdown(text)}" for label, text in block)


def publish(result: RunResult) -> None:
    is_new = result.status == "registered"
    happened = {
        "registered": is_new,
        "staged": "staging" in result.moved,
        "rejected": is_new and not result.gates.passed,
        "promoted": "production" in result.moved,
    }
    missed = [gate.reason for gate in result.gates.missed]
    for event in filter(happened.get, happened):
        announce(
            event,
            result.domain,
            result.version,
            digest=result.digest,
            compatibility=result.compatibility,
            missed=missed,
        )

    key = re.sub("[^a-z0-9]", "-", result.domain.lower())
    measured = {result.ref: result.metrics}
    measured |= {rival.name: rival.metrics for rival in result.comparisons if rival.name != result.ref}
    table = [
        {"metric": label} | {name: wording.figure(metric, getattr(it, metric)) for name, it in measured.items()}
        for metric, (label, _) in wording.METRICS.items()
    ]
    create_table_artifact(table, key=f"{key}-metrics")
    view = result._view()
    summary = "\n\n".join([f"# {markdown(view.title)}", *map(_as_markdown, view.blocks)])
    create_markdown_artifact(summary, key=f"{key}-summary")
