"""A tokenizer as the files of its folder."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import tokenizers

from tokenloom.errors import InputError, RefusedError
from tokenloom.machine import write_atomically
from tokenloom.records.base import sha256
from tokenloom.tokenizer import compat

TOKENIZER, CONFIG, CARD, TOKEN_MAP = "tokenizer.json", "tokenizer_config.json", "README.md", "token_map.json"
# transformers lays these over the two main files.
OVERRIDING = ("special_tokens_map.json", "added_tokens.json", "chat_template.jinja")
SENTENCEPIECE_FILES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "sentencepiece.model", "spm.model")
CLASS_FILES = ("normalizer.json",)  # that a tokenizer's class reads, and that hold no vocabulary
GENERIC_CLASS = "PreTrainedTokenizerFast"  # it takes tokenizer.json as it is; any other may rebuild the pipeline
ROLES = ("pad", "bos", "eos", "unk", "cls", "sep", "mask")
CARD_MARK = "Made with Tokenloom."
DEFAULT_MAX_LENGTH = 2048
Json = dict[str, Any]

_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_HIDDEN = [byte for byte in range(256) if byte not in _VISIBLE]
# The character that stands for each byte in a byte-level vocabulary.
BYTE_CHARACTERS = "".join(chr(byte if byte in _VISIBLE else 256 + _HIDDEN.index(byte)) for byte in range(256))
BYTE_PIECES = [f"<0x{byte:02X}>" for byte in range(256)]  # where a model of characters falls back to bytes
# At SentencePiece's own score of 0, the text "<0x41>" would match a Unigram's byte piece, and decode as "A".
BYTE_SCORE = -1000.0
_TO_BYTE = {ord(character): byte for byte, character in enumerate(BYTE_CHARACTERS)}


def bytes_of(token: str) -> bytes:
    """What a byte-level token spells."""
    return token.translate(_TO_BYTE).encode("latin-1")


def token_of(data: bytes) -> str:
    """The byte-level spelling of some bytes."""
    return data.decode("latin-1").translate(BYTE_CHARACTERS)


def normalized_by(engine: Any, text: str) -> str:
    return str(engine.normalizer.normalize_str(text)) if engine.normalizer else text


def steps_of(component: Json | None) -> list[Json]:
    """A normalizer, pre-tokenizer, post-processor or decoder, with its sequences flattened."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    inner = next(value for value in component.values() if isinstance(value, list))
    return [step for part in inner for step in steps_of(part)]


def is_byte_level(pre_tokenizer: Json | None) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps_of(pre_tokenizer))


def engine_of(**components: Any) -> Any:
    """A `tokenizers.Tokenizer` from parts of a tokenizer.json."""
    empty = {"type": "BPE", "vocab": {}, "merges": []}
    return tokenizers.Tokenizer.from_str(json.dumps({"version": "1.0", "model": empty, **components}))


def specials_without_a_role(added_tokens: Iterable[Json], config: Json) -> list[str]:
    roles = {config.get(f"{role}_token") for role in ROLES}
    return [token["content"] for token in added_tokens if token["special"] and token["content"] not in roles]


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]

    @classmethod
    def of(cls, data: bytes, config: Json, engine: Any = None) -> Self:
        """From a tokenizer.json, and the engine that wrote it, if that is at hand.

        The configuration is written here, since transformers 5's would not load in 4.x.
        """
        complete = {
            "model_input_names": ["input_ids", "attention_mask"],
            "model_max_length": DEFAULT_MAX_LENGTH,
            "clean_up_tokenization_spaces": False,
            "tokenizer_class": GENERIC_CLASS,
            **config,
        }
        if "additional_special_tokens" not in config:
            complete["additional_special_tokens"] = specials_without_a_role(json.loads(data)["added_tokens"], config)
        text = json.dumps(complete, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
        bundle = cls({TOKENIZER: data, CONFIG: text.encode()})
        if engine is not None:
            vars(bundle)["engine"] = engine
        return bundle

    def changed(self, data: bytes | None = None, **settings: Any) -> Self:
        """With another tokenizer.json or other settings, and the same files beside them."""
        main = self.of(data or self.files[TOKENIZER], self.config | settings, None if data else self.engine)
        return main.with_files({name: content for name, content in self.files.items() if name not in main.files})

    def with_files(self, more: dict[str, bytes]) -> Self:
        bundle = type(self)({**self.files, **more})
        vars(bundle).update({name: value for name, value in vars(self).items() if name != "files"})
        return bundle

    @cached_property
    def engine(self) -> Any:
        """It is shared, so change only a `copy` of it."""
        return self.copy()

    @cached_property
    def engine_without_specials(self) -> Any:
        """It reads special tokens in a text as plain text."""
        engine = self.copy()
        engine.encode_special_tokens = True
        return engine

    def copy(self) -> Any:
        return compat.parse(self.files[TOKENIZER])

    @cached_property
    def document(self) -> Json:
        return dict(json.loads(self.files[TOKENIZER]))

    @cached_property
    def config(self) -> Json:
        return dict(json.loads(self.files[CONFIG]))

    @cached_property
    def vocab(self) -> dict[str, int]:
        return dict(self.engine.get_vocab())

    @property
    def digest(self) -> str:
        return sha256(self.files[TOKENIZER])

    @cached_property
    def size(self) -> int:
        """The rows that an embedding matrix needs."""
        return max(self.vocab.values(), default=-1) + 1

    @property
    def kind(self) -> str:
        return str(self.document["model"]["type"])

    @cached_property
    def is_byte_level(self) -> bool:
        return is_byte_level(self.document["pre_tokenizer"])

    @cached_property
    def added(self) -> dict[int, Json]:
        return {token["id"]: token for token in self.document["added_tokens"]}

    @property
    def roles(self) -> dict[str, str]:
        return {role: self.config[f"{role}_token"] for role in ROLES if self.config.get(f"{role}_token")}

    @property
    def named_tokens(self) -> dict[str, str]:
        """Roles that only some models have, such as Gemma 3's `boi_token`."""
        named = self.config.get("extra_special_tokens")
        return named if isinstance(named, dict) else {}

    def role_token(self, role: str) -> str | None:
        """BERT's kind starts and ends a text with CLS and SEP, so those stand in for BOS and EOS."""
        return self.roles.get(role) or self.roles.get({"bos": "cls", "eos": "sep"}.get(role, role))

    def role_id(self, role: str) -> int | None:
        return self.engine.token_to_id(token) if (token := self.role_token(role)) else None

    @property
    def class_name(self) -> str:
        return str(self.config.get("tokenizer_class", GENERIC_CLASS))

    @property
    def has_own_class(self) -> bool:
        return self.class_name != GENERIC_CLASS

    @property
    def sentencepiece_file(self) -> str | None:
        return next((name for name in SENTENCEPIECE_FILES if name in self.files), None)

    @property
    def unk_id(self) -> int | None:
        """The id that the model gives to text it cannot spell. GPT-2 has the role, and no such id."""
        model = self.document["model"]
        found = self.vocab.get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        return None if found is None else int(found)

    def encode(self, text: str, *, add_special_tokens: bool = False) -> Any:
        try:
            return self.engine.encode(text, add_special_tokens=add_special_tokens)
        except TypeError:
            raise InputError(f"Can encode only a string of valid Unicode, not this {type(text).__name__}.") from None

    def spelling(self, at: int) -> bytes:
        """What a token stands for, with a space where it starts a word."""
        token: str = self.engine.id_to_token(at) or ""
        model = self.document["model"]
        if at in self.added:
            return token.encode()
        if self.is_byte_level:
            with suppress(UnicodeEncodeError):
                return bytes_of(token)
        if model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        if prefix := model.get("continuing_subword_prefix"):
            return (token.removeprefix(prefix) if token.startswith(prefix) else " " + token).encode()
        return token.replace("▁", " ").encode()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """The tokens as text for people to read. Part of a character is shown as its bytes."""
        return [self.spelling(at).decode(errors="backslashreplace") for at in ids]

    def with_pad(self) -> Self:
        """With a pad token of its own: one that is also EOS or UNK would be masked out of training."""
        roles = self.roles
        if roles.get("pad") not in (None, roles.get("eos"), roles.get("unk")):
            return self
        return self.changed(compat.with_specials(self.files[TOKENIZER], ["<|pad|>"]), pad_token="<|pad|>")

    def save(self, folder: str | os.PathLike[str]) -> list[str]:
        """Returns the names written. Someone else's README stays."""
        check_folder(folder)
        card = Path(folder, CARD)
        was_ours = card.is_file() and CARD_MARK.encode() in card.read_bytes()
        is_theirs = card.is_file() and not was_ours
        write_files(folder, files := {name: it for name, it in self.files.items() if not (name == CARD and is_theirs)})
        for name in {TOKEN_MAP, *(SENTENCEPIECE_FILES if was_ours else ())} - files.keys():
            Path(folder, name).unlink(missing_ok=True)
        return list(files)


def check_folder(folder: str | os.PathLike[str]) -> None:
    for name in OVERRIDING:
        if (stale := Path(folder, name)).exists():
            raise RefusedError(f"{stale} is another tokenizer's, and would change this one. Remove it first.")


def write_files(folder: str | os.PathLike[str], files: dict[str, bytes]) -> None:
    try:
        for name, data in files.items():
            write_atomically(Path(folder, name), data)
    except (FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
