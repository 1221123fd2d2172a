"""A recipe's chat template: reading it, and proving that it works with the vocabulary."""

import os
import re
from pathlib import Path

from tokenloom.config.spec import Recipe
from tokenloom.errors import InputError
from tokenloom.machine import expanded
from tokenloom.storage.store import absolute
from tokenloom.tokenizer.bundle import Bundle

_CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is a token?"},
    {"role": "assistant", "content": "A piece of text."},
    {"role": "user", "content": "Thank you."},
]
# Such as <|im_start|>, <start_of_turn>, </s>, <<SYS>> and [INST].
_CONTROL = re.compile(r"<+[^\s<>]+>+|\[/?[A-Z_]{2,}\]")
_BARRED = re.compile(r"<[|｜][\w ▁/-]+[|｜]>")  # surely one, even in a branch that the conversation does not reach
_ROLE_VARIABLE = re.compile(r"\{\{-?\s*(\w+_token)\s*-?\}\}")


def _is_jinja(text: str) -> bool:
    return "{{" in text or "{%" in text


def with_template(recipe: Recipe, start: str | os.PathLike[str] = ".") -> Recipe:
    """With the template's text in place of its path, so that a worker needs no file and a change is a new recipe."""
    if recipe.chat_template is None or _is_jinja(recipe.chat_template):
        return recipe
    path = absolute(expanded(recipe.chat_template), start)
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the chat template {path}: {getattr(error, 'strerror', 'it is not UTF-8')}."
        ) from None
    if not _is_jinja(text):
        raise InputError(f"The chat template {path} holds no Jinja, so every conversation would be the same text.")
    return recipe.model_copy(update={"chat_template": text})


def _rendered(bundle: Bundle) -> str:
    """By transformers, as a user would. Some templates refuse a system message."""
    tokenizer = bundle.to_transformers()
    for messages in (_CONVERSATION, _CONVERSATION[1:]):
        try:
            return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
        except Exception as error:  # a template can raise anything
            problem = f"{type(error).__name__}: {error}"
    raise InputError(f"tokenizer.chat_template cannot render a conversation ({problem}).")


def check(bundle: Bundle) -> None:
    text = _rendered(bundle)
    if lost := [message["role"] for message in _CONVERSATION[1:] if message["content"] not in text]:
        raise InputError(f"tokenizer.chat_template leaves out what the {lost[0]} says.")
    source, rest = bundle.config["chat_template"], text
    if unset := [it for it in _ROLE_VARIABLE.findall(source) if it not in bundle.config and f"set {it}" not in source]:
        raise InputError(f"tokenizer.chat_template writes {unset[0]}, which this tokenizer does not have.")
    found, whole = set(bundle.encode(text).ids), [token["content"] for token in bundle.added.values()]
    for token in sorted(whole, key=len, reverse=True):
        rest = rest.replace(token, " ") if bundle.vocab[token] in found else rest
    barred = (token for token in _BARRED.findall(source) if token not in whole)
    if split := list(dict.fromkeys([*_CONTROL.findall(rest), *barred])):
        raise InputError(
            f"tokenizer.chat_template writes {', '.join(split)}, which would be split into pieces. "
            "List them in special_tokens."
        )
