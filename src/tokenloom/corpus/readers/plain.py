"""Plain text: a list with a document on each line, or running text."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any

from xxhash import xxh3_64_hexdigest

from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Batch, too_long
from tokenloom.corpus.readers import byte_lines
from tokenloom.corpus.readers.options import FileOptions

_INVALID_BYTE = re.compile("[\udc00-\udcff]")
_SEPARATOR = "<|endoftext|>"
_JUDGED_BYTES = 1 << 17
_LINES_OF_A_LIST = 200  # among other files, a shorter one is a note
# These four are in characters.
_WHOLE_TEXT = 100_000  # the longest .txt file that is one document
_WHOLE_OTHER = 2_000_000  # the longest other file that is one document
_PIECE = 8_000  # a piece of a longer one
_ONE_WORK = 1_000_000  # what one owner has
_SPLIT_ADVICE = "If each line is a document, pass --split line (`split:` in a domain file)"


def lines_in(block: str) -> list[str]:
    """Splits a text at its line feeds.

    `split` looks at each character, and `find` at many at once, which pays if the lines are long.
    """
    if block.count("\n", 0, 10_000) > 20:
        return block.split("\n")
    lines = []
    start = 0
    end = block.find("\n")
    while end >= 0:
        lines.append(block[start:end])
        start = end + 1
        end = block.find("\n", start)
    return [*lines, block[start:]]


def line_blocks(text: io.TextIOWrapper, first: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Lines without their ends, many at a time, with the number of the first."""
    while block := text.read(BATCH_CHARACTERS):
        rest = text.readline(MAX_CHARACTERS + 2)
        last_line_length = len(block) - block.rfind("\n") - 1 + len(rest.removesuffix("\n"))
        if last_line_length > MAX_CHARACTERS:
            raise too_long(first + block.count("\n"))
        lines = lines_in((block + rest).removesuffix("\n"))
        yield first, lines
        first += len(lines)


def _each_line(stream: Any, options: FileOptions) -> Iterator[Batch]:
    if not byte_lines.is_utf8(stream, options):
        for first, lines in line_blocks(options.decoded(stream), options.first_line):
            yield Batch(lines, range(first, first + len(lines)))
        return
    for block in byte_lines.blocks(stream, options):
        entries = block.lines() or lines_in(block.text())  # then the line with the invalid byte is a bad record
        yield Batch(entries, range(block.first, block.first + len(block)))


def _paragraphs(text: io.TextIOWrapper) -> Iterator[Batch]:
    numbered = (pair for first, lines in line_blocks(text) for pair in enumerate(lines, first))
    texts: list[str] = []
    starts: list[int] = []
    for is_text, run in groupby(numbered, lambda pair: bool(pair[1].strip())):
        if not is_text:
            continue
        lines = []
        size = 0
        for number, line in run:
            lines.append(line)
            size += len(line) + 1
            if size > MAX_CHARACTERS:
                raise too_long(number, _SPLIT_ADVICE)
        texts.append("\n".join(lines))
        starts.append(number - len(lines) + 1)
        if len(texts) == 1000 or size > BATCH_CHARACTERS:
            yield Batch(texts, starts)
            texts, starts = [], []
    yield Batch(texts, starts)


def read_whole(text: io.TextIOWrapper) -> str:
    """Reads all of a text, and stops with an error once it is over the limit of one document."""
    blocks: list[str] = []
    while block := text.read(BATCH_CHARACTERS):
        blocks.append(block)
        if sum(map(len, blocks)) > MAX_CHARACTERS:
            raise too_long(1, _SPLIT_ADVICE)
    return "".join(blocks)


def _at_invalid_byte(text: str, line: int) -> int:
    """The line that an error about this text should name."""
    invalid = None if text.isascii() else _INVALID_BYTE.search(text)
    return line + text.count("\n", 0, invalid.start()) if invalid else line


def _pieces(text: io.TextIOWrapper, start: str, end_of: Callable[[str, int], int]) -> Iterator[tuple[int, str]]:
    """Cuts `start` and the text after it into pieces, and yields each with its first line.

    `end_of` gives the end of the piece at a position, or 0 if more must be read.
    """
    line = 1
    rest = start
    while True:
        position = 0
        while end := end_of(rest, position):
            yield line, rest[position:end]
            line += rest.count("\n", position, end)
            position = end
        block = text.read(BATCH_CHARACTERS)
        rest = rest[position:] + block
        if not block:
            break
    if rest.strip():
        yield line, rest


def _end_of_piece(text: str, start: int) -> int:
    """Where a piece ends: after a blank line if one is near, or else after a line or a word."""
    if len(text) - start < 3 * _PIECE:
        return 0
    for mark in ("\n\n", "\n", " "):
        position = text.find(mark, start + _PIECE, start + 2 * _PIECE)
        if position >= 0:
            return position + len(mark)
    return start + 2 * _PIECE


def _end_of_story(text: str, start: int) -> int:
    position = text.find(_SEPARATOR, start, start + _WHOLE_OTHER)
    if position >= 0:
        return position + len(_SEPARATOR)
    return _end_of_piece(text, start) if len(text) - start > _WHOLE_OTHER else 0


def _in_batches(pieces: Iterator[tuple[int, str]]) -> Iterator[tuple[list[str], list[int]]]:
    texts: list[str] = []
    lines: list[int] = []
    size = 0
    for line, piece in pieces:
        texts.append(piece)
        lines.append(_at_invalid_byte(piece, line))
        size += len(piece)
        if size >= _ONE_WORK:
            yield texts, lines
            texts, lines = [], []
            size = 0
    if texts:
        yield texts, lines


def _stories(text: io.TextIOWrapper) -> Iterator[Batch]:
    """Reads documents that are separated by <|endoftext|>."""
    for texts, lines in _in_batches(_pieces(text, "", _end_of_story)):
        yield Batch([story.removesuffix(_SEPARATOR).strip("\n") for story in texts], lines)


def _running_text(text: io.TextIOWrapper, options: FileOptions) -> Iterator[Batch]:
    """Reads a file as one document; or, if it is long, as pieces, so that some can be held out."""
    longest = _WHOLE_TEXT if _is_txt(options) else _WHOLE_OTHER
    start = text.read(longest + 1)
    if len(start) <= longest:
        yield Batch([start], [_at_invalid_byte(start, 1)])
        return
    for texts, lines in _in_batches(_pieces(text, start, _end_of_piece)):
        # Neighbouring pieces have one owner, or a name that one long record repeats would stand in many documents.
        owner = xxh3_64_hexdigest(texts[0].encode(errors="surrogatepass"))
        yield Batch(texts, lines, owners=None if options.reading.owner else [owner] * len(texts))


def _is_txt(options: FileOptions) -> bool:
    return options.suffix in (".txt", ".text")


def may_hold_lines(options: FileOptions) -> bool:
    """Whether a text file's name and options allow it to have a document on each line."""
    return options.reading.split == "line" or (options.reading.split is None and _is_txt(options))


def layout_of(stream: Any, options: FileOptions) -> str:
    """How a text file divides into documents: as `split` says, or by its start `line`, `stories` or `running`."""
    if options.reading.split or not _is_txt(options):
        return options.reading.split or "running"
    head = options.head(stream, _JUDGED_BYTES)
    if _SEPARATOR in head:
        return "stories"
    is_filled = [bool(line.strip()) for line in re.split(r"\r\n?|\n", head.strip())]
    paragraph_breaks = sum(before and not after for before, after in pairwise(is_filled))
    is_all = len(stream.peek(_JUDGED_BYTES)) < _JUDGED_BYTES
    is_note = is_all and sum(is_filled) < _LINES_OF_A_LIST and options.placement.is_one_of_several
    has_paragraphs = paragraph_breaks >= max(5, sum(is_filled) / 20)
    is_one_endless_line = not is_all and len(is_filled) == 1
    return "running" if is_note or has_paragraphs or is_one_endless_line else "line"


def read(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads a text file in the layout that it has."""
    layout = layout_of(stream, options)
    if layout == "line":
        yield from _each_line(stream, options)
    elif layout == "paragraph":
        yield from _paragraphs(options.decoded(stream))
    elif layout == "stories":
        yield from _stories(options.decoded(stream))
    elif layout == "running":
        yield from _running_text(options.decoded(stream), options)
    else:
        text = read_whole(options.decoded(stream, newline=""))
        yield Batch([text], [_at_invalid_byte(text, 1)])
