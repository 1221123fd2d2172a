"""Evaluate and register, and tell Prefect the result."""

import re
from typing import Any

from prefect.artifacts import create_markdown_artifact, create_table_artifact
from tokenloom.tasks.engine import step
from tokenloom.tasks.events import announce
from tokenloom.tasks.run import Run

from tokenloom.corpus.snapshot import Snapshot
from tokenloom.reporting import wording
from tokenloom.reporting.escapes import markdown
from tokenloom.steps import evaluating, registering
from tokenloom.steps.evaluating import Verdict
from tokenloom.steps.training import Candidate

_evaluate = step("evaluate")(evaluating.evaluate)
_register = step("register")(registering.register)


def _publish(report: dict[str, Any], moved: tuple[str, ...]) -> None:
    is_new, gates = report["status"] == "registered", report["gates"]
    happened = {
        "registered": is_new,
        "staged": "staging" in moved,
        "rejected": is_new and not gates["passed"],
        "promoted": "production" in moved,
    }
    missed = [result["reason"] for result in gates["results"] if result["status"] == "failed"]
    for event in filter(happened.get, happened):
        facts = {"digest": report["digest"], "compatibility": report["compatibility"], "missed": missed}
        announce(event, report["domain"], report["version"], **facts)

    key = re.sub("[^a-z0-9]", "-", report["domain"].lower())
    measured = {report["ref"]: report["metrics"]}
    measured |= {each["name"]: each["metrics"] for each in report["comparisons"] if each["name"] != report["ref"]}
    table = [
        {"metric": label} | {name: wording.figure(metric, figures[metric]) for name, figures in measured.items()}
        for metric, (label, _) in wording.METRICS.items()
    ]
    create_table_artifact(table, key=f"{key}-metrics")
    lines = [f"- **{label}:** {markdown(text)}" for label, text in wording.summary(report)]
    create_markdown_artifact("\n".join([f"# {markdown(wording.headline(report))}", "", *lines]), key=f"{key}-summary")


def evaluate(run: Run, candidate: Candidate, corpus: Snapshot | None, own: Snapshot | None) -> Verdict:
    run.begin("evaluate")
    return _evaluate(run.plan, candidate, corpus, own)


def register(run: Run, candidate: Candidate, verdict: Verdict, corpus: Snapshot | None) -> dict[str, Any]:
    run.begin("register")
    report = _register(run.plan, run.journal, candidate, verdict, corpus)
    _publish(report, run.journal.run.moved)
    return report
