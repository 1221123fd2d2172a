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
    if not isinstance(node, dict) or not any(isinstance(node.get(key), str) for key in _SPEAKERS):
        return False
    return any(key in node for key in (*_SAID, "tool_calls"))


def _place(key: str) -> tuple[int, str]:
    """In the order in which a model writes them, whatever order a file keeps."""
    return (0 if key.startswith(("reason", "think", "thought")) else 1 if key in _SAID else 2), key


def texts_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for key in sorted(node, key=_place):
            if key not in _NO_TEXT and not any(kind in key for kind in _MEDIA):
                yield from texts_in(node[key])
    elif isinstance(node, list):
        for item in node:
            yield from texts_in(item)
    elif isinstance(node, str) and node:
        yield node


def _parsed(text: str) -> Any:
    """As JSON; as JSON on each line, which a list of them was joined into; or as pandas writes a list into a cell."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, RecursionError):
        return list(map(json.loads, text.split("\n")))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(text.replace("}\n {", "}, {")) if len(text) < _LONGEST_LITERAL else None
    return None


def _decoded(text: str) -> Entry:
    if not any(f"{quote}{key}{quote}" in text for key in _SPEAKERS for quote in "\"'"):
        return text
    found = _parsed(text)
    turns = found if isinstance(found, list) else [found]
    if not turns or not all(map(is_turn, turns)):
        return text
    return "\n".join(texts_in(turns)) or EMPTY


def _may_be_encoded(entries: Any) -> list[int]:
    if isinstance(entries, list):
        return [row for row, entry in enumerate(entries) if type(entry) is str and entry.startswith(("[", "{"))]
    data, offsets = string_buffers(entries)
    rows = np.flatnonzero(np.diff(offsets))
    return list(rows[np.isin(data[offsets[rows]], list(b"[{"))].tolist())


def with_cells_decoded(batch: Batch) -> Batch:
    """A table's cell may hold a chat as JSON, or as a Python literal. It gives the text of its turns."""
    rows = _may_be_encoded(batch.entries)
    if not rows:
        return batch
    entries, changed = list(batch.listed()), 0
    for row in rows:
        decoded = _decoded(str(entries[row]))
        if decoded != entries[row]:
            entries[row], changed = decoded, changed + 1
    return replace(batch, entries=entries, changed={"chat_in_cell": changed}) if changed else batch
