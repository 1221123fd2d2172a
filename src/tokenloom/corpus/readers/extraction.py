"""The text of pages, markup and office documents. Nothing is fetched, and no entity is expanded."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tokenloom.corpus.documents import MAX_CHARACTERS, Bad, Batch, CutShortError, too_long
from tokenloom.corpus.readers import pdf, plain, web_pages, word, xml_documents
from tokenloom.corpus.readers.options import FileOptions

BINARY = (".pdf", ".docx")
LIBRARIES = ("html5lib", "lxml", "pypdfium2", "selectolax", "warcio")


def _wikiextractor(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads WikiExtractor's output, in which each article stands between <doc> and </doc>."""
    lines: list[str] = []
    start = 0  # the line of the open <doc>, or 0 outside any
    size = 0
    for first, block in plain.line_blocks(options.decoded(stream)):
        for number, line in enumerate(block, first):
            if not start:
                if line.startswith("<doc "):
                    start = number
                elif line.strip():
                    yield Batch([Bad("the line stands outside any <doc>", line)], [number])
            elif line.rstrip() == "</doc>":
                yield Batch([html.unescape("\n".join(lines).strip())], [start])
                lines = []
                start = size = 0
            else:
                size += len(line) + 1
                if size > MAX_CHARACTERS:
                    raise too_long(start)
                lines.append(line)
    if start:
        raise CutShortError(f"the <doc> at line {start:,} is not closed")


EXTRACTORS: dict[str, Callable[[Any, FileOptions], Iterator[Batch]]] = {
    "html": web_pages.read_page,
    "xml": xml_documents.read,
    "wikiextractor": _wikiextractor,
    "warc": web_pages.read_crawl,
    "pdf": pdf.read,
    "docx": word.read,
}


def is_wanted(kind: str, options: FileOptions) -> bool:
    """Whether to extract this kind of file. Unless the user has said, all is but HTML and XML among code."""
    if options.reading.extract is not None:
        return options.reading.extract
    return not (kind in ("html", "xml") and options.placement.markup_is_code)


def read(stream: Any, kind: str, options: FileOptions) -> Iterator[Batch]:
    """Extracts a file's documents, and cuts them into lines or paragraphs if `split` says so."""
    separator = {"line": "\n", "paragraph": r"\n\s*\n"}.get(options.reading.split or "")
    for batch in EXTRACTORS[kind](stream, options):
        if separator and len(batch.entries) == 1 and isinstance(batch.entries[0], str) and not batch.groups:
            pieces = re.split(separator, batch.entries[0])
            batch = replace(batch, entries=pieces, lines=[batch.lines[0]] * len(pieces))
        yield batch
