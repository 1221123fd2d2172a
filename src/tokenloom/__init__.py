"""Tokenloom turns a team's text into a versioned Hugging Face tokenizer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenloom.errors import DamageError, InputError, StorageError, TokenloomError
from tokenloom.machine import without_collection

if TYPE_CHECKING:
    from tokenloom.api.functions import (
        adapt_model,
        audit,
        diff,
        documents,
        evaluate,
        export,
        monitor,
        run,
        tokenize,
        train,
    )
    from tokenloom.api.registry import Registry
    from tokenloom.api.tokenizer import Tokenizer, load

__version__ = "0.4.0"
__all__ = [
    "DamageError",
    "InputError",
    "Registry",
    "StorageError",
    "Tokenizer",
    "TokenloomError",
    "adapt_model",
    "audit",
    "diff",
    "documents",
    "evaluate",
    "export",
    "load",
    "monitor",
    "run",
    "tokenize",
    "train",
]
# The module of `tokenloom.api` that has each public name. All other names are in `functions`.
_MODULES = {"Registry": "registry", "Tokenizer": "tokenizer", "load": "tokenizer"}


def __getattr__(name: str) -> Any:
    """Imports a public name on first use, so that `tokenloom --help` pays for none of them."""
    if name == "tasks":  # it imports Prefect, so `import *` leaves it out
        return import_module("tokenloom.tasks")
    if name not in __all__:
        raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
    module = _MODULES.get(name, "functions")
    with without_collection():
        return getattr(import_module(f"tokenloom.api.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
