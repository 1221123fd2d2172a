"""The tokens of a base that belong to whole scripts, such as Cyrillic."""

from collections.abc import Sequence

import regex

from tokenloom.errors import InputError
from tokenloom.tokenizer.bundle import Bundle

_SHARED = ("Common", "Inherited")  # digits, punctuation, symbols and combining marks


def pattern_of(scripts: Sequence[str]) -> regex.Pattern[str]:
    """A pattern that matches text that is all in these scripts. Refuses a script that Unicode does not know."""
    classes = []
    for script in (*scripts, *_SHARED):
        unicode_property = "Script" if script in _SHARED else "Script_Extensions"
        character_class = rf"\p{{{unicode_property}={script}}}"
        try:
            regex.compile(character_class)
        except regex.error:
            raise InputError(
                f"keep_scripts: Unicode has no script {script!r}. Its names are such as Latin, Cyrillic, Greek, "
                "Arabic, Devanagari, Hangul and Han; Japanese needs Han, Hiragana and Katakana."
            ) from None
        classes.append(character_class)
    return regex.compile(f"[{''.join(classes)}]*")


def tokens_of(base: Bundle, scripts: Sequence[str]) -> set[str]:
    """The base's tokens that are written in these scripts.

    A byte-level token may hold part of a character, which could be any script's, so only whole ones are judged.
    """
    if not scripts:
        return set()
    pattern = pattern_of(scripts)
    return {
        token
        for token, token_id in base.vocab.items()
        if pattern.fullmatch(base.spelling(token_id).decode(errors="ignore"))
    }
