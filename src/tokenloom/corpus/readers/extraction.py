"""`extract: true`: the text of pages, markup and office documents. Nothing is fetched, and no entity is expanded."""

import html
import re
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import webencodings

from tokenloom.corpus.documents import Bad, Batch, CutShortError, Dropped, Entry
from tokenloom.corpus.readers import archives, markup, plain
from tokenloom.corpus.readers.options import KEEP_BYTES, FileOptions
from tokenloom.errors import needing
from tokenloom.notices import Notice

BINARY = (".pdf", ".docx")
LIBRARIES = ("lxml", "pypdfium2", "python-docx", "selectolax", "warcio")
OPTION = "pass --extract (`extract: true` in a domain file)"
_SCANNED_PAGES = Notice("scanned_pages", "has scanned pages, whose text is missing. Run OCR on it first.")
_PDFIUM = threading.Lock()  # PDFium must not be entered by two threads
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {
    f"{_WORD}{tag}": text for tag, text in {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}.items()
}
_WORD_PARTS = ("footnotes", "endnotes", "comments", "header", "footer")


def _html(stream: Any, options: FileOptions) -> Iterator[Batch]:
    if options.reading.encoding == "utf-8" and (declared := markup.declared_encoding(stream.peek(4096))):
        options = replace(options, reading=options.reading.model_copy(update={"encoding": declared}))
    yield Batch([markup.page_text(plain.read_whole(options.decoded(stream)))], [1])


def _wikiextractor(stream: Any, options: FileOptions) -> Iterator[Batch]:
    lines, start = list[str](), 0
    for first, block in plain.line_blocks(options.decoded(stream)):
        for number, line in enumerate(block, first):
            if not start and line.startswith("<doc "):
                start = number
            elif start and line.rstrip() == "</doc>":
                yield Batch([html.unescape("\n".join(lines).strip())], [start])
                lines, start = [], 0
            elif start:
                lines.append(line)
            elif line.strip():
                yield Batch([Bad("the line stands outside any <doc>", line)], [number])
    if start:
        raise CutShortError(f"the <doc> at line {start:,} is not closed")


def _warc_entry(record: Any) -> Entry:
    headers = record.http_headers or record.rec_headers
    kind, data = headers.get_header("Content-Type", "").lower(), record.content_stream().read()
    record.raw_stream.read()
    if record.length is None or record.raw_stream.tell() != record.length:
        raise CutShortError("a record is shorter than its header says")
    if record.rec_type not in ("conversion", "response", "resource"):
        return Dropped("crawl_metadata")
    if "html" in kind:
        encoding = markup.declared_encoding(kind.encode() + b" " + data[:4096]) or "utf-8"
        return markup.page_text(data.decode(webencodings.lookup(encoding).codec_info.name, KEEP_BYTES))
    return str(data.decode(errors=KEEP_BYTES)) if kind.startswith("text/plain") or not kind else Dropped("binary_file")


def _warc(stream: Any, _: FileOptions) -> Iterator[Batch]:
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    class Strict:
        """warcio takes an EOFError, as from a cut gzip file, for the end."""

        def read(self, size: int = -1) -> bytes:
            try:
                return bytes(stream.read(size))
            except EOFError as error:
                raise CutShortError(error) from None

    try:
        for number, record in enumerate(records := WARCIterator(Strict()), 1):
            yield Batch([_warc_entry(record)], [number])
    except ArchiveLoadFailed as error:
        raise CutShortError(error) from None
    if records.err_count:
        raise CutShortError("a record is longer than its header says")


def _pdf_pages(data: bytes) -> tuple[list[str], int]:
    """The text of each page, and how many pages have a picture and no text."""
    import pypdfium2

    texts, scanned = [], 0
    with _PDFIUM, pypdfium2.PdfDocument(data) as document:
        for page in document:
            # PDFium marks a hyphen at the end of a line, and has joined the word again.
            texts.append(re.sub("[\x02\ufffe]", "", page.get_textpage().get_text_range()).strip())
            scanned += not texts[-1] and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
            page.close()
    return texts, scanned


def _pdf(stream: Any, _: FileOptions) -> Iterator[Batch]:
    import pypdfium2

    data = stream.read()
    try:
        if b"%%EOF" not in data[-2048:]:  # PDFium would give what it can still find
            raise pypdfium2.PdfiumError("it has no end mark")
        pages, scanned = _pdf_pages(data)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD
        yield Batch([Bad("the PDF is encrypted" if is_locked else f"the PDF is cut short or damaged ({error})")], [1])
        return
    text = "\n\n".join(filter(None, pages))
    notes = (_SCANNED_PAGES,) if text and scanned else ()
    yield Batch([text or Bad("the PDF holds no text. If it is scanned, run OCR on it first")], [1], notes=notes)


def _paragraphs(node: Any) -> Iterator[str]:
    """python-docx's own `text` leaves out tracked insertions, text boxes and content controls."""
    for child in node:
        if child.tag == f"{_WORD}t":
            yield child.text or ""
        elif child.tag in _WORD_MARKS:
            yield _WORD_MARKS[child.tag]
        elif isinstance(child.tag, str) and not child.tag.endswith(("}Fallback", "}pPr", "}moveFrom")):
            yield from _paragraphs(child)
            if child.tag == f"{_WORD}p":
                yield "\n"


def _docx(stream: Any, _: FileOptions) -> Iterator[Batch]:
    import docx
    from docx.oxml import parse_xml

    if stream.read(4) == b"\xd0\xcf\x11\xe0":
        yield Batch([Bad("the document is encrypted, or in Word's old format")], [1])
        return
    try:
        archives.check_zip(stream)
        document = docx.Document(stream)
        related = (it for it in document.part.rels.values() if it.reltype.rpartition("/")[2] in _WORD_PARTS)
        parts = [document.element, *(parse_xml(it.target_part.blob) for it in related)]
    except (zipfile.BadZipFile, CutShortError, zlib.error, EOFError, KeyError, ValueError, SyntaxError) as error:
        yield Batch([Bad(f"the document is cut short, damaged, or no DOCX ({error})")], [1])
    else:
        yield Batch(["\n".join(filter(None, ("".join(_paragraphs(part)).strip() for part in parts)))], [1])


EXTRACTORS: dict[str, Callable[[Any, FileOptions], Iterator[Batch]]] = {
    "html": _html,
    "xml": markup.read_xml,
    "wikiextractor": _wikiextractor,
    "warc": _warc,
    "pdf": _pdf,
    "docx": _docx,
}


def read(stream: Any, kind: str, options: FileOptions) -> Iterator[Batch]:
    separator = {"line": "\n", "paragraph": r"\n\s*\n"}.get(options.reading.split or "")
    with needing("extract", extra="extract"):
        for batch in EXTRACTORS[kind](stream, options):
            if separator and len(batch.entries) == 1 and isinstance(batch.entries[0], str) and not batch.groups:
                pieces = re.split(separator, batch.entries[0])
                batch = replace(batch, entries=pieces, lines=[batch.lines[0]] * len(pieces))
            yield batch
