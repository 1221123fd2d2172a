"""CSV, TSV and xlsx: find the separator and the header. Cells stay text."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import EMPTY, MAX_CHARACTERS, Bad, Batch, Dropped, FileError, storable, too_long
from tokenloom.corpus.readers import archives, fields
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

Row = tuple[int, Sequence[str] | Bad]
_HEADER_WITHIN = 50
_MOST_ROWS = 1 << 20
_END_OF_CELL, _HOLDS_CELLS = re.compile(rb"[/:](?:c|si|row)>|<(?:\w+:)?c "), re.compile("worksheets/|sharedStrings")
_SEPARATORS = ",\t;|"
_TITLE, _HEADER, _ERROR = Dropped("above_the_header"), Dropped("repeated_header"), Dropped("error_cell")
_ERRORS = frozenset(
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"]
)
csv.field_size_limit(MAX_CHARACTERS)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_name(cell: str) -> bool:
    return len(cell) <= 80 and len(cell.split()) <= 8 and not re.search(r"\w \w.*[.!。]\s*$", cell)


def _width(row: Sequence[str]) -> int:
    """pandas leaves its index column without a name."""
    return _filled(row) + (len(row) > 1 and not row[0].strip() and _filled(row) == len(row) - 1)


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "0", cell.strip())


def _looks_like_data(row: Sequence[str], below: list[Sequence[str]]) -> bool:
    """Whether a row holds sentences, or a cell that is like those below it."""
    if not all(map(_is_name, row)):
        return True
    if [cell for cell in row if cell] == list(map(str, range(_filled(row)))):  # pandas' names for nameless columns
        return False
    for at, cell in enumerate(row):
        column = [other[at] for other in below if len(other) > at and other[at].strip() and other != row]
        is_id = _pattern(cell) != cell.strip() and not re.fullmatch(r"(19|20)\d\d", cell)
        alike = sum(_pattern(other) == _pattern(cell) for other in column) if is_id else 0
        asking = sum(other.endswith("?") for other in column) if cell.endswith("?") else 0
        if cell in column or 2 * max(alike, asking) > len(column):
            return True
    return False


def _header_index(rows: list[Sequence[str]], reading: Reading) -> int:
    """The row that names the wanted field; else the first that is about as wide as the table, unless that is data."""
    wanted = {folded(name) for name in reading.text or ("text",)}
    widths = sorted(filter(None, map(_width, rows)))
    usual = widths[len(widths) * 2 // 3]
    first = next(index for index, row in enumerate(rows) if _width(row) >= max(min(usual, 2), usual * 0.6))
    naming = [index for index, row in enumerate(rows) if wanted & set(map(folded, row))]
    if not reading.text:
        # Below the first wide row, "text" is a cell's value, unless it stands once, among names alone.
        is_header = len(naming) == 1 and all(len(it.split()) <= 2 and not it.isdigit() for it in rows[naming[0]])
        naming = [index for index in naming if index <= first + 3 * is_header]
    if naming:
        return next((index for index in naming if index >= first), naming[0])
    # A header may leave some columns without a name.
    upwards = (index for index in range(first, -1, -1) if index == first or _filled(rows[index]) > 1)
    return next((index for index in upwards if not _looks_like_data(rows[index], rows[index + 1 :])), first)


def _records(rows: Iterator[Row], reading: Reading) -> Iterator[tuple[int, Any]]:
    rows = (row for row in rows if isinstance(row[1], Bad) or len(row[1]) > 1 or _filled(row[1]))
    head: list[Row] = []
    for line, row in rows:
        if head or isinstance(row, Bad) or _filled(row):
            head.append((line, row))
        if len(head) == _HEADER_WITHIN:
            break
    cells = [() if isinstance(row, Bad) else row for _, row in head]
    if not any(map(_filled, cells)):
        yield from head
        return
    index = _header_index(cells, reading)
    yield from (
        (line, row if isinstance(row, Bad) else _TITLE)
        for line, row in head[:index]
        if isinstance(row, Bad) or _filled(row)
    )
    names = [storable(name.strip()) for name in cells[index]]
    if not reading.text and "text" not in map(folded, names) and _looks_like_data(cells[index], cells[index + 1 :]):
        raise FileError(
            "this looks like data, where a header should name the columns. Add a header, name the text's column "
            "with --text, or read each line as a document with --format text --split line",
            head[index][0],
        )
    for name in reading.text or ("text",):
        if list(map(folded, names)).count(folded(name)) > 1:
            raise FileError(f"two columns are called {name!r}. Rename one", head[index][0])
    names = [name if name and name not in names[:at] else f"column {at + 1}" for at, name in enumerate(names)]
    for line, row in chain(head[index + 1 :], rows):
        if isinstance(row, Bad):
            yield line, row
        elif len(row) > len(names) and _filled(row[len(names) :]):
            problem = f"the row has {len(row)} cells and the header {len(names)}; is a separator not quoted?"
            yield line, Bad(problem, repr(row))
        elif not any(row):
            yield line, EMPTY
        elif len(row) > 1 and row == cells[index]:
            yield line, _HEADER
        else:
            values = row if _ERRORS.isdisjoint(row) else [_ERROR if cell in _ERRORS else cell for cell in row]
            yield line, dict(zip(names, chain(values, [""] * (len(names) - len(row))), strict=False))


def _separator(sample: str, options: FileOptions) -> str:
    """The one that gives the most regular table, among those that split the header."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    def splits_header(separator: str) -> bool:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), _HEADER_WITHIN))
        rows = [row for row in rows if _filled(row)]
        return bool(rows) and len(rows[_header_index(list(rows), options.reading)]) > 1

    wanted = {folded(name) for name in options.reading.text or ("text",)}
    lines = [folded(line.strip('"')) for line in sample.splitlines()[:5] if line.strip()]
    candidates = [] if wanted & set(lines[:1]) else list(filter(splits_header, _SEPARATORS))
    scores = {it: pattern_score(sample, SimpleDialect(it, '"', "")) for it in candidates}
    return max(scores, key=scores.__getitem__, default="\x1f")  # one column: nothing separates


def _has_stray_quotes(sample: str) -> bool:
    """Tab-separated files are often written with no quoting, and a text may well start with a quotation."""
    try:
        list(csv.reader(io.StringIO(sample, newline=""), delimiter="\t", strict=True))
    except csv.Error as error:
        return "expected after" in str(error)  # and not a sample that ends within a cell
    return False


def _are_rows(lines: list[str]) -> bool:
    """Whether what reads as one row with a cell of several lines is several rows: they are alike, or many."""
    if len({line.count("\t") for line in lines}) > 1 or "\t" not in lines[0]:
        return False
    return len(lines) >= 10 or len({_pattern(line.partition("\t")[0]) for line in lines}) == 1


def _rows(lines: Iterator[str], number: int, separator: str, *, is_spaced: bool, is_quoted: bool) -> Iterator[Row]:
    """A stray quotation mark costs one line at most: the lines that it swallowed are read again."""
    raw: list[str] = []
    again: deque[str] = deque()

    def next_line() -> str:
        raw.append(again.popleft() if again else next(lines, ""))
        return raw[-1] or raw.pop()

    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    new_reader = partial(csv.reader, strict=True, quoting=quoting, delimiter=separator, skipinitialspace=is_spaced)
    reader = new_reader(iter(next_line, ""))
    while True:
        raw.clear()
        try:
            row: Sequence[str] | Bad = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            row = Bad(f"a quotation mark is not closed or not doubled ({error})", raw[0])
        if isinstance(row, Bad) or (len(raw) > 1 and separator == "\t" and _are_rows(raw)):
            again.extendleft(reversed(raw[1:]))
            del raw[1:]
            reader = new_reader(iter(next_line, ""))
            if separator == "\t":
                row = raw[0].rstrip("\r\n").split("\t")
        yield number, row
        number += len(raw)


def read_csv(stream: Any, options: FileOptions) -> Iterator[Batch]:
    text = options.decoded(stream, newline="")
    sample = text.read(1 << 15) + text.readline(1 << 20)
    skipped = 0
    if declared := re.match(r'"?sep=(.)"?(\r\n?|\n)', sample, re.I):  # Excel's own hint
        separator, sample, skipped = declared[1], sample[declared.end() :], 1
    else:
        separator = _separator(sample, options)
    sample += "" if sample.endswith(("\n", "\r")) else text.readline(MAX_CHARACTERS + 1)
    # Where the header has a space after each separator, the space is part of the separator.
    widest = max(sample.splitlines()[:3], key=lambda line: line.count(separator), default="")
    first = next((line for line in sample.splitlines() if 2 * line.count(separator) >= widest.count(separator)), "")
    spaced = 0 < first.count(separator) == first.count(separator + " ")
    unquoted = separator == "\t" and _has_stray_quotes(sample)

    def lines() -> Iterator[str]:
        rest = iter(lambda: text.readline(MAX_CHARACTERS + 1), "")
        for number, line in enumerate(chain(io.StringIO(sample, newline=""), rest), 1):
            if len(line) > MAX_CHARACTERS:
                raise too_long(number)
            yield line

    rows = _rows(lines(), 1 + skipped, separator, is_spaced=spaced, is_quoted=not unquoted)
    return fields.documents(_records(rows, options.reading), options)


def _cell(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    return "" if value is None else unescape(value) if isinstance(value, str) else str(value)


def _check_cells(stream: Any) -> None:
    """openpyxl holds a cell whole, and does without a part that it cannot find. So the file is looked through first."""
    for name, member in archives.zip_members(stream):
        in_one_cell = 0
        while chunk := member.read(1 << 18):
            in_one_cell = 0 if _END_OF_CELL.search(chunk) else in_one_cell + len(chunk)
            if in_one_cell > MAX_CHARACTERS and _HOLDS_CELLS.search(name):
                raise FileError(f"a cell is over the limit of {MAX_CHARACTERS:,} bytes")
    stream.seek(0)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """Without the empty cells at a row's end, of which one formatted cell can make thousands."""
    sheet.reset_dimensions()  # some programs write wrong ones
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _MOST_ROWS:
            raise FileError(f"a row's number is over the limit of {_MOST_ROWS:,}, which is Excel's")
        cells, left = [], len(values) - values.count(None)
        for value in values:
            if not left:
                break
            cells.append(_cell(value))
            if value is not None:
                left -= 1
        if values:
            yield number, cells + [""] * (min(len(values), 2) - len(cells))


def read_xlsx(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Every sheet that has the text. One without it, such as a cover, is counted as dropped."""
    import openpyxl

    _check_cells(stream)
    try:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, ValueError, SyntaxError) as error:
        raise FileError(f"this is no xlsx workbook ({error})") from None

    def batches(sheet: Any) -> Iterator[Batch]:
        return fields.documents(_records(_sheet_rows(sheet), options.reading), options)

    fields_of: dict[Any, tuple[str, ...]] = {}
    letters: Counter[tuple[str, ...]] = Counter()
    failures = []
    for sheet in sheets:
        try:
            if (first := next(batches(sheet))).entries:
                fields_of[sheet] = tuple(map(folded, first.fields))
                letters[fields_of[sheet]] += sum(map(fields.count_letters, first.entries))
        except FileError as error:
            failures.append(error)
    # A sheet with no clear text may be the one that matters, unless a name says which that is.
    if failures and not (fields_of and (options.reading.text or ("text",) in letters)):
        raise failures[0]
    wanted = (
        ("text",) if ("text",) in letters else next(iter(letters)) if len(letters) == 1 else fields.dominant(letters)
    )
    if letters and wanted is None:
        listed = ", ".join(sorted(repr(names[0]) for names in letters if names))
        raise FileError(f"its sheets have different columns. Name the text with --text; candidates: {listed}")
    chosen = [sheet for sheet, names in fields_of.items() if names == wanted]
    for sheet in chosen:
        yield from batches(sheet)
    others = len(failures) + len(fields_of) - len(chosen)
    notes = (Notice("sheets_left_out", "has sheets without the text's column, which were left out."),) if others else ()
    yield Batch([Dropped("sheet_without_text")] * others, [1] * others, notes=notes)
