"""Notices when a data set's test split is read along with its training split."""

import re
from collections.abc import Collection, Iterable

from tokenloom.config.sources import Reading
from tokenloom.corpus.readers import filtering
from tokenloom.corpus.readers.field_paths import folded
from tokenloom.notices import Notice

KIND = "test_split"
_HELD_OUT = ("test", "validation", "valid", "val", "dev", "eval")
# Such as test/data-00000.arrow, test-00000-of-00001.parquet and squad_test.jsonl.gz.
_SPLIT_FILE = re.compile(
    rf"(.*[/_.-])(train|{'|'.join(_HELD_OUT)})(?:/[^/]+|[-_.][^/]*)?\.(?:arrow|parquet|jsonl?|[ct]sv|txt)(?:\.\w+)?",
    re.I,
)


def is_chosen(reading: Reading) -> bool:
    return any(folded(filtering.parse(condition).field) == "split" for condition in reading.where)


def notes_on(names: Collection[str], reading: Reading) -> list[Notice]:
    """About a file that has these splits."""
    held_out = [name for name in _HELD_OUT if name in names]
    if not held_out or "train" not in names or is_chosen(reading):
        return []
    remedy = 'pass --where "split = train" (`where:` in a domain file)'
    return [Notice(KIND, f"has a {held_out[0]} split, which is read with the rest. To leave it out, {remedy}.")]


def warnings_about(files: Iterable[str]) -> list[Notice]:
    found = [match for name in sorted(files) if (match := _SPLIT_FILE.fullmatch(name))]
    with_training = {match[1] for match in found if match[2].lower() == "train"}
    if not (held_out := [match for match in found if match[2].lower() != "train" and match[1] in with_training]):
        return []
    globs = " ".join(dict.fromkeys(f"--exclude '{it[1].rpartition('/')[2]}{it[2]}*'" for it in held_out))
    message = (
        f"{held_out[0][0]} is a {held_out[0][2].lower()} split, and is read with the training split. "
        f"To leave it out, pass {globs} (`exclude:` in a domain file)."
    )
    return [Notice(KIND, message)]
