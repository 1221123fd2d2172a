"""Where the files of a tokenizer from outside the registry lie: in a folder, in one file, or on the Hub."""

import os
import re
from pathlib import Path
from typing import Protocol

from tokenloom.errors import InputError, NotFoundError
from tokenloom.tokenizer.bundle import SENTENCEPIECE_FILES, TOKENIZER

WORDPIECE = "vocab.txt"
VOCAB = "vocab.json"
MERGES = "merges.txt"
TEKKEN = "tekken.json"
RANKS = "tokenizer.tiktoken"
TIKTOKEN_SETTINGS = "tiktoken.json"
# A folder's tokenizer is in the first of these that it has.
MAIN_FILES = (TOKENIZER, *SENTENCEPIECE_FILES, TEKKEN, RANKS, "tiktoken.model", WORDPIECE, VOCAB)


class Folder(Protocol):
    """A place from which a tokenizer's files are read by name. `read` gives None for a file that is not there."""

    @property
    def commit(self) -> str | None: ...

    def read(self, file: str, *, is_needed: bool = True) -> bytes | None: ...

    def names_in(self, folder: str) -> list[str]: ...


def holds_ranks(content: bytes) -> bool:
    """Whether this is a tiktoken rank file. Llama 3's tokenizer.model is one, despite its name."""
    return bool(re.match(rb"([A-Za-z0-9+/=]+ \d+\r?\n){2}", content[:1000]))


def _usual_name(path: Path) -> str:
    """The name that a file of this kind has in a tokenizer's folder."""
    with path.open("rb") as file:
        start = file.read(5000)
    if holds_ranks(start):
        return RANKS
    if path.name in (MERGES, TIKTOKEN_SETTINGS):
        raise InputError(f"{path} is only part of a tokenizer. Name its folder.")
    if path.suffix == ".json" or start.lstrip().startswith(b"{"):
        if b'"token_bytes"' in start:
            return TEKKEN
        return VOCAB if path.name.endswith(VOCAB) else TOKENIZER
    if path.suffix == ".txt":
        return WORDPIECE
    if path.name in SENTENCEPIECE_FILES:
        return path.name
    return SENTENCEPIECE_FILES[0]


class LocalFolder:
    """A tokenizer's files on a disk.

    A file that is named by itself stands in its folder under the usual name for its kind.
    """

    commit = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        given = Path(path)
        if not given.exists():
            raise NotFoundError(f"Found no tokenizer at {path}: there is no such file or folder.")
        self._folder = given if given.is_dir() else given.parent
        self._file = None if given.is_dir() else given
        self._name = _usual_name(given) if self._file else None
        # Settings describe the folder's own tokenizer, whose ids may differ from those of another file in it.
        main = next((name for name in MAIN_FILES if (self._folder / name).is_file()), None)
        self._has_settings = self._file is None or given.name in (main, WORDPIECE, VOCAB)

    def read(self, file: str, *, is_needed: bool = True) -> bytes | None:
        if self._file and file == self._name:
            return self._file.read_bytes()
        is_other_vocabulary = self._name not in (None, TOKENIZER) and file in MAIN_FILES
        is_its_own = self._has_settings and not is_other_vocabulary
        if not is_its_own and file not in (MERGES, TIKTOKEN_SETTINGS):
            return None
        path = self._folder / file
        return path.read_bytes() if path.is_file() else None

    def names_in(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in (self._folder / folder).glob("*")]
