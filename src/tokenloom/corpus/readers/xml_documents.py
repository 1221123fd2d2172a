"""The documents of an XML file."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from tokenloom.corpus import html_text
from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Bad, Batch, FileError, Metered, too_long
from tokenloom.corpus.readers.options import FileOptions

SAFE = {"resolve_entities": False, "no_network": True, "load_dtd": False, "remove_comments": True, "remove_pis": True}
_TMX_CODES = ("bpt", "ept", "it", "ph", "ut")
_PARAGRAPH_TAGS = ("p", "para", "paragraph", "l", "line", "s")
# Within text, these tags part words: HTML's blocks, and those of JATS, TEI, DocBook and DITA. All others are inline.
_PARTING_TAGS = (html_text.BLOCKS - {"text"}) | frozenset(
    "abstract break cell def def-item def-list disp-formula disp-quote entry fig fn footnote head item itemizedlist l "
    "label lb lg line line-break list list-item listitem note orderedlist para paragraph programlisting row sec "
    "simpara stentry table-wrap varlistentry verse-line".split()
)
_DECIDE_AFTER = 1000  # children of the root


class _Child(NamedTuple):
    """A child of the root, with what was taken from it before its element was cleared."""

    name: str
    line: int
    text: str
    element: Any


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _parted(element: Any, text: str) -> str:
    """Puts NUL around an element's text if its tag parts words. TEI marks a line break that falls within a word."""
    return f"\0{text}\0" if _name(element).lower() in _PARTING_TAGS and element.get("break") != "no" else text


def _marked(element: Any) -> str:
    """An element's text, with NUL, which XML cannot hold, around the parts.

    An entity that is not XML's own stays as it is written.
    """
    pieces = [element.text or ""]
    for child in element:
        is_tmx_code = _name(child) in _TMX_CODES and _name(element) == "seg"
        if not is_tmx_code:
            pieces.append(_parted(child, _marked(child)))
        pieces.append(child.tail or "")
    return "".join(pieces)


def _unmarked(text: str) -> str:
    return "\n".join(filter(None, (part.strip() for part in text.split("\0"))))


def _has_own_text(element: Any) -> bool:
    """Whether any text stands directly in the element, and not only in its children."""
    return any(text and text.strip() for text in (element.text, *(child.tail for child in element)))


def _lines(element: Any) -> Iterator[str]:
    """Yields an element's lines. An element with text of its own is one line, with all that is within it."""
    if _has_own_text(element):
        # Indentation is layout where elements wrap, and a text's own line breaks have none.
        yield _unmarked(re.sub(r"\n[ \t]+", " ", _marked(element)))
    else:
        yield from (line for child in element for line in _lines(child))


def _children(events: Iterator[tuple[str, Any]], stream: Metered, depth: int) -> Iterator[Any]:
    """The elements at a depth below the root, each whole, and forgotten once the next one starts."""
    level = 0
    for event, element in events:
        level += 1 if event == "start" else -1
        if event == "end" and level == depth - 1:
            yield element
            element.clear(keep_tail=True)
            stream.allow()


def _language(segment: Any) -> str | None:
    attributes = segment.getparent().attrib
    return next((value for key, value in attributes.items() if key.endswith("lang")), None)


def _units(events: Iterator[tuple[str, Any]], stream: Metered, options: FileOptions) -> Iterator[Batch]:
    """Reads TMX, in which each segment is a document, and its language is its group."""
    wants_languages = options.reading.group_by or options.reading.where
    for unit in _children(events, stream, 2):
        segments = [element for element in unit.iter() if _name(element) == "seg"]
        texts = [_unmarked(_marked(segment)) for segment in segments]
        lines = [segment.sourceline for segment in segments]
        languages = list(map(_language, segments)) if wants_languages else None
        yield Batch(texts, lines, languages)


def _first_children(children: Iterator[_Child]) -> list[_Child]:
    head = []
    size = 0
    for child in children:
        head.append(child)
        size += len(child.text)
        if len(head) == _DECIDE_AFTER or size > 8 * BATCH_CHARACTERS:
            break
    return head


def _root_text(root: Any, texts: dict[Any, str]) -> str:
    """Joins the children's texts and what stands between them, which is known only once the root has ended."""
    pieces = [root.text]
    for child in root:
        pieces.append(_parted(child, texts.get(child, child.text or "")))
        pieces.append(child.tail)
    separator = "" if _has_own_text(root) else "\0"
    return _unmarked(separator.join(filter(None, pieces)))


def _records(events: Iterator[tuple[str, Any]], stream: Metered, root: Any) -> Iterator[Batch]:
    """Reads any other XML. If nearly all of the root's children have one tag, each is a document; else the file is."""
    children = (
        _Child(_name(element), element.sourceline, "\n".join(_lines(element)), element)
        for element in _children(events, stream, 1)
    )
    head = _first_children(children)
    tags = [child.name for child in head]
    is_table = len(tags) > 1 and tags.count(tags[-1]) >= max(len(tags) - 1, 2) and tags[-1] not in _PARAGRAPH_TAGS
    texts = {}
    size = 0
    for child in chain(head, children):
        if is_table:
            yield Batch([child.text], [child.line])
            continue
        size += len(child.text)
        if size > MAX_CHARACTERS:
            raise too_long(child.line)
        texts[child.element] = child.text
    rest = _root_text(root, texts)
    if rest or not is_table:
        yield Batch([rest], [1])


def problem_in(log: Any, error: Any) -> Bad:
    """Describes a syntax error of lxml's as a bad record.

    The log's first entry is the cause; the error itself is often only what came of it.
    """
    first = next(iter(log.filter_from_errors()), None)
    if first is None:
        cause, line = error.msg, error.lineno
    else:
        cause, line = first.message, first.line
    if "XML_PARSE_HUGE" in cause:
        return Bad(f"the XML is over a limit at line {line}: 10 MB in one text, or elements nested 256 deep")
    return Bad(f"the XML is cut short or not well-formed (line {line}: {cause})")


def read(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads an XML file as a stream."""
    from lxml import etree

    metered = Metered(stream, "an element that would be one document")
    has_given = False
    events = etree.iterparse(metered, ("start", "end"), **SAFE)
    try:
        _, root = next(events)
        batches = _units(events, metered, options) if _name(root) == "tmx" else _records(events, metered, root)
        for batch in batches:
            has_given = True
            yield batch
    except etree.XMLSyntaxError as error:
        bad = problem_in(events.error_log, error)
        if has_given:  # one bad record could not stand for all that follows
            raise FileError(bad.problem) from None
        yield Batch([bad], [error.lineno or 1])
