"""All the text of a chat's turns: what was thought, what was said, and what tools were called with."""

import ast
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.corpus.documents import EMPTY, Batch, Entry

_SPEAKERS = ("role", "from")
_SAID = ("content", "value", "text", "parts")
# These say who speaks or what follows, or hold no text.
_NO_TEXT = frozenset(
    [*_SPEAKERS, *"name type id tool_call_id tool_use_id signature channel lang language model timestamp".split()]
)
_MEDIA = ("image", "audio", "video", "file", "inline_data", "source")
_LONGEST_LITERAL = 1_000_000  # Python's parser takes far more memory than its input


def is_turn(node: Any) -> bool:
    """Whether a value is one turn of a chat: it has a speaker, and something said or a call of a tool."""
    if not isinstance(node, dict) or not any(isinstance(node.get(key), str) for key in _SPEAKERS):
        return False
    return any(key in node for key in (*_SAID, "tool_calls"))


def _writing_order(key: str) -> tuple[int, str]:
    """Sorts a turn's keys in the order in which a model writes them, whatever order a file keeps."""
    if key.startswith(("reason", "think", "thought")):
        return 0, key
    if key in _SAID:
        return 1, key
    return 2, key


def texts_in(node: Any) -> Iterator[str]:
    """Yields the texts in a turn, or in a list of turns, without speakers, ids and media."""
    if isinstance(node, dict):
        for key in sorted(node, key=_writing_order):
            if key not in _NO_TEXT and not any(kind in key for kind in _MEDIA):
                yield from texts_in(node[key])
    elif isinstance(node, list):
        for item in node:
            yield from texts_in(item)
    elif isinstance(node, str) and node:
        yield node


def _parsed(text: str) -> Any:
    """Parses a cell, or returns None.

    The cell may be JSON; JSON on each line, which a list was joined into; or a list as pandas writes it.
    """
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return list(map(json.loads, text.split("\n")))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text.replace("}\n {", "}, {")) if len(text) < _LONGEST_LITERAL else None
    return None


def _decoded(text: str) -> Entry:
    """The text of the chat in a cell, or the cell as it is if it holds no chat."""
    if not any(f"{quote}{key}{quote}" in text for key in _SPEAKERS for quote in "\"'"):
        return text
    parsed = _parsed(text)
    turns = parsed if isinstance(parsed, list) else [parsed]
    if not turns or not all(map(is_turn, turns)):
        return text
    return "\n".join(texts_in(turns)) or EMPTY


def _may_be_encoded(entries: Any) -> list[int]:
    """The rows whose text starts with a bracket or a brace."""
    if isinstance(entries, list):
        return [row for row, entry in enumerate(entries) if type(entry) is str and entry.startswith(("[", "{"))]
    data, offsets = string_buffers(entries)
    rows = np.flatnonzero(np.diff(offsets))
    first_bytes = data[offsets[rows]]
    return list(rows[(first_bytes == ord("[")) | (first_bytes == ord("{"))].tolist())


def with_cells_decoded(batch: Batch) -> Batch:
    """Replaces each cell that holds a chat, as JSON or as a Python literal, with the text of its turns."""
    rows = _may_be_encoded(batch.entries)
    if not rows:
        return batch
    entries = list(batch.listed())
    changed = 0
    for row in rows:
        decoded = _decoded(str(entries[row]))
        if decoded != entries[row]:
            entries[row] = decoded
            changed += 1
    if not changed:
        return batch
    return replace(batch, entries=entries, changed={"chat_in_cell": changed})
