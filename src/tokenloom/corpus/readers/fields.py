"""From records to documents: which fields hold the text, and what they hold."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar
from unicodedata import normalize

from tokenloom.config.spec import Reading
from tokenloom.corpus.documents import BATCH_CHARACTERS, EMPTY, Bad, Batch, Dropped, Entry, FileError
from tokenloom.errors import suggestion

SAMPLE_RECORDS = 500
_MISSING = Dropped("missing_field")
T = TypeVar("T")
Numbered = Iterable[tuple[int, Any]]


@lru_cache(4096)
def folded(name: str) -> str:
    return normalize("NFC", " ".join(str(name).split()).casefold())


def _values(node: Any, path: str) -> list[Any]:
    """All that lies at a dotted path. Lists are passed through, and a key may itself hold a dot."""
    if isinstance(node, list):
        return [value for item in node for value in _values(item, path)] if node or path else [None]
    if not path or node is None:
        return [node]
    if not isinstance(node, dict):
        return []
    if path in node:
        return _values(node[path], "")
    wanted = folded(path)
    for key, inner in node.items():
        if wanted == folded(key) or wanted.startswith(folded(key) + "."):
            return _values(inner, wanted[len(folded(key)) + 1 :])
    return []


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, inner in node.items():
            yield from leaves(inner, f"{path}.{key}" if path else str(key))
    elif isinstance(node, list):
        for item in node:
            yield from leaves(item, path)
    else:
        yield path, node


def _names(records: list[Any]) -> list[str]:
    return list(dict.fromkeys(path for record in records for path, _ in leaves(record) if path))


def no_such_field(field: str, names: list[str]) -> FileError:
    listed = ", ".join(map(repr, names[:30])) or "none"
    hint = suggestion(field, map(folded, names)).rstrip("?")
    return FileError(f"there is no field {field!r}. Its fields: {listed}{'.' if hint else ''}{hint}")


def count_letters(text: Any) -> int:
    return sum(map(str.isalpha, text[:2000])) if isinstance(text, str) else 0


def dominant(letters: Counter[T]) -> T | None:
    """The one with nearly all the letters."""
    (best, most), (_, second), *_ = [*letters.most_common(2), (None, 0), (None, 0)]
    return best if most and most >= max(0.75 * letters.total(), 5 * second) else None


def choose(records: list[Any]) -> str:
    """The field that is plainly the text, by its name or its letters."""
    letters: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for record in records:
        for path, value in leaves(record):
            letters[path] += count_letters(value)
            values[path] += bool(value)
    names = _names(records)
    if called := [name for name in names if folded(name) == "text"]:
        return called[0]
    ranked = [(path, count) for path, count in letters.most_common() if count]
    # "Review Text" or "fullText", and not "context".
    if ranked and re.search(r"(?i:(?<![a-z])text$)|[a-z]Text$", ranked[0][0].strip()):
        return ranked[0][0]
    # Codes such as "en" win only where the real text is missing.
    if (best := dominant(letters)) is not None and letters[best] > 3 * values[best]:
        return best
    if len(names) == 1:
        return names[0]
    candidates = ", ".join(repr(name) for name in ([path for path, _ in ranked] or names)[:12])
    raise FileError(
        f"no field is plainly the text. Candidates: {candidates or 'none'}. Name one or more with --text "
        "(`text:` in a domain file), or read the file as it stands with --format text"
    )


def _text(record: Any, fields: tuple[str, ...], seen: set[str]) -> Entry:
    if isinstance(record, Bad | Dropped):
        return record
    if not isinstance(record, dict) and any(fields):
        return EMPTY if record is None else Bad("the record is not an object", repr(record))
    parts, found = [], False
    for field in fields:
        for value in _values(record, field):
            found = True
            seen.add(field)
            if isinstance(value, dict):
                problem = f"{field!r} is an object; name a field within it, such as {field}.{next(iter(value), '')}"
                return Bad(problem if field else "the record is an object among plain texts", repr(record))
            if isinstance(value, bytes):
                value = value.decode()
            if value is not None and value != "" and not (isinstance(value, float) and math.isnan(value)):
                parts.append(str(value))
    return "\n".join(parts) if found else _MISSING


def _group(record: Any, field: str, seen: set[str]) -> str | None:
    values = _values(record, field)
    if values:
        seen.add(field)
    return str(values[0]).strip() or None if values and values[0] is not None else None


def _sample(records: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    head, size = [], 0
    for numbered in records:
        head.append(numbered)
        size += sum(len(value) for _, value in leaves(numbered[1]) if isinstance(value, str))
        if size > 4 * BATCH_CHARACTERS or len(head) >= (SAMPLE_RECORDS if size else 100 * SAMPLE_RECORDS):
            break
    return head


def documents(numbered: Numbered, reading: Reading) -> Iterator[Batch]:
    records = iter(numbered)
    head = _sample(records)
    sample = [record for _, record in head if not isinstance(record, Bad | Dropped)]
    fields, group_by = reading.text, reading.group_by
    if not fields:
        # A bad record is the likelier cause of an unclear choice, so it speaks first.
        if reading.on_error == "stop" and (bad := [pair for pair in head if isinstance(pair[1], Bad)]):
            yield Batch([bad[0][1]], [bad[0][0]])
        fields = (choose(sample),) if any(isinstance(record, dict) for record in sample) else ("",)
    elif sample and not any(_values(record, field) for record in sample for field in fields):
        raise no_such_field(fields[0], _names(sample))
    chosen = () if reading.text or fields == ("",) else fields
    names = tuple(_names(sample)[:100]) if chosen else ()
    only = fields[0] if len(fields) == 1 else None
    seen = set(fields if only is not None else ())
    entries: list[Entry] = []
    lines: list[int] = []
    groups: list[str | None] = []
    size = 0
    for line, record in chain(head, records):
        entry = record.get(only) if type(record) is dict else None
        if type(entry) is not str:
            entry = _text(record, fields, seen)
        entries.append(entry)
        lines.append(line)
        if group_by:
            groups.append(_group(record, group_by, seen))
        size += len(entry) + 20 if type(entry) is str else 100
        if size > BATCH_CHARACTERS:
            yield Batch(entries, lines, groups or None, chosen, names)
            entries, lines, groups, size = [], [], [], 0
    for field in (*fields, group_by):
        if sample and field and field not in seen:
            raise no_such_field(field, _names(sample))
    yield Batch(entries, lines, groups or None, chosen, names)
