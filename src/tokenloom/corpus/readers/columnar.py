"""Parquet, and Arrow as `datasets` saves it."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.documents import Batch
from tokenloom.corpus.readers import fields
from tokenloom.corpus.readers.options import Options

_BATCH_BYTES = 2 << 20
Scan = Callable[[list[str] | None], Iterator[Any]]  # record batches, of some columns or of all


def row_group_ranges(stream: Any, size: int) -> list[range]:
    metadata = pq.read_metadata(stream)
    ranges, start, filled = [], 0, 0
    for index in range(metadata.num_row_groups):
        filled += metadata.row_group(index).total_byte_size
        if filled >= size or index == metadata.num_row_groups - 1:
            ranges.append(range(start, index + 1))
            start, filled = index + 1, 0
    return ranges or [range(0)]


def _column(field: str, names: list[str]) -> str:
    wanted = fields.folded(field)
    matching = (name for name in names if (wanted + ".").startswith(fields.folded(name) + "."))
    if (found := field if field in names else max(matching, key=len, default=None)) is None:
        raise fields.no_such_field(field, names)
    return found


def _documents(schema: Any, scan: Scan, head: Callable[[], Any], first: int, options: Options) -> Iterator[Batch]:
    reading = options.reading
    chosen: tuple[str, ...] = ()
    if not reading.text:
        called = [name for name in schema.names if fields.folded(name) == "text"]
        if not called and (sample := head()) is None:
            return
        chosen = (called[0] if called else fields.choose(sample.slice(0, fields.SAMPLE_RECORDS).to_pylist()),)
        reading = reading.model_copy(update={"text": chosen})
    wanted = [*reading.text, *filter(None, [reading.group_by])]
    columns = list(dict.fromkeys(_column(field, schema.names) for field in wanted))
    is_plain = len(wanted) == 1 and fields.folded(wanted[0]) == fields.folded(columns[0])
    if is_plain and schema.field(columns[0]).type in (pa.string(), pa.large_string()):
        for batch in scan(columns):
            batch.validate(full=True)  # the scanners rely on valid UTF-8
            yield Batch(batch.column(0), range(first, first + len(batch)), None, chosen, tuple(schema.names))
            first += len(batch)
    else:
        rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="lossy") for batch in scan(columns))
        for documents in fields.documents(enumerate(rows, first), reading):
            yield Batch(documents.entries, documents.lines, documents.groups, chosen, tuple(schema.names))


def read_parquet(stream: Any, options: Options) -> Iterator[Batch]:
    # Buffered, so that one huge row group is not held whole.
    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
    sizes = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    groups = range(len(sizes)) if options.row_groups is None else options.row_groups

    def scan(columns: list[str] | None) -> Iterator[Any]:
        for index in groups:
            rows = _BATCH_BYTES * sizes[index].num_rows // (sizes[index].total_byte_size + 1)
            yield from file.iter_batches(min(max(rows, 1), 1 << 15), [index], columns, use_threads=False)

    def head() -> Any:  # the same for every part of the file
        return next(file.iter_batches(fields.SAMPLE_RECORDS, use_threads=False), None)

    first = 1 + sum(size.num_rows for size in sizes[: groups.start])
    return _documents(file.schema_arrow, scan, head, first, options)


def read_arrow(stream: Any, options: Options) -> Iterator[Batch]:
    is_file = stream.read(6) == b"ARROW1"

    def opened() -> Any:
        stream.seek(0)
        return pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)

    def scan(columns: list[str] | None) -> Iterator[Any]:
        reader = opened()
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            if len(batch):
                yield batch.select(columns) if columns else batch

    return _documents(opened().schema, scan, lambda: next(scan(None), None), 1, options)
