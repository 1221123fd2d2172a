"""Input that would take far too long gets its result, or a refusal that names the limit."""

import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from support import prose

from tokenloom import InputError
from tokenloom.corpus import cleaning
from tokenloom.corpus.readers import tables

SHEET = "xl/worksheets/sheet1.xml"


def workbook(rows):
    """With these rows of XML under a header."""
    openpyxl.Workbook().save(empty := io.BytesIO())
    header = '<row r="1"><c r="A1" t="inlineStr"><is><t>text</t></is></c></row>'
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name).decode()
            filled = content.replace("<sheetData/>", "<sheetData></sheetData>").replace(
                "</sheetData>", f"{header}{rows}</sheetData>"
            )
            new.writestr(name, filled if name == SHEET else content)
    return buffer.getvalue()


def row(number, text, more=""):
    return f'<row r="{number}"><c r="A{number}" t="inlineStr"><is><t>{text}</t></is></c>{more}</row>'


def test_an_empty_formatted_cell_in_the_last_column_makes_no_columns(read, monkeypatch):
    converted, cell = [], tables._cell
    monkeypatch.setattr(tables, "_cell", lambda value: converted.append(value) or cell(value))
    rows = "".join(row(number, text, f'<c r="XFD{number}" s="0"/>') for number, text in enumerate(prose(50), 2))
    assert read("a.xlsx", workbook(rows)) == prose(50)
    assert len(converted) < 200


def test_a_row_beyond_excels_last_is_refused(read):
    with pytest.raises(InputError, match="over the limit of 1,048,576"):
        read("a.xlsx", workbook(row(2_000_000_000, "far")))


def test_a_huge_cell_is_refused_before_it_is_parsed(read, monkeypatch):
    content = workbook(row(2, "a" * 70_000_000))
    monkeypatch.setattr(openpyxl, "load_workbook", None)
    with pytest.raises(InputError, match="a cell is over the limit"):
        read("a.xlsx", content)


@pytest.mark.parametrize(
    "content",
    [
        "sources: &a [*a]",
        "clean: &a {<<: *a}",
        "a0: &a0 [x]\n" + "".join(f"a{at + 1}: &a{at + 1} [{f'*a{at},' * 9}]\n" for at in range(12)),
    ],
)
def test_circular_or_nested_anchors_are_refused(cli, content):
    Path("a.yaml").write_text(f"domain: a\n{content}")
    result = cli("run", "a.yaml", "--direct")
    assert (result.status, "limit of 100,000 values" in result.err) == (2, True)


def test_a_redaction_that_backtracks_is_refused(read, monkeypatch):
    monkeypatch.setattr(cleaning, "_REDACTION_SECONDS", 0.2)
    with pytest.raises(InputError, match="pattern 2 backtracks"):
        read("a.txt", "a" * 60 + "!", clean={"redact_patterns": ["Ann", "(a|aa)+$"]})
