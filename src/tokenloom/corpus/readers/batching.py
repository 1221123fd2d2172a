"""Takes the text out of a file's records, and gathers it into batches of documents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from tokenloom.corpus.documents import BATCH_CHARACTERS, EMPTY, Bad, Batch, Dropped, Entry, storable
from tokenloom.corpus.readers import chats, filtering, splits
from tokenloom.corpus.readers.field_paths import folded, values_at
from tokenloom.corpus.readers.fields import (
    count_letters,
    fields_for,
    is_wrong_guess,
    join_for,
    leaves,
    names_in,
    no_such_field,
    notes_on_choice,
    sample_of,
    unclear_choice,
)
from tokenloom.corpus.readers.options import KEEP_BYTES, FileOptions
from tokenloom.notices import Notice

_MISSING = Dropped("missing_field")
_PARTS_NOTE = Notice(
    "chat_parts_left_out",
    "has chat turns with parts that hold no text, such as images or tool calls. Those parts were left out.",
)
Numbered = Iterable[tuple[int, Any]]


@dataclass(frozen=True)
class Columns:
    """Many records at once, each of which has a string in every field that matters."""

    texts: dict[str, Any]  # an Arrow array for each field
    lines: list[int]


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
        self._candidates = tuple(names_in(sample)[:100]) if self._guessed else ()
        # Any guess but "text" is judged at the end, by the characters that it took.
        self._is_unsure = bool(self._guessed) and folded(self._guessed[0]) != "text"

        joins = {field: join_for(sample, field) if reading.join is None else reading.join for field in fields}
        self._texts = _Texts(joins)
        self._texts.notes |= dict.fromkeys(notes_on_choice(sample, fields, is_named=bool(reading.text)))

        has_splits = options.has_splits or splits.are_mixed(sample, is_named=options.placement.is_named)
        self._leaves_out_splits = has_splits and splits.are_left_out(reading)

        self._where = filtering.RecordFilter(reading.where)
        self._known = tuple(names_in(sample)[:200]) if reading.where else ()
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
                names = dict.fromkeys([*names_in(self._sample), *self._texts.passed_over])
                raise no_such_field(field, list(names))

    def _refuse_wrong_guess(self, taken: int) -> None:
        passed_over = self._texts.passed_over
        if self._is_unsure and is_wrong_guess(self._sample, self._guessed[0], passed_over, taken):
            raise unclear_choice([self._guessed[0], *(path for path, _ in passed_over.most_common())])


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
