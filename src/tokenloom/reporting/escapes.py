"""Users' text stays text, wherever it is shown."""

import re

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With control characters spelled out, so that none moves a cursor or turns a line around."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_{}\[\]<>#!|&~$]|:(?=//)", lambda found: f"&#{ord(found[0])};", printable(text))
