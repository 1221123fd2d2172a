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
from tokenloom.corpus.readers import archives, batching, fields
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

Row = tuple[int, Sequence[str] | Bad]
_HEADER_WITHIN = 50
_MOST_ROWS = 1 << 20
_END_OF_CELL = re.compile(rb"[/:](?:c|si|row)>|<(?:\w+:)?c ")
_HOLDS_CELLS = re.compile("worksheets/|sharedStrings")
_SEPARATORS = ",\t;|"
_TITLE = Dropped("above_the_header")
_HEADER = Dropped("repeated_header")
_ERROR = Dropped("error_cell")
_ERRORS = frozenset(
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"]
)
csv.field_size_limit(MAX_CHARACTERS)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_name(cell: str) -> bool:
    """Whether a cell could name a column: it is short, and is no sentence."""
    return len(cell) <= 80 and len(cell.split()) <= 8 and not re.search(r"\w \w.*[.!。]\s*$", cell)


def _width(row: Sequence[str]) -> int:
    """The number of filled cells. An empty first cell counts too, since pandas leaves its index without a name."""
    filled = _filled(row)
    has_nameless_index = len(row) > 1 and not row[0].strip() and filled == len(row) - 1
    return filled + 1 if has_nameless_index else filled


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "0", cell.strip())


def _looks_like_data(row: Sequence[str], below: list[Sequence[str]]) -> bool:
    """Whether a row holds sentences, or a cell that is like those below it."""
    if not all(map(_is_name, row)):
        return True
    if [cell for cell in row if cell] == list(map(str, range(_filled(row)))):  # pandas' names for nameless columns
        return False
    for index, cell in enumerate(row):
        column = [other[index] for other in below if len(other) > index and other[index].strip() and other != row]
        is_id = _pattern(cell) != cell.strip() and not re.fullmatch(r"(19|20)\d\d", cell)
        alike = sum(_pattern(other) == _pattern(cell) for other in column) if is_id else 0
        asking = sum(other.endswith("?") for other in column) if cell.endswith("?") else 0
        if cell in column or 2 * max(alike, asking) > len(column):
            return True
    return False


def _header_index(rows: list[Sequence[str]], reading: Reading) -> int:
    """Finds the header among a table's first rows.

    It is the row that names the wanted field; else the first that is about as wide as the table, unless that is data.
    """
    wanted = {folded(name) for name in reading.text or ("text",)}
    widths = sorted(filter(None, map(_width, rows)))
    usual = widths[len(widths) * 2 // 3]
    first = next(index for index, row in enumerate(rows) if _width(row) >= max(min(usual, 2), usual * 0.6))
    naming = [index for index, row in enumerate(rows) if wanted & set(map(folded, row))]
    if not reading.text:
        # Below the first wide row, "text" is a cell's value, unless it stands once, among names alone.
        is_header = len(naming) == 1 and all(len(cell.split()) <= 2 and not cell.isdigit() for cell in rows[naming[0]])
        last = first + 3 if is_header else first
        naming = [index for index in naming if index <= last]
    if naming:
        return next((index for index in naming if index >= first), naming[0])
    # A header may leave some columns without a name.
    for index in range(first, -1, -1):
        may_be_header = index == first or _filled(rows[index]) > 1
        if may_be_header and not _looks_like_data(rows[index], rows[index + 1 :]):
            return index
    return first


def _first_rows(rows: Iterator[Row]) -> list[Row]:
    """Takes the rows among which the header is looked for, from the first that is not blank."""
    head: list[Row] = []
    for line, row in rows:
        if head or isinstance(row, Bad) or _filled(row):
            head.append((line, row))
        if len(head) == _HEADER_WITHIN:
            break
    return head


def _column_names(header: Sequence[str], below: list[Sequence[str]], line: int, reading: Reading) -> list[str]:
    """Checks the header, and names the columns. One with no name of its own is called by its number."""
    names = [storable(name.strip()) for name in header]
    if not reading.text and "text" not in map(folded, names) and _looks_like_data(header, below):
        raise FileError(
            "this looks like data, where a header should name the columns. Add a header, name the text's column "
            "with --text, or read each line as a document with --format text --split line",
            line,
        )
    for name in reading.text or ("text",):
        if list(map(folded, names)).count(folded(name)) > 1:
            raise FileError(f"two columns are called {name!r}. Rename one", line)
    return [name if name and name not in names[:index] else f"column {index + 1}" for index, name in enumerate(names)]


def _records(rows: Iterator[Row], reading: Reading) -> Iterator[tuple[int, Any]]:
    """Finds the header, and turns each row below it into a record."""
    rows = ((line, row) for line, row in rows if isinstance(row, Bad) or len(row) > 1 or _filled(row))
    head = _first_rows(rows)
    cells = [() if isinstance(row, Bad) else row for _, row in head]
    if not any(map(_filled, cells)):
        yield from head
        return
    index = _header_index(cells, reading)
    for line, row in head[:index]:
        if isinstance(row, Bad):
            yield line, row
        elif _filled(row):
            yield line, _TITLE

    header = cells[index]
    header_line = head[index][0]
    names = _column_names(header, cells[index + 1 :], header_line, reading)
    for line, row in chain(head[index + 1 :], rows):
        if isinstance(row, Bad):
            yield line, row
        elif len(row) > len(names) and _filled(row[len(names) :]):
            problem = f"the row has {len(row)} cells and the header {len(names)}; is a separator not quoted?"
            yield line, Bad(problem, repr(row))
        elif not any(row):
            yield line, EMPTY
        elif len(row) > 1 and row == header:
            yield line, _HEADER
        else:
            values = row if _ERRORS.isdisjoint(row) else [_ERROR if cell in _ERRORS else cell for cell in row]
            yield line, dict(zip(names, chain(values, [""] * (len(names) - len(row))), strict=False))


def _separator(sample: str, options: FileOptions) -> str:
    """Finds the separator that gives the most regular table, among those that split the header."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    def splits_header(separator: str) -> bool:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), _HEADER_WITHIN))
        rows = [row for row in rows if _filled(row)]
        return bool(rows) and len(rows[_header_index(list(rows), options.reading)]) > 1

    wanted = {folded(name) for name in options.reading.text or ("text",)}
    lines = [folded(line.strip('"')) for line in sample.splitlines()[:5] if line.strip()]
    candidates = [] if wanted & set(lines[:1]) else list(filter(splits_header, _SEPARATORS))
    scores = {separator: pattern_score(sample, SimpleDialect(separator, '"', "")) for separator in candidates}
    return max(scores, key=scores.__getitem__, default="\x1f")  # one column: nothing separates


def _has_stray_quotes(sample: str) -> bool:
    """Whether the quotation marks in a tab-separated file are just text.

    Such files are often written with no quoting, and a text may well start with a quotation.
    """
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
    """Parses lines into rows, which are numbered from `number`.

    A stray quotation mark costs one line at most: the lines that it swallowed are read again.
    """
    raw: list[str] = []
    again: deque[str] = deque()

    def next_line() -> str:
        line = again.popleft() if again else next(lines, "")
        if line:
            raw.append(line)
        return line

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


def _is_spaced(sample: str, separator: str) -> bool:
    """Whether the header has a space after each separator. The space is then part of the separator."""
    lines = sample.splitlines()
    most = max((line.count(separator) for line in lines[:3]), default=0)
    header = next((line for line in lines if 2 * line.count(separator) >= most), "")
    return 0 < header.count(separator) == header.count(separator + " ")


def read_csv(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads CSV or TSV, whose separator and quoting are judged from its start."""
    text = options.decoded(stream, newline="")
    sample = text.read(1 << 15) + text.readline(1 << 20)
    declared = re.match(r'"?sep=(.)"?(\r\n?|\n)', sample, re.I)  # Excel's own hint
    if declared:
        separator = declared[1]
        sample = sample[declared.end() :]
        first_line = 2
    else:
        separator = _separator(sample, options)
        first_line = 1
    if not sample.endswith(("\n", "\r")):
        sample += text.readline(MAX_CHARACTERS + 1)
    is_spaced = _is_spaced(sample, separator)
    is_quoted = separator != "\t" or not _has_stray_quotes(sample)

    def lines() -> Iterator[str]:
        rest = iter(lambda: text.readline(MAX_CHARACTERS + 1), "")
        for number, line in enumerate(chain(io.StringIO(sample, newline=""), rest), 1):
            if len(line) > MAX_CHARACTERS:
                raise too_long(number)
            yield line

    rows = _rows(lines(), first_line, separator, is_spaced=is_spaced, is_quoted=is_quoted)
    return batching.documents(_records(rows, options.reading), options)


def _cell(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if value is None:
        return ""
    return unescape(value) if isinstance(value, str) else str(value)


def _check_cells(stream: Any) -> None:
    """Looks through a workbook for damage, and for a cell that is too large.

    openpyxl holds a cell whole, and does without a part that it cannot find.
    """
    for name, member in archives.zip_members(stream):
        in_one_cell = 0
        while chunk := member.read(1 << 18):
            in_one_cell = 0 if _END_OF_CELL.search(chunk) else in_one_cell + len(chunk)
            if in_one_cell > MAX_CHARACTERS and _HOLDS_CELLS.search(name):
                raise FileError(f"a cell is over the limit of {MAX_CHARACTERS:,} bytes")
    stream.seek(0)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """Yields a sheet's rows without the empty cells at their ends, of which one formatted cell can make thousands."""
    sheet.reset_dimensions()  # some programs write wrong ones
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _MOST_ROWS:
            raise FileError(f"a row's number is over the limit of {_MOST_ROWS:,}, which is Excel's")
        cells = []
        left = len(values) - values.count(None)
        for value in values:
            if not left:
                break
            cells.append(_cell(value))
            if value is not None:
                left -= 1
        if values:
            yield number, cells + [""] * (min(len(values), 2) - len(cells))


def _wanted_fields(letters: Counter[tuple[str, ...]]) -> tuple[str, ...] | None:
    """Chooses among the text fields of a workbook's sheets, given the letters in each."""
    if ("text",) in letters:
        return ("text",)
    if len(letters) == 1:
        return next(iter(letters))
    wanted = fields.dominant(letters)
    if letters and wanted is None:
        listed = ", ".join(sorted(repr(names[0]) for names in letters if names))
        raise FileError(f"its sheets have different columns. Name the text with --text; candidates: {listed}")
    return wanted


def read_xlsx(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads every sheet that has the text. One without it, such as a cover, is counted as dropped."""
    import openpyxl

    _check_cells(stream)
    try:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, ValueError, SyntaxError) as error:
        raise FileError(f"this is no xlsx workbook ({error})") from None

    def batches(sheet: Any) -> Iterator[Batch]:
        return batching.documents(_records(_sheet_rows(sheet), options.reading), options)

    fields_of: dict[Any, tuple[str, ...]] = {}
    letters: Counter[tuple[str, ...]] = Counter()
    failures = []
    for sheet in sheets:
        try:
            first = next(batches(sheet))
            if first.entries:
                fields_of[sheet] = tuple(map(folded, first.fields))
                letters[fields_of[sheet]] += sum(map(fields.count_letters, first.entries))
        except FileError as error:
            failures.append(error)
    # A sheet with no clear text may be the one that matters, unless a name says which that is.
    is_named = options.reading.text or ("text",) in letters
    if failures and not (fields_of and is_named):
        raise failures[0]

    wanted = _wanted_fields(letters)
    chosen = [sheet for sheet, names in fields_of.items() if names == wanted]
    for sheet in chosen:
        yield from batches(sheet)
    others = len(failures) + len(fields_of) - len(chosen)
    notes = (Notice("sheets_left_out", "has sheets without the text's column, which were left out."),) if others else ()
    yield Batch([Dropped("sheet_without_text")] * others, [1] * others, notes=notes)
