"""Parquet, and Arrow as `datasets` saves it."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import Batch, CutShortError, Dropped, noted
from tokenloom.corpus.readers import batching, fields, splits
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.corpus.readers.filtering import RecordFilter
from tokenloom.corpus.readers.options import FileOptions
from tokenloom.notices import Notice

_BATCH_BYTES = 2 << 20
_MOST_BYTES = 64 << 20  # of a batch, if every row in it were the longest
_FEW_VALUES = 4096
Scan = Callable[[list[str] | None], Iterator[Any]]  # record batches, of some columns or of all


def row_group_ranges(stream: Any, size: int) -> dict[range, float]:
    """Divides a file's row groups into ranges of about `size` bytes, each with its share of the data."""
    metadata = pq.read_metadata(stream)
    ranges = {}
    start = 0
    filled = 1
    for index in range(metadata.num_row_groups):
        filled += metadata.row_group(index).total_byte_size
        if filled > size or index == metadata.num_row_groups - 1:
            ranges[range(start, index + 1)] = filled
            start = index + 1
            filled = 1
    total = sum(ranges.values())
    return {rows: filled / total for rows, filled in ranges.items()} or {range(0): 1.0}


def _column_of(field: str, names: list[str]) -> str | None:
    """The column that holds a field, or None."""
    wanted = folded(field)
    matching = (name for name in names if (wanted + ".").startswith(folded(name) + "."))
    return field if field in names else max(matching, key=len, default=None)


def _required_column(field: str, names: list[str]) -> str:
    column = _column_of(field, names)
    if column is None:
        raise fields.no_such_field(field, names)
    return column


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
    """Cuts a record batch into pieces that have about a batch's size once they are decoded."""
    size = batch.nbytes + len(batch) * sum(map(_longest, batch.columns))
    rows = max(len(batch) * 2 * _BATCH_BYTES // (size + 1), 1)
    return (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _joined(batches: Iterator[Any]) -> Iterator[Any]:
    """Joins small record batches into larger ones."""
    waiting = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= _BATCH_BYTES // 2:
            yield pa.concat_batches(waiting) if len(waiting) > 1 else batch
            waiting = []
            size = 0
    if waiting:
        yield pa.concat_batches(waiting)


def _sample(batches: Iterator[Any]) -> list[Any]:
    pieces = (batch.slice(start, 100) for batch in batches for start in range(0, len(batch), 100))
    rows = chain.from_iterable(map(_rows, pieces))
    return [row for _, row in fields.sample_of(enumerate(rows))]


def _sample_beside(called_text: list[str], schema: Any, head: Scan) -> list[Any]:
    """A sample that shows whether other columns hold text too. If they are damaged, the text is still read."""
    others = [field.name for field in schema if field.name not in called_text and "string" in str(field.type)]
    try:
        return _sample(head([*called_text, *others])) if others else []
    except (OSError, pa.ArrowException):
        return []


def _guess_text(schema: Any, head: Scan) -> tuple[tuple[str, ...], list[Notice]]:
    """Chooses the text's field, and warns of what that leaves out. No field is chosen if there are no rows to go by."""
    called_text = [name for name in schema.names if folded(name) == "text"]
    if called_text:
        sample = _sample_beside(called_text, schema, head)
        chosen = (called_text[0],)
    else:
        sample = _sample(head(None))
        if not sample:
            return (), []
        chosen = (fields.choose(sample),)
    return chosen, fields.notes_on_choice(sample, chosen, is_named=False)


def _split_column(schema: Any, head: Scan, options: FileOptions) -> str | None:
    """The column by which test splits are left out, if they are."""
    if not splits.are_left_out(options.reading):
        return None
    column = _column_of(splits.FIELD, schema.names)
    if column and splits.are_mixed(_sample(head([column])), is_named=options.placement.is_named):
        return column
    return None


def _without_absent_labels(reading: Reading, names: list[str]) -> Reading:
    """Stops asking for a group or an owner that has no column, where the file may do without."""
    if reading.detect_language and reading.group_by and not _column_of(reading.group_by, names):
        reading = reading.model_copy(update={"group_by": None})
    if reading.owner and not _column_of(reading.owner, names):
        reading = reading.model_copy(update={"owner": None})  # it is judged across the source's files
    return reading


def _documents(schema: Any, scan: Scan, head: Scan, first: int, options: FileOptions) -> Iterator[Batch]:
    """Reads the rows that `scan` gives, numbered from `first`. `head` scans from the start of the file."""
    reading = options.reading
    chosen: tuple[str, ...] = ()
    notes: list[Notice] = []
    if not reading.text:
        chosen, notes = _guess_text(schema, head)
        if not chosen:
            return
        reading = reading.model_copy(update={"text": chosen})
    yield noted(*notes)

    split = _split_column(schema, head, options)
    reading = _without_absent_labels(reading, schema.names)
    wanted = [*reading.text, *filter(None, [reading.group_by, reading.owner, split])]
    columns = list(dict.fromkeys(_required_column(field, schema.names) for field in wanted))
    is_one_column = len(wanted) == 1 and folded(wanted[0]) == folded(columns[0])

    where = RecordFilter(reading.where)
    known = tuple(_paths(pa.struct(schema))) if reading.where else ()
    tested = [_column_of(condition.field, schema.names) for condition in where.conditions]
    columns = list(dict.fromkeys([*columns, *filter(None, tested)]))

    candidates = tuple(schema.names)
    if is_one_column and schema.field(columns[0]).type in (pa.string(), pa.large_string()):
        for batch in scan(columns):
            batch.validate(full=True)  # the scanners rely on valid UTF-8
            lines = range(first, first + len(batch))
            entries = _filtered(batch, columns[0], where)
            yield Batch(entries, lines, fields=chosen, candidates=candidates, found=frozenset(where.found), known=known)
            first += len(batch)
    else:
        rows = chain.from_iterable(map(_rows, scan(columns)))
        row_options = replace(options, reading=reading, has_splits=bool(split))
        for documents in batching.documents(enumerate(rows, first), row_options):
            yield replace(documents, fields=chosen, candidates=candidates, known=known)


def _paths(kind: Any, prefix: str = "") -> Iterator[str]:
    """Yields the dotted path of each field within a struct type."""
    for field in kind:
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def _filtered(batch: Any, text: str, where: RecordFilter) -> Any:
    """The texts as they are if all rows meet the conditions, and else as a list of entries."""
    if not where.conditions:
        return batch[text]
    flat = pa.Table.from_batches([batch]).flatten().flatten()
    tested = [flat[condition.field] for condition in where.conditions if condition.field in flat.column_names]
    is_simple = not any(pa.types.is_nested(column.type) or pa.types.is_temporal(column.type) for column in tested)
    if len(tested) == len(where.conditions) and is_simple and where.all_pass(tested):
        return batch[text]
    return [where.verdict(row) or row[text] or "" for row in _rows(batch)]


def _longest_in_chunk(stream: Any, metadata: Any, index: int, chunk: Any, rows: int) -> int:
    """Estimates the bytes of the longest value that a column chunk of row group `index` may repeat.

    `rows` is the size of a batch that the group's stated size allows.
    """
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # a value may repeat the one before it
        return int(min(chunk.total_uncompressed_size, _BATCH_BYTES))
    if not chunk.has_dictionary_page:
        return 0
    if chunk.num_values <= _FEW_VALUES:
        # Such a dictionary may hold all of the text, and many small batches cost less than reading it twice.
        return int(chunk.total_uncompressed_size)
    data_bytes = chunk.total_compressed_size - (chunk.data_page_offset - chunk.dictionary_page_offset)
    if rows <= 256 and data_bytes >= 256 * chunk.num_values:
        # Long values outgrew the dictionary, so the stated size is about right, and a second read is spared.
        return 0
    path = chunk.path_in_schema
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=[path], pre_buffer=False, buffer_size=1 << 20)
    first = next(file.iter_batches(1, [index], [path], use_threads=False), None)
    return max(map(_longest, first.columns), default=0) if first else 0


def _rows_at_once(stream: Any, metadata: Any, index: int, columns: list[str] | None) -> int:
    """How many rows of a row group to read in one batch.

    A dictionary stores a repeated text once, so a row group's stated size can be far below its decoded one.
    """
    group = metadata.row_group(index)
    chunks = [group.column(position) for position in range(group.num_columns)]
    if columns:
        prefixes = tuple(f"{name}." for name in columns)
        chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
    stated_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
    rows = _BATCH_BYTES * group.num_rows // (stated_bytes + 1)
    worst_row_bytes = 1.0
    for chunk in chunks:
        if chunk.physical_type == "BYTE_ARRAY":
            longest = _longest_in_chunk(stream, metadata, index, chunk, rows)
            worst_row_bytes += longest * chunk.num_values / max(group.num_rows, 1)
    safe_rows = min(rows, _MOST_BYTES // worst_row_bytes)
    return int(min(max(safe_rows, 1), 1 << 15))


def read_parquet(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads a Parquet file, or those of its row groups that the options name."""
    # Buffered, so that one huge row group is not held whole.
    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
    metadata = file.metadata
    everything = range(file.num_row_groups)
    groups = everything if options.row_groups is None else options.row_groups

    def scan(columns: list[str] | None, among: range = groups) -> Iterator[Any]:
        for index in among:
            rows = _rows_at_once(stream, metadata, index, columns)
            read = 0
            for batch in _joined(file.iter_batches(rows, [index], columns, use_threads=False)):
                read += len(batch)
                yield from _sliced(batch)
            if read != metadata.row_group(index).num_rows:
                raise CutShortError("a row group has fewer rows than it says")

    first = 1 + sum(metadata.row_group(index).num_rows for index in range(groups.start))
    # The field is chosen from the start of the file, so that every part of it chooses the same.
    return _documents(file.schema_arrow, scan, lambda columns: scan(columns, everything), first, options)


def read_arrow(stream: Any, options: FileOptions) -> Iterator[Batch]:
    """Reads Arrow's file format or its stream format."""
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(max(stream.seek(0, io.SEEK_END) - 8, 0))
    if not is_file and stream.read(8) not in (b"\xff" * 4 + bytes(4), bytes(8)):
        raise CutShortError("it has no end mark")

    def opened() -> Any:
        stream.seek(0)
        return pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)

    def scan(columns: list[str] | None) -> Iterator[Any]:
        reader = opened()
        batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
        for batch in batches:
            yield from _sliced(batch.select(columns) if columns else batch)

    if next(scan(None), None) is None:
        return iter([Batch([Dropped("empty_file")], [1])])
    return _documents(opened().schema, scan, scan, 1, options)
