"""A tokenizer's files, its split patterns, the Hub, and the `Tokenizer` class."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Released programs import `Tokenizer` and `load` from here."""
    if name not in ("Tokenizer", "load"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tokenloom.tokenizer import light

    return getattr(light, name)
