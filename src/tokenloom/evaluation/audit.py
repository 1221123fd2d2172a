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

_LONGEST = 1_000_000  # a longer document is encoded in pieces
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
    """Whether a run of letters and digits looks like a key.

    A key has capitals, small letters and digits, changes between them often, and is not mostly words.
    """
    has_all_kinds = all(any(map(is_of_kind, run)) for is_of_kind in (str.isupper, str.islower, str.isdigit))
    letters_in_words = sum(map(len, _WORD.findall(run)))
    return has_all_kinds and 3 * len(_CHANGE_OF_KIND.findall(run)) >= len(run) and 3 * letters_in_words <= len(run)


def looks_sensitive(text: str) -> bool:
    """Whether a text looks like an e-mail address, a key, or an account or telephone number."""
    if _EMAIL.search(text) or _KNOWN_KEY.search(text):
        return True
    text = _HARMLESS.sub(" ", text)
    # Padding such as 00000001, or a mask such as 255 255 255, has too few different digits.
    if any(len(set(number) - set("0 -")) > 2 for number in (*_NUMBER.findall(text), *_HASH.findall(text))):
        return True
    return any(map(_looks_random, _RUN.findall(text)))


def looks_memorised(entry: AuditedToken) -> bool:
    """Whether a token is a long word, such as a name, that one document repeats and no other holds."""
    return entry.documents == 1 and entry.count >= RARE and sum(map(str.isalnum, entry.token)) >= 10


def own_tokens(bundle: Bundle, first_id: int) -> dict[int, str]:
    """The text of the tokens from `first_id` on, by id. Special ones are left out."""
    special = {token_id for token_id, token in bundle.added.items() if token.get("special")}
    ids = [token_id for token_id in sorted(bundle.vocab.values()) if token_id >= first_id and token_id not in special]
    return dict(zip(ids, bundle.pieces(ids), strict=True))


def _in_pieces(texts: Any) -> tuple[Any, Array | None]:
    """Cuts very long documents into pieces. Also returns each piece's document, or None if nothing was cut.

    The library takes 200 times a word's size in memory, and a document may be one word.
    """
    if np.diff(string_buffers(texts)[1]).max(initial=0) <= _LONGEST:
        return texts, None
    cut = [[text[start : start + _LONGEST] for start in range(0, len(text), _LONGEST)] for text in texts.to_pylist()]
    pieces = strings_of(list(chain.from_iterable(cut)))
    origins = np.repeat(np.arange(len(cut)), list(map(len, cut)))
    return pieces, origins


def audit(bundle: Bundle, first_id: int, batches: Iterable[tuple[Any, Array, Any]]) -> Audit:
    """Encodes the training text, given as `shards.read_documents` gives it, and counts each token's uses."""
    encoder = Encoder(bundle)
    tally = SpreadTally(FEW_DOCUMENTS)
    for texts, owners, _ in batches:
        pieces, origins = _in_pieces(texts)
        tally.add(encoder.encode(pieces), owners, origins)
        progress.advance(len(string_buffers(texts)[0]))
    counts, spread = tally.finish(bundle.size)
    tokens = own_tokens(bundle, first_id)
    documents = spread.documents
    owner_counts = spread.owners.lengths

    def entries(ids: Iterable[int]) -> tuple[AuditedToken, ...]:
        return tuple(
            AuditedToken(id=token_id, token=tokens[token_id], count=counts[token_id], documents=documents[token_id])
            for token_id in ids
        )

    used = [token_id for token_id in tokens if counts[token_id]]
    unused = [token_id for token_id in tokens if not counts[token_id]]
    rare = [token_id for token_id in used if counts[token_id] < RARE]
    in_few_documents = [token_id for token_id in used if owner_counts[token_id] < FEW_DOCUMENTS]
    sensitive = [token_id for token_id in tokens if looks_sensitive(tokens[token_id])]
    return Audit(
        unused=entries(unused),
        rare=entries(sorted(rare, key=lambda token_id: counts[token_id])),
        few_documents=entries(sorted(in_few_documents, key=lambda token_id: -counts[token_id])),
        sensitive=entries(sorted(sensitive, key=lambda token_id: -len(tokens[token_id]))),
    )
