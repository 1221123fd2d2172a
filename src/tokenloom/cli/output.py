"""The terminal. Nothing given to these functions is taken for markup, and control characters are spelled out."""

import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import typer

from tokenloom import progress
from tokenloom.reporting.escapes import printable

if TYPE_CHECKING:
    from tokenloom.reporting.versions import PrintableList
    from tokenloom.reporting.view import Shown, Table, View

_LOG_SECONDS = 30
_MOST_COLUMNS = 120
_COLOURS = {
    "Warning": "yellow",
    "Missed gate": "red",
    "Held back": "red",
    "Withdrawn": "red",
    "Advice": "cyan",
    "Rolled back": "red",
    "Recommendation": "green",
    "Drifted": "red",
    "Attention": "red",
}


def emit(value: Any) -> None:
    """Print a record or a plain value as JSON."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(mode="json")
    print(json.dumps(value, indent=2))


def say(text: str) -> None:
    """Print one line."""
    print(printable(text))


def facts(
    title: str | None, lines: Iterable[tuple[str, str]], label_width: int = 0, columns: int | None = None
) -> None:
    """Print a title and labelled lines.

    A pipe gets no colour and, unless `columns` is given, whole lines, for grep.
    """
    from tokenloom.reporting.view import fold

    if title:
        typer.secho(printable(title), bold=True)
    lines = list(lines)
    longest_label = max((len(label) for label, _ in lines), default=0)
    indent = max(label_width, longest_label) + 4
    screen_columns = None
    if sys.stdout.isatty():
        screen_columns = min(typer.get_terminal_size().columns, _MOST_COLUMNS)
    for label, text in lines:
        if not text:
            typer.echo(label)
            continue
        start = typer.style(f"  {label}".ljust(indent), _COLOURS.get(label), dim=label not in _COLOURS)
        pipe_columns = None if label == "Warning" else columns
        typer.echo(start + fold(text, indent, screen_columns or pipe_columns))


def _table(table: "Table", indent: int) -> None:
    """Print a table. On a terminal, cells that are too wide for it are folded."""
    if not sys.stdout.isatty():
        print("\n".join(" " * indent + line for line in table.lines()))
        return
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table as Grid

    grid = Grid(box=None, pad_edge=False)
    for index, name in enumerate(table.header):
        grid.add_column(printable(name), justify="left" if index in table.left else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(printable, row))
    Console(markup=False, highlight=False, emoji=False).print(Padding.indent(grid, indent))


def draw(view: "View") -> None:
    """Print a view: its title, tables and labelled lines."""
    from tokenloom.reporting.view import Table

    facts(view.title, ())
    for block in view.blocks:
        if isinstance(block, Table):
            _table(block, 2 if view.title else 0)
        else:
            facts(None, block, view.label_width, view.columns)


def show(result: "Shown | PrintableList[Any]", as_json: bool) -> None:
    """Print a command's result, for a person or as JSON."""
    if not as_json:
        draw(result._view())
    elif isinstance(result, list):
        emit([item.to_dict() for item in result])
        if result.damaged:
            print(f"Warning: {printable(result._warning)}", file=sys.stderr)
    else:
        emit(result.to_dict())


def exit_if(needs_attention: bool) -> None:
    """Exit with status 4 if the result needs attention."""
    if needs_attention:
        raise typer.Exit(4)


class _Bar:
    """Shows progress as a bar on the terminal."""

    def __init__(self, display: Any) -> None:
        self._display = display
        self._task = display.add_task("", total=None)

    def begin(self, step: str, total: int | None) -> None:
        self._display.remove_task(self._task)
        self._task = self._display.add_task(step, total=total or None)

    def advance(self, amount: int) -> None:
        self._display.advance(self._task, amount)

    @contextmanager
    def aside(self, work: str) -> Iterator[None]:
        task = self._display.add_task(work, total=None)
        try:
            yield
        finally:
            self._display.remove_task(task)


class _LogLines:
    """Shows progress in a log: a line when a step begins, and then one every half minute."""

    def __init__(self) -> None:
        self._step = ""
        self._total = 0
        self._done = 0
        self._began = 0.0
        self._logged = 0.0

    def _log(self, line: str) -> None:
        self._logged = time.monotonic()
        print(f"{time.strftime('%H:%M:%S')} {printable(line)}", file=sys.stderr, flush=True)

    def begin(self, step: str, total: int | None) -> None:
        self._step = step
        self._total = total or 0
        self._done = 0
        self._began = time.monotonic()
        self._log(step)

    def advance(self, amount: int) -> None:
        self._done += amount
        if not 0 < self._done < self._total:
            return
        now = time.monotonic()
        if now - self._logged >= _LOG_SECONDS:
            left = timedelta(seconds=round((now - self._began) * (self._total / self._done - 1)))
            self._log(f"{self._step}: {self._done / self._total:.0%}, about {left} left")

    @contextmanager
    def aside(self, work: str) -> Iterator[None]:
        self._log(work)
        yield


@contextmanager
def progress_in_terminal_or_log() -> Iterator[None]:
    """Show the progress of long work that is no flow, and so has no log of its own."""
    reporter = progress_bar() if sys.stderr.isatty() else progress.listening(_LogLines())
    with reporter:
        yield


@contextmanager
def progress_bar(*, shown: bool = True) -> Iterator[None]:
    """Show a progress bar while the block runs, if standard error is a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn

    columns = (SpinnerColumn(), *Progress.get_default_columns())
    display = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    with display, progress.listening(_Bar(display)):
        yield


class _RunLog(logging.Handler):
    """Prints the lines that a run's steps log to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        line = f"{time.strftime('%H:%M:%S')} {prefix}{record.getMessage()}"
        if sys.stderr.isatty():
            line = typer.style(line, dim=True)
        # While the progress bar is shown, it stands in for `sys.stderr`, and prints above itself.
        print(line, file=sys.stderr, flush=True)


@contextmanager
def following_a_run(*, in_prefects_log: bool) -> Iterator[None]:
    """Show the lines that the steps log, and a progress bar, unless Prefect's own log has those lines already."""
    if in_prefects_log:
        yield
        return
    log = logging.getLogger("tokenloom.run")
    handler = _RunLog()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        with progress_bar():
            yield
    finally:
        log.removeHandler(handler)
