"""A data set's splits: which one a file or a record is of, and whether training leaves it out."""

import posixpath
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from tokenloom.config.conditions import Condition
from tokenloom.config.sources import Reading
from tokenloom.corpus.documents import Dropped
from tokenloom.corpus.readers.field_paths import folded, values_at

FIELD = "split"
LEFT_OUT = Dropped("test_split")
_HELD_OUT = "test|testing|validation|valid|val|dev|devtest|eval|evaluation"
_DATA = r"\.(?:arrow|parquet|jsonl?|ndjson|[ct]sv|txt|raw|tokens)(?:\.\w+)?"
# Each gives the data set and the split.
_NAMES = [
    re.compile(r"(.*/)split=([^/]+)/.*", re.I),
    re.compile(r"(.*/)(?!data-)([a-z]\w*)-\d{5}-of-\d{5}(?:-[0-9a-f]+)?\.parquet"),  # as the Hub names them
    # test/0000.parquet, test-00000-of-00001.parquet, squad_test.jsonl.gz
    re.compile(rf"(.*[/_.-])(train|training|{_HELD_OUT})(?:/.+|[-.\d][^/]*|_[^/]*)?{_DATA}", re.I),
]


@lru_cache(256)
def is_held_out(split: str) -> bool:
    """Whether a split's name marks it as not for training, such as `test` or `validation_matched`."""
    return "train" not in split.lower() and bool(re.search(rf"(?<![a-z])({_HELD_OUT})(?![a-z])", split, re.I))


def is_chosen(reading: Reading) -> bool:
    """Whether `where` says which splits are wanted."""
    return any(folded(Condition.parse(condition).field) == FIELD for condition in reading.where)


def are_left_out(reading: Reading) -> bool:
    """Whether test splits are left out: they are from training, unless `where` chooses the splits."""
    return reading.is_for_training and not is_chosen(reading)


def _by_name(path: str, paths: Collection[str]) -> tuple[str, str] | None:
    """The data set and the split that a file's path names, if it does."""
    parent, folder = posixpath.split(posixpath.dirname(path))
    if path.endswith(".arrow") and posixpath.join(parent, "dataset_dict.json") in paths:  # `datasets` saved it
        return parent, folder
    for pattern in _NAMES:
        match = pattern.fullmatch(path)
        if match:
            return match[1], match[2]
    return None


def of_files(paths: Collection[str], reading: Reading) -> dict[str, str]:
    """The split of each file that has one. Unless it is asked for, a name counts only beside a training split."""
    named = {}
    for path in paths:
        data_set_and_split = _by_name(path, paths)
        if data_set_and_split:
            named[path] = data_set_and_split
    with_training = {data_set for data_set, split in named.values() if "train" in split.lower()}
    is_asked = is_chosen(reading) or folded(reading.group_by or "") == FIELD
    return {path: split for path, (data_set, split) in named.items() if data_set in with_training or is_asked}


def of_record(record: Any) -> str:
    """A record's split, or "" if it names none."""
    values = values_at(record, FIELD) if isinstance(record, dict) else []
    return values[0] if values and isinstance(values[0], str) else ""


def are_mixed(sample: list[Any], *, is_named: bool) -> bool:
    """Whether a file's records are told apart by their split. A named file with only a test split is read."""
    splits = set(filter(None, map(of_record, sample)))
    return bool(splits) and not (is_named and all(map(is_held_out, splits)))
