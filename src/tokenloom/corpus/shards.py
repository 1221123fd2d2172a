"""Cleaned documents as Parquet.

A shard's rows are sorted by the hash of their text. Held-out documents are those with the lowest
hashes, so they, and any hash-ordered sample, are read from a few row groups and not the whole shard.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tokenloom.corpus import owners
from tokenloom.corpus.arrow_buffers import column_of, numbers_in
from tokenloom.records.base import damaged, sha256
from tokenloom.storage import amendments
from tokenloom.storage.store import Store

SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("hash", pa.binary(16)),
        ("bytes", pa.int32()),
        ("file", pa.dictionary(pa.int32(), pa.string())),
        ("line", pa.int64()),
        ("group", pa.string()),
        ("input", pa.int32()),
        ("owner", pa.int32()),  # a hash, or NOBODY
        ("signature", pa.large_binary()),  # by which near-duplicates are found; empty for a short text
    ]
)
_IN_OLDER_SHARDS = {"owner": owners.NOBODY, "signature": b""}  # which lack these columns
_ROW_GROUP_BYTES = 2 << 20
_FIRST_ROW_GROUPS = [1 << 17, 1 << 18, 1 << 19, 1 << 20]  # where they end; samples are read from these


def path_of(shard: str) -> str:
    return f"corpus/shards/{shard}.parquet"


def hash_halves(hashes: Any) -> NDArray[np.uint64]:
    """A column of hashes as rows of two numbers, the more significant first."""
    flat = hashes.combine_chunks() if isinstance(hashes, pa.ChunkedArray) else hashes
    halves = np.frombuffer(flat.buffers()[1], ">u8", 2 * len(flat), 16 * flat.offset)
    return halves.astype(np.uint64).reshape(-1, 2)


def _serialised(row_groups: Iterable[Any]) -> bytes:
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(
        buffer,
        SCHEMA,
        compression="lz4",
        use_dictionary=["file", "group", "input"],
        write_statistics=False,
        write_page_checksum=True,
        store_schema=True,
    ) as writer:
        for part in row_groups:
            # Each row group would otherwise repeat the names of all the shard's files.
            files = part["file"].cast(pa.string()).dictionary_encode()
            writer.write_table(part.set_column(SCHEMA.get_field_index("file"), "file", files))
    return bytes(buffer.getvalue().to_pybytes())


def write(store: Store, table: Any) -> str:
    """Stores a table as one shard, named by its digest."""
    halves = hash_halves(table["hash"])
    order = np.lexsort((halves[:, 1], halves[:, 0]))
    ends = np.cumsum(numbers_in(table["bytes"])[order])
    row_group_numbers = np.searchsorted(_FIRST_ROW_GROUPS, ends) + ends // _ROW_GROUP_BYTES
    cuts = np.flatnonzero(np.diff(row_group_numbers)) + 1
    data = _serialised(table.take(column_of(rows)) for rows in np.split(order, cuts))
    shard = sha256(data)[:32]
    store.put(path_of(shard), data)
    return shard


def blank(store: Store, shard: str, kept: NDArray[np.bool_]) -> None:
    """Erases the rows that are not `kept`. The rows keep their places, so all masks and counts still hold."""
    empty = {
        "text": "",
        "hash": bytes(16),
        "bytes": 0,
        "file": "",
        "line": 0,
        "group": None,
    }
    empty |= _IN_OLDER_SHARDS

    def row_groups() -> Iterator[Any]:
        start = 0
        for index in range(file.num_row_groups):
            part = _row_group(file, index, SCHEMA.names)
            stays = kept[start : start + len(part)]
            start += len(part)
            for name, value in empty.items():
                column = part[name].cast(pa.string()) if name == "file" else part[name]
                part = part.set_column(
                    SCHEMA.get_field_index(name), name, pc.if_else(stays, column, pa.scalar(value, column.type))
                )
            yield part

    with _opened(store, shard) as file:
        data = _serialised(row_groups())
    amendments.amend(store, path_of(shard), data)


@contextmanager
def _opened(store: Store, shard: str) -> Iterator[Any]:
    name = path_of(shard)
    with store.open(name) as file:
        try:
            yield pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
        except Exception as error:
            # Damage shows as many kinds of error, and a lost connection as some of the same. The digest tells which.
            if not amendments.matches(store, name, store.get(name) or b""):
                raise damaged(name) from error
            raise


def _row_group(file: Any, index: int, columns: Sequence[str]) -> Any:
    """Some columns of one row group. Those that an older shard lacks are filled in."""
    table = file.read_row_group(index, list(columns), use_threads=False)
    for name in set(columns).difference(table.column_names):
        filler = pa.scalar(_IN_OLDER_SHARDS[name], SCHEMA.field(name).type)
        table = table.append_column(name, pa.repeat(filler, len(table)))
    return table.select(columns)


def read_columns(store: Store, shard: str, columns: Sequence[str]) -> Any:
    with _opened(store, shard) as file:
        return file.read(columns=list(columns), use_threads=False)


def read_start(store: Store, shard: str, columns: Sequence[str], is_enough: Callable[[Any], bool]) -> Any:
    """Some columns, from the first row on, a row group at a time, until what has been read is enough."""
    with _opened(store, shard) as file:
        table = file.read_row_group(0, list(columns), use_threads=False)
        for index in range(1, file.num_row_groups):
            if is_enough(table):
                break
            table = pa.concat_tables([table, file.read_row_group(index, list(columns), use_threads=False)])
        return table


def read_rows(store: Store, shard: str, rows: NDArray[np.bool_], columns: Sequence[str]) -> Iterator[list[Any]]:
    """The chosen rows, as an Arrow array for each column, from only the row groups that hold any."""
    with _opened(store, shard) as file:
        start = 0
        for index in range(file.num_row_groups):
            chosen = rows[start : start + file.metadata.row_group(index).num_rows]
            start += len(chosen)
            if chosen.any():
                table = _row_group(file, index, columns)
                for batch in (table if chosen.all() else table.filter(column_of(chosen))).to_batches():
                    yield batch.columns


def read_texts(store: Store, shard: str, rows: NDArray[np.bool_]) -> Iterator[Any]:
    """The texts of the chosen rows, as Arrow arrays."""
    return (texts for (texts,) in read_rows(store, shard, rows, ["text"]))


def read_documents(store: Store, shard: str, rows: NDArray[np.bool_]) -> Iterator[tuple[Any, NDArray[np.int32], Any]]:
    """Batches of texts, with their owners and their groups. A document that has no owner is its own."""
    for texts, hashes, named, groups in read_rows(store, shard, rows, ["text", "hash", "owner", "group"]):
        yield texts, owners.or_own(numbers_in(named), hash_halves(hashes)[:, 1]), groups
