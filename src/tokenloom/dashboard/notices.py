"""What a visitor should know about a domain at this moment."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from tokenloom.errors import TokenloomError
from tokenloom.maintenance import status
from tokenloom.notices import DRIFT
from tokenloom.registry import runs
from tokenloom.reporting.versions import Version
from tokenloom.storage.store import Store


@dataclass(frozen=True)
class Banner:
    tone: Literal["warn", "bad", "plain"]
    text: str
    ends_with_command: bool = False


def for_a_page(error: TokenloomError) -> str:
    return str(error).removesuffix(error.for_terminal).strip()


def notices(store: Store, domain: str, latest: Version | None, is_rolled_back: bool) -> Iterator[Banner]:
    state = status.of_domain(store, domain)
    for problem in state.problems:
        if problem.kind != "held_back":  # the verdict says that
            yield Banner(
                "warn" if problem.kind in ("overdue", "stuck") else "bad", problem.message, problem.ends_with_command
            )
    production, staging = state.aliases.get("production", 0), state.aliases.get("staging", 0)
    if latest and not latest.gates.passed and latest.version not in (production, staging):
        yield Banner("warn", f"v{latest.version} missed a gate.")
    if not (latest and latest.version == staging and is_rolled_back):  # the verdict says that
        yield from (Banner("plain", note) for note in state.notes)
    run = next(runs.newest(store, domain, "retrain"), None)
    # Drift that was found in an earlier production no longer matters.
    if (
        run
        and run.evaluation
        and (then := run.evaluation.against("production"))
        and then.name == f"{domain}@v{production}"
    ):
        yield from (Banner("warn", advice.text) for advice in run.evaluation.notices if advice.kind == DRIFT)
