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
    if find_spec("transformers") is None:
        require_full_install("A tokenizer for transformers (`Tokenizer.load` gives a light one)")
    return import_module("transformers")


def load(files: Mapping[str, bytes]) -> Any:
    """Code that comes with a tokenizer is never run."""
    library, named = transformers(), json.loads(files.get(CONFIG, b"{}")).get("tokenizer_class", GENERIC_CLASS)
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), dict(files))
        if named == GENERIC_CLASS and MODEL_CONFIG not in files:  # the same result, without importing PyTorch
            return library.PreTrainedTokenizerFast.from_pretrained(folder)
        return library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def names_a_class(files: Mapping[str, bytes]) -> bool:
    config, model = (json.loads(files.get(name, b"{}")) for name in (CONFIG, MODEL_CONFIG))
    named = config.get("tokenizer_class") or model.get("tokenizer_class") or model.get("model_type")
    return bool(named) and named.removesuffix("Fast") not in _GENERIC_NAMES


def tokenizer_json(files: Mapping[str, bytes]) -> bytes:
    """What the converter of the files' class makes of them."""
    tokenizer = load(files)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"its class, {type(tokenizer).__name__}, is written in Python, and has no tokenizer.json form")
    return compat.serialised(tokenizer.backend_tokenizer)


def roles_of(tokenizer: Any) -> dict[str, str]:
    return {role: token for role, token in tokenizer.special_tokens_map.items() if isinstance(token, str)}


def settings_of(tokenizer: Any) -> Json:
    """What it came to, from its files and from its class's defaults, under the keys of tokenizer_config.json."""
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
    found = getattr(library, f"{class_name}Fast", None) or getattr(library, class_name, object)
    return sorted(
        name
        for owner in found.__mro__
        if owner.__module__.startswith("transformers.models.")
        for name, member in vars(owner).items()
        if inspect.isfunction(member)
        and (name in _ENCODING_METHODS or not (name.startswith("_") or hasattr(library.PreTrainedTokenizerFast, name)))
    )


def changes_encoding(class_name: str) -> bool:
    """As Whisper's and NLLB's do, which set a language. Most classes only build the pipeline."""
    return any(name in _ENCODING_METHODS or name.startswith("set_") for name in own_methods(class_name))


def first_difference(tokenizer: Any, bundle: Bundle, more: Iterable[str] = ()) -> str | None:
    """A sentence about the first text to which a loaded tokenizer gives other ids than the bundle's tokenizer.json."""
    texts = [*PLAIN_PROBES, *around_added_tokens(bundle), *PROBES, *more]
    expected = compat.ids(bundle.engine, texts, add_special_tokens=True)
    for text, found, ids in zip(texts, tokenizer(texts, verbose=False)["input_ids"], expected, strict=True):
        if found != ids:
            by_file, by_class = ("│".join(bundle.pieces(each)) for each in (ids, found))
            return f"{text!r} is {by_file!r} by the file, and {by_class!r} by the class"
    return None


def without_its_class(bundle: Bundle) -> tuple[Bundle, str]:
    """With the generic class, and a sentence on what that loses, if anything."""
    methods = own_methods(bundle.class_name)
    lost = f" So {bundle.class_name}'s own methods are lost: {', '.join(methods)}." if methods else ""
    return bundle.changed(tokenizer_class=GENERIC_CLASS), lost


def with_a_class_that_fits(bundle: Bundle, base: Bundle) -> tuple[Bundle, list[Notice]]:
    """Keeps the base's class only if that gives the ids of the new tokenizer.json, on the new tokens too."""
    if not bundle.has_own_class:
        return bundle, []
    first_new = next(
        (token_id for token_id in range(bundle.size) if bundle.engine.id_to_token(token_id) not in base.vocab),
        bundle.size,
    )
    try:
        difference = first_difference(load(bundle.files), bundle, own_words(bundle, first_new))
    except Exception as error:  # a class can refuse a vocabulary in any way
        difference = f"it does not load ({error})"
    if difference:
        generic, lost = without_its_class(bundle)
        message = f"The base's class cannot be kept, since it would give other ids: {difference}.{lost}"
        return generic, [Notice("class_lost", message)] if lost else []
    if bundle.class_name != "WhisperTokenizer":
        return bundle, []
    # Whisper reads every id above the last one in this list as a timestamp.
    listed = sorted(bundle.config["additional_special_tokens"], key=lambda token: token in base.vocab)
    message = (
        f"{bundle.class_name} reads every id above its special tokens as a timestamp, and so the new tokens too. "
        "Text with them decodes as it should only without timestamps."
    )
    is_above = bundle.size - first_new > 1 and first_new > bundle.vocab[listed[-1]]
    return bundle.changed(additional_special_tokens=listed), [Notice("ids_among_timestamps", message)] * is_above
