"""A version against its rivals, as one small table."""

from collections.abc import Sequence

from tokenloom.records.metrics import Comparison, Gain, Metrics
from tokenloom.reporting import wording
from tokenloom.reporting.view import Fact, Table

_LONGEST_NAME = 34
_NOTABLE = 0.005


def _cell(gain: Gain | None) -> str:
    return wording.change(gain.value).removesuffix(" tokens") if gain else "–"


def _role(rival: Comparison, then: str) -> str:
    """What follows a rival's name, such as " (production)"."""
    for alias in ("production", "staging"):
        if alias in rival.roles:
            return f" ({alias}{then})"
    return " (base)" if "base" in rival.roles else ""


def _name(rival: Comparison, domain: str, then: str) -> str:
    """A rival's name and role. A name that is too long loses its start."""
    name = rival.name.removeprefix(f"{domain}@")
    role = _role(rival, then)
    room = _LONGEST_NAME - len(role)
    if len(name) > room:
        name = "…" + name[-(room - 1) :]
    return name + role


def _about_unknown(metrics: Metrics, rival: Comparison, domain: str) -> list[Fact]:
    """Says how UNK was counted, where that changes the figure."""
    if not (rival.gain and metrics.tokens and rival.metrics.tokens):
        return []
    raw_gain = 1 - metrics.tokens / rival.metrics.tokens
    has_unknown = metrics.unk_rate or rival.metrics.unk_rate
    if not has_unknown or abs(raw_gain - rival.gain.value) < _NOTABLE:
        return []
    sentence = (
        f"These figures count each UNK as the bytes that it hides. Counted as one token, it has "
        f"{wording.change(raw_gain)} than {_name(rival, domain, '')}."
    )
    return [("Unknown", sentence)]


def table(metrics: Metrics, rivals: Sequence[Comparison], domain: str, then: str = "") -> list[Table | Sequence[Fact]]:
    """The table of a version's gains against its rivals, and its notes. Nothing if there is no rival.

    `then` follows a role that may have passed on since.
    """
    if not rivals:
        return []
    rows = []
    for rival in rivals:
        gains = [_cell(getattr(rival, name)) for name in wording.GAINS]
        rows.append((_name(rival, domain, then), *gains, f"{rival.vocab_size:,}"))
    documents = wording.several(rivals[0].metrics.documents or 0, "document")
    header = [f"Tokens in {documents}, against", "Held out", "Without white space", "On new text", "Its size"]
    notes = [note for rival in rivals for note in _about_unknown(metrics, rival, domain)]
    return [Table(header, rows), notes]
