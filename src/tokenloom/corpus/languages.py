"""Languages: their names, their scripts, and which one a text is in."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from tokenloom.errors import needing

UNDETERMINED = "und"
# Where FLORES, langcodes and the detector name one thing differently.
_LANGUAGES = {"nb": "no"}
_SCRIPTS = {"Kore": "Hang"}
_LEAST_BYTES = 30
_MOST_CHARACTERS = 1000
_LEAST_CONFIDENCE = 0.5


@lru_cache(4096)
def language_of(name: str) -> str | None:
    """The language and its script, which are `hi-Deva` for `hi`, `hin` and `hin_Deva`. None if it is no such code."""
    import langcodes

    if not langcodes.tag_is_valid(name) or not langcodes.Language.get(name).language:
        return None
    tag = langcodes.Language.get(name).prefer_macrolanguage().maximize()
    language = _LANGUAGES.get(str(tag.language), tag.language)
    script = _SCRIPTS.get(str(tag.script), tag.script)
    return f"{language}-{script}"


def groups_of(name: str, groups: Iterable[str]) -> list[str]:
    """The groups that have this name, or another code for the same language."""
    language = language_of(name)
    groups = list(groups)
    same = [
        group
        for group in groups
        if group.casefold() == name.casefold() or (language and language_of(group) == language)
    ]
    if same or not language:
        return same
    # A code with no script, as the detector gives, stands for any: zh has the text of cmn_Hant too.
    bare = language.partition("-")[0]
    return [group for group in groups if group.isalpha() and str(language_of(group)).partition("-")[0] == bare]


def main_script(text: str) -> str | None:
    """The script of most of a text's letters, as the first word of their Unicode names has it."""
    scripts: Counter[str] = Counter()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        script = unicodedata.name(letter, "?").split()[0].lower()
        scripts[script] += count * len(letter.encode())
    return max(sorted(scripts), key=scripts.__getitem__, default=None)


@cache
def _identifier() -> Any:
    with needing("detect_language", extra="languages"):
        from py3langid.langid import MODEL_FILE, LanguageIdentifier
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True, min_confidence=_LEAST_CONFIDENCE)


def detect(text: str) -> str:
    """The code of a text's language, or `UNDETERMINED`.

    A long text is judged by its middle, since its start and end are often the same in every language.
    """
    start = max(len(text) - _MOST_CHARACTERS, 0) // 2
    data = text[start : start + _MOST_CHARACTERS].encode()
    if len(data) < _LEAST_BYTES:
        return UNDETERMINED
    code = _identifier().classify(data)[0]
    return UNDETERMINED if code == "zxx" else str(code)  # that code means no language at all
