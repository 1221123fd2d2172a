"""A tokenizer's files, its split patterns, and the kinds of file that a base can come from."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    """Programs written for version 0.1 import `Tokenizer` and `load` from here."""
    if name not in ("Tokenizer", "load"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(sys.modules["tokenloom"], name)
