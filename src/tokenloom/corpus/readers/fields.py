"""From records to documents: which fields hold the text, and what they hold."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

import regex

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import BATCH_CHARACTERS, EMPTY, Bad, Batch, Dropped, Entry, FileError, storable
from tokenloom.corpus.readers import chats, filtering, splits
from tokenloom.corpus.readers.field_paths import folded, values_at
from tokenloom.corpus.readers.options import KEEP_BYTES, FileOptions
from tokenloom.errors import suggestion
from tokenloom.notices import Notice

SAMPLE_RECORDS = 500
_LETTERS_OF_A_LABEL = 15  # a value with no more is a name or a code, and no text
_MISSING = Dropped("missing_field")
_TEXT_PARTS = ("text", "input_text", "output_text")  # of a chat turn
# Base 64, a digest or an address. Without a digit it may be a protein.
_BLOB = re.compile(r"(data:[^,]*,)?(?=\D*\d)[\w+/=\r\n-]{32,}|\w+://\S+", re.ASCII)
_WITHOUT_SPACES = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
_PARTS_NOTE = Notice(
    "chat_parts_left_out",
    "has chat turns with parts that hold no text, such as images or tool calls. Those parts were left out.",
)
T = TypeVar("T")
Numbered = Iterable[tuple[int, Any]]


@dataclass(frozen=True)
class Columns:
    """Many records at once, each of which has a string in every field that matters."""

    texts: dict[str, Any]  # an Arrow array for each field
    lines: list[int]


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, inner in node.items():
            yield from leaves(inner, f"{path}.{key}" if path else str(key))
    elif isinstance(node, list):
        for item in node:
            is_part = isinstance(item, dict) and item.get("type") in _TEXT_PARTS and "text" in item
            yield from leaves(item["text"] if is_part else item, path)
    else:
        yield path, node


def _names(records: list[Any]) -> list[str]:
    return list(dict.fromkeys(storable(path) for record in records for path, _ in leaves(record) if path))


def no_such_field(field: str, names: list[str]) -> FileError:
    listed = ", ".join(map(repr, names[:30])) or "none"
    hint = suggestion(field, map(folded, names)).rstrip("?")
    if cell := next((name for name in names if folded(field).startswith(f"{folded(name)}.")), None):
        hint = f" {cell!r} holds text, and no fields. If that is a chat as JSON, pass --text {cell} to read its turns"
    return FileError(f"there is no field {field!r}. Its fields: {listed}{'.' if hint else ''}{hint}")


def count_letters(text: Any) -> int:
    if isinstance(text, bytes) and b"\0" not in text[:2000]:  # a column of the type binary may well hold text
        decoded = text[:2000].decode(errors="replace")
        text = "" if "\ufffd" in decoded[:-1] else decoded
    return sum(map(str.isalpha, text[:2000])) if isinstance(text, str) and not _BLOB.fullmatch(text[:2000]) else 0


def dominant(letters: Counter[T]) -> T | None:
    """The one with nearly all the letters."""
    (best, most), (_, second), *_ = [*letters.most_common(2), (None, 0), (None, 0)]
    return best if most and most >= max(0.75 * letters.total(), 5 * second) else None


def _unclear(candidates: list[str]) -> FileError:
    return FileError(
        f"no field is plainly the text. Candidates: {', '.join(map(repr, candidates[:12])) or 'none'}. "
        "Name one or more with --text (`text:` in a domain file), or read the file as it stands with --format text"
    )


def _texts_by_field(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """As `leaves`, but all the text of a chat's turns counts for the chat."""
    if isinstance(node, list) and node and all(map(chats.is_turn, node)):
        yield from ((path, text) for text in chats.texts_in(node))
    elif isinstance(node, dict):
        for key, inner in node.items():
            yield from _texts_by_field(inner, f"{path}.{key}" if path else str(key))
    else:
        yield from leaves(node, path)


def notes_on_choice(sample: list[Any], taken: tuple[str, ...], *, is_named: bool) -> list[Notice]:
    """About a field that is left out and has a fifth of the text. If the user chose, that is only said of a chat's."""
    letters: Counter[str] = Counter()
    for record in sample:
        for path, value in leaves(record):
            count = count_letters(value)
            if count > _LETTERS_OF_A_LABEL:
                letters[path] += round(count * max(len(value) / 2000, 1))
    chat_paths = {path for record in sample[:20] for path in _chat_paths(record)}
    left_out = [
        path
        for path, count in letters.most_common()
        if 5 * count >= letters.total()
        and not any(f"{folded(path)}.".startswith(f"{folded(field)}.") or not field for field in taken)
        and (not is_named or any(path.startswith(chat) and taken[0].startswith(chat) for chat in chat_paths))
    ]
    if not left_out:
        return []
    share = sum(letters[path] for path in left_out) / letters.total()
    message = (
        f"has {share:.0%} of its text in {', '.join(map(repr, left_out))}, which was left out. "
        "Name the fields that you want with --text (`text:` in a domain file)."
    )
    return [Notice("field_left_out", message)]


def _chat_paths(record: Any) -> Iterator[str]:
    for key, value in record.items() if isinstance(record, dict) else ():
        if isinstance(value, list) and any(map(chats.is_turn, value)):
            yield f"{key}."


def choose(records: list[Any]) -> str:
    """The field that is plainly the text, by its name or its letters."""
    names = _names(records)
    if called := [name for name in names if folded(name) == "text"]:
        return called[0]
    letters: Counter[str] = Counter()
    values: Counter[str] = Counter()
    for record in records:
        for path, value in _texts_by_field(record):
            letters[path] += count_letters(value)
            values[path] += bool(value)
    ranked = [(path, count) for path, count in letters.most_common() if count]
    # "Review Text" or "fullText", and not "context".
    if ranked and re.search(r"(?i:(?<![a-z])text$)|[a-z]Text$", ranked[0][0].strip()):
        return ranked[0][0]
    # Codes such as "en" win only where the real text is missing.
    if (best := dominant(letters)) is not None and letters[best] > 3 * values[best]:
        return best
    if len(names) == 1:
        return names[0]
    raise _unclear([path for path, _ in ranked] or names)


def _is_wrong_guess(sample: list[Any], field: str, passed_over: Counter[str], taken: int) -> bool:
    """Whether the records that lack the chosen field hold much prose, or hold some where that field has none."""
    is_prose = any(
        " " in str(value) or not str(value).isascii() for record in sample for value in values_at(record, field)
    )
    return passed_over.total() > (taken / 4 if is_prose else 0)


class _Texts:
    """Takes the text out of each record, and keeps track of what it could not find."""

    def __init__(self, joins: dict[str, str]) -> None:
        self._fields = joins  # each with what joins the items of a list in it
        self.seen: set[str] = set()
        self.notes: dict[Notice, None] = {}
        self.passed_over: Counter[str] = Counter()  # letters of prose, in the records that lack the fields

    def _parts(self, value: Any) -> Iterator[Entry]:
        if chats.is_turn(value):
            yield from chats.texts_in(value)
        elif isinstance(value, dict):
            if "type" not in value and "text" not in value:
                yield Bad(next(iter(value), ""))
            elif found := values_at(value, "text") or values_at(value, "content"):
                yield from (part for inner in found for part in self._parts(inner))
            else:
                self.notes[_PARTS_NOTE] = None
        elif isinstance(value, bytes):
            yield value.decode(errors=KEEP_BYTES)
        elif value is not None and value != "" and not (isinstance(value, float) and math.isnan(value)):
            yield value if isinstance(value, Dropped) else str(value)

    def of(self, record: Any) -> Entry:
        if isinstance(record, Bad | Dropped):
            return record
        if not isinstance(record, dict | list) and any(self._fields):
            return EMPTY if record is None else Bad("the record is not an object", repr(record))
        texts, otherwise = [], _MISSING
        for field in self._fields:
            if not (values := values_at(record, field)):
                continue
            self.seen.add(field)
            parts = [part for value in values for part in self._parts(value)]
            if bad := next((part for part in parts if isinstance(part, Bad)), None):
                problem = f"{field!r} is an object; name a field within it, such as {field}.{bad.problem}"
                return Bad(problem if field else "the record is an object among plain texts", repr(record))
            otherwise = next((part for part in parts if isinstance(part, Dropped)), EMPTY)
            if strings := [part for part in parts if isinstance(part, str)]:
                texts.append(self._fields[field].join(strings))
        if otherwise is _MISSING:
            self.passed_over.update({path: count_letters(it) for path, it in leaves(record) if " " in str(it)})
        return "\n".join(texts) or otherwise


def _join_for(sample: list[Any], field: str) -> str:
    """A space for lists of single words, and else a line break. A sentence of Chinese has no space, and is no word."""
    parent = field.rpartition(".")[0]
    records = [record for record in sample if not parent or len(values_at(record, parent)) == 1]  # so, no chat's turns
    lists = [[item for item in values_at(record, field) if isinstance(item, str)] for record in records]
    items = list(chain.from_iterable(lists))
    sentences = sum(len(item.split()) > 1 or bool(_WITHOUT_SPACES.search(item)) for item in items)
    return " " if len(items) > 2 * len(lists) and sentences <= len(items) // 1000 else "\n"


def _label(record: Any, field: str, seen: set[str]) -> str | None:
    values = values_at(record, field)
    if values:
        seen.add(field)
    return storable(str(values[0]).strip()) or None if values and values[0] is not None else None


def sample_of(records: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    head, size = [], 0
    for numbered in records:
        head.append(numbered)
        size += sum(len(value) for _, value in leaves(numbered[1]) if isinstance(value, str))
        if size > 4 * BATCH_CHARACTERS or len(head) >= (SAMPLE_RECORDS if size else 100 * SAMPLE_RECORDS):
            break
    return head


def fields_for(sample: list[Any], reading: Reading) -> tuple[str, ...]:
    """The field "" is the record itself."""
    names = _names(sample)
    if not reading.text:
        return (choose(sample),) if names or any(isinstance(record, dict) for record in sample) else ("",)
    # A field may first appear further down. Only one that looks misspelt is refused without reading on.
    is_absent = sample and not any(values_at(record, field) for record in sample for field in reading.text)
    if is_absent and suggestion(reading.text[0], map(folded, names)):
        raise no_such_field(reading.text[0], names)
    return reading.text


def documents(numbered: Numbered, options: FileOptions, needed: list[str] | None = None) -> Iterator[Batch]:
    """Takes the text out of records. A reader that passes `needed` may give `Columns` of the fields that are put there.

    For a part of a file whose fields are known to be right, `options.sample` takes the place of its own.
    """
    reading, start = options.reading, options.sample
    records = iter(numbered)
    head = sample_of(records) if start is None else []
    sample = start or [record for _, record in head if not isinstance(record, Bad | Dropped)]
    # A bad record is the likelier cause of an unclear choice, so it speaks first.
    if not reading.text and reading.on_error == "stop" and (bad := [it for it in head if isinstance(it[1], Bad)]):
        yield Batch([bad[0][1]], [bad[0][0]])
    fields, group_by, owner = fields_for(sample, reading), reading.group_by, reading.owner
    chosen = () if reading.text or fields == ("",) else fields
    names = tuple(_names(sample)[:100]) if chosen else ()
    texts = _Texts({field: _join_for(sample, field) if reading.join is None else reading.join for field in fields})
    only = fields[0] if len(fields) == 1 else None
    texts.notes |= dict.fromkeys(notes_on_choice(sample, fields, is_named=bool(reading.text)))
    has_splits = options.has_splits or splits.are_mixed(sample, is_named=options.placement.is_named)
    leaves_out_splits = has_splits and splits.are_left_out(reading)
    where, known = filtering.RecordFilter(reading.where), tuple(_names(sample)[:200]) if reading.where else ()
    verdict = where.verdict if reading.where else None
    if verdict:  # the records that have these may all be left out
        named = filter(None, [*fields, group_by])
        texts.seen |= {field for field in named if any(values_at(record, field) for record in sample)}

    if needed is not None and only and not verdict and not leaves_out_splits:
        needed += dict.fromkeys(filter(None, [only, group_by, owner]))

    def labels(columns: Columns, field: str | None) -> list[str | None] | None:
        return [value.strip() or None for value in columns.texts[field].to_pylist()] if field else None

    def batch(*notes: Notice) -> Batch:
        found = frozenset(where.found)
        return Batch(
            entries, lines, groups or None, chosen, names, notes, found=found, known=known, owners=owners or None
        )

    entries: list[Entry] = []
    lines: list[int] = []
    groups: list[str | None] = []
    owners: list[str | None] = []
    size = taken = 0
    for line, record in chain(head, records):
        if type(record) is Columns:
            assert only is not None
            if entries:
                yield batch()
            entries, lines, groups, owners, size, taken = [], [], [], [], 0, taken + size
            column, whose = record.texts[only], labels(record, owner)
            yield replace(batch(), entries=column, lines=record.lines, groups=labels(record, group_by), owners=whose)
            texts.seen.update(record.texts if record.lines else ())
            if chosen and folded(only) != "text":  # a guess is judged by the characters that it took
                taken += sum(map(len, column.to_pylist()))
            continue
        entry = record.get(only) if type(record) is dict else None
        if type(entry) is not str:
            entry = texts.of(record)
        if verdict and (left_out := verdict(record)) and not isinstance(record, Bad | Dropped):
            entry = left_out
        if leaves_out_splits and splits.is_held_out(splits.of_record(record)):
            entry = splits.LEFT_OUT
        entries.append(entry)
        lines.append(line)
        if group_by:
            groups.append(_label(record, group_by, texts.seen))
        if owner:
            owners.append(_label(record, owner, texts.seen))
        if type(entry) is str:
            size += len(entry)
        if size + 20 * len(entries) > BATCH_CHARACTERS:
            yield batch()
            entries, lines, groups, owners, size, taken = [], [], [], [], 0, taken + size
    found = texts.seen | ({only} if taken + size or any(type(it) is str for it in entries) else set())
    for field in (*fields, None if reading.detect_language else group_by):
        if head and sample and field and field not in found:
            raise no_such_field(field, list(dict.fromkeys([*_names(sample), *texts.passed_over])))
    if chosen and folded(chosen[0]) != "text" and _is_wrong_guess(sample, chosen[0], texts.passed_over, taken + size):
        raise _unclear([chosen[0], *(path for path, _ in texts.passed_over.most_common())])
    yield batch(*texts.notes)
