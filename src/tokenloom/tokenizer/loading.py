"""Reads a tokenizer from outside the registry, whichever kind of file holds it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from pydantic import ConfigDict

from tokenloom.errors import InputError, NotFoundError, NotInstalledError, StorageError, require_full_install
from tokenloom.notices import Notice
from tokenloom.records.base import Record, sha256
from tokenloom.storage.result_cache import LocalResultCache
from tokenloom.tokenizer import auto, folders, from_tokenizer_json
from tokenloom.tokenizer.bundle import (
    CARD,
    CLASS_FILES,
    CONFIG,
    GENERIC_CLASS,
    OVERRIDING,
    ROLES,
    SENTENCEPIECE_FILES,
    TOKEN_MAP,
    TOKENIZER,
    Bundle,
    Json,
)
from tokenloom.tokenizer.folders import Folder

VERSION = 1
# For each kind of file, the module whose `convert` adds a tokenizer.json. They import much, so each is imported late.
CONVERTERS = {
    **dict.fromkeys(SENTENCEPIECE_FILES, "from_sentencepiece"),
    **dict.fromkeys((folders.WORDPIECE, folders.VOCAB), "from_vocab"),
    folders.TEKKEN: "from_tekken",
    folders.RANKS: "from_tiktoken",
}
PIPELINE_IS_KEPT = (
    "pre_tokenizer and pattern cannot be set with a base, whose pipeline is kept, unless it is a tiktoken rank file"
)
_SETTINGS_FILES = (CONFIG, *OVERRIDING, auto.MODEL_CONFIG, *CLASS_FILES)


@dataclass(frozen=True)
class LoadedTokenizer:
    """A tokenizer from outside the registry, with the warnings from reading it."""

    bundle: Bundle
    original: dict[str, bytes] | None = None  # files from which AutoTokenizer loads it as its makers meant
    warnings: tuple[Notice, ...] = ()


class _CachedTokenizer(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: dict[str, bytes]
    original: dict[str, bytes]
    warnings: tuple[Notice, ...]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Reports a failure to read or convert a tokenizer as an InputError that names it."""
    try:
        yield
    except (StorageError, NotFoundError, NotInstalledError):
        raise
    except Exception as error:  # converters and classes raise all kinds
        if isinstance(error, KeyError):
            reason = f"it lacks {error}"
        else:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the tokenizer at {name}: {reason}.") from None


def _present(folder: Folder, names: tuple[str, ...] | list[str]) -> dict[str, bytes]:
    """Reads those of the named files that the folder has."""
    files = {}
    for name in names:
        content = folder.read(name)
        if content is not None:
            files[name] = content
    return files


def _added_in_file(data: bytes) -> set[str]:
    """The added tokens that a tokenizer.json itself has."""
    return {token["content"] for token in json.loads(data)["added_tokens"]}


def _if_ours(folder: Folder, data: bytes) -> Bundle | None:
    """The folder as it stands, if Tokenloom wrote it. So it keeps its digest and its other files."""
    config = folder.read(CONFIG) or b"{}"
    rewritten = Bundle.of(data, from_tokenizer_json.carried(json.loads(config)))
    if rewritten.files[CONFIG] != config or folder.read("chat_template.jinja"):
        return None
    others = {
        name: folder.read(name, is_needed=False) for name in (CARD, TOKEN_MAP, *SENTENCEPIECE_FILES, *CLASS_FILES)
    }
    bundle = Bundle({TOKENIZER: data, CONFIG: config, **{name: content for name, content in others.items() if content}})
    return None if bundle.has_own_class and TOKEN_MAP not in bundle.files else bundle


def _without_transformers(folder: Folder, data: bytes) -> Bundle:
    """The bundle from the files alone, with guesses for what a class would supply."""
    settings = from_tokenizer_json.read_settings(folder.read)
    if "added_tokens_decoder" not in settings:
        in_file = _added_in_file(data)
        listed = json.loads(folder.read("added_tokens.json", is_needed=False) or "{}")
        settings_text = json.dumps(settings, ensure_ascii=False)
        added = {}
        for token, token_id in listed.items():
            if token not in in_file:
                is_special = json.dumps(token, ensure_ascii=False) in settings_text
                added[token_id] = {"content": token, "special": is_special, "normalized": not is_special}
        settings["added_tokens_decoder"] = added
    settings = from_tokenizer_json.with_guesses(data, settings) | {"tokenizer_class": GENERIC_CLASS}
    return from_tokenizer_json.bundle_of(data, settings)


def _gather(folder: Folder, name: str) -> tuple[str, dict[str, bytes]]:
    """The name of the file that holds the vocabulary, and all the files that matter."""
    main = next((file for file in folders.MAIN_FILES if folder.read(file) is not None), None)
    if main is None:
        kinds = "tokenizer.json, a SentencePiece model, tekken.json, tiktoken ranks, vocab.txt or vocab.json"
        raise NotFoundError(f"Found no tokenizer at {name}. It has none of {kinds}.")
    beside: tuple[str, ...]
    if main == TOKENIZER:
        beside = SENTENCEPIECE_FILES
    elif main == folders.VOCAB:
        beside = (folders.MERGES,)
    else:
        beside = (folders.TIKTOKEN_SETTINGS,)
    files = _present(folder, [main, *beside, *_SETTINGS_FILES, *folder.names_in(from_tokenizer_json.MORE_TEMPLATES)])
    for file in [file for file in files if file.endswith(".model") and folders.holds_ranks(files[file])]:
        ranks = files.pop(file)
        if file == main:
            main = folders.RANKS
            files[main] = ranks
    return main, files


def _files_for_auto_tokenizer(given: dict[str, bytes], converted: dict[str, bytes], main: str) -> dict[str, bytes]:
    """The files as they were given, if their own class reads them, and otherwise the converted ones."""
    class_reads_them = main in (*SENTENCEPIECE_FILES, folders.WORDPIECE, folders.VOCAB) and auto.names_a_class(given)
    files = given if class_reads_them else converted
    return {file: content for file, content in files.items() if file not in (folders.RANKS, folders.TIKTOKEN_SETTINGS)}


def _with_class_settings(settings: Json, loaded: Any, data: bytes) -> Json:
    """The files' settings, with those of the loaded tokenizer laid over them. Only the latter's roles count."""
    of_class = auto.settings_of(loaded)
    # A class may change the flags of the file's tokens, and there the file wins.
    in_file = _added_in_file(data)
    added = {key: token for key, token in of_class["added_tokens_decoder"].items() if token["content"] not in in_file}
    added |= {int(key): token for key, token in settings.get("added_tokens_decoder", {}).items()}
    role_keys = {f"{role}_token" for role in ROLES}
    without_roles = {key: None if key in role_keys else value for key, value in settings.items()}
    return without_roles | of_class | {"added_tokens_decoder": added}


def _bundle_with_guesses(files: dict[str, bytes], settings: Json) -> Bundle:
    """The bundle for files that name neither a class nor a token that ends a text."""
    data = files[TOKENIZER]
    unsaid = {"model_input_names", "model_max_length"} - json.loads(files.get(CONFIG, b"{}")).keys()
    stated = {key: value for key, value in settings.items() if value is not None and key not in unsaid}
    return from_tokenizer_json.bundle_of(data, from_tokenizer_json.with_guesses(data, stated))


def _through_transformers(given: dict[str, bytes], main: str, pattern: str | None, name: str) -> LoadedTokenizer:
    """Converts the files if need be, loads them with AutoTokenizer, and makes a bundle of what that came to."""
    files = given
    if main != TOKENIZER:
        require_full_install(f"A tokenizer without a {TOKENIZER}")
        files = import_module(f"tokenloom.tokenizer.{CONVERTERS[main]}").convert(given, pattern)
    data = files[TOKENIZER]
    settings = from_tokenizer_json.read_settings(files.get)
    original = _files_for_auto_tokenizer(given, files, main)

    warnings = []
    if settings.pop("auto_map", None):
        original[CONFIG] = json.dumps(settings).encode()
        message = f"{name} comes with a class of its own, which Tokenloom never runs. What that adds is lost."
        warnings.append(Notice("class_lost", message))
    if main == folders.RANKS and not json.loads(data)["added_tokens"]:
        message = (
            f"No special tokens are known for {name}, so new tokens get the ids after its ranks. If its model uses "
            f"those, list them as special_tokens in a {folders.TIKTOKEN_SETTINGS} beside the file."
        )
        warnings.append(Notice("special_tokens_unknown", message))

    loaded = auto.load(original)
    settings = _with_class_settings(settings, loaded, data)
    if not auto.names_a_class(files) and not {"eos_token", "sep_token"} & auto.roles_of(loaded).keys():
        bundle = _bundle_with_guesses(files, settings)
        original = bundle.files  # nothing says how its makers would load it
    else:
        bundle = from_tokenizer_json.bundle_of(data, settings)
    bundle = bundle.with_files({file: files[file] for file in (*SENTENCEPIECE_FILES, *CLASS_FILES) if file in files})

    difference = auto.first_difference(loaded, bundle)
    if difference:
        class_name = bundle.class_name
        bundle, lost = auto.without_its_class(bundle)
        message = f"In {name}, {class_name} and {main} give different ids, and the file wins: {difference}.{lost}"
        warnings.append(Notice("class_differs_from_file", message))
    return LoadedTokenizer(bundle, original, tuple(warnings))


def _to_cache(given: dict[str, bytes], main: str, pattern: str | None, name: str) -> _CachedTokenizer:
    loaded = _through_transformers(given, main, pattern, name)
    return _CachedTokenizer(files=loaded.bundle.files, original=loaded.original or {}, warnings=loaded.warnings)


def load(folder: Folder, name: str, *, whole: bool, pattern: str | None = None) -> LoadedTokenizer:
    """Reads the tokenizer in a folder.

    With `whole`, it is all that AutoTokenizer makes of the folder. Without, its ids are, and that is much quicker.
    `pattern` is for a tiktoken rank file.
    """
    with _reading(name):
        data = folder.read(TOKENIZER)
        if data is not None:
            bundle = _if_ours(folder, data)
            if bundle is None and not whole:
                bundle = _without_transformers(folder, data)
            if bundle and not pattern:
                return LoadedTokenizer(bundle)
        main, given = _gather(folder, name)
        if pattern and main != folders.RANKS:
            raise InputError(PIPELINE_IS_KEPT)
        digests = {file: sha256(content) for file, content in given.items()}
        convert = partial(_to_cache, given, main, pattern, name)
        cached = LocalResultCache().get(_CachedTokenizer, convert, None, VERSION, name, digests, pattern)
    return LoadedTokenizer(Bundle(cached.files), cached.original, cached.warnings)
