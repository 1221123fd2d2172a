"""The documents of an XML file."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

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


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _parted(element: Any, text: str) -> str:
    """TEI marks a line break that falls within a word."""
    return f"\0{text}\0" if _name(element).lower() in _PARTING_TAGS and element.get("break") != "no" else text


def _marked(element: Any) -> str:
    """With NUL, which XML cannot hold, around the parts. An entity that is not XML's own stays as it is written."""
    inner = (
        ("" if _name(it) in _TMX_CODES and _name(element) == "seg" else _parted(it, _marked(it))) + (it.tail or "")
        for it in element
    )
    return (element.text or "") + "".join(inner)


def _unmarked(text: str) -> str:
    return "\n".join(filter(None, (part.strip() for part in text.split("\0"))))


def _lines(element: Any) -> Iterator[str]:
    """An element with text of its own is a line, with all that is within it."""
    if any(text and text.strip() for text in (element.text, *(child.tail for child in element))):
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


def _units(events: Iterator[tuple[str, Any]], stream: Metered, options: FileOptions) -> Iterator[Batch]:
    """TMX: each segment is a document, and its language is its group."""
    for unit in _children(events, stream, 2):
        segments = [it for it in unit.iter() if _name(it) == "seg"]
        attributes = (segment.getparent().attrib.items() for segment in segments)
        languages = [next((value for key, value in it if key.endswith("lang")), None) for it in attributes]
        lines = [segment.sourceline for segment in segments]
        is_asked = options.reading.group_by or options.reading.where
        yield Batch([_unmarked(_marked(it)) for it in segments], lines, languages if is_asked else None)


def _records(events: Iterator[tuple[str, Any]], stream: Metered, root: Any) -> Iterator[Batch]:
    """If nearly all of the root's children have one tag, each is a document. Otherwise the file is one."""
    children = ((_name(it), it.sourceline, "\n".join(_lines(it)), it) for it in _children(events, stream, 1))
    head, size = [], 0
    for child in children:
        head.append(child)
        if len(head) == _DECIDE_AFTER or (size := size + len(child[2])) > 8 * BATCH_CHARACTERS:
            break
    tags = [name for name, *_ in head]
    is_table = len(tags) > 1 and tags.count(tags[-1]) >= max(len(tags) - 1, 2) and tags[-1] not in _PARAGRAPH_TAGS
    texts, size = {}, 0
    for _, line, text, element in chain(head, children):
        if is_table:
            yield Batch([text], [line])
        elif (size := size + len(text)) > MAX_CHARACTERS:
            raise too_long(line)
        else:
            texts[element] = text
    # What stands between the children is known only now.
    between = [root.text, *(part for it in root for part in (_parted(it, texts.get(it, it.text or "")), it.tail))]
    is_mixed = any(text and text.strip() for text in (root.text, *(child.tail for child in root)))
    rest = _unmarked(("" if is_mixed else "\0").join(filter(None, between)))
    if rest or not is_table:
        yield Batch([rest], [1])


def problem_in(log: Any, error: Any) -> Bad:
    """The log's first entry is the cause; the error itself is often only what came of it."""
    first = next(iter(log.filter_from_errors()), None)
    cause, line = (first.message, first.line) if first is not None else (error.msg, error.lineno)
    if "XML_PARSE_HUGE" in cause:
        return Bad(f"the XML is over a limit at line {line}: 10 MB in one text, or elements nested 256 deep")
    return Bad(f"the XML is cut short or not well-formed (line {line}: {cause})")


def read(stream: Any, options: FileOptions) -> Iterator[Batch]:
    from lxml import etree

    metered, has_given = Metered(stream, "an element that would be one document"), False
    events = etree.iterparse(metered, ("start", "end"), **SAFE)
    try:
        _, root = next(events)
        for batch in _units(events, metered, options) if _name(root) == "tmx" else _records(events, metered, root):
            has_given = True
            yield batch
    except etree.XMLSyntaxError as error:
        bad = problem_in(events.error_log, error)
        if has_given:  # one bad record could not stand for all that follows
            raise FileError(bad.problem) from None
        yield Batch([bad], [error.lineno or 1])
