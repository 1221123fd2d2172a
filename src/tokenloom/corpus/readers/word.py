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
_LOSSES = {
    "unmapped_symbol": "has symbols of a font such as Wingdings, which are no Unicode characters. They became spaces.",
    "embedded_file_left_out": "has another file embedded as part of its text, which was left out.",
}


def _local(name: str) -> str:
    return name.rpartition("}")[2]


class _PartText:
    """What lxml calls for each piece of a part."""

    def __init__(self, losses: Counter[str]) -> None:
        self._losses, self._pieces, self._open = losses, list[str](), list[str]()
        self._skipped_from, self._font, self._joins_next = 0, "", False
        self._brackets: list[dict[str, str]] = []  # of the open delimiters and sums in an equation

    def _symbol(self, font: str, code: int) -> str:
        if not 0xF000 <= code <= 0xF0FF and (code > 0xFF or not font.startswith(("symbol", "wingdings", "webdings"))):
            return chr(code)
        if font == "symbol" and (found := _SYMBOLS.get(code & 0xFF, "\0")) != "\0":
            return found
        self._losses["unmapped_symbol"] += 1
        return " "

    def _start_math(self, name: str, value: str) -> str:
        if name in ("d", "nary"):
            self._brackets.append({"begChr": "(", "sepChr": "|", "endChr": ")"} if name == "d" else {"chr": "∫"})
        elif self._open[-3:-1] in (["d", "dPr"], ["nary", "naryPr"]):
            self._brackets[-1][name] = value
        elif self._open[-2] == "d" and name == "e":
            return self._brackets[-1].pop("begChr", self._brackets[-1]["sepChr"])
        elif self._open[-2] == "nary" and name != "naryPr":
            return self._brackets[-1].pop("chr", "") + _MATH_MARKS.get(name, " ")
        return " " if name == "e" and self._open[-2] in ("mr", "eqArr", "func") else _MATH_MARKS.get(name, "")

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._open.append(name := _local(tag))
        if self._skipped_from:
            return
        values = {_local(key): value for key, value in attributes.items()}
        if name in _SKIPPED:
            self._skipped_from = len(self._open)
            self._joins_next |= self._open[-3:-1] == ["pPr", "rPr"] and name in ("del", "moveFrom")
        elif name in ("r", "rFonts"):
            self._font = values.get("ascii", "").lower()
        elif name == "sym":
            self._pieces.append(self._symbol(values.get("font", "").lower(), int(values.get("char", "F000"), 16)))
        elif name == "altChunk":
            self._losses["embedded_file_left_out"] += 1
        else:
            self._pieces.append(
                self._start_math(name, values.get("val", "")) if "/math}" in tag else _MARKS.get(name, "")
            )

    def data(self, text: str) -> None:
        if self._open[-1:] == ["t"] and not self._skipped_from:
            is_symbols = self._font in ("symbol", "wingdings", "webdings")
            self._pieces.append("".join(self._symbol(self._font, ord(it)) for it in text) if is_symbols else text)

    def end(self, tag: str) -> None:
        name = self._open.pop()
        if self._skipped_from:
            self._skipped_from *= len(self._open) >= self._skipped_from
        elif name == "p":
            self._pieces.append("" if self._joins_next else "\n")
            self._joins_next = False
        elif name in ("d", "nary") and "/math}" in tag:
            self._pieces.append(self._brackets.pop().get("endChr", ""))

    def close(self) -> str:
        return "".join(self._pieces).strip()


def _related(archive: zipfile.ZipFile, part: str, kinds: tuple[str, ...]) -> list[str]:
    from lxml import etree

    folder, name = posixpath.split(part)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in archive.namelist():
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
        parsers = (etree.XMLParser(target=_PartText(losses), resolve_entities=False, huge_tree=True) for _ in parts)
        return "\n".join(filter(None, map(etree.fromstring, map(archive.read, parts), parsers)))


def read(stream: Any, _: FileOptions) -> Iterator[Batch]:
    losses: Counter[str] = Counter()
    try:
        is_old = stream.read(4) == b"\xd0\xcf\x11\xe0"
        entry = Bad("the document is encrypted, or in Word's old format") if is_old else _text(stream, losses)
    except (zipfile.BadZipFile, CutShortError, zlib.error, EOFError, LookupError, ValueError, SyntaxError) as error:
        entry = Bad(f"the document is cut short, damaged, or no DOCX ({error})")
    yield Batch([entry], [1], notes=tuple(Notice(kind, _LOSSES[kind]) for kind in losses), changed=losses)
