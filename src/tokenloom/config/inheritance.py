"""`extends`: settings that domain files share. Mappings merge, and a list or a value replaces."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenloom.config.paths import locate
from tokenloom.errors import InputError

Keys = tuple[Any, ...]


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
            if "://" in parent:
                raise InputError(f"{file or 'The domain'}: extends takes a file on this machine, not {locate(parent)}.")
            path = os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(parent)))
            if os.path.realpath(path) in map(os.path.realpath, chain):
                raise InputError(f"These files extend one another in a cycle: {' → '.join([*chain, path])}.")
            if not os.path.isfile(path):
                raise InputError(f"{file or 'The domain'}: extends {path}, and there is no such file.")
            self.add(load(path), [*chain, path], load)
        self.data = self._merge(self.data, {key: it for key, it in data.items() if key != "extends"}, file, ())

    def file_of(self, keys: Keys) -> str:
        return next(self._files[keys[:length]] for length in range(len(keys), -1, -1) if keys[:length] in self._files)
