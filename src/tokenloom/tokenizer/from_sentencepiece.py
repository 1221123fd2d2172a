"""Converts a SentencePiece model, Unigram or BPE, to a tokenizer.json."""

import base64
import json
from collections.abc import Mapping
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from transformers.convert_slow_tokenizer import generate_merges

from tokenloom.errors import InputError
from tokenloom.tokenizer import auto, compat, sentencepiece_model
from tokenloom.tokenizer.bundle import BYTE_SCORE, CONFIG, SENTENCEPIECE_FILES, TOKENIZER, Bundle, Json
from tokenloom.tokenizer.probes import PLAIN_PROBES, PROBES, own_words
from tokenloom.tokenizer.sentencepiece_model import Piece

_MARK = "▁"
_BEFORE_ALL = 1.0  # no learned piece has a positive score


def _replace(pattern: Json, content: str) -> Json:
    return {"type": "Replace", "pattern": pattern, "content": content}


def _pipeline(proto: Any) -> Json:
    """SentencePiece's own steps, as parts of a tokenizer.json. For a plain model, they come to Llama 2's pipeline."""
    spec = proto.normalizer_spec
    normalizers = []
    decoders = [_replace({"String": _MARK}, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if spec.precompiled_charsmap:
        normalizers.append(
            {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(spec.precompiled_charsmap).decode()}
        )
    if spec.remove_extra_whitespaces:
        normalizers += [_replace({"Regex": r"\A +| +\z"}, ""), _replace({"Regex": " {2,}"}, " ")]
    if spec.add_dummy_prefix:
        normalizers.append({"type": "Prepend", "prepend": _MARK})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": [*normalizers, _replace({"String": " "}, _MARK)]},
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


def _is_run_of_spaces(piece: Any) -> bool:
    """Whether a piece is a user-defined symbol of spaces alone.

    Such a symbol is matched after spaces are marked, which is too late for an added token. Merges make it.
    """
    return bool(piece.type == Piece.USER_DEFINED and not piece.piece.strip(_MARK))


def _merges(proto: Any) -> list[list[str]]:
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == Piece.NORMAL}
    scores |= {piece.piece: _BEFORE_ALL for piece in proto.pieces if _is_run_of_spaces(piece)}
    return list(map(list, generate_merges({piece: index for index, piece in enumerate(scores)}, scores)))


def _document(proto: Any) -> Json:
    """The model as a tokenizer.json, with its own ids."""
    trainer = proto.trainer_spec
    if trainer.model_type == trainer.BPE:
        vocab = {piece.piece: index for index, piece in enumerate(proto.pieces)}
        model = {
            "type": "BPE",
            "vocab": vocab,
            "merges": _merges(proto),
            "unk_token": trainer.unk_piece,
            "fuse_unk": True,
        }
    else:
        scored = [[piece.piece, BYTE_SCORE if piece.type == Piece.BYTE else piece.score] for piece in proto.pieces]
        model = {"type": "Unigram", "vocab": scored, "unk_id": trainer.unk_id}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = []
    for index, piece in enumerate(proto.pieces):
        if piece.type in (Piece.UNKNOWN, Piece.CONTROL, Piece.USER_DEFINED) and not _is_run_of_spaces(piece):
            added.append({"id": index, "content": piece.piece, **flags, "special": piece.type != Piece.USER_DEFINED})
    model["byte_fallback"] = trainer.byte_fallback
    return {"version": "1.0", "added_tokens": added, **_pipeline(proto), "post_processor": None, "model": model}


def _difference(document: Json, content: bytes) -> str | None:
    """The first probe that the tokenizer.json splits otherwise than the SentencePiece model, if any."""
    bundle = Bundle.of(compat.with_specials(json.dumps(document).encode(), []), {})
    texts = [*PLAIN_PROBES, *PROBES, *(f"x{word}s{word}" for word in own_words(bundle)[::20])]
    return sentencepiece_model.compare(bundle, content, texts).difference


def convert(files: Mapping[str, bytes], _: str | None) -> dict[str, bytes]:
    """Adds a tokenizer.json to the files, and holds it to the pieces that sentencepiece gives."""
    content = next(files[name] for name in SENTENCEPIECE_FILES if name in files)
    try:
        processor = sentencepiece.SentencePieceProcessor(model_proto=content)
    except RuntimeError:
        raise InputError("it is neither a SentencePiece model nor a tiktoken rank file") from None
    proto = sentencepiece_model_pb2.ModelProto.FromString(content)
    trainer = proto.trainer_spec
    if trainer.model_type not in (trainer.UNIGRAM, trainer.BPE):
        raise InputError("it is a SentencePiece model of words or characters, and only Unigram and BPE are supported")
    if trainer.treat_whitespace_as_suffix:
        raise InputError("its pieces mark the ends of words, which is not supported")
    made = dict(files)
    if not auto.names_a_class(files):
        document = _document(proto)
        ids = {role: getattr(processor, f"{role}_id")() for role in ("unk", "bos", "eos", "pad")}
        roles = {f"{role}_token": processor.id_to_piece(index) for role, index in ids.items() if index >= 0}
        made[CONFIG] = json.dumps(roles | json.loads(files.get(CONFIG, b"{}"))).encode()
    else:
        document = json.loads(auto.tokenizer_json(files))
        if _difference(document, content):
            # The class gives the ids and the template, but it splits text otherwise than the model. The model wins.
            document |= _pipeline(proto)
            if trainer.model_type == trainer.BPE:
                document["model"]["merges"] = _merges(proto)
    text = _difference(document, content)
    if text is not None:
        raise InputError(f"once converted, it gives other pieces than sentencepiece for {text[:60]!r}")
    return made | {TOKENIZER: json.dumps(document).encode()}
