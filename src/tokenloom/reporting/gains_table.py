"""A version against its rivals, as one small table."""

from collections.abc import Sequence

from tokenloom.records.metrics import Comparison, Gain, Metrics
from tokenloom.reporting import wording
from tokenloom.reporting.view import Fact, Table

_LONGEST_NAME = 34
_NOTABLE = 0.005


def _cell(gain: Gain | None) -> str:
    return wording.change(gain.value).removesuffix(" tokens") if gain else "–"


def _name(rival: Comparison, domain: str, then: str) -> str:
    name = rival.name.removeprefix(f"{domain}@")
    role = next((f" ({it}{then})" for it in ("production", "staging") if it in rival.roles), "")
    role = role or (" (base)" if "base" in rival.roles else "")
    room = _LONGEST_NAME - len(role)
    return (name if len(name) <= room else f"…{name[1 - room :]}") + role


def _about_unknown(metrics: Metrics, rival: Comparison, domain: str) -> list[Fact]:
    """Says how UNK was counted, where that changes the figure."""
    if not (rival.gain and metrics.tokens and rival.metrics.tokens):
        return []
    as_they_are = 1 - metrics.tokens / rival.metrics.tokens
    if not (metrics.unk_rate or rival.metrics.unk_rate) or abs(as_they_are - rival.gain.value) < _NOTABLE:
        return []
    sentence = (
        f"These figures count each UNK as the bytes that it hides. Counted as one token, it has "
        f"{wording.change(as_they_are)} than {_name(rival, domain, '')}."
    )
    return [("Unknown", sentence)]


def table(metrics: Metrics, rivals: Sequence[Comparison], domain: str, then: str = "") -> list[Table | Sequence[Fact]]:
    """The table and its notes; nothing if there is no rival. `then` follows a role that may have passed on since."""
    if not rivals:
        return []
    rows = [
        (_name(rival, domain, then), *(_cell(getattr(rival, name)) for name in wording.GAINS), f"{rival.vocab_size:,}")
        for rival in rivals
    ]
    documents = wording.several(rivals[0].metrics.documents or 0, "document")
    header = [f"Tokens in {documents}, against", "Held out", "Without white space", "On new text", "Its size"]
    notes = [note for rival in rivals for note in _about_unknown(metrics, rival, domain)]
    return [Table(header, rows), notes]
