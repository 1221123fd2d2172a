"""Tells Prefect a result: as artifacts to read, and as events that teams can hang notifications on."""

import re
from collections.abc import Sequence
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from prefect.events import emit_event

from tokenloom.records.manifest import Run
from tokenloom.reporting import wording
from tokenloom.reporting.escapes import markdown
from tokenloom.reporting.run_result import RunResult
from tokenloom.reporting.view import Fact, Table

_CARRIED = ("digest", "fingerprint", "compatibility", "recommendation", "drift", "warnings", "warning_kinds")


def _emit(event: str, domain: str, **payload: Any) -> None:
    resource = {"prefect.resource.id": f"tokenloom.domain.{domain}", "prefect.resource.name": domain}
    emit_event(f"tokenloom.{event}", resource, payload={"domain": domain, **payload})


def announce(event: str, domain: str, version: int, **payload: Any) -> None:
    _emit(f"version.{event}", domain, version=version, ref=f"{domain}@v{version}", **payload)


def announce_failure(run: Run) -> None:
    """Without the error's message, which may quote a document, since an event goes on to chats and mail."""
    _emit("run.failed", run.domain, run=run.id, kind=run.kind, code=run.error and run.error.code)


def announce_problems(run: Run, before: Run | None) -> None:
    """Tells of drift and of stale sources when they begin, and not again at every run while they last."""
    about = {"run": run.id, "kind": run.kind}
    known_drift = before.drift if before and before.has_drifted else None
    if run.drift and run.has_drifted and not (known_drift and known_drift.version == run.drift.version):
        _emit(
            "drift.detected",
            run.domain,
            **about,
            version=run.drift.version,
            ref=f"{run.domain}@v{run.drift.version}",
            drift=run.drift.to_dict(),
            max_drift=run.limits.max_drift,
        )
    if run.sources and run.found_stale_sources and not (before and before.found_stale_sources):
        _emit("sources.stale", run.domain, **about, last_new=run.sources.last_new.isoformat())


def _as_markdown(block: Table | Sequence[Fact]) -> str:
    if isinstance(block, Table):
        rows = [block.header, ["---"] * len(block.header), *block.rows]
        return "\n".join(f"| {' | '.join(map(markdown, row))} |" for row in rows)
    return "\n".join(f"- **{label}:** {markdown(text)}" if label else f"  - {markdown(text)}" for label, text in block)


def _announce_version(result: RunResult, before: Run | None) -> None:
    is_new = result.status == "registered"
    happened = {
        "registered": is_new,
        "staged": "staging" in result.moved,
        "recommended": result._run.recommended not in (None, before and before.recommended),
        "rejected": is_new and not result.gates.passed,
        "held-back": is_new and any(gate.guard for gate in result.gates.missed) and not result.withdrawn,
        "promoted": "production" in result.moved,
    }
    rival, shown = result.manifest.evaluation.against("production"), result.to_dict()
    payload = {key: shown[key] for key in _CARRIED}
    payload["gain"] = rival.gain.model_dump() if rival and rival.gain else None
    payload["missed"] = [gate.reason for gate in result.gates.missed]
    for event in filter(happened.get, happened):
        announce(event, result.domain, result.version, **payload)


def publish(result: RunResult, before: Run | None) -> None:
    """`before` is the retrain that succeeded before this one."""
    _announce_version(result, before)
    announce_problems(result._run, before)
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
