"""Tokenloom turns a team's text into a versioned Hugging Face tokenizer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tokenloom.errors import DamageError, InputError, StorageError, TokenloomError
from tokenloom.machine import without_collection

if TYPE_CHECKING:
    from tokenloom.registry.lookup import Registry
    from tokenloom.tokenizer.light import Tokenizer, load
    from tokenloom.training.in_memory import train

__version__ = "0.1.0"
__all__ = [
    "DamageError",
    "InputError",
    "Registry",
    "StorageError",
    "Tokenizer",
    "TokenloomError",
    "load",
    "train",
]

# Imported on first use, so that a lookup does not pay for the trainer, nor `--help` for either.
_HOMES = {
    "Registry": "registry.lookup",
    "Tokenizer": "tokenizer.light",
    "load": "tokenizer.light",
    "train": "training.in_memory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tokenloom' has no attribute {name!r}")
    with without_collection():
        return getattr(import_module(f"tokenloom.{_HOMES[name]}"), name)
