"""Texts that a Python caller has in memory, as the batches that a file's reader would give."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from tokenloom.config.credentials import Concealed
from tokenloom.config.sources import Source
from tokenloom.corpus.documents import BATCH_CHARACTERS, EMPTY, Batch, Entry
from tokenloom.errors import InputError

_NAME = "texts"
_ARROW = (pa.Array, pa.ChunkedArray)


def _is_column(value: Any) -> bool:
    is_table = isinstance(value, Mapping) or hasattr(value, "columns") or hasattr(value, "column_names")
    is_iterable = isinstance(value, Iterable) or hasattr(value, "__getitem__")
    return is_iterable and not is_table and not isinstance(value, str | bytes)


def _arrow_slices(column: Any) -> Iterator[Any]:
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    for chunk in chunks:
        if pa.types.is_dictionary(chunk.type):
            chunk = chunk.dictionary_decode()
        if chunk.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            raise InputError(f"texts is a column of {chunk.type}, not of strings. Pass the text's column.")
        rows = max(len(chunk) * BATCH_CHARACTERS // (chunk.nbytes + 1), 1)
        yield from (chunk.slice(start, rows).cast(pa.large_string()) for start in range(0, len(chunk), rows))


def _entries(texts: Iterable[Any], row: int | None = None) -> Iterator[Entry]:
    """An entry for each text, with batches flattened. `row` is set within a batch, which may hold no further one."""
    for number, value in enumerate(texts.to_pylist() if isinstance(texts, _ARROW) else texts):
        if isinstance(value, str):
            yield value
        elif row is None and _is_column(value):
            yield from _entries(value, number)
        elif value is None or str(value) in ("nan", "<NA>"):
            yield EMPTY
        else:
            where = f"texts, row {number if row is None else row}"
            raise InputError(f"{where}: a {type(value).__name__} is not a string. Pass the text's column.")


class InMemoryTexts:
    """A source of strings, batches of strings, or a column of pandas, Arrow or `datasets`."""

    def __init__(self, texts: Iterable[Any], reading: Mapping[str, Any] | None = None) -> None:
        self.source = Source.parse({"path": Concealed(_NAME), **(reading or {})})
        if self.source.where:
            raise InputError("where needs records with fields, and texts has none. Filter them first, or pass files.")
        if self.source.owner:
            raise InputError("owner needs records with fields, and texts has none. Pass files.")
        if not _is_column(texts):
            raise InputError(
                f"texts must be an iterable of strings, not a {type(texts).__name__}. Pass a list or a column."
            )
        self._texts = texts

    def _columns(self) -> Iterator[Any]:
        if isinstance(self._texts, _ARROW):
            yield from _arrow_slices(self._texts)
            return
        entries: list[Entry] = []
        size = 0
        for entry in _entries(self._texts):
            entries.append(entry)
            size += 8 + (len(entry) if isinstance(entry, str) else 0)
            if size > BATCH_CHARACTERS:
                yield entries
                entries = []
                size = 0
        yield entries

    def __iter__(self) -> Iterator[tuple[str, Batch]]:
        start = 1
        for entries in self._columns():
            yield _NAME, Batch(entries, range(start, start + len(entries)))
            start += len(entries)
