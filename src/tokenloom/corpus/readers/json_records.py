"""JSON Lines, and JSON files of any size: an array, an object keyed by id, or either within a wrapper."""

import io
import json
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import Batch, Dropped
from tokenloom.corpus.readers import batching, byte_lines, fields, splits
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.json_stream import Cursor, parse
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.corpus.readers.plain import line_blocks, lines_in

_BESIDE = Dropped("beside_the_records")
_MAX_WRAPPERS = 5


def _parsed(lines: list[str], first: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        if line and not line.isspace():
            record = parse(line)
            yield number, record if type(record) is dict else _as_record(record)


def _columns(block: byte_lines.Block, names: list[str]) -> batching.Columns | None:
    """Takes some fields out of all the block's records at once, or returns None if the kernel cannot."""
    texts = {}
    for name in names:
        column = block.field(name)
        if column is None:
            return None
        texts[name], lines = column
    return batching.Columns(texts, lines.tolist())


def numbered_lines(stream: Any, options: FileOptions, needed: list[str] | None = None) -> Iterator[tuple[int, Any]]:
    """Each record with its line. Once `needed` lists the only fields that matter, it gives many at once if it can."""
    if not byte_lines.is_utf8(stream, options):
        for first, lines in line_blocks(options.decoded(stream), options.first_line):
            yield from _parsed(lines, first)
        return
    for block in byte_lines.blocks(stream, options):
        columns = _columns(block, needed) if needed else None
        if columns:
            yield block.first, columns
        else:
            yield from _parsed(lines_in(block.text()), block.first)


def read_lines(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads JSON Lines."""
    needed: list[str] = []
    return batching.documents(numbered_lines(stream, options, needed), options, needed)


@dataclass(frozen=True)
class _HeldOut:
    """A record of what will be a test split, if a training split follows."""

    record: Any


class _Tables:
    """Tells a file's splits by the keys that its tables stand under. For `where`, these are the field `split`."""

    def __init__(self, reading: Reading) -> None:
        self.is_chosen = splits.is_chosen(reading)
        self._leaves_out = splits.are_left_out(reading)
        self._has_training = False

    def without_test_splits(self, records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """Leaves out the records of test splits.

        A table is a test split only beside a training split, which may come later. Until then it waits in a file.
        """
        with tempfile.SpooledTemporaryFile(1 << 24) as waiting:
            count = 0
            for line, record in records:
                if isinstance(record, _HeldOut):
                    pickle.dump((line, record.record), waiting)
                    count += 1
                else:
                    yield line, record
            waiting.seek(0)
            for line, record in (pickle.load(waiting) for _ in range(count)):
                yield line, splits.LEFT_OUT if self._has_training else record

    def labelled(self, key: str, record: Any) -> Any:
        """Marks a record with the split that its table's key names, where that matters."""
        if "train" in key.lower():
            self._has_training = True
        if self._leaves_out and splits.is_held_out(key) and not isinstance(record, _HeldOut):
            return splits.LEFT_OUT if self._has_training else _HeldOut(record)
        if not self.is_chosen or not isinstance(record, str | dict):
            return record
        if isinstance(record, str):
            return {"split": key, "text": record}
        return {"split": key, **record}


class Shape(Enum):
    """What a JSON object is to the reader."""

    RECORD = auto()
    WHOLE = auto()  # columns or rows that make records only together, so they are held in memory at once
    TABLE = auto()  # records keyed by id
    WRAPPER = auto()  # holds tables, and perhaps facts about them


def _letters(node: Any, name: str | None = None) -> int:
    """Counts the letters in all of a value, or in its fields of one name."""
    total = 0
    for path, value in fields.leaves(node):
        if name is None or folded(path.rpartition(".")[2]) == name:
            total += fields.count_letters(value)
    return total


def _is_table(node: Any) -> bool:
    return isinstance(node, dict) and bool(node) and all(isinstance(value, dict | None) for value in node.values())


def _has_ids(node: dict[str, Any]) -> bool:
    return all(any(map(str.isdigit, key)) for key in node)


def _holds_records(node: Any) -> bool:
    if isinstance(node, list):
        return any(isinstance(item, dict) for item in node)
    if not isinstance(node, dict):
        return False
    if _is_table(node):
        return len(node) > 1 or _has_ids(node) or any(map(_holds_records, node.values()))
    return _shape(node, frozenset(["text"])) is Shape.WRAPPER


def _shape(node: dict[str, Any], tops: frozenset[str]) -> Shape:
    """Tells what an object is. `tops` are the first names in the wanted fields' paths."""
    values = list(node.values())
    addressed = {folded(key): value for key, value in node.items() if folded(key) in tops}
    if {"columns", "data"} <= node.keys() and isinstance(node["data"], list) and not _holds_records(node["data"]):
        return Shape.WHOLE
    if values and _has_ids(node) and not addressed and not any(isinstance(value, list) for value in values):
        return Shape.WRAPPER if all(_is_table(value) and _has_ids(value) for value in values) else Shape.TABLE
    tables = [value for value in values if _holds_records(value)]
    for name, text in addressed.items():
        if isinstance(text, str):  # unless it only describes a table, which has far more in that field
            return Shape.WRAPPER if _letters(tables, name) > 2 * _letters(text) else Shape.RECORD
    if _is_table(node) and not addressed:
        key_sets = {frozenset(value) for value in values if value}
        is_nested = all(map(_is_table, values)) or len(key_sets) > len(values) / 2
        return Shape.WRAPPER if tables and is_nested else Shape.TABLE
    # A record's own list, such as its authors, does not make it a wrapper.
    if tables and (2 * _letters(tables) >= _letters(node) or any(_letters(tables, name) for name in tops)):
        return Shape.WRAPPER
    return Shape.WHOLE if any(isinstance(value, list | dict) for value in values) else Shape.RECORD


def _rows(whole: dict[str, Any], tops: frozenset[str], tables: _Tables) -> Iterable[Any]:
    """The records of an object that is held whole."""
    values = list(whole.values())
    if {"columns", "data"} <= whole.keys():  # pandas, orient="split"
        return (dict(zip(map(str, whole["columns"]), row, strict=False)) for row in whole["data"])
    is_addressed = bool(tops & set(map(folded, whole)))
    lists = [value for value in values if isinstance(value, list)]
    if lists == values and len(set(map(len, lists))) == 1 and "train" not in whole:  # {"text": […], "label": […]}
        return (dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True))
    # {"text": {"0": …}}
    if is_addressed and _is_table(whole) and all(column is None or _has_ids(column) for column in values):
        rows = dict.fromkeys(row for column in values for row in column or ())
        return ({name: (column or {}).get(row) for name, column in whole.items()} for row in rows)
    is_prose = lists == values and all(any(" " in str(item) for item in items) for items in lists)
    if is_prose and tops == {"text"} and not is_addressed:  # {"train": ["…"], "test": ["…", "…"]}
        return (tables.labelled(key, item) for key, items in whole.items() for item in items)
    return [whole]


def _keys(cursor: Cursor) -> Iterator[str]:
    """Yields each key of the object at the cursor, and stops before its value, which the caller must read."""
    for _ in cursor.items("}"):
        key = cursor.value()[1]
        cursor.take(":")
        yield key


def _as_record(value: Any) -> Any:
    """Gives names to a row of mixed cells, as pandas writes with orient="values". Other values stay as they are."""
    if not isinstance(value, list):
        return value
    kinds = set(map(type, value)) - {type(None)}
    if len(kinds) > 1 and not kinds & {dict, list}:
        return {f"column {number}": cell for number, cell in enumerate(value, 1)}
    return value


def _wrapped(cursor: Cursor, tops: frozenset[str], tables: _Tables, depth: int) -> Iterator[tuple[int, Any]]:
    """The records of every table in a wrapper. Prose that stands beside the tables is counted as left out."""
    for key in _keys(cursor):
        is_addressed = folded(key) in tops
        start = cursor.peek()
        if start in "[{" and _holds_records(cursor.glimpse()[0]):
            for line, record in _records(cursor, tops, tables, depth + 1):
                yield line, tables.labelled(key, {key: record} if is_addressed else record)
            continue
        line, value = cursor.value()
        if is_addressed:
            yield line, {key: value}
        elif isinstance(value, dict) and tops & set(map(folded, value)):
            yield line, value
        else:
            for _, leaf in fields.leaves(value):
                if isinstance(leaf, str) and len(leaf.split()) > 2:
                    yield line, _BESIDE


def _records(cursor: Cursor, tops: frozenset[str], tables: _Tables, depth: int = 0) -> Iterator[tuple[int, Any]]:
    """The records of the value at the cursor."""
    start = cursor.peek()
    if start == "[":
        for _ in cursor.items("]"):
            line, value = cursor.value()
            yield line, _as_record(value)
        return
    node = cursor.glimpse()[0] if start == "{" else None
    shape = _shape(node, tops) if isinstance(node, dict) and depth < _MAX_WRAPPERS else Shape.RECORD
    if shape is Shape.TABLE:
        yield from (cursor.value() for _ in _keys(cursor))
    elif shape is Shape.WRAPPER:
        yield from _wrapped(cursor, tops, tables, depth)
    elif shape is Shape.RECORD:
        yield cursor.value()
    else:
        line = cursor.line
        whole = {key: _held(cursor) for key in _keys(cursor)}
        if _shape(whole, tops) is Shape.WRAPPER:  # its tables start further down than the glimpse reached
            again = Cursor(io.StringIO(json.dumps(whole)))
            yield from ((line, record) for _, record in _wrapped(again, tops, tables, depth))
        else:
            yield from ((line, row) for row in _rows(whole, tops, tables))


def _held(cursor: Cursor) -> Any:
    """Reads a column item by item, since the limit is on each item and not on all together."""
    if cursor.peek() == "[":
        return [cursor.value()[1] for _ in cursor.items("]")]
    if cursor.peek() == "{":
        return {key: cursor.value()[1] for key in _keys(cursor)}
    return cursor.value()[1]


def read(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads a JSON file as a stream, wherever in it the records are."""
    tops = frozenset(folded(field.partition(".")[0]) for field in options.reading.text or ("text",))

    def records() -> Iterator[tuple[int, Any]]:
        cursor = Cursor(options.decoded(stream))
        are_records = cursor.peek() == "{" and cursor.glimpse()[1]  # JSON Lines, or indented records in a row
        while start := cursor.peek():
            if are_records and start == "{":
                yield cursor.value()
            else:
                yield from _records(cursor, tops, tables)

    tables = _Tables(options.reading)
    return batching.documents(tables.without_test_splits(records()), options)
