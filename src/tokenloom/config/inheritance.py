"""`extends`: settings that domain files share. Mappings merge, and a list or a value replaces."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenloom.errors import InputError
from tokenloom.storage.store import anchored, tokenizer_path

Keys = tuple[Any, ...]


def _template(value: str, folder: str) -> str:
    return value if "{{" in value or "{%" in value else anchored(value, folder)


def _tokenizer(name: str, folder: str) -> str:
    return tokenizer_path(name, folder) or name


# The keys whose values are paths. One that leads to a list holds for each item.
_PATHS: dict[str, Callable[[str, str], str]] = {
    r"(evaluate\.)?sources(\.path)?|evaluate\.(terms|parallel)|clean\.function_folder": anchored,
    r"tokenizer\.(add_tokens_file|parity|parity\.parallel)": anchored,
    r"tokenizer\.chat_template": _template,
    r"tokenizer\.base|evaluate\.baselines": _tokenizer,
}


def _with_paths_from(folder: str, value: Any, key: str = "") -> Any:
    if isinstance(value, Mapping):
        given = {"function_folder": ".", **value} if key == "clean" and value.get("function") else value
        return {name: _with_paths_from(folder, inner, f"{key}.{name}".lstrip(".")) for name, inner in given.items()}
    if isinstance(value, list):
        return [_with_paths_from(folder, inner, key) for inner in value]
    place = next((place for keys, place in _PATHS.items() if re.fullmatch(keys, key)), None)
    return place(value, folder) if place and value and isinstance(value, str) else value


@dataclass
class Merged:
    data: dict[str, Any] = field(default_factory=dict)
    _files: dict[Keys, str] = field(default_factory=dict)  # the last file that set each key

    def _merge(self, old: Any, new: Any, file: str, keys: Keys) -> Any:
        self._files[keys] = file
        if not isinstance(new, Mapping):
            self._files = {it: name for it, name in self._files.items() if it == keys or it[: len(keys)] != keys}
            return new
        kept = old if isinstance(old, Mapping) else {}
        # A section with only comments under it leaves what it inherits as it is.
        given = {key: it for key, it in new.items() if it is not None or keys or not isinstance(kept.get(key), Mapping)}
        return {**kept, **{key: self._merge(kept.get(key), inner, file, (*keys, key)) for key, inner in given.items()}}

    def add(self, data: Mapping[str, Any], chain: list[str], load: Callable[[str], dict[str, Any]]) -> None:
        """Adds the files that some data extends, and then the data. `chain` are the files that lead to it."""
        file, parents = chain[-1] if chain else "", data.get("extends") or []
        for parent in parents if isinstance(parents, list) else [parents]:
            if not isinstance(parent, str):
                raise InputError(f"{file or 'The domain'}: extends takes the path of a file, or a list of them.")
            path = os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(parent)))
            if os.path.realpath(path) in map(os.path.realpath, chain):
                raise InputError(f"These files extend one another in a cycle: {' → '.join([*chain, path])}.")
            if not os.path.isfile(path):
                raise InputError(f"{file or 'The domain'}: extends {path}, and there is no such file.")
            self.add(_with_paths_from(os.path.dirname(path), load(path)), [*chain, path], load)
        self.data = self._merge(self.data, {key: it for key, it in data.items() if key != "extends"}, file, ())

    def file_of(self, keys: Keys) -> str:
        return next(self._files[keys[:length]] for length in range(len(keys), -1, -1) if keys[:length] in self._files)
