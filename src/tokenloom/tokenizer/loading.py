"""Reads a tokenizer from outside the registry, whichever kind of file holds it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module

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
    try:
        yield
    except (StorageError, NotFoundError, NotInstalledError):
        raise
    except Exception as error:  # converters and classes raise all kinds
        reason = (
            str(error).strip().partition("\n")[0].rstrip(".")
            if not isinstance(error, KeyError)
            else f"it lacks {error}"
        )
        raise InputError(f"Cannot read the tokenizer at {name}: {reason}.") from None


def _present(folder: Folder, names: tuple[str, ...] | list[str]) -> dict[str, bytes]:
    return {name: content for name in names if (content := folder.read(name)) is not None}


def _if_ours(folder: Folder, data: bytes) -> Bundle | None:
    """A folder that Tokenloom wrote keeps its digest and its other files."""
    settings = json.loads(config := folder.read(CONFIG) or b"{}")
    if Bundle.of(data, from_tokenizer_json.carried(settings)).files[CONFIG] != config or folder.read(
        "chat_template.jinja"
    ):
        return None
    others = {
        name: folder.read(name, is_needed=False) for name in (CARD, TOKEN_MAP, *SENTENCEPIECE_FILES, *CLASS_FILES)
    }
    bundle = Bundle({TOKENIZER: data, CONFIG: config, **{name: content for name, content in others.items() if content}})
    return None if bundle.has_own_class and TOKEN_MAP not in bundle.files else bundle


def _without_transformers(folder: Folder, data: bytes) -> Bundle:
    settings = from_tokenizer_json.read_settings(folder.read)
    if "added_tokens_decoder" not in settings:
        in_file = {token["content"] for token in json.loads(data)["added_tokens"]}
        listed = json.loads(folder.read("added_tokens.json", is_needed=False) or "{}")
        specials = json.dumps(settings, ensure_ascii=False)
        settings["added_tokens_decoder"] = {
            token_id: {
                "content": token,
                "special": (is_special := json.dumps(token, ensure_ascii=False) in specials),
                "normalized": not is_special,
            }
            for token, token_id in listed.items()
            if token not in in_file
        }
    settings = from_tokenizer_json.with_guesses(data, settings) | {"tokenizer_class": GENERIC_CLASS}
    return from_tokenizer_json.bundle_of(data, settings)


def _gather(folder: Folder, name: str) -> tuple[str, dict[str, bytes]]:
    """The name of the file that holds the vocabulary, and all the files that matter."""
    main = next((file for file in folders.MAIN_FILES if folder.read(file) is not None), None)
    if main is None:
        kinds = "tokenizer.json, a SentencePiece model, tekken.json, tiktoken ranks, vocab.txt or vocab.json"
        raise NotFoundError(f"Found no tokenizer at {name}. It has none of {kinds}.")
    beside = {TOKENIZER: SENTENCEPIECE_FILES, folders.VOCAB: (folders.MERGES,)}.get(main, (folders.TIKTOKEN_SETTINGS,))
    files = _present(folder, [main, *beside, *_SETTINGS_FILES, *folder.names_in(from_tokenizer_json.MORE_TEMPLATES)])
    for file in [file for file in files if file.endswith(".model") and folders.holds_ranks(files[file])]:
        ranks = files.pop(file)
        if file == main:
            main, files[folders.RANKS] = folders.RANKS, ranks
    return main, files


def _through_transformers(given: dict[str, bytes], main: str, pattern: str | None, name: str) -> LoadedTokenizer:
    files = given
    if main != TOKENIZER:
        require_full_install(f"A tokenizer without a {TOKENIZER}")
        files = import_module(f"tokenloom.tokenizer.{CONVERTERS[main]}").convert(given, pattern)
    data, settings, warnings = files[TOKENIZER], from_tokenizer_json.read_settings(files.get), []
    original = (
        given
        if main in (*SENTENCEPIECE_FILES, folders.WORDPIECE, folders.VOCAB) and auto.names_a_class(given)
        else files
    )
    original = {
        file: content for file, content in original.items() if file not in (folders.RANKS, folders.TIKTOKEN_SETTINGS)
    }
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
    found = auto.settings_of(loaded)
    # A class may change the flags of the file's tokens, and there the file wins.
    in_file = {token["content"] for token in json.loads(data)["added_tokens"]}
    added = {key: token for key, token in found.pop("added_tokens_decoder").items() if token["content"] not in in_file}
    added |= {int(key): token for key, token in settings.get("added_tokens_decoder", {}).items()}
    settings = {
        key: None if key.removesuffix("_token") in ROLES and key.endswith("_token") else value
        for key, value in settings.items()
    }
    settings |= found | {"added_tokens_decoder": added}
    if not auto.names_a_class(files) and not {"eos_token", "sep_token"} & auto.roles_of(loaded).keys():
        unsaid = {"model_input_names", "model_max_length"} - json.loads(files.get(CONFIG, b"{}")).keys()
        settings = from_tokenizer_json.with_guesses(
            data, {key: value for key, value in settings.items() if value is not None and key not in unsaid}
        )
        bundle = from_tokenizer_json.bundle_of(data, settings)
        original = bundle.files  # nothing says how its makers would load it
    else:
        bundle = from_tokenizer_json.bundle_of(data, settings)
    bundle = bundle.with_files({file: files[file] for file in (*SENTENCEPIECE_FILES, *CLASS_FILES) if file in files})
    if difference := auto.first_difference(loaded, bundle):
        class_name, (bundle, lost) = bundle.class_name, auto.without_its_class(bundle)
        message = f"In {name}, {class_name} and {main} give different ids, and the file wins: {difference}.{lost}"
        warnings.append(Notice("class_differs_from_file", message))
    return LoadedTokenizer(bundle, original, tuple(warnings))


def _to_cache(given: dict[str, bytes], main: str, pattern: str | None, name: str) -> _CachedTokenizer:
    loaded = _through_transformers(given, main, pattern, name)
    return _CachedTokenizer(files=loaded.bundle.files, original=loaded.original or {}, warnings=loaded.warnings)


def load(folder: Folder, name: str, *, whole: bool, pattern: str | None = None) -> LoadedTokenizer:
    """With `whole`, it is all that AutoTokenizer makes of the folder. Without, its ids are, and that is much quicker.

    `pattern` is for a tiktoken rank file.
    """
    with _reading(name):
        if (data := folder.read(TOKENIZER)) is not None:
            bundle = _if_ours(folder, data) or (None if whole else _without_transformers(folder, data))
            if bundle and not pattern:
                return LoadedTokenizer(bundle)
        main, given = _gather(folder, name)
        if pattern and main != folders.RANKS:
            raise InputError(PIPELINE_IS_KEPT)
        digests = {file: sha256(content) for file, content in given.items()}
        convert = partial(_to_cache, given, main, pattern, name)
        found = LocalResultCache().get(_CachedTokenizer, convert, None, VERSION, name, digests, pattern)
    return LoadedTokenizer(Bundle(found.files), found.original, found.warnings)
