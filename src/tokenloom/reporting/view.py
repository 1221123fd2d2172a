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
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def fold(text: str, indent: int, columns: int | None) -> str:
    """For a text that starts at `indent`. A command goes on after a backslash, so that it can still be pasted."""
    is_command, text = text.startswith(("tokenloom ", "prefect ")), printable(text)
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
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns that hold text; the others hold numbers

    def lines(self) -> list[str]:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

        def padded(index: int, cell: str) -> str:
            space = " " * (widths[index] - _width(cell))
            return cell + space if index in self.left else space + cell

        return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if index in self.left else "right" for index in range(len(cells)))
            parts = (
                f'<{tag} style="text-align:{side}">{_html(it)}</{tag}>' for it, side in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        head = row(self.header, "th") if self.header else ""
        return f"<table>{head}{''.join(row(cells, 'td') for cells in self.rows)}</table>"


@dataclass(frozen=True)
class View:
    """A title, then labelled lines, then any further tables and lists of such lines. None of it is markup."""

    title: str = ""
    facts: Sequence[Fact] = ()
    parts: Sequence[Table | Sequence[Fact]] = ()
    columns: int | None = None  # that its lines are folded to. A warning stays one line, for those who search a log

    @property
    def blocks(self) -> list[Table | Sequence[Fact]]:
        return [block for block in (self.facts, *self.parts) if block]

    @property
    def label_width(self) -> int:
        return max((len(label) for it in self.blocks if not isinstance(it, Table) for label, _ in it), default=0)

    def text(self) -> str:
        lines = [printable(self.title)] if self.title else []
        for block in self.blocks:
            if isinstance(block, Table):
                lines += [f"  {line}" if self.title else line for line in block.lines()]
            else:
                for label, text in block:
                    folded = fold(text, self.label_width + 4, None if label == "Warning" else self.columns)
                    lines.append(f"  {label.ljust(self.label_width)}  {folded}".rstrip())
        return "\n".join(lines)

    def html(self) -> str:
        parts = [f"<p><strong>{_html(self.title)}</strong></p>"] if self.title else []
        parts += [(it if isinstance(it, Table) else Table((), it, left=(0, 1))).html() for it in self.blocks]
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
