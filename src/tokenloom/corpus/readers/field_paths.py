"""A field's name as a path into a record."""

from functools import lru_cache
from typing import Any
from unicodedata import normalize


@lru_cache(4096)
def folded(name: str) -> str:
    """A field's name in the form in which names are compared, whatever their case and spacing."""
    return normalize("NFC", " ".join(str(name).split()).casefold())


def values_at(node: Any, path: str) -> list[Any]:
    """All that lies at a dotted path. Lists are passed through, and a key may itself hold a dot."""
    if isinstance(node, list):
        if not node and not path:
            return [None]
        return [value for item in node for value in values_at(item, path)]
    if not path or node is None:
        return [node]
    if not isinstance(node, dict):
        return [node] if path == "text" and isinstance(node, str) else []  # a chat turn that is not in parts
    if path in node:
        return values_at(node[path], "")
    wanted = folded(path)
    for key, inner in node.items():
        if wanted == folded(key) or wanted.startswith(folded(key) + "."):
            return values_at(inner, wanted[len(folded(key)) + 1 :])
    return []
