"""The folder that an adapted model goes to. Its files are written beside it first, and moved there once proved."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from tokenloom.adapting.original import MODULES, PROCESSOR_FILES, TEMPLATE, TOKENIZER_FILES
from tokenloom.errors import InputError, RefusedError, StorageError
from tokenloom.tokenizer.bundle import CARD, CARD_MARK, OVERRIDING

_PREFIX = ".adapting-"
_LOCK = "lock"
# What an earlier model in the folder may have, and loaders would take for the new one's.
_EARLIER_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_EARLIER_SETTINGS = {
    "generation_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    MODULES,
    *PROCESSOR_FILES,
    *TOKENIZER_FILES,
}


def _holds_a_model(target: Path) -> bool:
    with suppress(OSError, ValueError, TypeError):
        keys = set(json.loads((target / "config.json").read_bytes()))
        return "model_type" in keys or "architectures" in keys
    return False


def check_target(folder: str, original: str) -> None:
    """Refuses a folder in which the result would overwrite something else, or be changed by it."""
    target = Path(folder)
    if target.is_file():
        raise InputError(f"{folder} is a file. Give a folder.")
    if os.path.isdir(original) and target.resolve().is_relative_to(Path(original).resolve()):
        raise RefusedError(
            f"{folder} is the original model's own folder, or lies in it. Give another, so that it stays."
        )
    if (target / "config.json").exists() and not _holds_a_model(target):
        raise RefusedError(f"{target / 'config.json'} is no model's, and would be overwritten. Give another folder.")
    for name in OVERRIDING:
        if (target / name).exists() and not (name == TEMPLATE and _holds_a_model(target)):
            raise RefusedError(f"{target / name} is another tokenizer's, and would change this one. Remove it first.")


def _remove_abandoned(folders: Iterable[Path]) -> None:
    """Removes the staging folders that killed runs left.

    A live run holds its folder's lock, and the system frees that of one which was killed.
    """
    for staging in (path for folder in folders for path in folder.glob(f"{_PREFIX}*")):
        with suppress(Timeout, OSError), FileLock(staging / _LOCK, timeout=0):
            shutil.rmtree(staging, ignore_errors=True)


def _publish(written: Path, target: Path) -> None:
    """Moves the written files into the target, in place of an earlier model's. Someone else's README stays."""
    replaces_a_model = _holds_a_model(target)
    card = target / CARD
    if card.is_file() and CARD_MARK.encode() not in card.read_bytes():
        (written / CARD).unlink(missing_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    for path in list(target.iterdir()):
        if _EARLIER_WEIGHTS.fullmatch(path.name) or (replaces_a_model and path.name in _EARLIER_SETTINGS):
            path.unlink()
    # safetensors writes for the owner alone. A new folder's mode shows what the user's umask allows.
    mode = written.stat().st_mode & 0o666
    for path in [path for path in written.rglob("*") if path.is_file()]:
        path.chmod(mode)
        destination = target / path.relative_to(written)
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.replace(destination)


@contextmanager
def writing_to(folder: str) -> Iterator[None]:
    """Reports a failure to write as a StorageError that names the user's folder."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or str(error).rpartition(": ")[2]
        raise StorageError(f"Could not write the model to {folder}: {reason}.") from None


@contextmanager
def staged(folder: str) -> Iterator[Path]:
    """A folder to write in, whose files reach the real one only if all goes well."""
    target = Path(folder).absolute()
    existing = list(filter(Path.is_dir, (target, *target.parents)))
    _remove_abandoned(existing)
    try:
        staging = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=existing[0], ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    with staging as name, FileLock(Path(name, _LOCK)):
        written = Path(name, "model")
        written.mkdir()
        yield written
        with writing_to(folder):
            _publish(written, target)
