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
    """A stretch of text that is drawn as one piece, with its tokens."""

    text: str
    ids: list[int]  # none for text that no token covers; several where they split a character
    unknown: bool = False


@dataclass(frozen=True)
class TokenizedText:
    """A text's number of tokens, and its spans."""

    count: int
    spans: list[Span]


def tokenize(bundle: Bundle, text: str) -> TokenizedText:
    """Encodes a text, and cuts it into spans that cover each character once."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(TOO_LONG)
    encoding = bundle.encode(text)
    spans: list[Span] = []
    reached = 0  # the characters that the spans cover so far
    for token_id, (start, end) in zip(encoding.ids, encoding.offsets, strict=True):
        if start > reached:
            spans.append(Span(text[reached:start], []))
        new_text = text[max(start, reached) : end]
        # A mark cannot be drawn without its letter, nor a byte without the rest of its character.
        cannot_stand_alone = start < reached or not new_text or unicodedata.category(new_text[0]).startswith("M")
        if cannot_stand_alone and spans and spans[-1].ids:
            spans[-1].text += new_text
            spans[-1].ids.append(token_id)
        else:
            spans.append(Span(new_text, [token_id]))
        if token_id == bundle.unk_id:
            spans[-1].unknown = True
        reached = max(reached, end)
    if reached < len(text):
        spans.append(Span(text[reached:], []))
    return TokenizedText(len(encoding.ids), spans)
