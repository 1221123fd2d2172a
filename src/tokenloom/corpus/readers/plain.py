"""Plain text: a document a line, a paragraph or a file."""

import io
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Bad, Batch, too_long
from tokenloom.corpus.readers.options import Options


def encoding_problem(error: UnicodeDecodeError) -> str:
    return (
        f"the byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}. "
        "Name the file's encoding with --encoding (`encoding:` in a domain file), such as windows-1252"
    )


def _arrow_lines(block: str) -> Any:
    return pc.split_pattern(pa.array([block], pa.large_string()), "\n").flatten()


def line_blocks(
    text: io.TextIOWrapper, split: Callable[[str], Any] = lambda block: block.split("\n")
) -> Iterator[tuple[int, Any]]:
    """Lines without their ends, many at a time, with the number of the first."""
    first = 1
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
                raise too_long(number)
        texts.append("\n".join(lines))
        starts.append(number - len(lines) + 1)
        if len(texts) == 1000 or size > BATCH_CHARACTERS:
            yield Batch(texts, starts)
            texts, starts = [], []
    yield Batch(texts, starts)


def read(stream: Any, options: Options) -> Iterator[Batch]:
    split = options.reading.split or ("line" if options.suffix in (".txt", ".text") else "file")
    if split == "line":
        for first, lines in line_blocks(options.decoded(stream), _arrow_lines):
            yield Batch(lines, range(first, first + len(lines)))
    elif split == "paragraph":
        yield from _paragraphs(options.decoded(stream))
    else:
        text, blocks = options.decoded(stream, newline=""), list[str]()
        try:
            while block := text.read(BATCH_CHARACTERS):
                blocks.append(block)
                if sum(map(len, blocks)) > MAX_CHARACTERS:
                    raise too_long(1)
        except UnicodeDecodeError as error:
            yield Batch([Bad(encoding_problem(error))], [1])
        else:
            yield Batch(["".join(blocks)], [1])
