"""The text of HTML as a browser shows it, a block a line."""

import re
from collections import Counter
from typing import Any

from tokenloom.corpus.documents import Bad

MOST_DEPTH = 1000  # a parser's time grows with the square of the depth
# The elements that the HTML standard's own style sheet starts on a new line or in a new cell.
BLOCKS = frozenset(
    "address article aside blockquote br caption center dd details dialog dir div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol option p plaintext pre search "
    "section summary table td th title tr ul xmp text foreignObject".split()
)
_PREFORMATTED = ("pre", "listing", "plaintext", "xmp")
_NOT_SHOWN = (
    "head,script,style,noscript,noembed,noframes,template,iframe,video,audio,canvas,datalist,select,textarea,rp,rt,"
    "annotation,annotation-xml,dialog:not([open]),svg :is(title,desc,metadata,defs),[hidden]:not([hidden=until-found]),"
    "[style*='display:none' i],[style*='display: none' i]"
)
# Only what says that it is a menu is removed. Libraries that guess at the main content drop real lists too.
_MENU_NAMES = ("nav", "navbar", "navigation", "menu", "sidebar", "breadcrumb", "breadcrumbs", "footer", "cookie-banner")
MENUS = ",".join(
    [
        "nav,[role=navigation],[role=banner],[role=contentinfo],[role=menu],[role=search]",
        ":is(header,footer,aside):not(article *,main *,section *)",
        *(f":is(div,ul,ol,table,td):is(.{name},#{name})" for name in _MENU_NAMES),
    ]
)
_TAG = re.compile(r"<(/?)([A-Za-z][^\s/>]*)")
_NEVER_NESTED = frozenset("a br dd dt hr img input li link meta option p td th tr wbr".split())
_SPACES = re.compile("[ \t\n\r\f]+")


def _depth_at_end(source: str) -> int:
    from selectolax.lexbor import LexborHTMLParser

    node = LexborHTMLParser(source).root
    depth = 0
    while node is not None:
        node = node.last_child
        depth += 1
    return depth


def _is_too_deep(source: str) -> bool:
    """Whether a page's elements are nested deeper than `MOST_DEPTH`.

    It counts the tags that stay open. A sloppy page has many, so the parser then judges the text up to there.
    """
    if source.count("<") <= MOST_DEPTH:
        return False
    unclosed: Counter[str] = Counter()
    total = 0
    limit = MOST_DEPTH
    for tag in _TAG.finditer(source):
        name = tag[2].lower()
        if name in _NEVER_NESTED:
            continue
        is_end_tag = tag[1]
        if not is_end_tag:
            unclosed[name] += 1
            total += 1
        elif unclosed[name]:
            unclosed[name] -= 1
            total -= 1
        if total > limit:
            if _depth_at_end(source[: tag.start()]) > MOST_DEPTH:
                return True
            limit *= 2
    return False


def parsed(source: str) -> Any:
    """Parses a page. One that is nested too deeply gives a `Bad`."""
    from selectolax.lexbor import LexborHTMLParser  # few corpora need it

    if _is_too_deep(source):
        return Bad(f"the HTML is nested deeper than the limit of {MOST_DEPTH:,} elements", source[:1000])
    return LexborHTMLParser(source)


def _lines(root: Any) -> list[str]:
    lines: list[str] = []
    pieces: list[str] = []  # of the current line
    preformatted = 0  # how many such blocks are open
    waiting: list[Any] = [root]  # nodes, and the tags of the blocks that they lie in

    def end_line() -> None:
        text = "".join(pieces)
        if preformatted:
            lines.extend(text.split("\n"))
        else:
            lines.append(_SPACES.sub(" ", text).strip(" "))
        pieces.clear()

    while waiting:
        node = waiting.pop()
        if isinstance(node, str):  # a block ends
            end_line()
            if node in _PREFORMATTED:
                preformatted -= 1
            continue
        tag = node.tag
        if tag == "-text":
            pieces.append(node.text_content)
        else:
            if tag in BLOCKS:
                end_line()
                if tag in _PREFORMATTED:
                    preformatted += 1
                waiting.append(tag)
            waiting += reversed(list(node.iter(include_text=True)))
    end_line()
    return lines


def page_text(source: str) -> str | Bad:
    """The text of a page, without menus and ruby readings, and with the text of closed <details>."""
    page = parsed(source)
    if isinstance(page, Bad):
        return page
    for node in reversed(page.css(f"{_NOT_SHOWN},{MENUS}")):
        # A page may hide all of itself until a script has run.
        if node.tag in ("html", "body") or node.css_first("main,article") is not None:
            continue
        if node.tag == "header":  # a page's own header often holds its title
            title = node.css_first("h1")
            if title:
                node.insert_before(title)
        node.remove()
    return "\n".join(line for line in _lines(page.root) if line.strip())
