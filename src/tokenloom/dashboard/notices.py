"""What a visitor should know about a domain at this moment."""

from dataclasses import dataclass
from typing import Literal

from tokenloom.errors import TokenloomError
from tokenloom.reporting.maintenance import DomainStatus

_GRAVE = ("failed", "damaged", "full")


@dataclass(frozen=True)
class Banner:
    tone: Literal["warn", "bad", "plain"]
    text: str
    ends_with_command: bool = False


def for_a_page(error: TokenloomError) -> str:
    return str(error).removesuffix(error.for_terminal).strip()


def banners(state: DomainStatus) -> list[Banner]:
    """One for each problem, but for one that the recommendation states already."""
    is_about_latest = state.candidate == state.aliases.get("latest")
    return [
        Banner("bad" if problem.kind in _GRAVE else "warn", problem.message, problem.ends_with_command)
        for problem in state.problems
        if not (problem.kind == "held_back" and is_about_latest)
    ]
