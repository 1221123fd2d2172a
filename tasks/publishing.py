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

# The keys of a result that each event about its version carries.
_CARRIED = ("digest", "fingerprint", "compatibility", "recommendation", "drift", "warnings", "warning_kinds")


def _emit(event: str, domain: str, **payload: Any) -> None:
    resource = {"prefect.resource.id": f"tokenloom.domain.{domain}", "prefect.resource.name": domain}
    emit_event(f"tokenloom.{event}", resource, payload={"domain": domain, **payload})


def announce(event: str, domain: str, version: int, **payload: Any) -> None:
    """Emits the event `tokenloom.version.<event>`."""
    _emit(f"version.{event}", domain, version=version, ref=f"{domain}@v{version}", **payload)


def announce_failure(run: Run) -> None:
    """Emits the event `tokenloom.run.failed`.

    It leaves out the error's message, which may quote a document, since an event goes on to chats and mail.
    """
    code = run.error.code if run.error else None
    _emit("run.failed", run.domain, run=run.id, kind=run.kind, code=code)


def _had_drifted(run: Run | None, version: int) -> bool:
    """Whether that run found drift in this version."""
    if run is None or not run.has_drifted or run.drift is None:
        return False
    return run.drift.version == version


def announce_problems(run: Run, before: Run | None) -> None:
    """Tells of drift and of stale sources when they begin, and not again at every run while they last."""
    about = {"run": run.id, "kind": run.kind}
    if run.drift and run.has_drifted and not _had_drifted(before, run.drift.version):
        _emit(
            "drift.detected",
            run.domain,
            **about,
            version=run.drift.version,
            ref=f"{run.domain}@v{run.drift.version}",
            drift=run.drift.to_dict(),
            max_drift=run.limits.max_drift,
        )
    were_stale = before is not None and before.found_stale_sources
    if run.sources and run.found_stale_sources and not were_stale:
        _emit("sources.stale", run.domain, **about, last_new=run.sources.last_new.isoformat())


def _as_markdown(block: Table | Sequence[Fact]) -> str:
    if isinstance(block, Table):
        rows = [block.header, ["---"] * len(block.header), *block.rows]
        return "\n".join(f"| {' | '.join(map(markdown, row))} |" for row in rows)
    lines = []
    for label, text in block:
        if label:
            lines.append(f"- **{label}:** {markdown(text)}")
        else:
            lines.append(f"  - {markdown(text)}")
    return "\n".join(lines)


def _announce_version(result: RunResult, before: Run | None) -> None:
    """Emits an event for each thing that this run did to its version."""
    is_new = result.status == "registered"
    recommended_before = before.recommended if before else None
    events = {
        "registered": is_new,
        "staged": "staging" in result.moved,
        "recommended": result._run.recommended not in (None, recommended_before),
        "rejected": is_new and not result.gates.passed,
        "held-back": is_new and any(gate.guard for gate in result.gates.missed) and not result.withdrawn,
        "promoted": "production" in result.moved,
    }
    rival = result.manifest.evaluation.against("production")
    shown = result.to_dict()
    payload = {key: shown[key] for key in _CARRIED}
    payload["gain"] = rival.gain.model_dump() if rival and rival.gain else None
    payload["missed"] = [gate.reason for gate in result.gates.missed]
    for event, has_happened in events.items():
        if has_happened:
            announce(event, result.domain, result.version, **payload)


def _metrics_table(result: RunResult) -> list[dict[str, str]]:
    """Builds a table with a row for each metric, and a column for the version and for each of its rivals."""
    columns = {result.ref: result.metrics}
    columns |= {rival.name: rival.metrics for rival in result.comparisons if rival.name != result.ref}
    rows = []
    for metric, (label, _) in wording.METRICS.items():
        figures = {name: wording.figure(metric, getattr(metrics, metric)) for name, metrics in columns.items()}
        rows.append({"metric": label} | figures)
    return rows


def publish(result: RunResult, before: Run | None) -> None:
    """Emits a retrain's events, and creates its artifacts. `before` is the retrain that succeeded before this one."""
    _announce_version(result, before)
    announce_problems(result._run, before)
    key = re.sub("[^a-z0-9]", "-", result.domain.lower())
    create_table_artifact(_metrics_table(result), key=f"{key}-metrics")
    view = result._view()
    summary = "\n\n".join([f"# {markdown(view.title)}", *map(_as_markdown, view.blocks)])
    create_markdown_artifact(summary, key=f"{key}-summary")
