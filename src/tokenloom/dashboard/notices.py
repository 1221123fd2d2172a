"""What a visitor should know about a domain at this moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from tokenloom.registry import monitoring, runs
from tokenloom.reporting.versions import Version
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class Notice:
    tone: Literal["warn", "bad", "plain"]
    text: str


def notices(store: Store, domain: str, latest: Version | None) -> Iterator[Notice]:
    status = monitoring.of_domain(store, domain)
    for problem in status.problems:
        if problem.kind != "held_back":  # the verdict says that
            yield Notice("warn" if problem.kind in ("overdue", "stuck") else "bad", problem.message)
    production, staging = status.aliases.get("production", 0), status.aliases.get("staging", 0)
    if latest and not latest.gates.passed and latest.version not in (production, staging):
        yield Notice("warn", f"v{latest.version} missed a gate.")
    if staging > production:
        yield Notice("plain", f"v{staging} waits in staging.")
    run = next(runs.newest(store, domain), None)
    for advice in run.evaluation.advice if run and run.evaluation else ():
        if advice.startswith("Production has drifted") and f"{domain}@v{production} " in advice:
            yield Notice("warn", advice)
