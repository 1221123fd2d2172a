"""Writes a tokenizer as a SentencePiece model, and compares the two."""

import base64
import math
import struct
import sys
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from tokenloom.errors import RefusedError
from tokenloom.notices import Notice
from tokenloom.tokenizer import compat
from tokenloom.tokenizer.bundle import BYTE_PIECES, Bundle, Json, engine_of, normalized_by, steps_of
from tokenloom.tokenizer.probes import PLAIN_PROBES, own_words
from tokenloom.tokenizer.steps import DOTTED_I

Piece = sentencepiece_model_pb2.ModelProto.SentencePiece
_MARK = "▁"
_SPACING_STEPS = ("Prepend", "Replace", "Strip")  # SentencePiece has settings for these
_TIE = 1e-4  # relative; SentencePiece adds scores up in 32 bits


def _refuse(why: str) -> RefusedError:
    return RefusedError(f"SentencePiece would give other ids than this tokenizer: {why}.")


def _is_assigned(character: str) -> bool:
    return unicodedata.category(character) not in ("Cn", "Cs", "Co")


def _character_map(steps: list[Json]) -> bytes:
    """Normalizers as SentencePiece's table, which maps each character by itself."""
    precompiled = [step["precompiled_charsmap"] for step in steps if step["type"] == "Precompiled"]
    if precompiled:
        return base64.b64decode(precompiled[0] or "")
    if not steps:
        return b""
    normalizer = engine_of(normalizer={"type": "Sequence", "normalizers": steps}).normalizer
    rules = []
    for character in filter(_is_assigned, map(chr, range(1, sys.maxunicode + 1))):
        normalized = normalizer.normalize_str(character)
        if normalized != character:
            code_points = " ".join(f"{code_point:X}" for code_point in map(ord, normalized))
            rules.append(f"{ord(character):X}\t{code_points}\n")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.tsv")
        path.write_text("".join(rules))
        sentencepiece.set_min_log_level(2)
        compiled = sentencepiece.SentencePieceNormalizer(rule_tsv=str(path)).serialized_model_proto()
    return bytes(sentencepiece_model_pb2.ModelProto.FromString(compiled).normalizer_spec.precompiled_charsmap)


def _from_pipeline(bundle: Bundle) -> Any:
    """A model with no pieces, and the settings that come nearest to a tokenizer.json's pipeline."""
    normalizers = steps_of(bundle.document["normalizer"])
    steps = [*normalizers, *steps_of(bundle.document["pre_tokenizer"])]
    proto = sentencepiece_model_pb2.ModelProto()
    spec = proto.normalizer_spec
    trainer = proto.trainer_spec
    trainer.model_type = trainer.UNIGRAM if bundle.kind == "Unigram" else trainer.BPE
    trainer.byte_fallback = bool(bundle.document["model"].get("byte_fallback"))
    mapping = [step for step in normalizers if step["type"] not in _SPACING_STEPS or step == DOTTED_I]
    spec.precompiled_charsmap = _character_map(mapping)
    spec.name = "user_defined" if spec.precompiled_charsmap else "identity"
    spec.add_dummy_prefix = any(
        step["type"] == "Prepend" or step.get("prepend_scheme") in ("first", "always") for step in steps
    )
    spec.remove_extra_whitespaces = any(
        step["type"] == "WhitespaceSplit" or step.get("pattern") == {"Regex": " {2,}"} for step in steps
    )
    return proto


def _descending(start: float) -> Iterator[float]:
    """Scores below `start` that all differ in 32 bits. Mistral's lowest is -1e9, where a step of 1 is lost."""
    while True:
        start = struct.unpack("f", struct.pack("f", start - max(1, abs(start) * 2**-22)))[0]
        yield start


def _scores(bundle: Bundle, known: dict[str, Any]) -> dict[str, float]:
    """The tokens' scores. Those of a BPE's new tokens fall in the order of its merges.

    SentencePiece's BPE has no merges: it joins the pair that makes the piece with the highest score.
    """
    model = bundle.document["model"]
    if bundle.kind == "Unigram":
        return dict(model["vocab"])
    merged = dict.fromkeys("".join(pair) for pair in model["merges"])
    new = (token for token in {**merged, **model["vocab"]} if token not in known)
    lowest = min((piece.score for piece in known.values()), default=0)
    return dict(zip(new, _descending(lowest), strict=False))


def _piece(bundle: Bundle, token: str, scores: dict[str, float], known: dict[str, Any]) -> Any:
    """A token as a piece, with its type and score. `known` holds the base model's pieces, by their text."""
    token_id = bundle.vocab[token]
    added = bundle.added.get(token_id)
    if token in known:
        piece = Piece.FromString(known[token].SerializeToString())
        # Protecting a term may have raised its score.
        if piece.type == Piece.NORMAL and not math.isclose(scores.get(token, piece.score), piece.score, rel_tol=1e-6):
            piece.score = scores[token] if not added else piece.score
        return piece
    if token_id == bundle.unk_id:
        return Piece(piece=token, score=0, type=Piece.UNKNOWN)
    if added and added["special"]:
        return Piece(piece=token, score=0, type=Piece.CONTROL)
    if added:
        text = normalized_by(bundle.engine, token) if added["normalized"] else token
        return Piece(piece=text.replace(" ", _MARK), score=0, type=Piece.USER_DEFINED)
    if bundle.document["model"].get("byte_fallback") and token in BYTE_PIECES:
        return Piece(piece=token, score=0, type=Piece.BYTE)
    return Piece(piece=token, score=scores[token], type=Piece.NORMAL)


def _in_order(bundle: Bundle, known: dict[str, Any]) -> list[str]:
    """The tokens by id. But XLM-R's class puts a <pad> that its model lacks among the first, and shifts the rest."""
    tokens = sorted(bundle.vocab, key=bundle.vocab.__getitem__)
    kept = [token for token in known if token in bundle.vocab]
    if tokens[: len(kept)] == kept:
        return tokens
    return [*kept, *tokens[max(map(bundle.vocab.__getitem__, kept)) + 1 :]]


def write(bundle: Bundle, base_model: bytes | None = None) -> bytes:
    """The tokenizer as a SentencePiece model's bytes. A `base_model` keeps its normalizer, piece types and scores."""
    if bundle.kind not in ("Unigram", "BPE") or bundle.is_byte_level or bundle.unk_id is None:
        raise _refuse("it is neither a Unigram nor a BPE over characters, as Llama 2's is")
    proto = sentencepiece_model_pb2.ModelProto.FromString(base_model) if base_model else _from_pipeline(bundle)
    known = {piece.piece: piece for piece in proto.pieces}
    scores = _scores(bundle, known)
    pieces = [_piece(bundle, token, scores, known) for token in _in_order(bundle, known)]
    # A self-test names the old pieces. Newer releases of the library have dropped that field, and keep it as unknown.
    for field in {"pieces", "self_test_data"} & set(proto.DESCRIPTOR.fields_by_name):
        proto.ClearField(field)
    proto.DiscardUnknownFields()
    proto.pieces.extend(pieces)
    trainer = proto.trainer_spec
    indexes = {piece.piece: index for index, piece in enumerate(pieces)}
    trainer.vocab_size = len(pieces)
    for role in ("unk", "bos", "eos", "pad"):
        keeps_base_piece = bool(base_model) and getattr(trainer, f"{role}_piece") in indexes
        if not keeps_base_piece and bundle.roles.get(role) in indexes:
            setattr(trainer, f"{role}_piece", bundle.roles[role])
        setattr(trainer, f"{role}_id", indexes.get(getattr(trainer, f"{role}_piece"), -1))
    return bytes(proto.SerializeToString(deterministic=True))


@dataclass(frozen=True)
class Agreement:
    """How far a tokenizer and a SentencePiece model agree on some texts."""

    difference: str | None  # the first text that gives other pieces
    ties: int = 0  # texts that differ only in which of two equally good splits is taken
    is_shifted: bool = False  # the same piece has another id


def compare(bundle: Bundle, model: bytes, texts: Sequence[str]) -> Agreement:
    """Encodes the texts with the tokenizer and with a SentencePiece model, and compares the ids.

    Texts with a special token are left out, since SentencePiece never reads one from text.
    """
    try:
        processor = sentencepiece.SentencePieceProcessor(model_proto=model)
    except RuntimeError as error:
        raise _refuse(f"it does not load the model ({error})") from None
    specials = {token_id for token_id, token in bundle.added.items() if token["special"]} - {bundle.unk_id}
    pieces = processor.id_to_piece(list(range(len(processor))))
    our_ids = [bundle.vocab.get(piece, index) for index, piece in enumerate(pieces)]
    scores = [score for _, score in bundle.document["model"]["vocab"]] if bundle.kind == "Unigram" else None

    def is_tie(ours: list[int], theirs: list[int]) -> bool:
        if scores is None or b"".join(map(bundle.spelling, ours)) != b"".join(map(bundle.spelling, theirs)):
            return False
        ours_total = math.fsum(scores[token_id] for token_id in ours if token_id < len(scores))
        theirs_total = math.fsum(scores[token_id] for token_id in theirs if token_id < len(scores))
        return math.isclose(ours_total, theirs_total, rel_tol=_TIE / 100, abs_tol=_TIE)

    unk = bundle.engine.id_to_token(bundle.unk_id or 0)
    by_tokenizer = compat.ids(bundle.engine, list(texts), add_special_tokens=False)
    by_model = processor.encode(list(texts))
    ties = 0
    for text, ours, indexes in zip(texts, by_tokenizer, by_model, strict=True):
        if not specials.isdisjoint(ours) or unk in text:
            continue
        theirs = [our_ids[index] for index in indexes]
        if ours != theirs:
            if not is_tie(ours, theirs):
                return Agreement(text)
            ties += 1
    return Agreement(None, ties, is_shifted=our_ids != list(range(len(pieces))))


def prove(bundle: Bundle, model: bytes, texts: Sequence[str], first_id: int = 0) -> list[Notice]:
    """Proves that a SentencePiece model agrees with the tokenizer, on the texts and on its own tokens.

    Those are the tokens from `first_id` on. Raises RefusedError if the two differ.
    Returns a notice for each limit of that agreement.
    """
    notes = []
    terms = [token["content"].strip() for token in bundle.added.values() if not token["special"]]
    texts = [*texts, *PLAIN_PROBES, *own_words(bundle, first_id), *(f"has {term} now" for term in terms)]
    if compare(bundle, model, [" a"]).difference:
        texts = [text.lstrip() for text in texts]
        message = (
            "SentencePiece marks a space before every text, even if one is there. So strip a text's leading space."
        )
        notes.append(Notice("leading_space", message))
    if compare(bundle, model, ["e\u0301"]).difference:
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        notes.append(Notice("needs_nfc", "SentencePiece does not compose accents, so give it text in NFC."))
    if any(_MARK in text for text in texts) and compare(bundle, model, [f"a{_MARK}b"]).difference:
        texts = [text.replace(_MARK, " ") for text in texts]
        notes.append(Notice("marker_in_text", f"SentencePiece reads the character {_MARK} in a text as a space."))
    agreement = compare(bundle, model, texts)
    if agreement.difference is not None:
        line = compare(bundle, model, [line.strip() for line in agreement.difference.splitlines()]).difference
        raise _refuse(f"they differ on {(line or agreement.difference)[:60]!r}")
    if agreement.is_shifted:
        message = (
            "The pieces are equal, and the ids are not: transformers shifts this model's ids, as it does the base's."
        )
        notes.append(Notice("ids_shifted", message))
    if agreement.ties:
        message = (
            f"In {agreement.ties:,} of {len(texts):,} texts, two splits had the same score, "
            "as for a run of one character, and SentencePiece took the other. All other ids were equal."
        )
        notes.append(Notice("tied_splits", message))
    return notes
