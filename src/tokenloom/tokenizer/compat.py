"""The calls that differ between `tokenizers` 0.x and 1.0. The full install has 0.x; the light client takes either."""

import json
from collections.abc import Sequence
from typing import Any

import tokenizers

from tokenloom.tokenizer.steps import ALWAYS_ADD_SPACE, MARK_SPACES

_IS_1 = hasattr(tokenizers.Tokenizer, "compile")
_STRIP_SPACE = {"type": "Strip", "content": " ", "start": 1, "stop": 0}


class _AlwaysAddingSpace:
    """An engine that adds a space even to a text that starts with one.

    1.0 takes only one Metaspace, which adds no space there.
    """

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    @staticmethod
    def _spaced(text: str) -> str:
        return f" {text}" if text.startswith(" ") else text

    def encode(self, text: str, **options: bool) -> Any:
        return self._engine.encode(self._spaced(text), **options)

    def tokenize(self, text: str, **options: bool) -> Any:
        return self._engine.tokenize(self._spaced(text), **options)

    def encode_batch(self, texts: list[str], **options: bool) -> Any:
        return self._engine.encode_batch(list(map(self._spaced, texts)), **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


class _StrippingSpace:
    """An engine that takes the added space off what it decodes. In 1.0, a Strip after ByteLevel has no effect."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine

    def decode(self, ids: list[int], **options: bool) -> str:
        return str(self._engine.decode(ids, **options)).removeprefix(" ")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def parse(data: bytes) -> Any:
    """An engine that encodes and decodes. Raises ValueError for a file that is no tokenizer."""
    if not _IS_1:
        return tokenizers.Tokenizer.from_buffer(data)
    needs_help = b'"Strip"' in data or data.count(b'"Metaspace"') >= len(ALWAYS_ADD_SPACE)
    if not needs_help:
        return tokenizers.Tokenizer.from_str(data.decode()).compile()
    document = json.loads(data)
    steps = (document.get("pre_tokenizer") or {}).get("pretokenizers", [])
    decoders = (document.get("decoder") or {}).get("decoders", [])
    always_adds_space = steps[:3] == ALWAYS_ADD_SPACE
    strips_space = decoders[1:] == [_STRIP_SPACE] and decoders[0]["type"] == "ByteLevel"
    if always_adds_space:
        steps[:3] = [MARK_SPACES | {"prepend_scheme": "first"}]
    if strips_space:
        document["decoder"] = decoders[0]
    engine = tokenizers.Tokenizer.from_str(json.dumps(document)).compile()
    if always_adds_space:
        engine = _AlwaysAddingSpace(engine)
    return _StrippingSpace(engine) if strips_space else engine


def tokens(engine: Any, text: str, *, add_special_tokens: bool) -> list[str]:
    """The tokens of a text, as the vocabulary spells them."""
    if _IS_1:
        return list(engine.tokenize(text, add_special_tokens=add_special_tokens))
    return list(engine.encode(text, add_special_tokens=add_special_tokens).tokens)


def ids(engine: Any, texts: list[str], *, add_special_tokens: bool) -> list[list[int]]:
    """The ids of each text."""
    encode = engine.encode_batch if _IS_1 else engine.encode_batch_fast
    return [list(encoding.ids) for encoding in encode(texts, add_special_tokens=add_special_tokens)]


def serialised(engine: Any) -> bytes:
    """An engine's tokenizer.json, for 0.x only.

    Padding and truncation are left out: saved in the file, they would apply to every later call.
    """
    engine.no_padding()
    engine.no_truncation()
    return str(engine.to_str()).encode()


def with_specials(data: bytes, specials: Sequence[str]) -> bytes:
    """A tokenizer.json in which these tokens are special. One that is new gets the next id."""
    if not _IS_1:
        engine = parse(data)
        engine.add_special_tokens(list(specials))
        return serialised(engine)
    # 1.0 would save a format that 0.x, and so transformers, cannot read. The document is edited instead.
    editable = tokenizers.Tokenizer.from_str(data.decode())
    editable.add_special_tokens(list(specials))
    engine = editable.compile()
    document = json.loads(data) | {"padding": None, "truncation": None}
    document["model"].setdefault("type", type(editable.model).__name__)
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    added = [token for token in document["added_tokens"] if token["content"] not in specials]
    added += [{"id": engine.token_to_id(token), "content": token, **flags} for token in dict.fromkeys(specials)]
    document["added_tokens"] = sorted(added, key=lambda token: token["id"])
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
