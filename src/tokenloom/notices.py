"""Warnings and advice. Each has a kind, as an error has a class, so that no code must read its sentence.

Records and JSON hold the sentences in one list, and their kinds in another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# The kinds that other code acts on. Any other is named only where it is raised.
DAMAGED_TOKENIZER = "damaged_tokenizer"
SENSITIVE_TOKENS = "sensitive_tokens"
HTML_IN_FIELDS = "html_in_fields"
OUTGROWN = "corpus_outgrown"
TEXT_KEPT = "text_kept"


@dataclass(frozen=True)
class Notice:
    """A warning or a piece of advice: a kind for code to act on, and a sentence for a person to read."""

    kind: str
    text: str

    @property
    def ends_with_command(self) -> bool:
        return self.kind in (DAMAGED_TOKENIZER, SENSITIVE_TOKENS, TEXT_KEPT)


def as_fields(notices: Iterable[Notice], texts: str = "warnings", kinds: str = "warning_kinds") -> dict[str, Any]:
    """Splits notices into the two fields of a record. `texts` and `kinds` are the names of those fields."""
    listed = list(notices)
    return {texts: tuple(notice.text for notice in listed), kinds: tuple(notice.kind for notice in listed)}


def from_fields(texts: Sequence[str], kinds: Sequence[str]) -> tuple[Notice, ...]:
    """Joins the two fields of a record into notices again."""
    return tuple(Notice(kind, text) for kind, text in zip(kinds, texts, strict=True))
