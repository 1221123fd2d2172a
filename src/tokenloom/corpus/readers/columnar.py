"""Parquet, and Arrow as `datasets` saves it."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokenloom.corpus.documents import Batch, CutShortError, Dropped, noted
from tokenloom.corpus.readers import fields, splits
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.filtering import RecordFilter
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

_BATCH_BYTES = 2 << 20
_MOST_BYTES = 64 << 20  # of a batch, if every row in it were the longest
_FEW_VALUES = 4096
Scan = Callable[[list[str] | None], Iterator[Any]]  # record batches, of some columns or of all


def row_group_ranges(stream: Any, size: int) -> dict[range, float]:
    """Each with its share of the file's data."""
    metadata = pq.read_metadata(stream)
    ranges, start, filled = {}, 0, 1
    for index in range(metadata.num_row_groups):
        filled += metadata.row_group(index).total_byte_size
        if filled > size or index == metadata.num_row_groups - 1:
            ranges[range(start, index + 1)] = filled
            start, filled = index + 1, 1
    total = sum(ranges.values())
    return {rows: filled / total for rows, filled in ranges.items()} or {range(0): 1.0}


def _has_column(field: str, names: list[str]) -> str | None:
    """The column that holds a field."""
    wanted = folded(field)
    matching = (name for name in names if (wanted + ".").startswith(folded(name) + "."))
    return field if field in names else max(matching, key=len, default=None)


def _column(field: str, names: list[str]) -> str:
    if (found := _has_column(field, names)) is None:
        raise fields.no_such_field(field, names)
    return found


def _without_times(kind: Any) -> Any:
    """The type with strings for its times, which Python's own classes cannot always hold."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_times(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) and "ns" in str(kind) else kind


def _rows(batch: Any) -> list[Any]:
    readable = batch.cast(pa.schema([field.with_type(_without_times(field.type)) for field in batch.schema]))
    return list(readable.to_pylist(maps_as_pydicts="lossy"))


def _longest(column: Any) -> int:
    """The bytes of the longest value in any dictionary within an array."""
    if pa.types.is_dictionary(column.type):
        is_text = pa.types.is_binary(column.type.value_type) or "string" in str(column.type.value_type)
        return int(pc.max(pc.binary_length(column.dictionary)).as_py() or 0) if is_text else 0
    if pa.types.is_struct(column.type):
        return max(map(_longest, column.flatten()), default=0)
    return _longest(column.values) if pa.types.is_nested(column.type) else 0


def _sliced(batch: Any) -> Iterator[Any]:
    """In pieces of about a batch's size once they are decoded."""
    size = batch.nbytes + len(batch) * sum(map(_longest, batch.columns))
    rows = max(len(batch) * 2 * _BATCH_BYTES // (size + 1), 1)
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _joined(batches: Iterator[Any]) -> Iterator[Any]:
    """Small batches as larger ones."""
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.get_total_buffer_size()) >= _BATCH_BYTES // 2:
            yield pa.concat_batches(waiting) if len(waiting) > 1 else batch
            waiting, size = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


def _sample(batches: Iterator[Any]) -> list[Any]:
    pieces = (batch.slice(start, 100) for batch in batches for start in range(0, len(batch), 100))
    return [row for _, row in fields.sample_of(enumerate(chain.from_iterable(map(_rows, pieces))))]


def _beside(called: list[str], schema: Any, head: Scan) -> list[Any]:
    """A sample that shows whether other columns hold text too. If they are damaged, the text is still read."""
    others = [field.name for field in schema if field.name not in called and "string" in str(field.type)]
    try:
        return _sample(head([*called, *others])) if others else []
    except (OSError, pa.ArrowException):
        return []


def _documents(schema: Any, scan: Scan, head: Scan, first: int, options: FileOptions) -> Iterator[Batch]:
    reading, notes = options.reading, list[Notice]()
    chosen: tuple[str, ...] = ()
    if not reading.text:
        called = [name for name in schema.names if folded(name) == "text"]
        sample = _beside(called, schema, head) if called else _sample(head(None))
        if not (called or sample):
            return
        chosen = (called[0] if called else fields.choose(sample),)
        notes = fields.notes_on_choice(sample, chosen, is_named=False)
        reading = reading.model_copy(update={"text": chosen})
    yield noted(*notes)
    split = _has_column(splits.FIELD, schema.names) if splits.are_left_out(reading) else None
    has_splits = bool(split and splits.are_mixed(_sample(head([split])), is_named=options.placement.is_named))
    if reading.detect_language and reading.group_by and not _has_column(reading.group_by, schema.names):
        reading = reading.model_copy(update={"group_by": None})
    if reading.owner and not _has_column(reading.owner, schema.names):
        reading = reading.model_copy(update={"owner": None})  # it is judged across the source's files
    wanted = [*reading.text, *filter(None, [reading.group_by, reading.owner, split if has_splits else None])]
    columns = list(dict.fromkeys(_column(field, schema.names) for field in wanted))
    is_plain = len(wanted) == 1 and folded(wanted[0]) == folded(columns[0])
    where, known = RecordFilter(reading.where), tuple(_paths(pa.struct(schema))) if reading.where else ()
    tested = [_has_column(condition.field, schema.names) for condition in where.conditions]
    columns = list(dict.fromkeys([*columns, *filter(None, tested)]))
    if is_plain and schema.field(columns[0]).type in (pa.string(), pa.large_string()):
        for batch in scan(columns):
            batch.validate(full=True)  # the scanners rely on valid UTF-8
            lines, entries = range(first, first + len(batch)), _filtered(batch, columns[0], where)
            yield Batch(entries, lines, None, chosen, tuple(schema.names), found=frozenset(where.found), known=known)
            first += len(batch)
    else:
        rows = chain.from_iterable(map(_rows, scan(columns)))
        for documents in fields.documents(
            enumerate(rows, first), replace(options, reading=reading, has_splits=has_splits)
        ):
            yield replace(documents, fields=chosen, candidates=tuple(schema.names), known=known)


def _paths(kind: Any, prefix: str = "") -> Iterator[str]:
    for field in kind:
        yield from (
            _paths(field.type, f"{prefix}{field.name}.") if pa.types.is_struct(field.type) else [prefix + field.name]
        )


def _filtered(batch: Any, text: str, where: RecordFilter) -> Any:
    """The texts as they are if all rows meet the conditions, and else as a list of entries."""
    if not where.conditions:
        return batch[text]
    flat = pa.Table.from_batches([batch]).flatten().flatten()
    tested = [flat[it.field] for it in where.conditions if it.field in flat.column_names]
    is_simple = not any(pa.types.is_nested(it.type) or pa.types.is_temporal(it.type) for it in tested)
    if len(tested) == len(where.conditions) and is_simple and where.all_pass(tested):
        return batch[text]
    return [where.verdict(row) or row[text] or "" for row in _rows(batch)]


def _rows_at_once(stream: Any, metadata: Any, index: int, columns: list[str] | None) -> int:
    """A dictionary stores a repeated text once, so a row group's stated size can be far below its decoded one."""
    group = metadata.row_group(index)
    chunks = [group.column(at) for at in range(group.num_columns)]
    chunks = [
        it for it in chunks if not columns or any(f"{it.path_in_schema}.".startswith(f"{name}.") for name in columns)
    ]
    rows = _BATCH_BYTES * group.num_rows // (sum(it.total_uncompressed_size for it in chunks) + 1)
    worst = 1.0
    for chunk in (it for it in chunks if it.physical_type == "BYTE_ARRAY"):
        longest, path = 0, chunk.path_in_schema
        if "DELTA_BYTE_ARRAY" in chunk.encodings:  # a value may repeat the one before it
            longest = min(chunk.total_uncompressed_size, _BATCH_BYTES)
        elif chunk.has_dictionary_page and chunk.num_values <= _FEW_VALUES:
            # Such a dictionary may hold all of the text, and many small batches cost less than reading it twice.
            longest = chunk.total_uncompressed_size
        elif chunk.has_dictionary_page:
            pages = chunk.total_compressed_size - (chunk.data_page_offset - chunk.dictionary_page_offset)
            # Where long values outgrew the dictionary, the stated size is about right, and this second read is spared.
            if rows > 256 or pages < 256 * chunk.num_values:
                file = pq.ParquetFile(
                    stream, metadata=metadata, read_dictionary=[path], pre_buffer=False, buffer_size=1 << 20
                )
                first = next(file.iter_batches(1, [index], [path], use_threads=False), None)
                longest = max(map(_longest, first.columns), default=0) if first else 0
        worst += longest * chunk.num_values / max(group.num_rows, 1)
    return int(min(max(min(rows, _MOST_BYTES // worst), 1), 1 << 15))


def read_parquet(stream: Any, options: FileOptions) -> Iterator[Batch]:
    # Buffered, so that one huge row group is not held whole.
    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
    metadata, everything = file.metadata, range(file.num_row_groups)
    groups = everything if options.row_groups is None else options.row_groups

    def scan(columns: list[str] | None, among: range = groups) -> Iterator[Any]:
        for index in among:
            rows, read = _rows_at_once(stream, metadata, index, columns), 0
            for batch in _joined(file.iter_batches(rows, [index], columns, use_threads=False)):
                read += len(batch)
                yield from _sliced(batch)
            if read != metadata.row_group(index).num_rows:
                raise CutShortError("a row group has fewer rows than it says")

    first = 1 + sum(metadata.row_group(index).num_rows for index in range(groups.start))
    # The field is chosen from the start of the file, so that every part of it chooses the same.
    return _documents(file.schema_arrow, scan, lambda columns: scan(columns, everything), first, options)


def read_arrow(stream: Any, options: FileOptions) -> Iterator[Batch]:
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(max(stream.seek(0, io.SEEK_END) - 8, 0))
    if not is_file and stream.read(8) not in (b"\xff" * 4 + bytes(4), bytes(8)):
        raise CutShortError("it has no end mark")

    def opened() -> Any:
        stream.seek(0)
        return pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)

    def scan(columns: list[str] | None) -> Iterator[Any]:
        reader = opened()
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            yield from _sliced(batch.select(columns) if columns else batch)

    if next(scan(None), None) is None:
        return iter([Batch([Dropped("empty_file")], [1])])
    return _documents(opened().schema, scan, scan, 1, options)
