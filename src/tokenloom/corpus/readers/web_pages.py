"""From a page's bytes to its text, in a file or in a crawl."""

import math
import re
from collections.abc import Iterator
from email.message import Message
from typing import Any

import webencodings

from tokenloom.corpus import html_text
from tokenloom.corpus.documents import MAX_CHARACTERS, Bad, Batch, CutShortError, Dropped, Entry, Metered, check_unicode
from tokenloom.corpus.readers import xml_documents
from tokenloom.corpus.readers.options import KEEP_BYTES, FileOptions

_TOO_LARGE = Bad(f"the page is over the limit of {MAX_CHARACTERS:,} bytes")
# XHTML may close these so. In HTML they would swallow the rest of the page.
_SELF_CLOSED = re.compile(r"<(script|title|textarea|style|iframe)(\s[^<>]*)?/>", re.I)
_HEADER_BYTES = 1 << 21


def _decoded(data: bytes, label: str | None) -> str:
    """Decodes a page by its byte-order mark, or else by the encoding that `label` names."""
    return str(webencodings.decode(data, webencodings.lookup(label or "") or "utf-8", KEEP_BYTES)[0])


def _declared_encoding(data: bytes) -> str:
    """The encoding that a page declares, by the HTML standard, which looks at the first 1,024 bytes."""
    import html5lib

    parser = html5lib.HTMLParser()
    parser.parse(data[:1024], default_encoding="utf-8", useChardet=False)
    return str(parser.documentEncoding)


def _xhtml_as_html(data: bytes, label: str | None) -> str | Bad:
    from lxml import etree

    try:
        parser = etree.XMLParser(**xml_documents.SAFE, encoding="utf-8" if label else None)
        if label:
            data = _decoded(data, label).encode(errors="surrogatepass")
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        return xml_documents.problem_in(parser.error_log, error)
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2]
    return str(etree.tostring(root, method="html", encoding="unicode"))


def page_text(data: bytes, label: str | None, *, is_xhtml: bool) -> Entry:
    """Extracts a page's text. `label` is an encoding that is named from outside the page."""
    if len(data) > MAX_CHARACTERS:
        return _TOO_LARGE
    if is_xhtml:
        source: Entry = _xhtml_as_html(data, label)
    else:
        markup = _decoded(data, label or _declared_encoding(data))
        source = check_unicode(_SELF_CLOSED.sub("", markup))
    return html_text.page_text(source) if isinstance(source, str) else source


def read_page(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads an HTML or XHTML file as one document."""
    label = None if options.reading.encoding == "utf-8" else options.reading.encoding
    yield Batch([page_text(stream.read(MAX_CHARACTERS + 1), label, is_xhtml=options.suffix == ".xhtml")], [1])


def _crawled(record: Any) -> Entry:
    """The text of one WARC record, or the reason why it is left out."""
    if record.rec_type not in ("conversion", "response", "resource"):
        return Dropped("crawl_metadata")
    if record.http_headers:
        status = record.http_headers.get_statuscode()
        if not status.startswith("2"):
            return Dropped("http_redirect" if status.startswith("3") else "http_error")
    header = Message()
    header["Content-Type"] = (record.http_headers or record.rec_headers).get_header("Content-Type", "")
    kind = header.get_content_type()
    charset = header.get_content_charset()
    label = charset if charset and webencodings.lookup(charset) else None
    if kind != "text/plain" and "html" not in kind:
        return Dropped("binary_file")
    if (record.length or 0) > MAX_CHARACTERS:
        return _TOO_LARGE
    data = record.content_stream().read(MAX_CHARACTERS + 1)
    if len(data) > MAX_CHARACTERS:
        return _TOO_LARGE
    return page_text(data, label, is_xhtml="xhtml" in kind) if "html" in kind else _decoded(data, label)


def read_crawl(stream: Any, _: FileOptions) -> Iterator[Batch]:
    """Reads a WARC or WET file, in which each page is a document."""
    from warcio.archiveiterator import WARCIterator
    from warcio.exceptions import ArchiveLoadFailed

    metered = Metered(stream, "a record's header", _HEADER_BYTES)
    try:
        records = WARCIterator(metered)
        for number, record in enumerate(records, 1):
            metered.allow(math.inf)
            entry = _crawled(record)
            if entry is _TOO_LARGE:  # said first, since passing over the rest takes time
                yield Batch([entry], [number])
            while record.raw_stream.read(1 << 20):
                pass
            if record.length is None or record.raw_stream.tell() != record.length:
                raise CutShortError("a record is shorter than its header says")
            if entry is not _TOO_LARGE:
                yield Batch([entry], [number])
            metered.allow()
    except ArchiveLoadFailed as error:
        raise CutShortError(error) from None
    if records.err_count:
        raise CutShortError("a record is longer than its header says")
