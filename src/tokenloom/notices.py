"""Warnings and advice. Each has a kind, as an error has a class, so that no code must read its sentence.

Records and JSON hold the sentences in one list, and their kinds in another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# The kinds that other code acts on. Any other is named only where it is raised.
DAMAGED_TOKENIZER, SENSITIVE_TOKENS = "damaged_tokenizer", "sensitive_tokens"
HTML_IN_FIELDS, OUTGROWN, TEXT_KEPT = "html_in_fields", "corpus_outgrown", "text_kept"


@dataclass(frozen=True)
class Notice:
    kind: str
    text: str

    @property
    def ends_with_command(self) -> bool:
        return self.kind in (DAMAGED_TOKENIZER, SENSITIVE_TOKENS, TEXT_KEPT)


def as_fields(notices: Iterable[Notice], texts: str = "warnings", kinds: str = "warning_kinds") -> dict[str, Any]:
    """As the two fields of a record."""
    listed = list(notices)
    return {texts: tuple(notice.text for notice in listed), kinds: tuple(notice.kind for notice in listed)}


def from_fields(texts: Sequence[str], kinds: Sequence[str]) -> tuple[Notice, ...]:
    return tuple(Notice(kind, text) for kind, text in zip(kinds, texts, strict=True))
