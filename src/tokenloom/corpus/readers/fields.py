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
_JUDGED_LENGTH = 2000  # a value's letters are counted in this much of its start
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
    """Yields each plain value in a record with its dotted path. A chat's text part stands for its text."""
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
    """The paths of the records' fields, in the order in which they first appear."""
    paths = (path for record in records for path, _ in leaves(record))
    return list(dict.fromkeys(storable(path) for path in paths if path))


def no_such_field(field: str, names: list[str]) -> FileError:
    """The error for a missing field, with the fields that exist and a hint at what was meant."""
    listed = ", ".join(map(repr, names[:30])) or "none"
    hint = suggestion(field, map(folded, names)).rstrip("?")
    cell = next((name for name in names if folded(field).startswith(f"{folded(name)}.")), None)
    if cell:
        hint = f" {cell!r} holds text, and no fields. If that is a chat as JSON, pass --text {cell} to read its turns"
    return FileError(f"there is no field {field!r}. Its fields: {listed}{'.' if hint else ''}{hint}")


def count_letters(text: Any) -> int:
    """Measures how much prose a value holds, by the letters at its start. Digests and addresses have none."""
    if isinstance(text, bytes) and b"\0" not in text[:_JUDGED_LENGTH]:  # a column of the type binary may well hold text
        decoded = text[:_JUDGED_LENGTH].decode(errors="replace")
        text = "" if "\ufffd" in decoded[:-1] else decoded
    if not isinstance(text, str):
        return 0
    start = text[:_JUDGED_LENGTH]
    return 0 if _BLOB.fullmatch(start) else sum(map(str.isalpha, start))


def dominant(letters: Counter[T]) -> T | None:
    """The key that has nearly all the letters, or None if no key stands out."""
    ranked = letters.most_common(2)
    if not ranked:
        return None
    best, most = ranked[0]
    second_most = ranked[1][1] if len(ranked) > 1 else 0
    if most and most >= max(0.75 * letters.total(), 5 * second_most):
        return best
    return None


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


def _prose_by_field(sample: list[Any]) -> Counter[str]:
    """Estimates the letters in each field, without those of values as short as a label."""
    letters: Counter[str] = Counter()
    for record in sample:
        for path, value in leaves(record):
            count = count_letters(value)
            if count > _LETTERS_OF_A_LABEL:
                letters[path] += round(count * max(len(value) / _JUDGED_LENGTH, 1))
    return letters


def notes_on_choice(sample: list[Any], taken: tuple[str, ...], *, is_named: bool) -> list[Notice]:
    """Warns of fields that are left out though each has a fifth of the text.

    If the user named the fields, it warns only of other parts of the same chat.
    """
    letters = _prose_by_field(sample)
    chat_paths = {path for record in sample[:20] for path in _chat_paths(record)}
    left_out = []
    for path, count in letters.most_common():
        if 5 * count < letters.total():
            continue
        is_taken = any(f"{folded(path)}.".startswith(f"{folded(field)}.") or not field for field in taken)
        if is_taken:
            continue
        if not is_named or any(path.startswith(chat) and taken[0].startswith(chat) for chat in chat_paths):
            left_out.append(path)
    if not left_out:
        return []
    share = sum(letters[path] for path in left_out) / letters.total()
    message = (
        f"has {share:.0%} of its text in {', '.join(map(repr, left_out))}, which was left out. "
        "Name the fields that you want with --text (`text:` in a domain file)."
    )
    return [Notice("field_left_out", message)]


def _chat_paths(record: Any) -> Iterator[str]:
    if not isinstance(record, dict):
        return
    for key, value in record.items():
        if isinstance(value, list) and any(map(chats.is_turn, value)):
            yield f"{key}."


def choose(records: list[Any]) -> str:
    """The field that is plainly the text, by its name or its letters."""
    names = _names(records)
    for name in names:
        if folded(name) == "text":
            return name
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
    best = dominant(letters)
    if best is not None and letters[best] > 3 * values[best]:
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
        self._joins = joins  # for each field, what joins the items of a list in it
        self.seen: set[str] = set()
        self.notes: dict[Notice, None] = {}
        self.passed_over: Counter[str] = Counter()  # letters of prose, in the records that lack the fields

    def _parts(self, value: Any) -> Iterator[Entry]:
        if chats.is_turn(value):
            yield from chats.texts_in(value)
        elif isinstance(value, dict):
            if "type" not in value and "text" not in value:
                yield Bad(next(iter(value), ""))
                return
            contents = values_at(value, "text") or values_at(value, "content")
            if not contents:
                self.notes[_PARTS_NOTE] = None
            for content in contents:
                yield from self._parts(content)
        elif isinstance(value, bytes):
            yield value.decode(errors=KEEP_BYTES)
        elif value is not None and value != "" and not (isinstance(value, float) and math.isnan(value)):
            yield value if isinstance(value, Dropped) else str(value)

    def of(self, record: Any) -> Entry:
        """The record's text, or the reason why it has none."""
        if isinstance(record, Bad | Dropped):
            return record
        if not isinstance(record, dict | list) and any(self._joins):
            return EMPTY if record is None else Bad("the record is not an object", repr(record))
        texts = []
        without_text = _MISSING
        for field in self._joins:
            values = values_at(record, field)
            if not values:
                continue
            self.seen.add(field)
            parts = [part for value in values for part in self._parts(value)]
            bad = next((part for part in parts if isinstance(part, Bad)), None)
            if bad:
                problem = f"{field!r} is an object; name a field within it, such as {field}.{bad.problem}"
                return Bad(problem if field else "the record is an object among plain texts", repr(record))
            without_text = next((part for part in parts if isinstance(part, Dropped)), EMPTY)
            strings = [part for part in parts if isinstance(part, str)]
            if strings:
                texts.append(self._joins[field].join(strings))
        if without_text is _MISSING:
            prose = {path: count_letters(value) for path, value in leaves(record) if " " in str(value)}
            self.passed_over.update(prose)
        return "\n".join(texts) or without_text


def _join_for(sample: list[Any], field: str) -> str:
    """What joins the items of a field's lists: a space for single words, and else a line break.

    A sentence of Chinese has no space, and is no word.
    """
    parent = field.rpartition(".")[0]
    records = [record for record in sample if not parent or len(values_at(record, parent)) == 1]  # so, no chat's turns
    lists = [[item for item in values_at(record, field) if isinstance(item, str)] for record in records]
    items = list(chain.from_iterable(lists))
    sentences = sum(len(item.split()) > 1 or bool(_WITHOUT_SPACES.search(item)) for item in items)
    return " " if len(items) > 2 * len(lists) and sentences <= len(items) // 1000 else "\n"


def _label(record: Any, field: str, seen: set[str]) -> str | None:
    """A record's group or owner. If the record has the field, that is added to `seen`."""
    values = values_at(record, field)
    if not values:
        return None
    seen.add(field)
    if values[0] is None:
        return None
    return storable(str(values[0]).strip()) or None


def _labels(columns: Columns, field: str | None) -> list[str | None] | None:
    """The groups or owners of many records at once."""
    if not field:
        return None
    return [value.strip() or None for value in columns.texts[field].to_pylist()]


def sample_of(records: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    """Takes the first records, by which a file is judged. It reads further while none of them holds a string."""
    head = []
    size = 0
    for line, record in records:
        head.append((line, record))
        size += sum(len(value) for _, value in leaves(record) if isinstance(value, str))
        most_records = SAMPLE_RECORDS if size else 100 * SAMPLE_RECORDS
        if size > 4 * BATCH_CHARACTERS or len(head) >= most_records:
            break
    return head


def fields_for(sample: list[Any], reading: Reading) -> tuple[str, ...]:
    """The fields that hold the text: those that the user named, or a guess. The field "" is the record itself."""
    names = _names(sample)
    if not reading.text:
        has_fields = names or any(isinstance(record, dict) for record in sample)
        return (choose(sample),) if has_fields else ("",)
    # A field may first appear further down. Only one that looks misspelt is refused without reading on.
    is_absent = sample and not any(values_at(record, field) for record in sample for field in reading.text)
    if is_absent and suggestion(reading.text[0], map(folded, names)):
        raise no_such_field(reading.text[0], names)
    return reading.text


class _Batcher:
    """Turns one file's records into batches. How to do so is settled once, from a sample of them."""

    def __init__(self, sample: list[Any], options: FileOptions) -> None:
        reading = options.reading
        self._reading = reading
        self._sample = sample

        fields = fields_for(sample, reading)
        self._fields = fields
        self._only_field = fields[0] if len(fields) == 1 else None
        self._guessed = () if reading.text or fields == ("",) else fields
        self._candidates = tuple(_names(sample)[:100]) if self._guessed else ()
        # Any guess but "text" is judged at the end, by the characters that it took.
        self._is_unsure = bool(self._guessed) and folded(self._guessed[0]) != "text"

        joins = {field: _join_for(sample, field) if reading.join is None else reading.join for field in fields}
        self._texts = _Texts(joins)
        self._texts.notes |= dict.fromkeys(notes_on_choice(sample, fields, is_named=bool(reading.text)))

        has_splits = options.has_splits or splits.are_mixed(sample, is_named=options.placement.is_named)
        self._leaves_out_splits = has_splits and splits.are_left_out(reading)

        self._where = filtering.RecordFilter(reading.where)
        self._known = tuple(_names(sample)[:200]) if reading.where else ()
        if reading.where:  # the records that have these fields may all be left out
            for field in filter(None, [*fields, reading.group_by]):
                if any(values_at(record, field) for record in sample):
                    self._texts.seen.add(field)

    def needed_columns(self) -> list[str]:
        """The fields that may come as `Columns`. There are none if each record must be looked at."""
        if not self._only_field or self._reading.where or self._leaves_out_splits:
            return []
        return list(dict.fromkeys(filter(None, [self._only_field, self._reading.group_by, self._reading.owner])))

    def batches(self, records: Numbered, *, check_fields: bool) -> Iterator[Batch]:
        # The loop runs for every record, so what it uses is held in local variables.
        texts = self._texts
        only_field = self._only_field
        group_by = self._reading.group_by
        owner = self._reading.owner
        verdict = self._where.verdict if self._reading.where else None
        leaves_out_splits = self._leaves_out_splits

        entries: list[Entry] = []
        lines: list[int] = []
        groups: list[str | None] = []
        owners: list[str | None] = []
        size = 0  # characters in `entries`
        taken = 0  # characters in the batches before
        for line, record in records:
            if type(record) is Columns:
                if entries:
                    yield self._batch(entries, lines, groups, owners)
                entries, lines, groups, owners = [], [], [], []
                taken += size
                size = 0
                batch = self._batch_of_columns(record)
                yield batch
                if record.lines:
                    texts.seen.update(record.texts)
                if self._is_unsure:
                    taken += sum(map(len, batch.entries.to_pylist()))
                continue

            entry = record.get(only_field) if type(record) is dict else None
            if type(entry) is not str:
                entry = texts.of(record)
            if verdict:
                left_out = verdict(record)
                if left_out and not isinstance(record, Bad | Dropped):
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
                yield self._batch(entries, lines, groups, owners)
                entries, lines, groups, owners = [], [], [], []
                taken += size
                size = 0

        taken += size
        if check_fields:
            self._refuse_missing_fields(has_text=taken > 0 or any(type(entry) is str for entry in entries))
        self._refuse_wrong_guess(taken)
        yield self._batch(entries, lines, groups, owners, notes=tuple(texts.notes))

    def _batch(
        self,
        entries: Any,
        lines: list[int],
        groups: list[str | None],
        owners: list[str | None],
        notes: tuple[Notice, ...] = (),
    ) -> Batch:
        return Batch(
            entries,
            lines,
            groups=groups or None,
            owners=owners or None,
            fields=self._guessed,
            candidates=self._candidates,
            notes=notes,
            found=frozenset(self._where.found),
            known=self._known,
        )

    def _batch_of_columns(self, columns: Columns) -> Batch:
        assert self._only_field is not None
        batch = self._batch(columns.texts[self._only_field], columns.lines, groups=[], owners=[])
        owners = _labels(columns, self._reading.owner)
        groups = _labels(columns, self._reading.group_by)
        return replace(batch, groups=groups, owners=owners)

    def _refuse_missing_fields(self, *, has_text: bool) -> None:
        """Raises if no record had a field that was asked for."""
        seen: set[str | None] = {*self._texts.seen}
        if has_text:  # the loop takes a plain string without marking its field as seen
            seen.add(self._only_field)
        group_by = None if self._reading.detect_language else self._reading.group_by
        for field in (*self._fields, group_by):
            if field and field not in seen:
                names = dict.fromkeys([*_names(self._sample), *self._texts.passed_over])
                raise no_such_field(field, list(names))

    def _refuse_wrong_guess(self, taken: int) -> None:
        passed_over = self._texts.passed_over
        if self._is_unsure and _is_wrong_guess(self._sample, self._guessed[0], passed_over, taken):
            raise _unclear([self._guessed[0], *(path for path, _ in passed_over.most_common())])


def documents(numbered: Numbered, options: FileOptions, needed: list[str] | None = None) -> Iterator[Batch]:
    """Takes the text out of records. A reader that passes `needed` may give `Columns` of the fields that are put there.

    For a part of a file whose fields are known to be right, `options.sample` takes the place of its own.
    """
    records = iter(numbered)
    head = sample_of(records) if options.sample is None else []
    sample = options.sample or [record for _, record in head if not isinstance(record, Bad | Dropped)]

    # A bad record is the likelier cause of an unclear choice, so it is reported first.
    if not options.reading.text and options.reading.on_error == "stop":
        for line, record in head:
            if isinstance(record, Bad):
                yield Batch([record], [line])
                break

    batcher = _Batcher(sample, options)
    if needed is not None:
        needed.extend(batcher.needed_columns())
    yield from batcher.batches(chain(head, records), check_fields=bool(head and sample))
