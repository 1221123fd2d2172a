"""Finds tokens that a model will hardly learn, or that give away the corpus."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from tokenloom import progress
from tokenloom.corpus.arrow_buffers import string_buffers, strings_of
from tokenloom.counting.counts import SpreadTally
from tokenloom.encoding.encoder import Encoder
from tokenloom.kernels.primitives import Array
from tokenloom.reporting.audits import FEW_DOCUMENTS, RARE, Audit, AuditedToken
from tokenloom.tokenizer.bundle import Bundle

_LONGEST = 1_000_000
_EMAIL = re.compile(r"[\w.+-]@[\w-]+\.[^\W\d_]{2}")
_KNOWN_KEY = re.compile(r"\bA[KS]IA[A-Z0-9]{8}|\b(sk|pk|gh[pousr]|xox[abp]|hf)[-_](?=[A-Za-z]*\d)[A-Za-z0-9]{12}")
_NUMBER = re.compile(r"\d{7,}|\d{3}[ -]\d{3}[ -]\d{3}|\d{3}-\d\d-\d{3}|\d{3}-\d{4}|\d{4}[ -]\d{4}")
# A range of years, and a constant in code, are no account numbers.
_HARMLESS = re.compile(r"(19|20)\d\d[ -](19|20)\d\d|0[xX][0-9a-fA-F]+[uUlL]*")
_HASH = re.compile(r"(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{16}")
_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_CHANGE_OF_KIND = re.compile(r"(?=[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z])")


def _looks_random(run: str) -> bool:
    """It has capitals, small letters and digits, changes between them often, and is not mostly words."""
    has_all_kinds = all(any(map(is_of_kind, run)) for is_of_kind in (str.isupper, str.islower, str.isdigit))
    in_words = sum(map(len, _WORD.findall(run)))
    return has_all_kinds and 3 * len(_CHANGE_OF_KIND.findall(run)) >= len(run) and 3 * in_words <= len(run)


def looks_sensitive(text: str) -> bool:
    """Whether it looks like an e-mail address, a key, or an account or telephone number."""
    if _EMAIL.search(text) or _KNOWN_KEY.search(text):
        return True
    text = _HARMLESS.sub(" ", text)
    # Padding such as 00000001, or a mask such as 255 255 255, has too few different digits.
    if any(len(set(number) - set("0 -")) > 2 for number in (*_NUMBER.findall(text), *_HASH.findall(text))):
        return True
    return any(map(_looks_random, _RUN.findall(text)))


def looks_memorised(entry: AuditedToken) -> bool:
    """Whether it is a long word, such as a name, that one document repeats and no other holds."""
    return entry.documents == 1 and entry.count >= RARE and sum(map(str.isalnum, entry.token)) >= 10


def own_tokens(bundle: Bundle, first_id: int) -> dict[int, str]:
    """The text of the tokens from `first_id` on, by id. Special ones are left out."""
    ids = [at for at in sorted(bundle.vocab.values()) if at >= first_id and not bundle.added.get(at, {}).get("special")]
    return dict(zip(ids, bundle.pieces(ids), strict=True))


def _in_pieces(texts: Any) -> tuple[Any, Array | None]:
    """With each one's document. The library takes 200 times a word's size in memory, and a document may be one word."""
    if np.diff(string_buffers(texts)[1]).max(initial=0) <= _LONGEST:
        return texts, None
    cut = [[text[at : at + _LONGEST] for at in range(0, len(text), _LONGEST)] for text in texts.to_pylist()]
    return strings_of(list(chain.from_iterable(cut))), np.repeat(np.arange(len(cut)), list(map(len, cut)))


def audit(bundle: Bundle, first_id: int, batches: Iterable[tuple[Any, Array, Any]]) -> Audit:
    """Encodes the training text, given as `shards.read_documents` gives it, and counts each token's uses."""
    encoder, tally = Encoder(bundle), SpreadTally(FEW_DOCUMENTS)
    for texts, owners, _ in batches:
        pieces, origins = _in_pieces(texts)
        tally.add(encoder.encode(pieces), owners, origins)
        progress.advance(len(string_buffers(texts)[0]))
    counts, spread = tally.finish(bundle.size)
    tokens, documents, users = own_tokens(bundle, first_id), spread.documents, spread.owners.lengths

    def entries(ids: Iterable[int]) -> tuple[AuditedToken, ...]:
        return tuple(AuditedToken(id=at, token=tokens[at], count=counts[at], documents=documents[at]) for at in ids)

    used = [at for at in tokens if counts[at]]
    return Audit(
        unused=entries(at for at in tokens if not counts[at]),
        rare=entries(sorted((at for at in used if counts[at] < RARE), key=lambda at: counts[at])),
        few_documents=entries(sorted((at for at in used if users[at] < FEW_DOCUMENTS), key=lambda at: -counts[at])),
        sensitive=entries(
            sorted((at for at in tokens if looks_sensitive(tokens[at])), key=lambda at: -len(tokens[at]))
        ),
    )
