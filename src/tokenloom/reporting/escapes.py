"""Users' text stays text, wherever it is shown."""

import re

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that none moves a cursor or turns a line around."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    """Escape a text for Markdown, so that none of it becomes markup or a link."""
    return re.sub(r"[\\`*_{}\[\]<>#!|&~$]|:(?=//)", lambda match: f"&#{ord(match[0])};", printable(text))
