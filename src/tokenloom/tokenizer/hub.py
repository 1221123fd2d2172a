"""Tokenizers from outside the registry: a folder, a tokenizer.json, or the Hugging Face Hub."""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError, NotFoundError, StorageError
from tokenloom.storage.store import absolute
from tokenloom.tokenizer import library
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


def _is_absent(error: Exception) -> bool:
    """As opposed to an outage. Which classes these are depends on the client's version."""
    responses = (getattr(it, "response", None) for it in (error, error.__cause__))
    status = next((it.status_code for it in responses if it is not None), None)
    return status in (401, 403, 404) or type(error).__name__ == "HFValidationError"


@cache
def from_hub(repository: str) -> Bundle:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # Asked once: each download would wait half a minute for a Hub that is out of reach.
    is_down = False
    try:
        get_hf_file_metadata(hf_hub_url(repository, TOKENIZER), timeout=20)
    except Exception as error:
        is_down = not _is_absent(error)

    def read(name: str) -> bytes | None:
        try:
            return Path(hf_hub_download(repository, name, local_files_only=is_down)).read_bytes()
        except Exception as error:
            # The cache has all the files or none. An outage half-way must not pass for a missing chat template.
            if _is_absent(error) or (is_down and name != TOKENIZER):
                return None
            raise StorageError(f"Could not fetch {repository} from the Hugging Face Hub.") from error

    return _adopt(read, f"{repository} (neither a path nor a Hub repository that you may read)")


def _adopt(read: Callable[[str], bytes | None], name: str) -> Bundle:
    """Read from tokenizer.json, since AutoTokenizer may rebuild a pipeline and lose steps of it."""
    if (data := read(TOKENIZER)) is None:
        raise NotFoundError(f"Found no tokenizer.json at {name}.")
    try:
        data = library.with_specials(data, [])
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
                data = library.with_specials(data, [token])
    if {"<s>", "</s>", "<mask>"} <= specials:
        config = {"cls_token": "<s>", "sep_token": "</s>"} | config
    return Bundle.of(data, config)


def _has_type_ids(step: Any) -> bool:
    pieces = [next(iter(piece.values())) for piece in step.get("pair", [])]
    return step["type"] == "BertProcessing" or any(piece["type_id"] for piece in pieces)
