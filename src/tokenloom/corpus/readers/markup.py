"""The text of an HTML page, and the documents of an XML file."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import webencodings

from tokenloom.corpus.cleaning import HTML_BLOCKS
from tokenloom.corpus.documents import BATCH_CHARACTERS, Bad, Batch, Entry, FileError, check_unicode
from tokenloom.corpus.readers.options import FileOptions

# Only what says that it is no content is removed. Libraries that guess at the main content drop real lists too.
_NEVER_CONTENT = "head,script,style,noscript,template,svg,iframe,select,button"
_MENU_NAMES = ("nav", "navbar", "navigation", "menu", "sidebar", "breadcrumb", "breadcrumbs", "footer", "cookie-banner")
_MENUS = ",".join(
    [
        "nav,[role=navigation],[role=banner],[role=contentinfo],[role=menu],[role=search]",
        ":is(header,footer,aside):not(article *,main *,section *)",
        *(f":is(div,ul,ol,table,td):is(.{name},#{name})" for name in _MENU_NAMES),
    ]
)
_LINE_BREAK = "\u2029"  # stands for the breaks that stay while other white space is collapsed
_TMX_CODES = ("bpt", "ept", "it", "ph", "ut")
_PARAGRAPH_TAGS = ("p", "para", "paragraph", "l", "line", "s")
_DECIDE_AFTER = 1000  # children of the root


def declared_encoding(start: bytes) -> str | None:
    found = re.search(rb"(?:charset|encoding)\s*=\s*[\"']?([\w-]+)", start[:4096], re.I)
    known = webencodings.lookup(found[1].decode()) if found else None
    return str(known.name) if known and not known.name.startswith("utf-16") else None


def page_text(source: str) -> Entry:
    """What a browser shows, a block a line, without scripts and menus."""
    from selectolax.lexbor import LexborHTMLParser

    if isinstance(checked := check_unicode(source), Bad):
        return checked
    page = LexborHTMLParser(source)
    for node in reversed(page.css(f"{_NEVER_CONTENT},{_MENUS}")):
        if node.css_first("main,article") is None:
            # A page's own header often holds its title.
            if node.tag == "header" and (title := node.css_first("h1")):
                node.insert_before(title.text() + _LINE_BREAK)
            node.remove()
    for node in page.css("pre"):
        kept = node.text().replace("\n", _LINE_BREAK).replace(" ", "\u2008").replace("\t", "\u2007")
        node.replace_with(_LINE_BREAK + kept + _LINE_BREAK)
    for node in page.css(f"{HTML_BLOCKS},header,footer,aside,figcaption,caption,summary"):
        node.insert_before(_LINE_BREAK)
        node.insert_after(_LINE_BREAK)
    lines = re.sub("[ \t\n\r\f]+", " ", page.root.text() if page.root else "").split(_LINE_BREAK)
    return "\n".join(line.strip(" ") for line in lines if line.strip()).replace("\u2008", " ").replace("\u2007", "\t")


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _inline(element: Any) -> str:
    """An entity that is not XML's own stays as it is written."""
    inner = (
        ("" if _name(it) in _TMX_CODES and _name(element) == "seg" else _inline(it)) + (it.tail or "") for it in element
    )
    return (element.text or "") + "".join(inner)


def _lines(element: Any) -> Iterator[str]:
    """An element with text of its own is a line, with all that is within it."""
    if any(text and text.strip() for text in (element.text, *(child.tail for child in element))):
        # Indentation is layout where elements wrap, and a text's own line breaks have none.
        yield re.sub(r"\n[ \t]+", " ", _inline(element).strip())
    else:
        yield from (line for child in element for line in _lines(child))


def _children(events: Iterator[tuple[str, Any]], depth: int) -> Iterator[Any]:
    """The elements at a depth below the root, each whole, and forgotten once the next one starts."""
    level = 0
    for event, element in events:
        level += 1 if event == "start" else -1
        if event == "end" and level == depth - 1:
            yield element
            element.clear(keep_tail=True)


def _units(events: Iterator[tuple[str, Any]], options: FileOptions) -> Iterator[Batch]:
    """TMX: each segment is a document, and its language is its group."""
    for unit in _children(events, 2):
        segments = [it for it in unit.iter() if _name(it) == "seg"]
        attributes = (segment.getparent().attrib.items() for segment in segments)
        languages = [next((value for key, value in it if key.endswith("lang")), None) for it in attributes]
        lines = [segment.sourceline for segment in segments]
        yield Batch([_inline(it).strip() for it in segments], lines, languages if options.reading.group_by else None)


def _records(events: Iterator[tuple[str, Any]], root: Any) -> Iterator[Batch]:
    """If nearly all of the root's children have one tag, each is a document. Otherwise the file is one."""
    children = ((_name(it), it.sourceline, "\n".join(_lines(it)), it) for it in _children(events, 1))
    head, size = [], 0
    for child in children:
        head.append(child)
        if len(head) == _DECIDE_AFTER or (size := size + len(child[2])) > 8 * BATCH_CHARACTERS:
            break
    tags = [name for name, *_ in head]
    is_table = len(tags) > 1 and tags.count(tags[-1]) >= max(len(tags) - 1, 2) and tags[-1] not in _PARAGRAPH_TAGS
    texts = {}
    for _, line, text, element in chain(head, children):
        if is_table:
            yield Batch([text], [line])
        else:
            texts[element] = text
    # What stands between the children is known only now.
    between = [root.text, *(part for it in root for part in (texts.get(it, it.text), it.tail))]
    is_mixed = any(text and text.strip() for text in (root.text, *(child.tail for child in root)))
    rest = ("" if is_mixed else "\n").join(part for part in between if part and (is_mixed or part.strip())).strip()
    if rest or not is_table:
        yield Batch([rest], [1])


def read_xml(stream: Any, options: FileOptions) -> Iterator[Batch]:
    from lxml import etree

    safe = {"resolve_entities": False, "no_network": True, "load_dtd": False}
    events = etree.iterparse(stream, ("start", "end"), remove_comments=True, remove_pis=True, **safe)
    has_given = False
    try:
        _, root = next(events)
        for batch in _units(events, options) if _name(root) == "tmx" else _records(events, root):
            has_given = True
            yield batch
    except etree.XMLSyntaxError as error:
        if has_given:  # one bad record could not stand for all that follows
            raise FileError(f"the XML is cut short or not well-formed ({error.msg})") from None
        yield Batch([Bad(f"the XML is cut short or not well-formed ({error.msg})")], [error.lineno or 1])
