"""Tells Prefect a result: as artifacts to read, and as events that teams can hang notifications on."""

import re
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from tokenloom.reporting import wording
from tokenloom.reporting.escapes import markdown
from tokenloom.reporting.versions import RunResult


def announce(event: str, domain: str, version: int, **payload: Any) -> None:
    emit_event(
        f"tokenloom.version.{event}",
        {"prefect.resource.id": f"tokenloom.domain.{domain}", "prefect.resource.name": domain},
        payload={"domain": domain, "version": version, "ref": f"{domain}@v{version}", **payload},
    )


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
    lines = [f"- **{label}:** {markdown(text)}" if label else f"  - {markdown(text)}" for label, text in view.facts]
    create_markdown_artifact("\n".join([f"# {markdown(view.title)}", "", *lines]), key=f"{key}-summary")
