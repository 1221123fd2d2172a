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

    node, depth = LexborHTMLParser(source).root, 0
    while node is not None:
        node, depth = node.last_child, depth + 1
    return depth


def _is_too_deep(source: str) -> bool:
    """Counts the tags that stay open. A sloppy page has many, so the parser then judges the text up to there."""
    unclosed, total, limit = Counter[str](), 0, MOST_DEPTH
    for tag in _TAG.finditer(source) if source.count("<") > MOST_DEPTH else ():
        if (name := tag[2].lower()) not in _NEVER_NESTED:
            step = -bool(unclosed[name]) if tag[1] else 1
            unclosed[name] += step
            if (total := total + step) > limit:
                if _depth_at_end(source[: tag.start()]) > MOST_DEPTH:
                    return True
                limit *= 2
    return False


def parsed(source: str) -> Any:
    """The page, or Bad."""
    from selectolax.lexbor import LexborHTMLParser  # few corpora need it

    if _is_too_deep(source):
        return Bad(f"the HTML is nested deeper than the limit of {MOST_DEPTH:,} elements", source[:1000])
    return LexborHTMLParser(source)


def _lines(root: Any) -> list[str]:
    lines, pieces, preformatted = list[str](), list[str](), 0
    waiting: list[Any] = [root]  # nodes, and the tags of the blocks that they lie in

    def end_line() -> None:
        text = "".join(pieces)
        lines.extend(text.split("\n") if preformatted else [_SPACES.sub(" ", text).strip(" ")])
        pieces.clear()

    while waiting:
        if isinstance(node := waiting.pop(), str):
            end_line()
            preformatted -= node in _PREFORMATTED
        elif (tag := node.tag) == "-text":
            pieces.append(node.text_content)
        else:
            if tag in BLOCKS:
                end_line()
                preformatted += tag in _PREFORMATTED
                waiting.append(tag)
            waiting += reversed(list(node.iter(include_text=True)))
    end_line()
    return lines


def page_text(source: str) -> str | Bad:
    """Without menus and ruby readings, and with the text of closed <details>."""
    if isinstance(page := parsed(source), Bad):
        return page
    for node in reversed(page.css(f"{_NOT_SHOWN},{MENUS}")):
        # A page may hide all of itself until a script has run.
        if node.tag not in ("html", "body") and node.css_first("main,article") is None:
            if node.tag == "header" and (title := node.css_first("h1")):  # a page's own header often holds its title
                node.insert_before(title)
            node.remove()
    return "\n".join(line for line in _lines(page.root) if line.strip())
