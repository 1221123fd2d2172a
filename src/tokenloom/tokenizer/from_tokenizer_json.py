"""A tokenizer.json with its settings, as a bundle that loads alike in transformers 4.57 and 5. It needs neither."""

import json
from collections.abc import Callable
from typing import Any

from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import CONFIG, ROLES, Bundle, Json, specials_without_a_role, steps_of

Read = Callable[[str], bytes | None]  # gives a file of the tokenizer's folder, by its name
MORE_TEMPLATES = "additional_chat_templates"
# Older configurations leave the roles to the model's Python class.
_USUAL_NAMES = {
    "pad": ("[PAD]", "<pad>", "<|pad|>"),
    "bos": ("<s>", "<bos>", "<|startoftext|>", "<|begin_of_text|>", "[CLS]", "<|endoftext|>"),
    "eos": ("</s>", "<eos>", "<|end_of_text|>", "[SEP]", "<|endoftext|>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]",),
    "sep": ("[SEP]",),
    "mask": ("[MASK]", "<mask>"),
}
# Every other setting is carried over. These describe the old vocabulary, other files, or one act of loading.
_LEFT_BEHIND = {
    "added_tokens_decoder",
    "vocab_size",
    "vocab",
    "merges",
    "max_len",
    "model_specific_special_tokens",
    "auto_map",
    "name_or_path",
    "init_inputs",
    "from_slow",
    "backend",
    "is_local",
    "local_files_only",
    "files_loaded",
}
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def _content(token: Any) -> Any:
    """A token's text. Settings hold either that, or an object with the text and its flags."""
    return token.get("content") if isinstance(token, dict) else token


def read_settings(read: Read) -> Json:
    """tokenizer_config.json, with what transformers lays over it."""
    settings: Json = json.loads(read(CONFIG) or "{}")
    if not settings.get("eos_token"):
        settings = json.loads(read("special_tokens_map.json") or "{}") | settings
    template = read("chat_template.jinja")
    if template:
        settings["chat_template"] = template.decode()
    return settings


def _added_tokens(document: Json, settings: Json, config: Json, vocab: dict[str, int]) -> list[Json]:
    """The added tokens of the file and of the settings. As in transformers, a new one gets the next id."""
    tokens = {token["content"]: token for token in document["added_tokens"]}
    next_id = max(vocab.values(), default=-1) + 1

    def put(content: str, **flags: bool) -> None:
        nonlocal next_id
        if content not in tokens:
            tokens[content] = {"id": vocab.get(content, next_id), "content": content, **dict.fromkeys(_FLAGS, False)}
            if content not in vocab:
                next_id += 1
        tokens[content] = tokens[content] | flags

    for _, token in sorted(settings.get("added_tokens_decoder", {}).items(), key=lambda pair: int(pair[0])):
        put(token["content"], **{flag: token[flag] for flag in _FLAGS if flag in token})
    roles = [token for key, token in config.items() if key.endswith("_token") and isinstance(token, str)]
    for content in roles:
        if not tokens.get(content, {}).get("special"):
            put(content, special=True, normalized=False)
    for content in config.get("additional_special_tokens", ()):
        if content not in tokens:
            put(content, special=True)
    return sorted(tokens.values(), key=lambda token: token["id"])


def carried(settings: Json) -> Json:
    """The settings that are carried over, in a form that transformers 4 and 5 both read.

    Tokens become plain strings, and each version's way to list them becomes the one that both versions read.
    """
    config: Json = {
        key: value for key, value in settings.items() if key not in _LEFT_BEHIND and not key.endswith("_file")
    }
    extra = config.pop("extra_special_tokens", None) or {}
    listed = config.pop("additional_special_tokens", None)
    if not listed and isinstance(extra, list):
        listed = extra
    if listed:
        config["additional_special_tokens"] = list(map(_content, listed))
    elif "additional_special_tokens" in settings:
        config["additional_special_tokens"] = []
    config = {
        **(extra if isinstance(extra, dict) else {}),
        **settings.get("model_specific_special_tokens", {}),
        **config,
    }
    config |= {key: _content(token) for key, token in config.items() if key.endswith("_token")}
    tokens = {key: token for key, token in config.items() if key.endswith("_token") and isinstance(token, str)}
    named = {key: token for key, token in tokens.items() if key.removesuffix("_token") not in ROLES}
    if named:
        config["extra_special_tokens"] = named
    templates = config.get("chat_template")
    if isinstance(templates, dict):
        config["chat_template"] = [{"name": name, "template": text} for name, text in sorted(templates.items())]
    if not config.get("chat_template"):
        config.pop("chat_template", None)
    return config


def with_guesses(data: bytes, settings: Json) -> Json:
    """Fills in what a class would, as far as the names of the special tokens and the template tell it."""
    document = json.loads(data)
    specials = {token["content"] for token in document["added_tokens"] if token["special"]}
    usual = {f"{role}_token": next((name for name in _USUAL_NAMES[role] if name in specials), None) for role in ROLES}
    if {"<s>", "</s>", "<mask>"} <= specials:
        usual |= {"cls_token": "<s>", "sep_token": "</s>"}
    guessed: Json = {role: token for role, token in usual.items() if token}
    # A decoder's pair template may have type ids too, but its model takes none.
    if (guessed | settings).get("sep_token") and any(map(_has_type_ids, steps_of(document["post_processor"]))):
        guessed["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    # An empty setting gives way to a guess, unless it says that a role has no token.
    stated = {key: value for key, value in settings.items() if value or key not in guessed or key.endswith("_token")}
    return guessed | stated


def _has_type_ids(step: Json) -> bool:
    pieces = [next(iter(piece.values())) for piece in step.get("pair", [])]
    return step["type"] == "BertProcessing" or any(piece["type_id"] for piece in pieces)


def bundle_of(data: bytes, settings: Json) -> Bundle:
    """Makes a bundle of a tokenizer.json and its settings.

    The pipeline is the file's, since a class may rebuild it and lose steps.
    """
    config = carried(settings)
    data = compat.with_specials(data, [])
    document = json.loads(data)
    added = _added_tokens(document, settings, config, compat.parse(data).get_vocab())
    if added != document["added_tokens"]:
        data = compat.with_specials(json.dumps(document | {"added_tokens": added}).encode(), [])
    config.setdefault("additional_special_tokens", specials_without_a_role(added, config))
    # transformers 4 writes this setting over the file's.
    adds_space = (document["pre_tokenizer"] or {}).get("add_prefix_space")
    if adds_space or (adds_space is False and "add_prefix_space" in config):
        config["add_prefix_space"] = adds_space
    return Bundle.of(data, config)
