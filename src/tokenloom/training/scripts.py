"""The tokens of a base that belong to whole scripts, such as Cyrillic."""

from collections.abc import Sequence

import regex

from tokenloom.errors import InputError
from tokenloom.tokenizer.bundle import Bundle

_SHARED = ("Common", "Inherited")  # digits, punctuation, symbols and combining marks


def pattern_of(scripts: Sequence[str]) -> regex.Pattern[str]:
    """It matches text that is all in these scripts."""
    classes = []
    for script in (*scripts, *_SHARED):
        classes.append(rf"\p{{Script_Extensions={script}}}" if script not in _SHARED else rf"\p{{Script={script}}}")
        try:
            regex.compile(classes[-1])
        except regex.error:
            raise InputError(
                f"keep_scripts: Unicode has no script {script!r}. Its names are such as Latin, Cyrillic, Greek, "
                "Arabic, Devanagari, Hangul and Han; Japanese needs Han, Hiragana and Katakana."
            ) from None
    return regex.compile(f"[{''.join(classes)}]*")


def tokens_of(base: Bundle, scripts: Sequence[str]) -> set[str]:
    """A byte-level token may hold part of a character, which could be any script's, so only whole ones are judged."""
    if not scripts:
        return set()
    pattern = pattern_of(scripts)
    return {
        token
        for token, token_id in base.vocab.items()
        if pattern.fullmatch(base.spelling(token_id).decode(errors="ignore"))
    }
