"""The cleaning rules, in one table: `rules_for`. Each counts the documents that it changed or dropped."""

import math
import re
import time
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import regex

from tokenloom.config.sources import Clean
from tokenloom.corpus import html_text, own_function
from tokenloom.corpus.arrow_buffers import padded
from tokenloom.corpus.documents import EMPTY, MAX_CHARACTERS, Bad, Dropped, Entry, check_unicode
from tokenloom.errors import InputError
from tokenloom.kernels.lines import mark_unusual
from tokenloom.notices import HTML_IN_FIELDS, Notice

_PLAIN = bytes([9, 10, *range(0x20, 0x7F)])  # printable ASCII, the tab and the line feed
# A terminal's colour code goes as a whole.
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff]")
# These separate words, which would run together if they were simply removed.
_BREAKS = dict.fromkeys("\x0b\x0c\x85", "\n") | dict.fromkeys("\x1c\x1d\x1e\x1f", " ")
_REDACTION_SECONDS = 3.0
_REDACTION_SECONDS_A_CHARACTER = 1e-5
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
_MOJIBAKE_NOTE = Notice(
    "mojibake",
    "has text that was once decoded wrongly, such as cafÃ© or quotation marks that cleaning removes. "
    "To repair it, set `fix_mojibake: true` under `clean:` in a domain file.",
)


def _strip_html(text: str) -> Entry:
    if "<" not in text and "&" not in text:
        return text
    # In "a<b and c" no tag starts, and a parser would swallow the rest.
    page = html_text.parsed(re.sub(r"<(?!!--|[^<>]*>)", "&lt;", text))
    if isinstance(page, Bad):
        return page
    page.strip_tags(["script", "style", "template", "rp", "rt"])
    for node in page.css(",".join(sorted(html_text.BLOCKS))):
        node.insert_before("\n")
        node.insert_after("\n")
    plain = page.root.text() if page.root else ""
    if plain.strip() == text.strip():
        return text
    return re.sub(r"\n\s*\n", "\n", plain).strip()


def _fix_mojibake(text: str) -> str:
    from ftfy import fix_encoding  # slow to import, and few corpora need it

    return text if text.isascii() else fix_encoding(text)


def _collapse_whitespace(text: str) -> str:
    lines = "\n".join(line.strip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" [ \t]+|\t[ \t]*", " ", lines))


def removed_share(text: str) -> float:
    """How much of a text is control characters that no text has many of, unlike colour codes and backspaces."""
    removed = sum(len(control) == 1 and control not in "\b\x0b\x0c" for control in _CONTROL.findall(text))
    return removed / max(len(text), 20)


def _unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _remove_controls(text: str) -> str:
    return _CONTROL.sub(lambda match: _BREAKS.get(match[0], ""), text)


@dataclass(frozen=True)
class Rule:
    """One step of cleaning. It sees every document, unless it has a `trigger`.

    The trigger is searched for among a document's characters other than plain ASCII. If all rules have one, plain
    documents skip them, which is several times as fast.
    """

    name: str
    apply: Callable[[str], Entry]
    trigger: re.Pattern[str] | None = None
    library: str | None = None  # whose version is part of the shards' cache key
    resolves: str | None = None  # the kind of warning that it makes needless
    redacts: bool = False  # it applies to bad records too


class _Redaction:
    """Replaces a pattern's matches with a mark, whether accents are composed or not, in the pattern and in the text.

    A pattern that backtracks could take years, so each has an allowance of time, which grows with the text.
    """

    def __init__(self, pattern: str, mark: str, label: str) -> None:
        self._mark = mark
        self._label = label
        self._as_written = regex.compile(pattern)
        self._composed = regex.compile(unicodedata.normalize("NFC", pattern))
        self._seconds = _REDACTION_SECONDS

    def _in_clusters(self, text: str) -> str:
        """Redacts a text that is not in NFC. The pattern is searched for in its composed form, and the rest stays."""
        if not self._composed.search(unicodedata.normalize("NFC", text), timeout=self._seconds):
            return text
        clusters = regex.findall(r"\X", text)
        composed = [unicodedata.normalize("NFC", cluster) for cluster in clusters]
        starts = list(accumulate(map(len, composed), initial=0))
        matches = list(self._composed.finditer("".join(composed), timeout=self._seconds))
        for match in reversed(matches):
            first = bisect_right(starts, match.start()) - 1
            last = bisect_left(starts, match.end())
            clusters[first:last] = [self._mark] + [""] * (last - first - 1)
        return "".join(clusters)

    def _redacted(self, text: str) -> str:
        if unicodedata.is_normalized("NFC", text):
            return str(self._composed.sub(self._mark, text, timeout=self._seconds))
        redacted = self._in_clusters(text)
        if redacted != text:
            return redacted
        # A pattern may also spell a mark out, as \u0301.
        return str(self._as_written.sub(self._mark, text, timeout=self._seconds))

    def __call__(self, text: str) -> str:
        self._seconds = min(self._seconds, _REDACTION_SECONDS) + len(text) * _REDACTION_SECONDS_A_CHARACTER
        started = time.thread_time()
        try:
            redacted = self._redacted(text)
        except TimeoutError:
            raise InputError(
                f"{self._label} backtracks: it is over the limit of {_REDACTION_SECONDS:.0f} seconds, and 10 more for "
                "each million characters. Rewrite it with no repetition inside another, such as (a+)+."
            ) from None
        self._seconds = max(self._seconds - (time.thread_time() - started), 0.01)
        return redacted


def _redactions(settings: Clean) -> Iterator[Rule]:
    for name in settings.redact:
        yield Rule(f"redact_{name}", _Redaction(_REDACTIONS[name], f"[{name}]", f"clean.redact {name}"), redacts=True)
    for number, pattern in enumerate(settings.redact_patterns, 1):
        redact = _Redaction(pattern, "[redacted]", f"clean.redact_patterns: pattern {number}")
        yield Rule("redact_patterns", redact, redacts=True)


def rules_for(settings: Clean, function: Callable[[str], Entry] = str) -> list[Rule]:
    """The rules that these settings switch on, in the order in which they run."""
    table = [
        (settings.strip_html, Rule("strip_html", _strip_html, library="selectolax", resolves=HTML_IN_FIELDS)),
        (settings.fix_mojibake, Rule("fix_mojibake", _fix_mojibake, library="ftfy", resolves=_MOJIBAKE_NOTE.kind)),
        (True, Rule("line_ends", _unify_line_ends, trigger=re.compile("\r"))),
        (True, Rule("control_characters", _remove_controls, trigger=_CONTROL)),
        (settings.nfc, Rule("nfc", partial(unicodedata.normalize, "NFC"), trigger=re.compile("[^\0-\x7f]"))),
        (settings.collapse_whitespace, Rule("collapse_whitespace", _collapse_whitespace)),
        (bool(settings.function), Rule("function", function)),
    ]
    return [rule for is_on, rule in table if is_on] + list(_redactions(settings))


def _unusual(text: str) -> str:
    """Its characters other than plain ASCII. Raises UnicodeEncodeError if it holds an invalid byte."""
    return text.encode().translate(None, _PLAIN).decode()


class Cleaner:
    """Applies the rules, and then drops what is empty, too short or too long."""

    def __init__(self, settings: Clean) -> None:
        self.function = own_function.load(settings) if settings.function else None
        self.rules = rules_for(settings, self.function or str)
        self._shortest = settings.min_chars
        self._longest = settings.max_chars or math.inf
        self._rules_for_plain_text = [rule for rule in self.rules if rule.trigger is None]
        self._looks_for_mojibake = all(rule.resolves != _MOJIBAKE_NOTE.kind for rule in self.rules)
        self.changed: Counter[str] = Counter()
        self.notes: list[Notice] = []

    def suspects(self, texts: Any) -> list[int]:
        """The rows of an Arrow array that `clean` may change or drop. It would give all others back as they are."""
        if self._rules_for_plain_text:
            return list(range(len(texts)))
        data, offsets = padded(texts)
        sizes = np.diff(offsets)
        is_suspect = (sizes < max(self._shortest, 1)) | (sizes > min(self._longest, MAX_CHARACTERS))
        starts = offsets[:-1][sizes > 0]
        ends = offsets[1:][sizes > 0]
        is_suspect[sizes > 0] |= (data[starts] <= 0x20) & (data[ends - 1] <= 0x20)  # it may be blank
        mark_unusual(data, offsets, is_suspect.view(np.uint8))
        return list(np.flatnonzero(is_suspect).tolist())

    def _apply_rules(self, text: str) -> Entry:
        unusual = _unusual(text)
        if unusual and self._looks_for_mojibake and _MOJIBAKE.search(unusual) and _MOJIBAKE.search(text):
            self.notes = [_MOJIBAKE_NOTE]
            self._looks_for_mojibake = False
        if not unusual and not self._rules_for_plain_text:
            return text
        for rule in self.rules:
            if rule.trigger is not None and not rule.trigger.search(unusual):
                continue
            result = rule.apply(text)
            if result == text:
                continue
            if not isinstance(result, str):
                return result
            self.changed[rule.name] += 1
            text = result
            unusual = _unusual(result)
        return text

    def clean(self, text: str) -> Entry:
        """The cleaned text of one document, or the reason why it is dropped or bad."""
        if len(text) > MAX_CHARACTERS:
            return Bad(f"the document is over the limit of {MAX_CHARACTERS:,} characters", text)
        try:
            cleaned = self._apply_rules(text)
        except UnicodeEncodeError as error:
            return check_unicode(error.object)
        if not isinstance(cleaned, str):
            return cleaned
        if not cleaned or cleaned.isspace():
            return EMPTY
        if len(cleaned) < self._shortest:
            return Dropped("too_short")
        if len(cleaned) > self._longest:
            return Dropped("too_long")
        return cleaned

    def redacted(self, text: str) -> str:
        """Applies the redactions alone. A rejected record is stored too, so it needs them."""
        for rule in self.rules:
            if rule.redacts:
                text = str(rule.apply(text))
        return text
