"""Finds tokens that a model will hardly learn, or that give away the corpus."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from tokenloom import progress
from tokenloom.corpus.arrow_buffers import string_buffers
from tokenloom.counting.encoder import Encoder
from tokenloom.counting.ragged import DocumentCounts
from tokenloom.reporting.audits import FEW_DOCUMENTS, RARE, Audit, AuditedToken
from tokenloom.tokenizer.bundle import Bundle

_EMAIL = re.compile(r"[\w.+-]@[\w-]{2}")
_KNOWN_KEY = re.compile(r"\bA[KS]IA[A-Z0-9]{4}|\b(sk|pk|gh[pousr]|xox[abp]|hf)[-_][a-z]*[0-9A-Z][A-Za-z0-9]{7}")
_DIGITS = re.compile(r"\d(?:[ -]?\d){6,}")
_YEARS = re.compile(r"(19|20)\d\d[ -](19|20)\d\d")
_RUN = re.compile(r"[A-Za-z0-9+/]{12,}")
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])")


def looks_sensitive(text: str) -> bool:
    """Whether it looks like an e-mail address, a key, or an account or telephone number."""
    if _EMAIL.search(text) or _KNOWN_KEY.search(text):
        return True
    # Padding such as 00000001, and a range of years, are no account numbers.
    numbers = (number for number in _DIGITS.findall(text) if not _YEARS.fullmatch(number))
    if any(len(set(number) - set("0 -")) > 1 for number in numbers):
        return True
    # Random strings change between capitals, small letters and digits far more often than names do.
    return any(4 * len(_CHANGE_OF_KIND.findall(run)) >= len(run) for run in _RUN.findall(text))


def looks_memorised(entry: AuditedToken) -> bool:
    """Whether it is a long word, such as a name, that one document repeats and no other holds."""
    return entry.documents == 1 and entry.count >= RARE and sum(map(str.isalnum, entry.token)) >= 10


def own_tokens(bundle: Bundle, first_id: int) -> dict[int, str]:
    """The text of the tokens from `first_id` on, by id. Special ones are left out."""
    ids = [at for at in sorted(bundle.vocab.values()) if at >= first_id and not bundle.added.get(at, {}).get("special")]
    return dict(zip(ids, bundle.pieces(ids), strict=True))


def audit(bundle: Bundle, first_id: int, batches: Iterable[Any], ref: str = "") -> Audit:
    """Encodes the training text, given as Arrow arrays, and counts each token's occurrences and documents."""
    encoder, spread, counts = Encoder(bundle), DocumentCounts(), np.zeros(bundle.size, np.int64)
    for texts in batches:
        ids = encoder.encode(texts)
        counts += np.bincount(ids.values, minlength=bundle.size)
        spread.add(ids)
        progress.advance(len(string_buffers(texts)[0]))
    tokens, documents = own_tokens(bundle, first_id), spread.counts(bundle.size)

    def entries(ids: Iterable[int]) -> tuple[AuditedToken, ...]:
        return tuple(AuditedToken(id=at, token=tokens[at], count=counts[at], documents=documents[at]) for at in ids)

    used = [at for at in tokens if counts[at]]
    return Audit(
        ref=ref,
        unused=entries(at for at in tokens if not counts[at]),
        rare=entries(sorted((at for at in used if counts[at] < RARE), key=lambda at: counts[at])),
        few_documents=entries(sorted((at for at in used if documents[at] < FEW_DOCUMENTS), key=lambda at: -counts[at])),
        sensitive=entries(
            sorted((at for at in tokens if looks_sensitive(tokens[at])), key=lambda at: -len(tokens[at]))
        ),
    )
