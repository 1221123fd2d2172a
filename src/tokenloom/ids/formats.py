"""The files of token ids: Parquet, a flat array, and Megatron's index to a flat array."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.corpus.arrow_buffers import column_of
from tokenloom.counting.ragged import RaggedArray
from tokenloom.ids import checksums
from tokenloom.ids.checksums import Checksum, FileSum
from tokenloom.ids.job import WORK, TokenizeJob, Unit
from tokenloom.kernels.primitives import Array

_MEGATRON_MAGIC = b"MMIDIDX\x00\x00"
_MEGATRON_TYPES = {"uint8": 1, "int32": 4, "uint16": 8}
_ROW_GROUP_TOKENS = 4_000_000
_MOST_HELD_BYTES = 64_000_000


def _row_groups(batches: Iterable[RaggedArray]) -> Iterator[pa.Table]:
    """Gathers batches into tables that are large enough for a Parquet row group."""
    waiting = []
    tokens = 0
    for ids in batches:
        waiting.append(pa.ListArray.from_arrays(column_of(ids.offsets.astype(np.int32)), column_of(ids.values)))
        tokens += len(ids.values)
        if tokens >= _ROW_GROUP_TOKENS:
            yield pa.table({"input_ids": pa.chunked_array(waiting)})
            waiting = []
            tokens = 0
    if waiting:
        yield pa.table({"input_ids": pa.chunked_array(waiting)})


def _parquet(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, FileSum]:
    groups = _row_groups(batches)
    first = next(groups, None)
    if first is None:
        return {}
    name = f"{unit.name}.parquet"
    options = dict(compression="lz4", use_dictionary=False, write_statistics=False, write_page_checksum=True)
    with checksums.writing(job.out, name) as file, pq.ParquetWriter(file, first.schema, **options) as writer:
        for group in chain([first], groups):
            writer.write_table(group)
    return {name: file.sum.result()}


def _store(job: TokenizeJob, name: str, chunks: Iterable[Any]) -> FileSum:
    with checksums.writing(job.out, name) as file:
        for chunk in chunks:
            file.write(chunk)
    return file.sum.result()


def _store_part(job: TokenizeJob, unit: Unit, chunks: Iterator[Any]) -> FileSum:
    """Stores a unit's part of a flat file.

    It goes to its split's growing file if this process has that, and the part fits in memory. Otherwise it gets a file
    of its own.
    """
    growing = job.growing.get(unit.text.split)
    if growing is None:
        return _store(job, unit.part, chunks)
    held = []
    so_far = Checksum()
    for chunk in chunks:
        held.append(chunk)
        so_far.add(chunk)
        if so_far.size > _MOST_HELD_BYTES:
            break
    if so_far.size <= _MOST_HELD_BYTES and growing.offer(unit.part, held):
        return so_far.result()
    stored = _store(job, unit.part, chain(held, chunks))
    growing.add_files([unit.part])
    return stored


def _flat(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, FileSum]:
    lengths = bytearray()

    def chunks() -> Iterator[Any]:
        for ids in batches:
            lengths.extend(ids.lengths.astype("<i4").tobytes())
            yield ids.values.data.cast("B")

    files = {unit.part: _store_part(job, unit, chunks())}
    if job.order.output_format == "megatron":
        name = f"{WORK}/{unit.name}.lengths"
        files[name] = _store(job, name, [lengths])
    return files


def write(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, FileSum]:
    """Stores one unit's ids. Returns the sum of each file."""
    if job.order.output_format == "parquet":
        return _parquet(job, unit, batches)
    return _flat(job, unit, batches)


def _index(job: TokenizeJob, units: list[Unit], documents: int) -> Iterator[bytes]:
    """Yields the bytes of Megatron's .idx file.

    It holds a header, each sequence's length, its first byte in the .bin, and each document's first sequence.
    """

    def lengths() -> Iterator[Array]:
        for unit in units:
            with job.out.open(f"{WORK}/{unit.name}.lengths") as file:
                yield np.frombuffer(file.read(), "<i4")

    yield _MEGATRON_MAGIC + struct.pack("<QBQQ", 1, _MEGATRON_TYPES[job.dtype.name], documents, documents + 1)
    yield from (unit_lengths.tobytes() for unit_lengths in lengths())
    start = 0
    for unit_lengths in lengths():
        bounds = start + job.dtype.itemsize * np.r_[0, np.cumsum(unit_lengths, dtype=np.int64)]
        yield bounds[:-1].astype("<i8").tobytes()
        start = int(bounds[-1])
    for first in range(0, documents + 1, _ROW_GROUP_TOKENS):
        yield np.arange(first, min(first + _ROW_GROUP_TOKENS, documents + 1), dtype="<i8").tobytes()


def _parts(job: TokenizeJob, units: list[Unit]) -> Iterator[bytes]:
    for unit in units:
        with job.out.open(unit.part) as part:
            yield from checksums.chunks_of(part)


def join(job: TokenizeJob, split: str, units: list[Unit], documents: int) -> dict[str, FileSum]:
    """Makes one flat file of a split's units, and its index. Returns the sum of each."""
    name = f"{split}.bin"
    growing = job.growing.get(split)
    joined = growing.publish(name) if growing else _store(job, name, _parts(job, units))
    files = {name: joined}
    if job.order.output_format == "megatron":
        files[f"{split}.idx"] = _store(job, f"{split}.idx", _index(job, units, documents))
    return files
