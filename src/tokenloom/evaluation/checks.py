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
    passed: tuple[str, ...]
    round_trip: float | None  # the share of the sample that comes back exactly
    destroyed: str  # characters that the normalizer turns into others
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Subject:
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
        return auto.load(self.bundle.files)


def _comes_back(bundle: Bundle, text: str) -> bool:
    """Whether a text decodes to its normalised self. Unless it is byte-level, spacing and UNK spans may differ."""
    engine, unk, normalized = bundle.engine, bundle.unk_id, normalized_by(bundle.engine, text)
    # An UNK's span is only exact in text that the normalizer leaves alone.
    source = normalized if unk in bundle.encode(text).ids else text
    encoding, known, kept, end = bundle.encode(source), [], [], 0
    for at, (start, stop) in zip(encoding.ids, encoding.offsets, strict=True):
        if at == unk:
            kept.append(source[end:start])
            end = max(end, stop)
        else:
            known.append(at)
    expected = normalized_by(bundle.engine, " ".join([*kept, source[end:]]))
    decoded = normalized_by(bundle.engine, engine.decode(known, skip_special_tokens=False))
    strips = any(bundle.added[at]["lstrip"] or bundle.added[at]["rstrip"] for at in known if at in bundle.added)
    if bundle.is_byte_level and not strips:
        # A space that the text starts with cannot be told from one that the pipeline adds.
        return decoded == expected or (TextPipeline.of(bundle).adds_space and f" {decoded}" == expected)
    # Marks on either side of an UNK meet in the decoded text, where they may compose or change places.
    ours, theirs = ("".join(unicodedata.normalize("NFD", it).replace("▁", " ").split()) for it in (decoded, expected))
    return ours == theirs or (len(known) < len(encoding.ids) and sorted(ours) == sorted(theirs))


def _is_worse_than_base(subject: Subject, text: str) -> bool:
    """For a text that does not come back exactly: whether a new term stands in it, and the base gives it back."""
    base, bundle = subject.base, subject.bundle
    if base is None:
        return False
    terms = (bundle.added[at] for at in bundle.encode(text).ids if at in bundle.added)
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
        for token, at in zip(encoding.tokens, encoding.ids, strict=True):
            if bundle.vocab.get(token) != at:
                return f"the template gives {token!r} the id {at}, which is not its own"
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
    filled = {at for at, seen in zip(batch["input_ids"][0], batch["attention_mask"][0], strict=True) if not seen}
    return None if filled <= {subject.bundle.role_id("pad")} else f"a batch is padded with {filled}"


def _reachable(subject: Subject) -> str | None:
    """Every new token must be what the model gives for its own spelling."""
    bundle, old = subject.bundle, subject.base.vocab if subject.base else {}
    settings = bundle.document["model"]
    prefix = settings.get("continuing_subword_prefix")

    def is_whole(tokenizer: Bundle, token: str) -> bool:
        return [piece.id for piece in tokenizer.engine.model.tokenize(token)] == [tokenizer.vocab[token]]

    for token, at in bundle.vocab.items():
        if at in bundle.added or old.get(token) == at or (settings.get("byte_fallback") and token.startswith("<0x")):
            continue
        if prefix and token.startswith(prefix):  # the longest match finds it after any piece
            continue
        if not is_whole(bundle, token) and not (subject.base and token in old and not is_whole(subject.base, token)):
            return f"no text gives {token!r}"
    return None


def _same_in_transformers(subject: Subject) -> str | None:
    wrapped, texts = subject.wrapped, [text[:2000] for text in subject.texts[:200]]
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
    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text.strip().replace("İ", "i").lower())

    characters = sorted(set("".join(texts))) if bundle.engine.normalizer else []
    changed = (
        one for one in characters if one.isprintable() and plain(normalized_by(bundle.engine, one)) != plain(one)
    )
    # Some are only spelled otherwise, and come back.
    return "".join(one for one in changed if plain(bundle.engine.decode(bundle.encode(one).ids)) != plain(one))


def _deleted_joiners(bundle: Bundle, texts: Sequence[str]) -> list[Notice]:
    """They are invisible, and part of the spelling in Sinhala, Persian and many Indic languages."""
    found = (it for it in _JOINERS if any(it in text for text in texts))
    names = [
        f"U+{ord(it):04X} ({unicodedata.name(it).lower()})"
        for it in found
        if it not in normalized_by(bundle.engine, f"a{it}b")
    ]
    message = (
        f"The normalizer deletes {' and '.join(names)}, which changes how words in this corpus are spelled. "
        "A tokenizer that has no base keeps them."
    )
    return [Notice("joiners_deleted", message)] if names else []


def check(
    bundle: Bundle, texts: Sequence[str], base: Bundle | None = None, change: BaseChange | None = None
) -> Checked:
    """`change` is given for a tokenizer that extends or prunes its base, and so must behave like it."""
    subject = Subject(bundle, [*PROBES, *texts], base)
    for name, complaint in CHECKS.items():
        if problem := complaint(subject):
            raise failed_check(name, problem)
    warnings = same_as_base(subject.wrapped, bundle, change, texts) if change else []
    exact = [text == decoded for text, decoded in zip(texts, subject.decoded[len(PROBES) :], strict=True)]
    return Checked(
        passed=(*CHECKS, *(["same_as_base"] if change else [])),
        warnings=(*warnings, *_deleted_joiners(bundle, texts)),
        round_trip=sum(exact) / len(exact) if exact else None,
        destroyed=_destroyed(bundle, texts),
    )
