"""Tokenizers from outside the registry: a folder, a tokenizer.json, or the Hugging Face Hub."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError, NotFoundError, StorageError
from tokenloom.machine import write_atomically
from tokenloom.storage.store import absolute
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import CARD, CONFIG, ROLES, TOKEN_MAP, TOKENIZER, Bundle, Json, steps_of

# Older configurations leave the roles to the model's Python class.
_USUAL_NAMES = {
    "pad": ("[PAD]", "<pad>", "<|pad|>"),
    "bos": ("<s>", "<bos>", "<|startoftext|>", "[CLS]", "<|endoftext|>"),
    "eos": ("</s>", "<eos>", "[SEP]", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]",),
    "sep": ("[SEP]",),
    "mask": ("[MASK]", "<mask>"),
}
_KEPT = ("chat_template", "model_input_names", "model_max_length", "padding_side", "truncation_side")


def local_path(name: str, start: str | os.PathLike[str] = ".") -> str | None:
    """The path that a tokenizer's name means, if it is one."""
    if "://" in name:
        raise InputError("A tokenizer cannot be named by a URL. Download it, and give its path.")
    path = absolute(name, start)
    if name.startswith(("/", "./", "../", "~")) or name in (".", ".."):
        return path
    return path if ("/" in name or name.endswith(".json")) and os.path.exists(path) else None


def from_path(path: str | os.PathLike[str]) -> Bundle:
    given = Path(path)
    folder, main = (given, given / TOKENIZER) if given.is_dir() else (given.parent, given)

    def read(name: str) -> bytes | None:
        file = main if name == TOKENIZER else folder / name
        # A configuration beside some other JSON file describes another tokenizer.
        return file.read_bytes() if file.is_file() and (file == main or main.name == TOKENIZER) else None

    bundle = _adopt(read, str(path))
    if bundle.files[CONFIG] != read(CONFIG):
        return bundle
    # Tokenloom wrote this folder, so it keeps its digest and its other files.
    return Bundle({name: data for name in (TOKENIZER, CONFIG, CARD, TOKEN_MAP) if (data := read(name))})


def _status(error: BaseException) -> int | None:
    responses = (getattr(it, "response", None) for it in (error, error.__cause__))
    return next((it.status_code for it in responses if it is not None), None)


def _is_absent(error: Exception) -> bool:
    """As opposed to an outage. Which classes these are depends on the client's version."""
    return _status(error) in (401, 403, 404) or type(error).__name__ == "HFValidationError"


def is_hub_name(name: str) -> bool:
    return "/" in name.partition("@")[0]


def _note_absence(snapshot: Path, name: str) -> None:
    """Marks a file as one that the commit lacks, where the client would. Behind a mirror, it leaves no mark."""
    with suppress(OSError):
        write_atomically(snapshot.parents[1] / ".no_exist" / snapshot.name / name, b"")


def _snapshot(name: str) -> tuple[Path, bool]:
    """The cache's folder for the commit that a name means, and whether the Hub is out of reach."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    repository, at, revision = name.partition("@")
    if at and not revision:
        raise InputError(f"{name} names no revision. Put a commit, a tag or a branch after the @.")
    # Asked once: each download would wait half a minute for a Hub that is out of reach.
    is_down = False
    try:
        get_hf_file_metadata(hf_hub_url(repository, TOKENIZER, revision=revision or None), timeout=20)
    except Exception as error:
        is_down = not _is_absent(error)
    try:
        path = hf_hub_download(repository, TOKENIZER, revision=revision or None, local_files_only=is_down)
    except Exception as error:
        if not _is_absent(error):
            raise StorageError(f"Could not fetch {name} from the Hugging Face Hub.") from error
        meant = "a revision of a Hub repository" if revision else "a Hub repository"
        raise NotFoundError(
            f"Found no tokenizer.json at {name} (neither a path nor {meant} that you may read)."
        ) from None
    return Path(path).parent, is_down


@cache
def fetch(name: str) -> tuple[Bundle, str]:
    """The tokenizer at `org/name` or `org/name@revision`, and the commit that all its files are from."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, (snapshot, is_down) = name.partition("@")[0], _snapshot(name)

    def read(file: str) -> bytes | None:
        # The cache answers with a path, with a mark that the commit has no such file, or with None.
        if (cached := try_to_load_from_cache(repository, file, revision=snapshot.name)) is not None:
            return Path(cached).read_bytes() if isinstance(cached, str) else None
        if is_down:
            raise StorageError(
                f"The Hub is out of reach, and the cache holds only part of {name}: it has no {file}, and no record "
                f"that there is none. Run once online or, if nothing is missing, name {snapshot} instead."
            )
        try:
            return Path(hf_hub_download(repository, file, revision=snapshot.name)).read_bytes()
        except Exception as error:
            if _status(error) != 404:
                raise StorageError(f"Could not fetch {file} of {name} from the Hugging Face Hub.") from error
            _note_absence(snapshot, file)
            return None

    return _adopt(read, name), snapshot.name


def _adopt(read: Callable[[str], bytes | None], name: str) -> Bundle:
    """Read from tokenizer.json, since AutoTokenizer may rebuild a pipeline and lose steps of it."""
    if (data := read(TOKENIZER)) is None:
        raise NotFoundError(f"Found no tokenizer.json at {name}.")
    try:
        data = compat.with_specials(data, [])
        theirs = json.loads(read(CONFIG) or "{}")
        if not theirs.get("eos_token"):
            theirs = json.loads(read("special_tokens_map.json") or "{}") | theirs
    except ValueError as error:
        raise InputError(f"Cannot read the tokenizer at {name}: {error}") from None
    config: Json = {key: theirs[key] for key in _KEPT if theirs.get(key)}
    if template := read("chat_template.jinja"):
        config["chat_template"] = template.decode()
    if config.get("model_max_length", 0) >= 2**31:
        del config["model_max_length"]
    document = json.loads(data)
    if any(_has_type_ids(step) for step in steps_of(document["post_processor"])):
        config.setdefault("model_input_names", ["input_ids", "token_type_ids", "attention_mask"])
    specials = {token["content"] for token in document["added_tokens"] if token["special"]}
    for role in ROLES:
        token = theirs.get(f"{role}_token")
        token = token.get("content") if isinstance(token, dict) else token
        token = token or next((usual for usual in _USUAL_NAMES[role] if usual in specials), None)
        if token:
            config[f"{role}_token"] = token
            if token not in specials:
                data = compat.with_specials(data, [token])
    if {"<s>", "</s>", "<mask>"} <= specials:
        config = {"cls_token": "<s>", "sep_token": "</s>"} | config
    return Bundle.of(data, config)


def _has_type_ids(step: Any) -> bool:
    pieces = [next(iter(piece.values())) for piece in step.get("pair", [])]
    return step["type"] == "BertProcessing" or any(piece["type_id"] for piece in pieces)
