"""Applies `where` to records, to Arrow's columns, and to the folders in a file's path."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.config.conditions import Condition, MismatchError
from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import Bad, Batch, Dropped
from tokenloom.corpus.readers import splits
from tokenloom.corpus.readers.field_paths import folded, values_at
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.errors import InputError

NOT_MET = Dropped("where")
NO_FIELD = Dropped("where_field_missing")
OTHER_FOLDER = Dropped("file_outside_where")
_REMEMBERED = 10_000  # values of a field that are known to pass
parse = lru_cache(256)(Condition.parse)
Read = Callable[[FileOptions], Iterator[tuple[str, Batch]]]


def folder_fields(name: str) -> dict[str, str]:
    """The fields that a path's folders give, in Hive's way: `lang=de/a.parquet` has the field lang."""
    pairs = re.findall(r"(?<=/)([^/=?]+)=([^/]*)(?=/)", name) if "=" in name else []
    return {folded(unquote(key)): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


class RecordFilter:
    """Tests records against the conditions of `where`."""

    def __init__(self, where: Sequence[str]) -> None:
        self.conditions = list(map(parse, where))
        self.found: set[str] = set()  # the fields that some record has had
        # Each condition with its field's keys, the strings known to pass, and its test of a number.
        # These are plain tuples, which `verdict` unpacks fastest.
        self._tests = [
            (condition, tuple(condition.field.split(".")), set[str](), condition.order_test)
            for condition in self.conditions
        ]

    def _verdict(self, condition: Condition, values: list[Any]) -> Dropped | Bad | None:
        if values:
            self.found.add(condition.field)
        try:
            holds = condition.holds([None if isinstance(value, Dropped) else value for value in values])
        except MismatchError as error:
            return Bad(str(error))
        if holds is None:
            return NO_FIELD
        return None if holds else NOT_MET

    def verdict(self, record: Any) -> Dropped | Bad | None:
        """Why a record is left out, or None if it stays. Most records take the short way, at the top of the loop."""
        first_failure = None
        for condition, keys, passing, is_in_order in self._tests:
            value = record
            for key in keys:
                value = value.get(key) if type(value) is dict else None
            if type(value) is str:
                if value in passing:
                    continue
            elif is_in_order and type(value) in (int, float) and is_in_order(value) and condition.field in self.found:
                continue
            values = values_at(record, condition.field) if isinstance(record, dict | list) else []
            failure = self._verdict(condition, values)
            if failure:
                first_failure = first_failure or failure
            elif type(value) is str and len(passing) < _REMEMBERED and len(value) < 100:
                passing.add(value)
        return first_failure

    def _column_passes(self, condition: Condition, column: Any) -> bool:
        self.found.add(condition.field)
        if column.null_count:
            return False
        if condition.order_test and (column.type == pa.float64() or pa.types.is_integer(column.type)):
            ends = pc.min_max(column).as_py().values()
            return all(map(condition.order_test, ends)) and not pc.any(pc.is_nan(column)).as_py()
        return not any(self._verdict(condition, [value]) for value in pc.unique(column).to_pylist())

    def all_pass(self, columns: Sequence[Any]) -> bool:
        """Whether every row passes, given a flat Arrow array for each condition. This spares making records."""
        return all(map(self._column_passes, self.conditions, columns))


def without_fields(batch: Batch, reading: Reading) -> Batch:
    """Applies `where` to documents that are no records. Only a TMX segment has a field, which is its `lang`."""
    if not reading.where:
        return batch
    where = RecordFilter(reading.where)
    groups = batch.groups or [None] * len(batch.entries)
    entries = []
    for entry, group in zip(batch.listed(), groups, strict=True):
        left_out = None
        if isinstance(entry, str):
            left_out = where.verdict({"lang": group} if group else {})
        entries.append(left_out or entry)
    kept_groups = batch.groups if reading.group_by else None
    return replace(batch, entries=entries, groups=kept_groups, found=frozenset(where.found))


def _with_split(fields: Mapping[str, str], options: FileOptions) -> dict[str, str]:
    return {splits.FIELD: options.placement.split, **fields} if options.placement.split else dict(fields)


def left_to_the_file(fields: Mapping[str, str], options: FileOptions) -> FileOptions:
    """The options for reading a file, without what the fields of its path have settled."""
    fields = _with_split(fields, options)
    reading = options.reading
    if not fields:
        return options
    rest = {
        "where": tuple(condition for condition in reading.where if folded(parse(condition).field) not in fields),
        "group_by": None if folded(reading.group_by or "") in fields else reading.group_by,
        "owner": None if folded(reading.owner or "") in fields else reading.owner,
    }
    # Once its path has chosen a split, the file is read whole.
    kind = Reading if splits.FIELD in fields and splits.is_chosen(reading) else type(reading)
    return replace(options, reading=kind.model_construct(None, **dict(reading) | rest))


def _counted_as_left_out(options: FileOptions, read: Read) -> Iterator[tuple[str, Batch]]:
    """Reads a test split only to count its records as left out.

    A test split may lack fields that the others have. It is then counted as far as it could be read.
    """
    try:
        for name, batch in read(replace(options, reading=options.reading.model_copy(update={"where": ()}))):
            yield name, Batch([splits.LEFT_OUT] * len(batch.entries), batch.lines, found=frozenset())
    except InputError:
        yield options.name, Batch([splits.LEFT_OUT], [1], found=frozenset())


def with_fields_of_path(fields: Mapping[str, str], options: FileOptions, read: Read) -> Iterator[tuple[str, Batch]]:
    """Reads a file as if each of its records had these fields, and the file's split."""
    own = left_to_the_file(fields, options)
    fields = _with_split(fields, options)
    reading = options.reading
    by_path = RecordFilter([condition for condition in reading.where if condition not in own.reading.where])
    verdict = by_path.verdict(fields)
    if verdict:  # the file is not even opened
        left_out = OTHER_FOLDER if isinstance(verdict, Dropped) else verdict
        yield options.name, Batch([left_out], [1], found=frozenset(by_path.found))
        return
    if splits.are_left_out(reading) and splits.is_held_out(options.placement.split or ""):
        yield from _counted_as_left_out(own, read)
        return
    for name, batch in read(own):
        if reading.where:
            if batch.found is None:  # the reader did not apply `where`
                batch = without_fields(batch, own.reading)
            found = frozenset({*by_path.found, *(batch.found or ())})
            batch = replace(batch, found=found, known=(*fields, *batch.known))
        if reading.group_by and not own.reading.group_by:
            batch = replace(batch, groups=[fields[folded(reading.group_by)] or None] * len(batch.entries))
        if reading.owner and not own.reading.owner:
            batch = replace(batch, owners=[fields[folded(reading.owner)] or None] * len(batch.entries))
        yield name, batch
