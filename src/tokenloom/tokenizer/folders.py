"""Where the files of a tokenizer from outside the registry lie: in a folder, in one file, or on the Hub."""

import os
import re
from pathlib import Path
from typing import Protocol

from tokenloom.errors import InputError, NotFoundError
from tokenloom.tokenizer.bundle import SENTENCEPIECE_FILES, TOKENIZER

WORDPIECE, VOCAB, MERGES, TEKKEN = "vocab.txt", "vocab.json", "merges.txt", "tekken.json"
RANKS, TIKTOKEN_SETTINGS = "tokenizer.tiktoken", "tiktoken.json"
# A folder's tokenizer is in the first of these that it has.
MAIN_FILES = (TOKENIZER, *SENTENCEPIECE_FILES, TEKKEN, RANKS, "tiktoken.model", WORDPIECE, VOCAB)


class Folder(Protocol):
    @property
    def commit(self) -> str | None: ...

    def read(self, file: str, *, is_needed: bool = True) -> bytes | None: ...

    def names_in(self, folder: str) -> list[str]: ...


def holds_ranks(content: bytes) -> bool:
    """Llama 3's tokenizer.model is a tiktoken rank file, despite its name."""
    return bool(re.match(rb"([A-Za-z0-9+/=]+ \d+\r?\n){2}", content[:1000]))


def _usual_name(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(5000)
    if holds_ranks(start):
        return RANKS
    if path.name in (MERGES, TIKTOKEN_SETTINGS):
        raise InputError(f"{path} is only part of a tokenizer. Name its folder.")
    if path.suffix == ".json" or start.lstrip().startswith(b"{"):
        return TEKKEN if b'"token_bytes"' in start else VOCAB if path.name.endswith(VOCAB) else TOKENIZER
    return (
        WORDPIECE
        if path.suffix == ".txt"
        else path.name
        if path.name in SENTENCEPIECE_FILES
        else SENTENCEPIECE_FILES[0]
    )


class LocalFolder:
    """A file that is named by itself stands in its folder under the usual name for its kind."""

    commit = None

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not (given := Path(path)).exists():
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
        is_its_own = self._has_settings and not (self._name not in (None, TOKENIZER) and file in MAIN_FILES)
        path = self._folder / file
        return path.read_bytes() if (is_its_own or file in (MERGES, TIKTOKEN_SETTINGS)) and path.is_file() else None

    def names_in(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in (self._folder / folder).glob("*")]
