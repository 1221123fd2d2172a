"""A text as spans that a browser can draw, whatever its tokens did to its characters."""

import unicodedata
from dataclasses import dataclass

from tokenloom.errors import InputError
from tokenloom.tokenizer.bundle import Bundle

MAX_CHARACTERS = 10_000
MAX_REQUEST_BYTES = 12 * MAX_CHARACTERS + 1000  # JSON may take twelve bytes to write a character
TOO_LONG = f"The playground takes up to {MAX_CHARACTERS:,} characters."


@dataclass
class Span:
    text: str
    ids: list[int]  # none for text that no token covers; several where they split a character
    unknown: bool = False


@dataclass(frozen=True)
class TokenizedText:
    count: int
    spans: list[Span]


def tokenize(bundle: Bundle, text: str) -> TokenizedText:
    if len(text) > MAX_CHARACTERS:
        raise InputError(TOO_LONG)
    encoding, spans, reached = bundle.encode(text), list[Span](), 0
    for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
        if start > reached:
            spans.append(Span(text[reached:start], []))
        own = text[max(start, reached) : end]
        # A mark cannot be drawn without its letter, nor a byte without the rest of its character.
        if spans and spans[-1].ids and (start < reached or not own or unicodedata.category(own[0])[0] == "M"):
            spans[-1].text += own
            spans[-1].ids.append(token)
        else:
            spans.append(Span(own, [token]))
        spans[-1].unknown |= token == bundle.unk_id
        reached = max(reached, end)
    if reached < len(text):
        spans.append(Span(text[reached:], []))
    return TokenizedText(len(encoding.ids), spans)
