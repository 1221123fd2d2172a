"""Converts between Arrow and NumPy arrays through their buffers.

Arrow's own conversions import pandas wherever that is installed, which costs a run a third of a second and 40 MB.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tokenloom.kernels.primitives import WINDOW

TEXT = pa.large_string()
BINARY = pa.large_binary()


def string_buffers(strings: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of a string array, and offsets that start at 0."""
    if not len(strings):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = strings.buffers()
    width = np.int64 if strings.type in (TEXT, BINARY) else np.int32
    bounds = np.frombuffer(offsets, width, len(strings) + 1, strings.offset * width().itemsize)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds.astype(np.int64) - bounds[0]


def padded(strings: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Like `string_buffers`, with the spare bytes that the kernels may read past the end. Copies only if it must."""
    data, offsets = string_buffers(strings)
    if len(data):
        whole = np.frombuffer(strings.buffers()[2], np.uint8)
        start = data.ctypes.data - whole.ctypes.data
        if start + len(data) + WINDOW <= len(whole):
            return whole[start : start + len(data) + WINDOW], offsets
    return np.concatenate([data, np.zeros(WINDOW, np.uint8)]), offsets


def strings_in(data: Any, offsets: NDArray[np.int64], kind: Any = TEXT) -> Any:
    """An Arrow array of the strings that lie between the offsets in `data`. Text must be valid UTF-8 already."""
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def strings_of(texts: Sequence[str]) -> Any:
    """An Arrow array of some Python strings."""
    encoded = list(map(str.encode, texts))
    return strings_in(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int64))


def numbers_in(column: Any) -> NDArray[Any]:
    """An Arrow column of integers as a NumPy array. The column must have no nulls."""
    flat = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.frombuffer(flat.buffers()[1] or b"", str(flat.type), len(flat), flat.offset * flat.type.byte_width)


def column_of(values: NDArray[Any]) -> Any:
    """A NumPy array of integers or booleans as an Arrow array."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


@contextmanager
def arrow_on_system_allocator() -> Iterator[None]:
    """Has Arrow use the system's allocator within the block.

    Arrow's own allocator keeps every large page of a Parquet file that a thread has freed.
    """
    before = pa.default_memory_pool()
    pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(before)
