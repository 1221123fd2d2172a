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

TOKENIZER = "tokenizer.json"
CONFIG = "tokenizer_config.json"
CARD = "README.md"
TOKEN_MAP = "token_map.json"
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
    """The text after the engine's normalizer, if it has one."""
    return str(engine.normalizer.normalize_str(text)) if engine.normalizer else text


def steps_of(component: Json | None) -> list[Json]:
    """The steps of a normalizer, pre-tokenizer, post-processor or decoder, with its sequences flattened."""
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
    """A tokenizer's files by name, and what can be read from them."""

    files: dict[str, bytes]

    @classmethod
    def of(cls, data: bytes, config: Json, engine: Any = None) -> Self:
        """Makes a bundle from a tokenizer.json, and from the engine that wrote it, if that is at hand.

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
        """A copy with another tokenizer.json or other settings, and the same files beside them."""
        main = self.of(data or self.files[TOKENIZER], self.config | settings, None if data else self.engine)
        return main.with_files({name: content for name, content in self.files.items() if name not in main.files})

    def with_files(self, more: dict[str, bytes]) -> Self:
        """A copy with more files, which keeps what this one has already parsed."""
        bundle = type(self)({**self.files, **more})
        vars(bundle).update({name: value for name, value in vars(self).items() if name != "files"})
        return bundle

    @cached_property
    def engine(self) -> Any:
        """The tokenizer in `tokenizers`. It is shared, so change only a `copy` of it."""
        return self.copy()

    @cached_property
    def engine_without_specials(self) -> Any:
        """An engine that reads special tokens in a text as plain text."""
        engine = self.copy()
        engine.encode_special_tokens = True
        return engine

    def copy(self) -> Any:
        """A new engine, which the caller may change."""
        return compat.parse(self.files[TOKENIZER])

    @cached_property
    def document(self) -> Json:
        """The parsed tokenizer.json."""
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
        """The type of its model, such as "BPE" or "Unigram"."""
        return str(self.document["model"]["type"])

    @cached_property
    def is_byte_level(self) -> bool:
        return is_byte_level(self.document["pre_tokenizer"])

    @cached_property
    def added(self) -> dict[int, Json]:
        """The entries of the added tokens, by id."""
        return {token["id"]: token for token in self.document["added_tokens"]}

    @property
    def roles(self) -> dict[str, str]:
        """The token in each role that it fills, such as "eos"."""
        return {role: self.config[f"{role}_token"] for role in ROLES if self.config.get(f"{role}_token")}

    @property
    def named_tokens(self) -> dict[str, str]:
        """Roles that only some models have, such as Gemma 3's `boi_token`."""
        named = self.config.get("extra_special_tokens")
        return named if isinstance(named, dict) else {}

    def role_token(self, role: str) -> str | None:
        """The token in a role. BERT's kind starts and ends a text with CLS and SEP, which stand in for BOS and EOS."""
        stand_in = {"bos": "cls", "eos": "sep"}.get(role, role)
        return self.roles.get(role) or self.roles.get(stand_in)

    def role_id(self, role: str) -> int | None:
        token = self.role_token(role)
        return self.engine.token_to_id(token) if token else None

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
        token_id = self.vocab.get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
        return None if token_id is None else int(token_id)

    def encode(self, text: str, *, add_special_tokens: bool = False) -> Any:
        try:
            return self.engine.encode(text, add_special_tokens=add_special_tokens)
        except TypeError:
            raise InputError(f"Can encode only a string of valid Unicode, not this {type(text).__name__}.") from None

    def spelling(self, token_id: int) -> bytes:
        """What a token stands for, with a space where it starts a word."""
        token: str = self.engine.id_to_token(token_id) or ""
        model = self.document["model"]
        if token_id in self.added:
            return token.encode()
        if self.is_byte_level:
            with suppress(UnicodeEncodeError):
                return bytes_of(token)
        if model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", token):
            return bytes.fromhex(token[3:5])
        prefix = model.get("continuing_subword_prefix")
        if prefix:
            if token.startswith(prefix):
                return token.removeprefix(prefix).encode()
            return f" {token}".encode()
        return token.replace("▁", " ").encode()

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """The tokens as text for people to read. Part of a character is shown as its bytes."""
        return [self.spelling(token_id).decode(errors="backslashreplace") for token_id in ids]

    def with_pad(self) -> Self:
        """This tokenizer with a pad token of its own: one that is also EOS or UNK would be masked out of training."""
        roles = self.roles
        if roles.get("pad") not in (None, roles.get("eos"), roles.get("unk")):
            return self
        return self.changed(compat.with_specials(self.files[TOKENIZER], ["<|pad|>"]), pad_token="<|pad|>")

    def save(self, folder: str | os.PathLike[str]) -> list[str]:
        """Writes the files to a folder, and returns their names. Someone else's README stays."""
        check_folder(folder)
        card = Path(folder, CARD)
        was_ours = card.is_file() and CARD_MARK.encode() in card.read_bytes()
        files = dict(self.files)
        if card.is_file() and not was_ours:
            files.pop(CARD, None)
        write_files(folder, files)
        # These would describe the tokenizer that was in the folder before.
        outdated = {TOKEN_MAP}
        if was_ours:
            outdated.update(SENTENCEPIECE_FILES)
        for name in outdated - files.keys():
            Path(folder, name).unlink(missing_ok=True)
        return list(files)


def check_folder(folder: str | os.PathLike[str]) -> None:
    """Refuses a folder with a file that transformers would lay over a tokenizer saved there."""
    for name in OVERRIDING:
        stale = Path(folder, name)
        if stale.exists():
            raise RefusedError(f"{stale} is another tokenizer's, and would change this one. Remove it first.")


def write_files(folder: str | os.PathLike[str], files: dict[str, bytes]) -> None:
    try:
        for name, data in files.items():
            write_atomically(Path(folder, name), data)
    except (FileExistsError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
