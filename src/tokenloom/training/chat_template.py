"""A recipe's chat template: the proof that it works with the vocabulary."""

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
    """By transformers, as a user would. Some templates refuse a system message."""
    tokenizer = auto.load(bundle.changed(tokenizer_class=GENERIC_CLASS).files)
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
