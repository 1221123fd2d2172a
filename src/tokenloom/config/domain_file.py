"""Reads a domain file, with the files that it `extends`.

Those hold settings that domain files share. Mappings merge, and a list or a value replaces.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from tokenloom.config.paths import locate, written_in
from tokenloom.config.spec import Domain
from tokenloom.errors import InputError, NotFoundError

_MOST_VALUES = 100_000  # with every anchor spelled out; a hundred characters count as one
_NO_BREAK_SPACE = re.compile(r"[ \t-]*(\w+:)? *\xa0")
Keys = tuple[Any, ...]  # those that lead to a value, from the top of the file


def _parent_path(parent: object, file: str, chain: list[str]) -> str:
    """The path of a file that `file` extends. Refuses one that is remote or missing, or that is in `chain` already."""
    origin = file or "The domain"
    if not isinstance(parent, str):
        raise InputError(f"{origin}: extends takes the path of a file, or a list of them.")
    if "://" in parent:
        raise InputError(f"{origin}: extends takes a file on this machine, not {locate(parent)}.")
    path = os.path.normpath(os.path.join(os.path.dirname(file), os.path.expanduser(parent)))
    if os.path.realpath(path) in map(os.path.realpath, chain):
        raise InputError(f"These files extend one another in a cycle: {' → '.join([*chain, path])}.")
    if not os.path.isfile(path):
        raise InputError(f"{origin}: extends {path}, and there is no such file.")
    return path


@dataclass
class Merged:
    """The settings of a domain file and of those that it extends, and which file each is from."""

    data: dict[str, Any] = field(default_factory=dict)
    _files: dict[Keys, str] = field(default_factory=dict)  # the last file that set each key

    def _forget_below(self, keys: Keys) -> None:
        for known in list(self._files):
            if known != keys and known[: len(keys)] == keys:
                del self._files[known]

    def _merge(self, old: Any, new: Any, file: str, keys: Keys) -> Any:
        self._files[keys] = file
        if not isinstance(new, Mapping):
            self._forget_below(keys)
            return new
        inherited = old if isinstance(old, Mapping) else {}
        merged = dict(inherited)
        for key, value in new.items():
            # A section with only comments under it leaves what it inherits as it is.
            is_empty_section = value is None and not keys and isinstance(inherited.get(key), Mapping)
            if not is_empty_section:
                merged[key] = self._merge(inherited.get(key), value, file, (*keys, key))
        return merged

    def add(self, data: Mapping[str, Any], chain: list[str], load: Callable[[str], dict[str, Any]]) -> None:
        """Adds the files that some data extends, and then the data. `chain` are the files that lead to it."""
        file = chain[-1] if chain else ""
        parents = data.get("extends") or []
        if not isinstance(parents, list):
            parents = [parents]
        for parent in parents:
            path = _parent_path(parent, file, chain)
            self.add(load(path), [*chain, path], load)
        own = {key: value for key, value in data.items() if key != "extends"}
        self.data = self._merge(self.data, own, file, ())

    def file_of(self, keys: Keys) -> str:
        """The file that set a value, or else the nearest section around it."""
        longest_first = (keys[:length] for length in range(len(keys), -1, -1))
        return next(self._files[prefix] for prefix in longest_first if prefix in self._files)


def _check_size(document: yaml.Node) -> None:
    """Refuses a document that would be huge, or endless, with its anchors spelled out."""
    waiting = [document]
    values = 0
    while waiting:
        content = waiting.pop().value
        if isinstance(content, str):
            values += 1 + len(content) // 100
            items = []
        else:
            values += 1 + len(content)
            items = content
        if values > _MOST_VALUES:
            problem = f"its anchors are circular, or make more than the limit of {_MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem)
        for item in items:
            waiting += item if isinstance(item, tuple) else [item]  # a mapping's items are pairs


class _Loader(yaml.SafeLoader):
    """A safe loader that also refuses a repeated key, and anchors that make too many values."""

    def construct_document(self, node: yaml.Node) -> Any:
        _check_size(node)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would let the second `sources:` silently replace the first.
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.MarkedYAMLError(problem=f"{key!r} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


# Plain values stay text, for the models to convert: YAML reads the field `no` as false, and `010` as 8.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _check_spaces(path: str, data: bytes) -> None:
    """Refuses no-break spaces, which text copied from a page often has. YAML would name another line, or none."""
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        match = _NO_BREAK_SPACE.match(line)
        if match:
            # The rest of the line is not shown, since it may hold a credential.
            shown = match[0].replace("\xa0", "<U+00A0>")
            raise InputError(f"{path}, line {number}: replace the no-break space with a plain one, in: {shown}…")


def _load(path: str) -> dict[str, Any]:
    if "://" in path:
        raise InputError(f"A domain file must be on this machine. Download {locate(path)}, and give its path.")
    try:
        content = Path(path).read_bytes()
        _check_spaces(path, content)
        data = yaml.load(content, _Loader)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a domain file.") from None
    except OSError as error:
        raise NotFoundError(f"Cannot read the domain file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a credential
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is no domain file. `tokenloom init DOMAIN` writes one.")
    return dict(written_in(os.path.dirname(path), data))


def _parse(data: Mapping[str, Any], chain: list[str]) -> Domain:
    merged = Merged()
    merged.add(data, chain, _load)
    return Domain.parse(merged.data, merged.file_of)


def read(path: str | os.PathLike[str]) -> Domain:
    """Reads and validates the domain file at a path."""
    return _parse(_load(os.fspath(path)), [os.fspath(path)])


def recipe_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """Python keywords as a recipe's keys. A path may be a `Path`, and a list may have the command line's name."""
    singular = {"special_token": "special_tokens", "add_token": "add_tokens"}
    return {singular.get(name, name): written_in(".", value) for name, value in given.items()}


def from_dict(given: Mapping[str, Any], folder: str = ".") -> Domain:
    """A domain from a dict of the file's shape, in which a path may be a `Path`. Relative ones start at `folder`."""
    return _parse(written_in(folder, given), [])
