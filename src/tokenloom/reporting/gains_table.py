"""A version against its rivals, as one small table."""

from collections.abc import Sequence

from tokenloom.reporting import wording
from tokenloom.reporting.view import Table
from tokenloom.storage.summaries import Comparison, Gain

_LONGEST_NAME = 34


def _cell(gain: Gain | None) -> str:
    return wording.change(gain.value).removesuffix(" tokens") if gain else "–"


def _name(rival: Comparison, domain: str, then: str) -> str:
    name = rival.name.removeprefix(f"{domain}@")
    role = next((f" ({it}{then})" for it in ("production", "staging") if it in rival.roles), "")
    role = role or (" (base)" if "base" in rival.roles else "")
    room = _LONGEST_NAME - len(role)
    return (name if len(name) <= room else f"…{name[1 - room :]}") + role


def table(rivals: Sequence[Comparison], domain: str, then: str = "") -> list[Table]:
    """None if there is no rival. `then` follows a role that may have passed to another version since."""
    rows = [
        (_name(rival, domain, then), *(_cell(getattr(rival, name)) for name in wording.GAINS), f"{rival.vocab_size:,}")
        for rival in rivals
    ]
    if not rows:
        return []
    documents = wording.several(rivals[0].metrics.documents or 0, "document")
    return [
        Table([f"Tokens in {documents}, against", "Held out", "Without white space", "On new text", "Its size"], rows)
    ]
