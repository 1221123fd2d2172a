"""What must hold of a saved tokenizer before it is registered. Each check returns its complaint, if any."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenloom.counting.text_pipeline import TextPipeline
from tokenloom.errors import failed_check
from tokenloom.evaluation.same_as_base import BaseChange, same_as_base
from tokenloom.notices import Notice
from tokenloom.records.base import Record
from tokenloom.tokenizer import auto, compat
from tokenloom.tokenizer.bundle import Bundle, normalized_by
from tokenloom.tokenizer.probes import PROBES

_JOINERS = "\u200c\u200d"


class Checked(Record):
    """What the checks found out about a tokenizer that passed them."""

    passed: tuple[str, ...]
    round_trip: float | None  # the share of the sample that comes back exactly
    destroyed: str  # characters that the normalizer turns into others
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Subject:
    """The tokenizer and the texts that are checked, with the work that several checks share."""

    bundle: Bundle
    texts: Sequence[str]
    base: Bundle | None = None  # its own faults are not held against what is made from it

    @cached_property
    def ids(self) -> list[list[int]]:
        return compat.ids(self.bundle.engine, list(self.texts), add_special_tokens=False)

    @cached_property
    def decoded(self) -> list[str]:
        return list(self.bundle.engine.decode_batch(self.ids, skip_special_tokens=False))

    @cached_property
    def wrapped(self) -> Any:
        """The tokenizer as `AutoTokenizer` loads it."""
        return auto.load(self.bundle.files)


def _without_spacing(text: str) -> str:
    """The text in NFD, with no white space and no SentencePiece space marks."""
    return "".join(unicodedata.normalize("NFD", text).replace("▁", " ").split())


def _comes_back(bundle: Bundle, text: str) -> bool:
    """Whether a text decodes to its normalised self. Unless it is byte-level, spacing and UNK spans may differ."""
    engine = bundle.engine
    unk = bundle.unk_id
    normalized = normalized_by(engine, text)
    # An UNK's span is only exact in text that the normalizer leaves alone.
    source = normalized if unk in bundle.encode(text).ids else text
    encoding = bundle.encode(source)
    known_ids = []
    between_unks = []
    end = 0
    for token_id, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
        if token_id == unk:
            between_unks.append(source[end:start])
            end = max(end, stop)
        else:
            known_ids.append(token_id)
    expected = normalized_by(engine, " ".join([*between_unks, source[end:]]))
    decoded = normalized_by(engine, engine.decode(known_ids, skip_special_tokens=False))
    added = (bundle.added[token_id] for token_id in known_ids if token_id in bundle.added)
    strips = any(token["lstrip"] or token["rstrip"] for token in added)
    if bundle.is_byte_level and not strips:
        # A space that the text starts with cannot be told from one that the pipeline adds.
        return decoded == expected or (TextPipeline.of(bundle).adds_space and f" {decoded}" == expected)
    ours, theirs = _without_spacing(decoded), _without_spacing(expected)
    has_unk = len(known_ids) < len(encoding.ids)
    # Marks on either side of an UNK meet in the decoded text, where they may compose or change places.
    return ours == theirs or (has_unk and sorted(ours) == sorted(theirs))


def _is_worse_than_base(subject: Subject, text: str) -> bool:
    """Whether a text that does not come back exactly holds a new term, while the base gives it back."""
    base, bundle = subject.base, subject.bundle
    if base is None:
        return False
    terms = (bundle.added[token_id] for token_id in bundle.encode(text).ids if token_id in bundle.added)
    if not any(not term["special"] and term["content"] not in base.vocab for term in terms):
        return False
    return bool(base.engine.decode(base.encode(text).ids, skip_special_tokens=False) == text)


def _round_trip(subject: Subject) -> str | None:
    for text, decoded in zip(subject.texts, subject.decoded, strict=True):
        if text != decoded and (_is_worse_than_base(subject, text) or not _comes_back(subject.bundle, text)):
            if subject.base and not _comes_back(subject.base, text):
                continue
            return f"{text[:60]!r} comes back as {decoded[:60]!r}"
    return None


def _ids_in_range(subject: Subject) -> str | None:
    bundle = subject.bundle
    if len(set(bundle.vocab.values())) != len(bundle.vocab):
        return "two tokens share an id"
    if bundle.size != len(bundle.vocab) and not (subject.base and subject.base.size != len(subject.base.vocab)):
        return f"{len(bundle.vocab):,} tokens have ids up to {bundle.size - 1:,}"
    for encoding in (bundle.engine.encode(""), bundle.engine.encode("", "")):
        for token, token_id in zip(encoding.tokens, encoding.ids, strict=True):
            if bundle.vocab.get(token) != token_id:
                return f"the template gives {token!r} the id {token_id}, which is not its own"
    return None


def _specials_whole(subject: Subject) -> str | None:
    bundle = subject.bundle
    specials = [token["content"] for token in bundle.added.values() if token["special"]]
    for token in dict.fromkeys([*bundle.roles.values(), *specials]):
        if bundle.vocab.get(token) not in bundle.engine.encode(f"a {token} b", add_special_tokens=False).ids:
            return f"{token!r} is split"
    return None


def _padding(subject: Subject) -> str | None:
    roles = subject.bundle.roles
    if roles.get("pad") in (None, roles.get("eos"), roles.get("unk")):
        return "there is no pad token of its own"
    batch = subject.wrapped(["a", "a b c d e f"], padding=True)
    shorter = zip(batch["input_ids"][0], batch["attention_mask"][0], strict=True)
    filled = {token_id for token_id, attended in shorter if not attended}
    return None if filled <= {subject.bundle.role_id("pad")} else f"a batch is padded with {filled}"


def _reachable(subject: Subject) -> str | None:
    """Every new token must be what the model gives for its own spelling."""
    bundle, base = subject.bundle, subject.base
    old_vocab = base.vocab if base else {}
    settings = bundle.document["model"]
    prefix = settings.get("continuing_subword_prefix")

    def is_whole(tokenizer: Bundle, token: str) -> bool:
        return [piece.id for piece in tokenizer.engine.model.tokenize(token)] == [tokenizer.vocab[token]]

    for token, token_id in bundle.vocab.items():
        if token_id in bundle.added or old_vocab.get(token) == token_id:
            continue
        if settings.get("byte_fallback") and token.startswith("<0x"):
            continue
        if prefix and token.startswith(prefix):  # the longest match finds it after any piece
            continue
        if is_whole(bundle, token):
            continue
        is_fault_of_base = base is not None and token in old_vocab and not is_whole(base, token)
        if not is_fault_of_base:
            return f"no text gives {token!r}"
    return None


def _same_in_transformers(subject: Subject) -> str | None:
    wrapped = subject.wrapped
    texts = [text[:2000] for text in subject.texts[:200]]
    if len(wrapped) != len(subject.bundle.vocab):
        return f"transformers counts {len(wrapped):,} tokens, not {len(subject.bundle.vocab):,}"
    expected = compat.ids(subject.bundle.engine, texts, add_special_tokens=True)
    for text, ids, ours in zip(texts, wrapped(texts, verbose=False)["input_ids"], expected, strict=True):
        if ids != ours:
            return f"transformers gives other ids for {text[:60]!r}"
    return None


CHECKS: dict[str, Callable[[Subject], str | None]] = {
    "ids_in_range": _ids_in_range,
    "specials_whole": _specials_whole,
    "round_trip": _round_trip,
    "reachable": _reachable,
    "padding": _padding,
    "same_in_transformers": _same_in_transformers,
}


def _destroyed(bundle: Bundle, texts: Sequence[str]) -> str:
    """The characters of the texts that the normalizer turns into others for good."""

    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text.strip().replace("İ", "i").lower())

    characters = sorted(set("".join(texts))) if bundle.engine.normalizer else []
    changed = (
        character
        for character in characters
        if character.isprintable() and plain(normalized_by(bundle.engine, character)) != plain(character)
    )
    # Some are only spelled otherwise, and come back.
    return "".join(
        character
        for character in changed
        if plain(bundle.engine.decode(bundle.encode(character).ids)) != plain(character)
    )


def _deleted_joiners(bundle: Bundle, texts: Sequence[str]) -> list[Notice]:
    """Warns if the normalizer deletes zero-width joiners or non-joiners that the texts hold.

    They are invisible, and part of the spelling in Sinhala, Persian and many Indic languages.
    """
    names = []
    for joiner in _JOINERS:
        is_in_corpus = any(joiner in text for text in texts)
        if is_in_corpus and joiner not in normalized_by(bundle.engine, f"a{joiner}b"):
            names.append(f"U+{ord(joiner):04X} ({unicodedata.name(joiner).lower()})")
    if not names:
        return []
    message = (
        f"The normalizer deletes {' and '.join(names)}, which changes how words in this corpus are spelled. "
        "A tokenizer that has no base keeps them."
    )
    return [Notice("joiners_deleted", message)]


def check(
    bundle: Bundle, texts: Sequence[str], base: Bundle | None = None, change: BaseChange | None = None
) -> Checked:
    """Runs every check on a tokenizer, and raises for the first that fails.

    `change` is given for a tokenizer that extends or prunes its base, and so must behave like it.
    """
    subject = Subject(bundle, [*PROBES, *texts], base)
    for name, complaint in CHECKS.items():
        problem = complaint(subject)
        if problem:
            raise failed_check(name, problem)
    passed = list(CHECKS)
    warnings = []
    if change:
        warnings = same_as_base(subject.wrapped, bundle, change, texts)
        passed.append("same_as_base")
    exact = [text == decoded for text, decoded in zip(texts, subject.decoded[len(PROBES) :], strict=True)]
    return Checked(
        passed=tuple(passed),
        warnings=(*warnings, *_deleted_joiners(bundle, texts)),
        round_trip=sum(exact) / len(exact) if exact else None,
        destroyed=_destroyed(bundle, texts),
    )
