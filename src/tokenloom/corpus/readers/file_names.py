"""What a file's name says of it."""

import posixpath
import re
from collections.abc import Collection

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd")
_PACKED_TARS = {"tgz": ".gz", "tbz": ".bz2", "tbz2": ".bz2", "txz": ".xz", "tzst": ".zst"}
_TABLES = {".parquet", ".arrow", ".jsonl", ".json", ".csv", ".tsv"}
_METADATA = re.compile(r"dataset_(infos?|dict)\.json|cache-[0-9a-f_]\w*\.arrow|_SUCCESS|Thumbs\.db|")


def suffixes(name: str) -> tuple[str, str]:
    """The suffix that gives the format, and the one that gives the compression."""
    path = name.partition("?")[0] if name.startswith(("http://", "https://")) else name
    stem = path.lower().rpartition("/")[2]
    tar_compression = _PACKED_TARS.get(stem.rpartition(".")[2])
    if tar_compression:
        return ".tar", tar_compression
    compression = next((suffix for suffix in COMPRESSIONS if stem.endswith(suffix)), "")
    _, dot, suffix = stem.removesuffix(compression).rpartition(".")
    return dot + suffix if dot else "", compression


def is_clutter(relative: str) -> bool:
    """Whether a path is a hidden file, or something that tools leave beside data."""
    parts = relative.split("/")
    if _METADATA.fullmatch(parts[-1]):
        return True
    hidden = (part.startswith((".", "~$")) and part != "." for part in parts)
    return any(hidden) or "__MACOSX" in parts or "__pycache__" in parts


def about_data_sets(paths: Collection[str]) -> set[str]:
    """The files that only describe a data set: its state as `datasets` saves it, and its card and licence."""
    saved = {posixpath.dirname(path) for path in paths if path.endswith("/dataset_info.json")}
    states = {f"{folder}/state.json" for folder in saved}
    cards = [path for path in paths if re.search(r"/(readme|licen[cs]e)(\.md|\.txt)?$", path, re.I)]
    if not cards:
        return states
    suffixes_below: dict[str, set[str]] = {posixpath.dirname(card): set() for card in cards}
    for path in set(paths).difference(cards):
        folder = path.rpartition("/")[0]
        while folder:
            if folder in suffixes_below and not is_clutter(path[len(folder) + 1 :]):
                suffixes_below[folder].add(suffixes(path)[0])
            folder = folder.rpartition("/")[0]
    table_folders = {folder for folder, kinds in suffixes_below.items() if kinds and kinds <= _TABLES}
    return states | {card for card in cards if posixpath.dirname(card) in table_folders}
