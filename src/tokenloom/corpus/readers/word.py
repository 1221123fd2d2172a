"""The text of a DOCX file, in Word's usual form or as Strict Open XML, with tracked changes accepted.

python-docx leaves out insertions, text boxes, equations and symbols, so the parts are read here, as a stream.
"""

import posixpath
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tokenloom.corpus.documents import MAX_CHARACTERS, Bad, Batch, CutShortError
from tokenloom.corpus.readers import archives
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

_MOST_UNPACKED = 1 << 30  # pictures too
_OTHER_PARTS = ("footnotes", "endnotes", "comments", "header", "footer")
_SKIPPED = frozenset(["del", "moveFrom", "Fallback", "rt", "tabs", "rPrChange", "pPrChange", "sdtPr"])
_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "txbxContent": "\n"}
# An equation is written on one line. These start its parts, which would otherwise run together: 1/2 as 12.
_MATH_MARKS = {"den": "/", "sup": "^", "sub": "_", "rad": "√", "lim": "_"}
# The characters of Adobe's Symbol font, from its codes 0x20 and 0xA0 on. NUL stands for a piece of a large bracket.
_SYMBOLS = {
    **dict(
        enumerate(
            " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x20
        )
    ),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…\0\0↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0)),
    0xF1: "⟩",
    0xF2: "∫",
}
_SYMBOL_FONTS = ("symbol", "wingdings", "webdings")
_LOSSES = {
    "unmapped_symbol": "has symbols of a font such as Wingdings, which are no Unicode characters. They became spaces.",
    "embedded_file_left_out": "has another file embedded as part of its text, which was left out.",
}


def _local(name: str) -> str:
    return name.rpartition("}")[2]


class _PartText:
    """Gathers the text of one part of a document. lxml calls `start`, `data`, `end` and `close` as it parses."""

    def __init__(self, losses: Counter[str]) -> None:
        self._losses = losses
        self._pieces: list[str] = []
        self._open: list[str] = []  # the names of the open elements, outermost first
        self._skipped_from = 0  # the depth of the element that is being skipped, or 0
        self._font = ""
        self._joins_next = False  # the paragraph's end was deleted or moved
        self._brackets: list[dict[str, str]] = []  # of the open delimiters and sums in an equation

    def _symbol(self, font: str, code: int) -> str:
        """The character that a code stands for in a font, or a space if Unicode has none."""
        is_symbol = 0xF000 <= code <= 0xF0FF or (code <= 0xFF and font.startswith(_SYMBOL_FONTS))
        if not is_symbol:
            return chr(code)
        if font == "symbol":
            character = _SYMBOLS.get(code & 0xFF, "\0")
            if character != "\0":
                return character
        self._losses["unmapped_symbol"] += 1
        return " "

    def _start_math(self, name: str, value: str) -> str:
        """The text that the start of an equation's element stands for."""
        if name in ("d", "nary"):
            self._brackets.append({"begChr": "(", "sepChr": "|", "endChr": ")"} if name == "d" else {"chr": "∫"})
        elif self._open[-3:-1] in (["d", "dPr"], ["nary", "naryPr"]):
            self._brackets[-1][name] = value
        elif self._open[-2] == "d" and name == "e":
            return self._brackets[-1].pop("begChr", self._brackets[-1]["sepChr"])
        elif self._open[-2] == "nary" and name != "naryPr":
            return self._brackets[-1].pop("chr", "") + _MATH_MARKS.get(name, " ")
        if name == "e" and self._open[-2] in ("mr", "eqArr", "func"):
            return " "
        return _MATH_MARKS.get(name, "")

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        name = _local(tag)
        self._open.append(name)
        if self._skipped_from:
            return
        values = {_local(key): value for key, value in attributes.items()}
        if name in _SKIPPED:
            self._skipped_from = len(self._open)
            if self._open[-3:-1] == ["pPr", "rPr"] and name in ("del", "moveFrom"):
                self._joins_next = True
        elif name in ("r", "rFonts"):
            self._font = values.get("ascii", "").lower()
        elif name == "sym":
            font = values.get("font", "").lower()
            code = int(values.get("char", "F000"), 16)
            self._pieces.append(self._symbol(font, code))
        elif name == "altChunk":
            self._losses["embedded_file_left_out"] += 1
        elif "/math}" in tag:
            self._pieces.append(self._start_math(name, values.get("val", "")))
        else:
            self._pieces.append(_MARKS.get(name, ""))

    def data(self, text: str) -> None:
        if self._open[-1:] == ["t"] and not self._skipped_from:
            if self._font in _SYMBOL_FONTS:
                text = "".join(self._symbol(self._font, ord(character)) for character in text)
            self._pieces.append(text)

    def end(self, tag: str) -> None:
        name = self._open.pop()
        if self._skipped_from:
            if len(self._open) < self._skipped_from:
                self._skipped_from = 0
        elif name == "p":
            self._pieces.append("" if self._joins_next else "\n")
            self._joins_next = False
        elif name in ("d", "nary") and "/math}" in tag:
            self._pieces.append(self._brackets.pop().get("endChr", ""))

    def close(self) -> str:
        return "".join(self._pieces).strip()


def _related(archive: zipfile.ZipFile, part: str, kinds: tuple[str, ...]) -> list[str]:
    """The paths of the parts of these kinds that a part links to. The part "" is the archive itself."""
    from lxml import etree

    folder, name = posixpath.split(part)
    listing = posixpath.join(folder, "_rels", f"{name}.rels")
    if listing not in archive.namelist():
        return []
    with archive.open(listing) as file:
        links = etree.fromstring(file.read(10_000_000), etree.XMLParser(resolve_entities=False))
    targets = (link.get("Target") for link in links if link.get("Type", "").rpartition("/")[2] in kinds)
    return [posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/") for target in targets]


def _text(stream: Any, losses: Counter[str]) -> str | Bad:
    from lxml import etree

    with zipfile.ZipFile(stream) as archive:
        (main,) = _related(archive, "", ("officeDocument",))
        parts = [main, *_related(archive, main, _OTHER_PARTS)]
        if sum(archive.getinfo(part).file_size for part in parts) > MAX_CHARACTERS:
            return Bad(f"the document's XML is over the limit of {MAX_CHARACTERS:,} bytes")
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
            return Bad(f"the document unpacks to more than the limit of {_MOST_UNPACKED:,} bytes")
        archives.check_zip(stream)
        texts = []
        for part in parts:
            xml = archive.read(part)
            parser = etree.XMLParser(target=_PartText(losses), resolve_entities=False, huge_tree=True)
            texts.append(etree.fromstring(xml, parser))
        return "\n".join(filter(None, texts))


def read(stream: Any, _: FileOptions) -> Iterator[Batch]:
    """Reads a DOCX file as one document, with a warning for each kind of content that was lost."""
    losses: Counter[str] = Counter()
    try:
        is_old = stream.read(4) == b"\xd0\xcf\x11\xe0"
        entry = Bad("the document is encrypted, or in Word's old format") if is_old else _text(stream, losses)
    except (zipfile.BadZipFile, CutShortError, zlib.error, EOFError, LookupError, ValueError, SyntaxError) as error:
        entry = Bad(f"the document is cut short, damaged, or no DOCX ({error})")
    yield Batch([entry], [1], notes=tuple(Notice(kind, _LOSSES[kind]) for kind in losses), changed=losses)
