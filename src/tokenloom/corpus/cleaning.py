"""The cleaning rules. Each has a name, and counts the documents that it changed or dropped."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tokenloom.config.spec import Clean
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.documents import EMPTY, MAX_CHARACTERS, Bad, Dropped, Entry, check_unicode

_PLAIN = bytes([9, 10, *range(0x20, 0x7F)])
# A terminal's colour code goes as a whole.
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff]")
# These separate words, which would run together if they were simply removed.
_BREAKS = dict.fromkeys("\x0b\x0c\x85", "\n") | dict.fromkeys("\x1c\x1d\x1e\x1f", " ")
_REDACTIONS = {
    "email": r"(?<![\w.%+-])[\w.%+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}",
    # International numbers, and the North American and European ways to write a local one. A plain row
    # of digits, a date or a range of years is none of these.
    "phone": (
        r"(?<![\w.+/-])(?:\+\d{1,3}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,12}"
        r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[.-]\d{4}"
        r"|\(?0[1-9]\d{1,3}\)?[ /-]\d{3,4} ?\d{3,4})(?![\w-]|\.\d)"
    ),
}
# C1 controls are Windows-1252's punctuation read as Latin-1; the others are UTF-8 read as either.
_MOJIBAKE = re.compile("[\x80-\x84\x86-\x9f]|[ÃÂ][\xa0-\xbf]|â€")
_MOJIBAKE_NOTE = (
    "has text that was once decoded wrongly, such as cafÃ© or quotation marks that cleaning removes. "
    "To repair it, set `fix_mojibake: true` under `clean:` in a domain file."
)
HTML_BLOCKS = "address,article,blockquote,br,dd,div,dt,h1,h2,h3,h4,h5,h6,hr,li,p,pre,section,td,th,title,tr"


def _strip_html(text: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    if "<" not in text and "&" not in text:
        return text
    # In "a<b and c" no tag starts, and a parser would swallow the rest.
    page = LexborHTMLParser(re.sub(r"<(?!!--|[^<>]*>)", "&lt;", text))
    page.strip_tags(["script", "style", "template"])
    for node in page.css(HTML_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    plain = page.root.text() if page.root else ""
    return text if plain.strip() == text.strip() else re.sub(r"\n\s*\n", "\n", plain).strip()


def _fix_mojibake(text: str) -> str:
    from ftfy import fix_encoding

    return text if text.isascii() else fix_encoding(text)


def _collapse_whitespace(text: str) -> str:
    lines = "\n".join(line.strip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" [ \t]+|\t[ \t]*", " ", lines))


def removed_share(text: str) -> float:
    """How much of a text is control characters that no text has many of, unlike colour codes and backspaces."""
    return sum(len(found) == 1 and found not in "\b\x0b\x0c" for found in _CONTROL.findall(text)) / max(len(text), 20)


class Cleaner:
    def __init__(self, rules: Clean) -> None:
        self._rules = rules
        self.changed: Counter[str] = Counter()
        self.notes: dict[str, None] = {}
        repairs = {"strip_html": _strip_html, "fix_mojibake": _fix_mojibake}
        self._repairs = [(name, repair) for name, repair in repairs.items() if getattr(rules, name)]
        patterns = [(f"redact_{name}", _REDACTIONS[name], f"[{name}]") for name in rules.redact]
        patterns += [("redact_patterns", pattern, "[redacted]") for pattern in rules.redact_patterns]
        self._redactions = [(name, partial(re.compile(pattern).sub, mark)) for name, pattern, mark in patterns]

    def _apply(self, name: str, rule: Callable[[str], str], text: str) -> str:
        if (result := rule(text)) != text:
            self.changed[name] += 1
        return result

    def _tidy(self, text: str, unusual: str) -> str:
        if not self._rules.fix_mojibake and not self.notes and _MOJIBAKE.search(unusual) and _MOJIBAKE.search(text):
            self.notes[_MOJIBAKE_NOTE] = None
        if "\r" in unusual:
            text = self._apply("line_ends", lambda it: it.replace("\r\n", "\n").replace("\r", "\n"), text)
        if _CONTROL.search(unusual):
            text = self._apply("control_characters", partial(_CONTROL.sub, lambda it: _BREAKS.get(it[0], "")), text)
        if self._rules.nfc:
            text = self._apply("nfc", partial(unicodedata.normalize, "NFC"), text)
        return text

    def suspects(self, texts: Any) -> list[int]:
        """The rows of an Arrow array that `clean` may change or drop. It would give all others back as they are."""
        if self._repairs or self._redactions or self._rules.collapse_whitespace:
            return list(range(len(texts)))
        data, offsets = string_buffers(texts)
        sizes, longest = np.diff(offsets), min(self._rules.max_chars or MAX_CHARACTERS, MAX_CHARACTERS)
        is_suspect = (sizes < max(self._rules.min_chars, 1)) | (sizes > longest)
        starts, ends = offsets[:-1][sizes > 0], offsets[1:][sizes > 0]
        is_unusual = (data - np.uint8(0x20) >= 0x5F) & (data - np.uint8(9) > 1)  # not in _PLAIN
        may_be_blank = (data[starts] <= 0x20) & (data[ends - 1] <= 0x20)
        is_suspect[sizes > 0] |= np.logical_or.reduceat(is_unusual, starts) | may_be_blank
        return list(np.flatnonzero(is_suspect).tolist())

    def clean(self, text: str) -> Entry:
        if len(text) > MAX_CHARACTERS:
            return Bad(f"the document is over the limit of {MAX_CHARACTERS:,} characters", text)
        try:
            for name, repair in self._repairs:
                text.encode()  # a repair must not hide an invalid byte
                text = self._apply(name, repair, text)
            unusual = text.encode().translate(None, _PLAIN)
        except UnicodeEncodeError:
            return check_unicode(text)
        if unusual:
            text = self._tidy(text, unusual.decode())
        if self._rules.collapse_whitespace:
            text = self._apply("collapse_whitespace", _collapse_whitespace, text)
        for name, redact in self._redactions:
            text = self._apply(name, redact, text)
        if not text or text.isspace():
            return EMPTY
        if len(text) < self._rules.min_chars:
            return Dropped("too_short")
        if self._rules.max_chars and len(text) > self._rules.max_chars:
            return Dropped("too_long")
        return text

    def redacted(self, text: str) -> str:
        """Applies the redactions alone. A rejected record is stored too, so it needs them."""
        for _, redact in self._redactions:
            text = redact(text)
        return text
