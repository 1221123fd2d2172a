"""Finds where each value of a large JSON file starts. The standard library parses the values.

ijson would stream too, but it gives no line numbers, refuses NaN and very large numbers, and writes "?" in silence
for half a surrogate pair.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from tokenloom.corpus.documents import BATCH_CHARACTERS, MAX_CHARACTERS, Bad, FileError, storable, too_long

MAX_DEPTH = 200  # the fast parser's own limit
_TOO_DEEP = f"the record is nested more than {MAX_DEPTH} levels deep"
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_DECODER = json.JSONDecoder()


def parse(text: str) -> Any:
    """Parses one whole JSON value, or returns Bad with the reason."""
    try:
        return from_json(text, cache_strings="keys")
    except (ValueError, TypeError) as error:
        if "recursion limit" in str(error):
            return Bad(_TOO_DEEP, text)
    # The slower parser takes half a surrogate pair, which matters only if it stands in the text.
    try:
        return json.loads(text.strip().lstrip("\ufeff"))  # files joined by `cat` keep their marks
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc[error.pos] == "{":
            return Bad("the line holds several records. To read them all, pass --format json", text)
        return Bad(f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})", text)
    except RecursionError:
        return Bad(_TOO_DEEP, text)


class Cursor:
    """Reads one JSON value at a time from a stream."""

    def __init__(self, text: io.TextIOBase) -> None:
        self._text = text
        self._buffer = ""
        self._position = 0
        self.line = 1

    def _fill(self) -> bool:
        """Reads more into the buffer, and says whether there was more."""
        rest = self._buffer[self._position :]
        if len(rest) > MAX_CHARACTERS:
            raise too_long(self.line)
        more = self._text.read(max(BATCH_CHARACTERS, len(rest)))
        self._buffer = rest + more
        self._position = 0
        return bool(more)

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._position, to)
        self._position = to

    def peek(self) -> str:
        """Skips white space, and returns the next character without taking it. It is "" at the end."""
        while True:
            match = _NOT_SPACE.search(self._buffer, self._position)
            if match:
                self._move(match.start())
                return match[0]
            self._move(len(self._buffer))
            if not self._fill():
                return ""

    def take(self, expected: str) -> str:
        """Takes the next character, which must be one of `expected`."""
        character = self.peek()
        if not character or character not in expected:
            raise FileError(f"not valid JSON (expected {' or '.join(expected)})", self.line)
        self._position += 1
        return character

    def value(self) -> tuple[int, Any]:
        """Takes the next value, and returns it after the number of the line on which it starts."""
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                line = self.line + self._buffer.count("\n", self._position, error.pos)
                if not (is_cut and self._fill()):
                    raise FileError(f"not valid JSON ({error.msg})", line) from None
                continue
            except RecursionError:
                raise FileError(_TOO_DEEP, self.line) from None
            text = self._buffer[self._position : end]
            if end > len(self._buffer) - 16 and self._fill():  # a number may go on
                continue
            if text.count("[") + text.count("{") > MAX_DEPTH:
                value = parse(text)
            line = self.line
            self._move(self._position + len(text))
            return line, value

    def glimpse(self) -> tuple[Any, bool]:
        """As much of the next value as a megabyte holds, and whether another value follows it. Nothing is consumed."""
        if len(self._buffer) - self._position < BATCH_CHARACTERS:
            self._fill()
        with suppress(ValueError, RecursionError):
            value, end = _DECODER.raw_decode(self._buffer, self._position)
            return value, bool(_NOT_SPACE.search(self._buffer, end))
        with suppress(ValueError):
            start = storable(self._buffer[self._position :]).replace("\\ud", "\\u0")
            return from_json(start, allow_partial=True), False
        return None, False

    def items(self, closing: str) -> Iterator[None]:
        """Stops before each item of the array or object that starts here."""
        self.take("[{")
        if self.peek() == closing:
            self._position += 1
            return
        yield
        while self.take("," + closing) == ",":
            yield
