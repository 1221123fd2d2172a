"""Terms that must stay whole.

An added token is matched before anything else, even inside other words, and its text skips the
byte-level mapping. So a term becomes plain vocabulary entries where the model allows that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tokenloom.errors import InputError
from tokenloom.notices import Notice
from tokenloom.tokenizer.bundle import Bundle, Json, normalized_by
from tokenloom.training.blueprint import Blueprint, added_token


@dataclass
class ProtectedTerms:
    """The vocabulary entries and added tokens that keep a recipe's terms whole."""

    entries: list[str] = field(default_factory=list)  # for the model's vocabulary
    added: list[Json] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    @property
    def strings(self) -> list[str]:
        return list(dict.fromkeys([*self.entries, *(token["content"] for token in self.added)]))


def _pre_tokens(blueprint: Blueprint, text: str) -> list[str]:
    text = normalized_by(blueprint.engine, text)
    splitter = blueprint.engine.pre_tokenizer
    return [piece for piece, _ in splitter.pre_tokenize_str(text)] if splitter else [text]


def _forms(blueprint: Blueprint, term: str) -> list[str]:
    """The pre-tokens that hold the term and at most a prefix; none if it is not a pre-token by itself."""
    alone = _pre_tokens(blueprint, term)
    spaced = _pre_tokens(blueprint, f"a {term} b")
    if len(alone) != 1 or len(spaced) != 3:
        return []
    forms = [spaced[1], alone[0]]
    if blueprint.algorithm == "unigram":  # its pre-tokens hold brackets and quotation marks too
        forms.append(alone[0].removeprefix("▁"))
    for prefix in ("(", *blueprint.leads):
        pieces = _pre_tokens(blueprint, f"a{prefix}{term}")
        is_split_off = len(pieces) == 3 or pieces[:1] == _pre_tokens(blueprint, "a")
        if is_split_off and pieces[-1].endswith(alone[0].lstrip("▁Ġ")):
            forms.append(pieces[-1])
    return list(dict.fromkeys(forms))


def _check_decodes(blueprint: Blueprint, token: str) -> None:
    if not blueprint.is_byte_level:
        return
    decoded = blueprint.engine.decoder.decode([token])
    if decoded != token:
        raise InputError(
            f"{token!r} would decode as {decoded!r}: a byte-level tokenizer cannot keep it as one token. "
            "Protect its words one by one."
        )


def _is_whole(base: Bundle, text: str) -> bool:
    ids = base.engine.encode(text, add_special_tokens=False).ids
    return len(ids) == 1 and ids[0] != base.unk_id


def _protect(protected: ProtectedTerms, blueprint: Blueprint, term: str) -> bool:
    """Adds what keeps one term whole to `protected`. Returns whether it can then also match inside longer words."""
    normalized = normalized_by(blueprint.engine, term).strip(" ▁")
    if not normalized.strip():
        raise InputError(f"The normalizer leaves nothing of the token {term!r}.")
    # A marker such as HTTPURL keeps its spelling; a word is matched however the normalizer spells it.
    is_marker = term.isupper() and normalized != term
    has_other_spellings = normalized != term or normalized_by(blueprint.engine, term.upper()) == normalized
    is_normalized = has_other_spellings and not is_marker

    base = blueprint.base
    if base and _is_whole(base, term) and _is_whole(base, " " + term):
        return False
    if blueprint.algorithm == "wordpiece":
        protected.added.append(added_token(term, single_word=True, normalized=is_normalized))
        return False
    if normalized_by(blueprint.engine, term).startswith("▁"):
        # This normalizer marks the start of every stretch of text. Matched after it has run, the term
        # starts no new stretch, and so no space appears behind it.
        protected.added.append(added_token(term, normalized=True))
        return True
    forms = [] if is_marker else _forms(blueprint, term)
    if forms:
        protected.entries += forms
        return blueprint.algorithm == "unigram"
    _check_decodes(blueprint, term)
    spellings = [term] if blueprint.algorithm == "char" else [" " + term, term]
    protected.added += [added_token(spelling, normalized=is_normalized) for spelling in spellings]
    return True


def _inside_words_warning(terms: list[str]) -> Notice:
    listed = ", ".join(map(repr, terms[:5]))
    if len(terms) > 5:
        listed += f" and {len(terms) - 5} more"
    message = f"{listed} can also match inside longer words, which may then split differently."
    return Notice("terms_inside_words", message)


def plan(blueprint: Blueprint, terms: Sequence[str]) -> ProtectedTerms:
    """Decides how each term is kept whole. Refuses a term, or a new special token, that would not decode as itself."""
    protected = ProtectedTerms()
    base = blueprint.base
    for token in blueprint.specials:
        if base is None or token not in base.vocab:
            _check_decodes(blueprint, token)
    if blueprint.algorithm == "wordpiece":
        # With `is_split_into_words` no phrase can match, so a tagger would be trained on other ids than it is served.
        terms = [word for term in terms for word in term.split()]
    loose = []
    for term in dict.fromkeys(terms):
        matches_inside_words = _protect(protected, blueprint, term)
        if matches_inside_words:
            loose.append(term)
    if loose:
        protected.warnings.append(_inside_words_warning(loose))
    protected.entries = list(dict.fromkeys(protected.entries))
    return protected
