"""The types of the settings that name a file. A value is anchored, and its secrets hidden, as it is validated.

So every path that other code meets is safe to print, to store, and to use from another folder.
"""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from tokenloom.config.credentials import Concealed, SecretNames, conceal
from tokenloom.machine import expanded
from tokenloom.storage.store import absolute, tokenizer_path


class Written(str):
    """A text, with the folder of the file in which it was written. If it is a relative path, it starts there."""

    folder: str

    def __new__(cls, text: str, folder: str = ".") -> Self:
        written = super().__new__(cls, text)
        written.folder = folder
        return written


def written_in(folder: str, value: Any) -> Any:
    """Settings with each text marked as `Written`. A `Path` is always a path, and starts at the current folder."""
    if isinstance(value, Mapping):
        return {key: written_in(folder, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [written_in(folder, inner) for inner in value]
    if isinstance(value, os.PathLike):
        return absolute(os.fspath(value))
    return Written(value, folder) if isinstance(value, str) else value


def folder_of(text: object) -> str:
    """The folder at which a text starts, if it is a relative path."""
    return text.folder if isinstance(text, Written) else "."


def locate(path: str, names: SecretNames | None = None) -> Concealed:
    """Makes a path absolute, and hides its secrets.

    A path that starts with a variable is left for the machine that reads it.
    """
    if isinstance(path, Concealed):
        return path
    if path and not path.startswith("${"):
        path = absolute(path, folder_of(path))
    return conceal(path, names or SecretNames())


def is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def _location(given: Any, as_text: ValidatorFunctionWrapHandler, info: ValidationInfo) -> str:
    text = as_text(given)
    return locate(given if isinstance(given, str) else text, info.context)


def _location_or_jinja(given: Any, as_text: ValidatorFunctionWrapHandler, info: ValidationInfo) -> str:
    text: str = as_text(given)
    return text if is_jinja(text) else _location(given, as_text, info)


def _tokenizer_name(given: Any, as_text: ValidatorFunctionWrapHandler) -> str:
    name = expanded(as_text(given))
    return tokenizer_path(name, folder_of(given)) or name


def _with_folder(given: Any, as_text: ValidatorFunctionWrapHandler) -> str:
    return Written(as_text(given), folder_of(given))


Location = Annotated[str, WrapValidator(_location)]  # a file, folder or glob, here or at any fsspec URL
LocationOrJinja = Annotated[str, WrapValidator(_location_or_jinja)]
TokenizerName = Annotated[str, WrapValidator(_tokenizer_name)]  # a path, a Hub id or a reference
WithFolder = WrapValidator(_with_folder)  # for a text that is no path, and is checked for being one
