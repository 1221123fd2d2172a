"""A tokenizer as its users get it, from `AutoTokenizer`. transformers is slow to import, so it is imported late."""

import inspect
import json
import tempfile
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenloom.errors import InputError, require_full_install
from tokenloom.notices import Notice
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import CONFIG, GENERIC_CLASS, Bundle, Json, write_files
from tokenloom.tokenizer.probes import PLAIN_PROBES, PROBES, around_added_tokens, own_words

MODEL_CONFIG = "config.json"  # its model_type can decide the tokenizer's class
NO_LIMIT = int(1e30)  # transformers' model_max_length where none is stated
_GENERIC_NAMES = ("PreTrainedTokenizer", "TokenizersBackend")
_ENCODING_METHODS = ("__call__", "decode")


def transformers() -> Any:
    """Imports transformers, or says how to install it."""
    if find_spec("transformers") is None:
        require_full_install("A tokenizer for transformers (`Tokenizer.load` gives a light one)")
    return import_module("transformers")


def load(files: Mapping[str, bytes]) -> Any:
    """Loads a tokenizer's files with transformers. Code that comes with a tokenizer is never run."""
    library = transformers()
    named = json.loads(files.get(CONFIG, b"{}")).get("tokenizer_class", GENERIC_CLASS)
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), dict(files))
        if named == GENERIC_CLASS and MODEL_CONFIG not in files:  # the same result, without importing PyTorch
            return library.PreTrainedTokenizerFast.from_pretrained(folder)
        return library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def names_a_class(files: Mapping[str, bytes]) -> bool:
    """Whether the files ask for a tokenizer class other than the generic one."""
    config = json.loads(files.get(CONFIG, b"{}"))
    model = json.loads(files.get(MODEL_CONFIG, b"{}"))
    named = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
    return bool(named) and named.removesuffix("Fast") not in _GENERIC_NAMES


def tokenizer_json(files: Mapping[str, bytes]) -> bytes:
    """The tokenizer.json that the converter of the files' class makes of them."""
    tokenizer = load(files)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"its class, {type(tokenizer).__name__}, is written in Python, and has no tokenizer.json form")
    return compat.serialised(tokenizer.backend_tokenizer)


def roles_of(tokenizer: Any) -> dict[str, str]:
    """A loaded tokenizer's special tokens, under keys such as `eos_token`."""
    return {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}


def settings_of(tokenizer: Any) -> Json:
    """A loaded tokenizer's settings, from its files and its class's defaults, under tokenizer_config.json's keys."""
    name = type(tokenizer).__name__.removesuffix("Fast")
    listed = getattr(tokenizer, "additional_special_tokens", None) or tokenizer.extra_special_tokens
    return {
        **roles_of(tokenizer),
        "additional_special_tokens": [] if isinstance(listed, dict) else list(map(str, listed)),
        "added_tokens_decoder": {key: token.__getstate__() for key, token in tokenizer.added_tokens_decoder.items()},
        "chat_template": tokenizer.chat_template,
        "clean_up_tokenization_spaces": bool(tokenizer.clean_up_tokenization_spaces),
        "model_input_names": list(tokenizer.model_input_names),
        "model_max_length": tokenizer.model_max_length,
        "tokenizer_class": GENERIC_CLASS if name in _GENERIC_NAMES else name,
        **{side: "left" for side in ("padding_side", "truncation_side") if getattr(tokenizer, side) == "left"},
    }


def own_methods(class_name: str) -> list[str]:
    """The public methods that a class adds to the generic one, and those by which it encodes or decodes otherwise."""
    if class_name == GENERIC_CLASS:
        return []
    library = transformers()
    tokenizer_class = getattr(library, f"{class_name}Fast", None) or getattr(library, class_name, object)
    methods = []
    for owner in tokenizer_class.__mro__:
        if not owner.__module__.startswith("transformers.models."):
            continue
        for name, member in vars(owner).items():
            if not inspect.isfunction(member):
                continue
            is_added = not name.startswith("_") and not hasattr(library.PreTrainedTokenizerFast, name)
            if name in _ENCODING_METHODS or is_added:
                methods.append(name)
    return sorted(methods)


def changes_encoding(class_name: str) -> bool:
    """Whether a class has its own way to encode, as Whisper's and NLLB's, which set a language.

    Most classes only build the pipeline.
    """
    return any(name in _ENCODING_METHODS or name.startswith("set_") for name in own_methods(class_name))


def first_difference(tokenizer: Any, bundle: Bundle, more: Iterable[str] = ()) -> str | None:
    """A sentence about the first text to which a loaded tokenizer gives other ids than the bundle's tokenizer.json."""
    texts = [*PLAIN_PROBES, *around_added_tokens(bundle), *PROBES, *more]
    expected = compat.ids(bundle.engine, texts, add_special_tokens=True)
    actual = tokenizer(texts, verbose=False)["input_ids"]
    for text, class_ids, file_ids in zip(texts, actual, expected, strict=True):
        if class_ids != file_ids:
            by_file = "│".join(bundle.pieces(file_ids))
            by_class = "│".join(bundle.pieces(class_ids))
            return f"{text!r} is {by_file!r} by the file, and {by_class!r} by the class"
    return None


def without_its_class(bundle: Bundle) -> tuple[Bundle, str]:
    """The bundle with the generic class, and a sentence on what that loses, if anything."""
    methods = own_methods(bundle.class_name)
    lost = f" So {bundle.class_name}'s own methods are lost: {', '.join(methods)}." if methods else ""
    return bundle.changed(tokenizer_class=GENERIC_CLASS), lost


def _first_new_id(bundle: Bundle, base: Bundle) -> int:
    """The lowest id of a token that the base lacks, or the vocabulary's size if there is none."""
    for token_id in range(bundle.size):
        if bundle.engine.id_to_token(token_id) not in base.vocab:
            return token_id
    return bundle.size


def with_a_class_that_fits(bundle: Bundle, base: Bundle) -> tuple[Bundle, list[Notice]]:
    """Keeps the base's class only if that gives the ids of the new tokenizer.json, on the new tokens too."""
    if not bundle.has_own_class:
        return bundle, []
    first_new = _first_new_id(bundle, base)
    try:
        difference = first_difference(load(bundle.files), bundle, own_words(bundle, first_new))
    except Exception as error:  # a class can refuse a vocabulary in any way
        difference = f"it does not load ({error})"
    if difference:
        generic, lost = without_its_class(bundle)
        if not lost:
            return generic, []
        message = f"The base's class cannot be kept, since it would give other ids: {difference}.{lost}"
        return generic, [Notice("class_lost", message)]
    if bundle.class_name == "WhisperTokenizer":
        return _fitted_to_whisper(bundle, base, first_new)
    return bundle, []


def _fitted_to_whisper(bundle: Bundle, base: Bundle, first_new: int) -> tuple[Bundle, list[Notice]]:
    """Lists the base's special tokens last, and warns if new tokens would be read as timestamps."""
    # Whisper reads every id above the last one in this list as a timestamp.
    listed = sorted(bundle.config["additional_special_tokens"], key=lambda token: token in base.vocab)
    warnings = []
    if bundle.size - first_new > 1 and first_new > bundle.vocab[listed[-1]]:
        message = (
            f"{bundle.class_name} reads every id above its special tokens as a timestamp, and so the new tokens too. "
            "Text with them decodes as it should only without timestamps."
        )
        warnings.append(Notice("ids_among_timestamps", message))
    return bundle.changed(additional_special_tokens=listed), warnings
