"""CSV, TSV and xlsx: find the separator and the header. Cells stay text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from tokenloom.config.spec import Reading
from tokenloom.corpus.documents import EMPTY, MAX_CHARACTERS, Bad, Batch, Dropped, FileError, too_long
from tokenloom.corpus.readers import fields
from tokenloom.corpus.readers.options import Options

Row = tuple[int, Sequence[str] | Bad]
_HEADER_WITHIN = 50
_SEPARATORS = ",\t;|"
csv.field_size_limit(MAX_CHARACTERS)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_name(cell: str) -> bool:
    return len(cell) <= 80 and len(cell.split()) <= 8 and not re.search(r"\w \w.*[.!。]\s*$", cell)


def _width(row: Sequence[str]) -> int:
    """pandas leaves its index column without a name."""
    return _filled(row) + (len(row) > 1 and not row[0].strip() and _filled(row) == len(row) - 1)


def _header_index(rows: list[Sequence[str]], reading: Reading) -> int:
    """The row that names the wanted field, or else the first that is about as wide as the table."""
    wanted = {fields.folded(name) for name in reading.text or ("text",)}
    widths = sorted(filter(None, map(_width, rows)))
    usual = widths[len(widths) * 2 // 3]
    first = next(index for index, row in enumerate(rows) if _width(row) >= max(min(usual, 2), usual * 0.6))
    naming = [index for index, row in enumerate(rows) if wanted & set(map(fields.folded, row))]
    if not reading.text:
        # Below the first wide row, "text" is a cell's value, unless it stands once, among names alone.
        is_header = len(naming) == 1 and all(len(it.split()) <= 2 and not it.isdigit() for it in rows[naming[0]])
        naming = [index for index in naming if index <= first + 3 * is_header]
    return next((index for index in naming if index >= first), naming[0] if naming else first)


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
    yield from (row for row in head[:index] if isinstance(row[1], Bad))
    names = [name.strip() for name in cells[index]]
    if not reading.text and "text" not in map(fields.folded, names) and not all(map(_is_name, names)):
        raise FileError(
            "this looks like data, where a header should name the columns. Add a header, "
            "or read each line as a document with --format text --split line",
            head[index][0],
        )
    for name in reading.text or ("text",):
        if list(map(fields.folded, names)).count(fields.folded(name)) > 1:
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
        else:
            yield line, dict(zip(names, chain(row, [""] * (len(names) - len(row))), strict=False))


def _separator(sample: str, options: Options) -> str:
    """The one that gives the most regular table, among those that split the header."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    def splits_header(separator: str) -> bool:
        rows = list(islice(csv.reader(io.StringIO(sample, newline=""), delimiter=separator), _HEADER_WITHIN))
        rows = [row for row in rows if _filled(row)]
        return bool(rows) and len(rows[_header_index(list(rows), options.reading)]) > 1

    wanted = {fields.folded(name) for name in options.reading.text or ("text",)}
    lines = [fields.folded(line.strip('"')) for line in sample.splitlines()[:5] if line.strip()]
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


def read_csv(stream: Any, options: Options) -> Iterator[Batch]:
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
            raw.append(line)
            yield line

    def rows() -> Iterator[Row]:
        dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": spaced}
        reader = csv.reader(lines(), strict=True, quoting=csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL, **dialect)
        while True:
            line = reader.line_num + 1 + skipped
            raw.clear()
            try:
                yield line, next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                yield line, Bad(f"a quotation mark is not closed or not doubled ({error})", "".join(raw))

    raw: list[str] = []
    return fields.documents(_records(rows(), options.reading), options.reading)


def _cell(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    return "" if value is None else unescape(value) if isinstance(value, str) else str(value)


def read_xlsx(stream: Any, options: Options) -> Iterator[Batch]:
    """Every sheet that has the text. One without it, such as a cover, is counted as dropped."""
    import openpyxl

    try:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, ValueError, SyntaxError) as error:
        raise FileError(f"this is no xlsx workbook ({error})") from None

    def batches(sheet: Any, reading: Reading) -> Iterator[Batch]:
        sheet.reset_dimensions()  # some programs write wrong ones
        rows = ((at, list(map(_cell, row))) for at, row in enumerate(sheet.iter_rows(values_only=True), 1))
        return fields.documents(_records(rows, reading), reading)

    fields_of: dict[Any, tuple[str, ...]] = {}
    letters: Counter[tuple[str, ...]] = Counter()
    failures = []
    for sheet in sheets:
        try:
            if (first := next(batches(sheet, options.reading))).entries:
                fields_of[sheet] = tuple(map(fields.folded, first.fields))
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
        yield from batches(sheet, options.reading)
    others = len(failures) + len(fields_of) - len(chosen)
    yield Batch([Dropped("sheet_without_text")] * others, [1] * others)
