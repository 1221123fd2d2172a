"""Checks that a recipe's chat template works with the vocabulary."""

import re

from tokenloom.errors import InputError
from tokenloom.tokenizer import auto
from tokenloom.tokenizer.bundle import GENERIC_CLASS, Bundle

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


def _rendered(bundle: Bundle) -> str:
    """Renders a short conversation with transformers, as a user would. Some templates refuse a system message."""
    tokenizer = auto.load(bundle.changed(tokenizer_class=GENERIC_CLASS).files)
    for messages in (_CONVERSATION, _CONVERSATION[1:]):
        try:
            return str(tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
        except Exception as error:  # a template can raise anything
            problem = f"{type(error).__name__}: {error}"
    raise InputError(f"tokenizer.chat_template cannot render a conversation ({problem}).")


def _check_messages(text: str) -> None:
    for message in _CONVERSATION[1:]:
        if message["content"] not in text:
            raise InputError(f"tokenizer.chat_template leaves out what the {message['role']} says.")


def _check_roles(bundle: Bundle, source: str) -> None:
    for variable in _ROLE_VARIABLE.findall(source):
        if variable not in bundle.config and f"set {variable}" not in source:
            raise InputError(f"tokenizer.chat_template writes {variable}, which this tokenizer does not have.")


def _split_control_tokens(bundle: Bundle, source: str, text: str) -> list[str]:
    """The control tokens, in the template's source or in the text that it rendered, that would not be one token."""
    encoded_ids = set(bundle.encode(text).ids)
    whole = [token["content"] for token in bundle.added.values()]
    rest = text
    for token in sorted(whole, key=len, reverse=True):
        if bundle.vocab[token] in encoded_ids:
            rest = rest.replace(token, " ")
    barred = (token for token in _BARRED.findall(source) if token not in whole)
    return list(dict.fromkeys([*_CONTROL.findall(rest), *barred]))


def check(bundle: Bundle) -> None:
    """Refuses a chat template that drops a message, or writes a token that the tokenizer lacks or would split."""
    text = _rendered(bundle)
    _check_messages(text)
    source = bundle.config["chat_template"]
    _check_roles(bundle, source)
    split = _split_control_tokens(bundle, source, text)
    if split:
        raise InputError(
            f"tokenizer.chat_template writes {', '.join(split)}, which would be split into pieces. "
            "List them in special_tokens."
        )
