"""Tells what a file really holds, where its name may mislead."""

import re
from collections.abc import Sequence

from tokenloom.corpus.cleaning import removed_share
from tokenloom.notices import HTML_IN_FIELDS, Notice

_CODE = re.compile(r"\.(c|cc|cpp|cs|css|go|h|hpp|java|jsx?|kt|lua|m|php|pl|py|r|rb|rs|scala|sh|sql|swift|tsx?|vue)")
_POINTERS = {b"version https://git-lfs.github.com/spec/": "Git LFS", b"/annex/objects/": "git-annex"}
_RECORDS = re.compile(r'\s*\[?\s*\{\s*"[^"\n]*"\s*:')
_RECORD_LINES = re.compile(r"\s*\{[^\n]*(\}\s*(\n\s*\{|$)|[^\n]{2000}$)")
_JSON_DOCUMENT = re.compile(r'\s*(\[[^\n]*(,\s*\n|\s*$)|\[\s*\n|\{\s*\n\s*")')
_MARKUP_STARTS = {
    "wikiextractor": re.compile(r'\s*<doc id="'),
    "warc": re.compile(r"WARC/[01]\.\d"),
    "html": re.compile(r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S),
    "xml": re.compile(r"\s*<\?xml\s"),
}
_MARKUP_SUFFIXES = {
    **dict.fromkeys([".html", ".htm", ".xhtml"], "html"),
    **dict.fromkeys([".xml", ".nxml", ".tmx"], "xml"),
    **dict.fromkeys([".wet", ".warc"], "warc"),
}
ANNOTATED = {
    **dict.fromkeys([".srt", ".vtt", ".ass", ".ssa"], "time codes"),
    **dict.fromkeys([".conllu", ".conll"], "columns"),
}
_TAGS = re.compile(r"</(p|div|span|a|li|td|h\d|html)>|<br ?/?>", re.I)
_HTML_IN_FIELDS = Notice(
    HTML_IN_FIELDS,
    "has HTML tags in its texts. To remove them, set `strip_html: true` under `clean:` in a domain file.",
)
_JSON_IN_FIELDS = Notice(
    "json_in_fields",
    "has JSON where its texts should be, which is trained on as it stands. Name another field with --text.",
)


def is_code(suffix: str) -> bool:
    return bool(_CODE.fullmatch(suffix))


def pointer_of(start: bytes) -> str | None:
    """The tool whose placeholder this file is, if it is one."""
    for mark, tool in _POINTERS.items():
        if start.startswith(mark) and len(start) < 1024:
            return tool
    return None


def is_binary(head: str) -> bool:
    """Whether a file's start is not text, or is not in the encoding that it was read with.

    No encoding is guessed. What gives a wrong one away is how much cleaning would remove.
    """
    invalid = head.count("\ufffd") / max(len(head), 20) if "\0" in head else 0
    return removed_share(head) + invalid > 0.1


def may_be_records(suffixes: tuple[str, str]) -> bool:
    """Whether the name is that of JSON, or says nothing about the content."""
    suffix = suffixes[0]
    return suffix in ("", ".json", ".txt", ".text", ".log", ".out", ".dat", ".data") or not suffix[1:].isalpha()


def json_format(head: str) -> str | None:
    """`jsonl` or `json`, if the text is records in either."""
    if not _RECORDS.match(head):
        return None
    return "jsonl" if _RECORD_LINES.match(head) else "json"


def is_json_document(head: str) -> bool:
    """Whether something called JSON Lines is one array, or values that span lines."""
    return bool(_JSON_DOCUMENT.match(head))


def markup_of(suffix: str, head: str) -> str | None:
    """The kind of markup that text can be extracted from. Code and Markdown may start with tags, and are none."""
    if is_code(suffix) or suffix in (".md", ".svg"):
        return None
    for kind, start in _MARKUP_STARTS.items():
        if start.match(head):
            return kind
    return _MARKUP_SUFFIXES.get(suffix)


def notes_on_fields(entries: Sequence[object]) -> tuple[Notice, ...]:
    """Warnings about the first texts of a table."""
    texts = [entry[:5000] for entry in entries if isinstance(entry, str) and entry]
    if 2 * sum(bool(_RECORDS.match(text)) for text in texts) > len(texts):
        return (_JSON_IN_FIELDS,)
    if 2 * sum(bool(_TAGS.search(text)) for text in texts) > len(texts):
        return (_HTML_IN_FIELDS,)
    return ()
