"""How a result looks, once for the terminal, a notebook and Prefect."""

import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from tokenloom.records.base import Record
from tokenloom.reporting.escapes import printable

Fact = tuple[str, str]  # a label and a sentence


def _width(text: str) -> int:
    """The columns that a text takes on a terminal, where a wide character takes two."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def fold(text: str, indent: int, columns: int | None) -> str:
    """Wrap a text that starts at `indent` to `columns`.

    A command goes on after a backslash, so that it can still be pasted.
    """
    is_command = text.startswith(("tokenloom ", "prefect "))
    text = printable(text)
    if not columns or indent + len(text) <= columns:
        return text
    if is_command:
        return text.replace(" --store ", " \\\n    --store ")
    lines = textwrap.wrap(text, max(columns - indent, 30), break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def _html(text: str) -> str:
    return escape(printable(text))


@dataclass(frozen=True)
class Table:
    """Rows of text under a header, which can be shown as lines or as HTML."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns that hold text; the others hold numbers

    def lines(self) -> list[str]:
        """The table as plain text, with its columns aligned."""
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

        def padded(index: int, cell: str) -> str:
            space = " " * (widths[index] - _width(cell))
            return cell + space if index in self.left else space + cell

        lines = []
        for row in rows:
            cells = [padded(index, cell) for index, cell in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        return lines

    def _html_row(self, cells: Sequence[str], tag: str) -> str:
        parts = []
        for index, cell in enumerate(cells):
            side = "left" if index in self.left else "right"
            parts.append(f'<{tag} style="text-align:{side}">{_html(cell)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    def html(self) -> str:
        head = self._html_row(self.header, "th") if self.header else ""
        body = "".join(self._html_row(cells, "td") for cells in self.rows)
        return f"<table>{head}{body}</table>"


@dataclass(frozen=True)
class View:
    """A title, then labelled lines, then any further tables and lists of such lines. None of it is markup."""

    title: str = ""
    facts: Sequence[Fact] = ()
    parts: Sequence[Table | Sequence[Fact]] = ()
    columns: int | None = None  # that its lines are folded to. A warning stays one line, for those who search a log

    @property
    def blocks(self) -> list[Table | Sequence[Fact]]:
        """The tables and lists of lines that are not empty, in order."""
        return [block for block in (self.facts, *self.parts) if block]

    @property
    def label_width(self) -> int:
        """The length of the longest label, to which all are padded."""
        lengths = []
        for block in self.blocks:
            if not isinstance(block, Table):
                lengths += [len(label) for label, _ in block]
        return max(lengths, default=0)

    def text(self) -> str:
        lines = [printable(self.title)] if self.title else []
        for block in self.blocks:
            if isinstance(block, Table):
                lines += [f"  {line}" if self.title else line for line in block.lines()]
            else:
                for label, text in block:
                    columns = None if label == "Warning" else self.columns
                    folded = fold(text, self.label_width + 4, columns)
                    lines.append(f"  {label.ljust(self.label_width)}  {folded}".rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        parts = [f"<p><strong>{_html(self.title)}</strong></p>"] if self.title else []
        for block in self.blocks:
            table = block if isinstance(block, Table) else Table((), block, left=(0, 1))
            parts.append(table.html())
        # The class keeps Jupyter from reading the text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Shown:
    """A result. It prints as its command does, and `to_dict()` is what the command's `--json` prints."""

    def _view(self) -> View:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._view().text()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._view().html()


class Result(Shown, Record):
    """A result whose fields are its JSON keys."""

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
