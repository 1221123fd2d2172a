"""JSON Lines, and JSON files of any size: an array, an object keyed by id, or either within a wrapper."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Bad, Batch, FileError, too_long
from tokenloom.corpus.readers import fields
from tokenloom.corpus.readers.options import Options
from tokenloom.corpus.readers.plain import line_blocks

MAX_DEPTH = 200  # the parser's own limit
_TOO_DEEP = f"the record is nested more than {MAX_DEPTH} levels deep"
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


def _parse(text: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if (trimmed := text.strip().lstrip("\ufeff")) != text:  # files joined by `cat` keep their marks
            return _parse(trimmed)
        problem = re.sub(r" at line 1 column", " at column", str(error))
        return Bad(_TOO_DEEP if "recursion limit" in problem else f"not valid JSON ({problem})", text)


def read_lines(stream: Any, options: Options) -> Iterator[Batch]:
    records = (
        (number, _parse(line))
        for first, lines in line_blocks(options.decoded(stream))
        for number, line in enumerate(lines, first)
        if line and not line.isspace()
    )
    return fields.documents(records, options.reading)


class _Cursor:
    """Reads one JSON value at a time from a stream."""

    def __init__(self, text: io.TextIOWrapper) -> None:
        self._text, self._buffer, self._at = text, "", 0
        self.line = 1

    def _fill(self) -> bool:
        rest = self._buffer[self._at :]
        if len(rest) > MAX_CHARACTERS:
            raise too_long(self.line)
        more = self._text.read(max(BATCH_CHARACTERS, len(rest)))
        self._buffer, self._at = rest + more, 0
        return bool(more)

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def peek(self) -> str:
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._move(len(self._buffer))
            if not self._fill():
                return ""
        self._move(found.start())
        return found[0]

    def take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise FileError(f"not valid JSON (expected {' or '.join(expected)})", self.line)
        self._at += 1
        return found

    def value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                line = self.line + self._buffer.count("\n", self._at, error.pos)
                if not (is_cut and self._fill()):
                    raise FileError(f"not valid JSON ({error.msg})", line) from None
                continue
            except RecursionError:
                raise FileError(_TOO_DEEP, self.line) from None
            text = self._buffer[self._at : end]
            if end > len(self._buffer) - 16 and self._fill():  # a number may go on
                continue
            if text.count("[") + text.count("{") > MAX_DEPTH:
                value = _parse(text)
            line = self.line
            self._move(self._at + len(text))
            return line, value

    def items(self, closing: str) -> Iterator[None]:
        """Stops before each item of the array or object that starts here."""
        self._at += 1
        if self.peek() == closing:
            self._at += 1
            return
        yield
        while self.take("," + closing) == ",":
            yield


def _elements(cursor: _Cursor) -> Iterator[tuple[int, Any]]:
    return (cursor.value() for _ in cursor.items("]"))


def _members(cursor: _Cursor) -> Iterator[tuple[str, bool, int, Any]]:
    """Key, whether it holds an array, line and value. An array's elements come one by one."""
    for _ in cursor.items("}"):
        key = cursor.value()[1]
        cursor.take(":")
        if cursor.peek() == "[":
            yield from ((key, True, *element) for element in _elements(cursor))
        else:
            yield key, False, *cursor.value()


def _whole(members: list[tuple[str, bool, int, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, in_array, _, value in members:
        if in_array:
            record.setdefault(key, []).append(value)
        else:
            record[key] = value
    return record


def _letters(node: Any) -> int:
    return sum(fields.count_letters(value) for _, value in fields.leaves(node))


def _is_table(node: Any) -> bool:
    """Records keyed by id."""
    return isinstance(node, dict) and all(isinstance(value, dict | Bad | None) for value in node.values())


def _within(whole: dict[str, Any], is_addressed: bool, wanted: tuple[str, ...]) -> Iterable[Any]:
    """The records of an object that is held whole."""
    values = list(whole.values())
    if all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1:
        return (dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True))  # {"text": […], "label": […]}
    if is_addressed and _is_table(whole) and not any("." in field for field in wanted):  # pandas: {"text": {"0": …}}
        rows = dict.fromkeys(row for column in values for row in column or ())
        return ({name: (column or {}).get(row) for name, column in whole.items()} for row in rows)
    if not is_addressed and values:
        largest = max(values, key=_letters)
        if _is_table(largest) and len(largest) > 1:
            return list(largest.values())
        if _is_table(whole):
            return values
    return [whole]


def _object(cursor: _Cursor, wanted: tuple[str, ...]) -> Iterator[tuple[int, Any]]:
    """An object is one record, a table keyed by id, a set of columns, or a wrapper around any of these."""
    line, members = cursor.line, _members(cursor)
    head = list(islice(members, fields.SAMPLE_RECORDS))
    whole, everything, is_cut = _whole(head), chain(head, members), len(head) == fields.SAMPLE_RECORDS
    if not is_cut and cursor.peek():  # JSON Lines, in a file called .json
        yield line, whole
        while cursor.peek():
            yield cursor.value()
        return
    tops = {fields.folded(field.partition(".")[0]) for field in wanted or ("text",)}
    addressed = [value for key, value in whole.items() if fields.folded(key) in tops]
    listed = [value for _, in_array, _, value in head if in_array and isinstance(value, dict | Bad)]
    # A record's own list, such as its authors, does not make it a wrapper.
    is_record = any(isinstance(it, str) for it in addressed) or (not is_cut and 2 * _letters(listed) < _letters(whole))
    has_ids = all(any(map(str.isdigit, key)) for key in whole) and not any(in_array for _, in_array, _, _ in head)
    is_keyed = _is_table(whole) and (is_cut or has_ids or not any(it and _is_table(it) for it in whole.values()))
    if listed and not is_record:
        yield from ((at, {key: it} if addressed else it) for key, in_array, at, it in everything if in_array)
    elif not addressed and (is_keyed or (has_ids and not wanted)):
        yield from ((at, value) for _, _, at, value in everything)
    else:
        whole = _whole(list(everything))
        yield from ((line, it) for it in _within(whole, bool(tops & set(map(fields.folded, whole))), wanted))


def read(stream: Any, options: Options) -> Iterator[Batch]:
    def records() -> Iterator[tuple[int, Any]]:
        cursor = _Cursor(options.decoded(stream))
        while first := cursor.peek():
            if first == "[":
                yield from _elements(cursor)
            elif first == "{":
                yield from _object(cursor, options.reading.text)
            else:
                yield cursor.value()

    return fields.documents(records(), options.reading)
