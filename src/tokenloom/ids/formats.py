"""The files of token ids: Parquet, a flat array, and Megatron's index to a flat array."""

import shutil
import struct
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenloom.counting.ragged import RaggedArray
from tokenloom.ids.folder import WORK
from tokenloom.ids.job import TokenizeJob, Unit
from tokenloom.kernels.primitives import Array

_MEGATRON_MAGIC, _MEGATRON_TYPES = b"MMIDIDX\x00\x00", {"uint8": 1, "int32": 4, "uint16": 8}
_ROW_GROUP_TOKENS = 4_000_000
_COPIED_BYTES = 8 << 20


def _row_groups(batches: Iterable[RaggedArray]) -> Iterator[pa.Table]:
    waiting, tokens = [], 0
    for ids in batches:
        waiting.append(pa.ListArray.from_arrays(ids.offsets.astype(np.int32), ids.values))
        if (tokens := tokens + len(ids.values)) >= _ROW_GROUP_TOKENS:
            yield pa.table({"input_ids": pa.chunked_array(waiting)})
            waiting, tokens = [], 0
    if waiting:
        yield pa.table({"input_ids": pa.chunked_array(waiting)})


def _parquet(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, int]:
    groups = _row_groups(batches)
    if (first := next(groups, None)) is None:
        return {}
    options = dict(compression="lz4", use_dictionary=False, write_statistics=False, write_page_checksum=True)
    with job.out.writing(name := f"{unit.name}.parquet") as file:
        with pq.ParquetWriter(file, first.schema, **options) as writer:
            for group in chain([first], groups):
                writer.write_table(group)
        return {name: file.tell()}


def _flat(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, int]:
    lengths = bytearray()
    with job.out.writing(name := f"{WORK}/{unit.name}.bin") as file:
        for ids in batches:
            file.write(ids.values.data.cast("B"))
            lengths += ids.lengths.astype("<i4").tobytes()
        sizes = {name: file.tell()}
    if job.order.output_format == "megatron":
        job.out.put(name := f"{WORK}/{unit.name}.lengths", bytes(lengths))
        sizes[name] = len(lengths)
    return sizes


def write(job: TokenizeJob, unit: Unit, batches: Iterable[RaggedArray]) -> dict[str, int]:
    """Stores one unit's ids. Returns the size of each file."""
    return (_parquet if job.order.output_format == "parquet" else _flat)(job, unit, batches)


def _index(job: TokenizeJob, units: list[Unit], documents: int) -> Iterator[bytes]:
    """A header; each sequence's length; its first byte in the .bin; and each document's first sequence."""

    def lengths() -> Iterator[Array]:
        for unit in units:
            with job.out.open(f"{WORK}/{unit.name}.lengths") as file:
                yield np.frombuffer(file.read(), "<i4")

    yield _MEGATRON_MAGIC + struct.pack("<QBQQ", 1, _MEGATRON_TYPES[job.dtype.name], documents, documents + 1)
    yield from (each.tobytes() for each in lengths())
    start = 0
    for each in lengths():
        bounds = start + job.dtype.itemsize * np.r_[0, np.cumsum(each, dtype=np.int64)]
        yield bounds[:-1].astype("<i8").tobytes()
        start = int(bounds[-1])
    for first in range(0, documents + 1, _ROW_GROUP_TOKENS):
        yield np.arange(first, min(first + _ROW_GROUP_TOKENS, documents + 1), dtype="<i8").tobytes()


def join(job: TokenizeJob, split: str, units: list[Unit], documents: int) -> dict[str, int]:
    """Makes one flat file of a split's units, and its index. Returns the size of each."""
    with job.out.writing(name := f"{split}.bin") as file:
        for unit in units:
            with job.out.open(f"{WORK}/{unit.name}.bin") as part:
                shutil.copyfileobj(part, file, _COPIED_BYTES)
        sizes = {name: file.tell()}
    if job.order.output_format == "megatron":
        with job.out.writing(name := f"{split}.idx") as file:
            for data in _index(job, units, documents):
                file.write(data)
            sizes[name] = file.tell()
    return sizes
