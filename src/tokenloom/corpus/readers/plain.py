"""Plain text: a document a line, a paragraph or a file."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import column_of, strings_in
from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Batch, too_long
from tokenloom.corpus.readers import sniffing
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

_INVALID_BYTE = re.compile("[\udc00-\udcff]")
_LONG_CHARACTERS = 2_000_000
_SPLIT_IT = "If each line is a document, pass --split line (`split:` in a domain file)"


def _arrow_lines(block: str) -> Any:
    try:
        data = block.encode()
    except UnicodeEncodeError:  # the line with the invalid byte will be a bad record
        return block.split("\n")
    codes = np.frombuffer(data, np.uint8)
    ends = np.append(np.flatnonzero(is_end := codes == ord("\n")), len(data))
    # Unlike `bytes.replace`, Arrow lets other threads run meanwhile.
    kept = column_of(codes).filter(column_of(~is_end)).buffers()[1]
    return strings_in(kept, np.append(0, ends - np.arange(len(ends))))


def _lines(block: str) -> list[str]:
    """`split` looks at each character, and `find` at many at once, which pays if the lines are long."""
    if block.count("\n", 0, 10_000) > 20:
        return block.split("\n")
    lines, start = [], 0
    while (end := block.find("\n", start)) >= 0:
        lines.append(block[start:end])
        start = end + 1
    return [*lines, block[start:]]


def line_blocks(
    text: io.TextIOWrapper, split: Callable[[str], Any] = _lines, first: int = 1
) -> Iterator[tuple[int, Any]]:
    """Lines without their ends, many at a time, with the number of the first."""
    while block := text.read(BATCH_CHARACTERS):
        rest = text.readline(MAX_CHARACTERS + 2)
        if len(block) - block.rfind("\n") - 1 + len(rest.removesuffix("\n")) > MAX_CHARACTERS:
            raise too_long(first + block.count("\n"))
        yield first, (lines := split((block + rest).removesuffix("\n")))
        first += len(lines)


def _paragraphs(text: io.TextIOWrapper) -> Iterator[Batch]:
    numbered = (pair for first, lines in line_blocks(text) for pair in enumerate(lines, first))
    texts: list[str] = []
    starts: list[int] = []
    for is_text, run in groupby(numbered, lambda pair: bool(pair[1].strip())):
        if not is_text:
            continue
        lines, size = [], 0
        for number, line in run:
            lines.append(line)
            if (size := size + len(line) + 1) > MAX_CHARACTERS:
                raise too_long(number, _SPLIT_IT)
        texts.append("\n".join(lines))
        starts.append(number - len(lines) + 1)
        if len(texts) == 1000 or size > BATCH_CHARACTERS:
            yield Batch(texts, starts)
            texts, starts = [], []
    yield Batch(texts, starts)


def read_whole(text: io.TextIOWrapper) -> str:
    blocks = list[str]()
    while block := text.read(BATCH_CHARACTERS):
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_CHARACTERS:
            raise too_long(1, _SPLIT_IT)
    return "".join(blocks)


def _whole(stream: io.TextIOWrapper, options: FileOptions) -> Batch:
    text = read_whole(stream)
    invalid = None if text.isascii() else _INVALID_BYTE.search(text)
    is_long = len(text) > _LONG_CHARACTERS and not (options.reading.split or sniffing.is_code(options.suffix))
    notes = (Notice("long_document", f"is read as one long document. {_SPLIT_IT}."),) if is_long else ()
    return Batch([text], [1 + text.count("\n", 0, invalid.start()) if invalid else 1], notes=notes)


def split_of(options: FileOptions) -> str:
    return options.reading.split or ("line" if options.suffix in (".txt", ".text") else "file")


def read(stream: Any, options: FileOptions) -> Iterator[Batch]:
    if (split := split_of(options)) == "line":
        for first, lines in line_blocks(options.decoded(stream), _arrow_lines, options.first_line):
            yield Batch(lines, range(first, first + len(lines)))
    elif split == "paragraph":
        yield from _paragraphs(options.decoded(stream))
    else:
        yield _whole(options.decoded(stream, newline=""), options)
