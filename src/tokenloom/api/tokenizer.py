"""The two ways to use a tokenizer: the light `Tokenizer`, and transformers' own."""

import os
from collections.abc import Iterable
from typing import Any, Self

from tokenloom.errors import InputError
from tokenloom.registry import lineage
from tokenloom.registry.find import find_tokenizer
from tokenloom.storage.store import Store, StoreArgument
from tokenloom.tokenizer import auto, compat
from tokenloom.tokenizer.bundle import Bundle


def _find(name: str | os.PathLike[str], model: Any, store: StoreArgument, *, whole: bool) -> Bundle:
    """Look a tokenizer up, and check that it fits the model, if one is given."""
    place = Store.at(store)
    tokenizer = find_tokenizer(name, place, whole=whole)
    if model is not None:
        lineage.check_fit(place, tokenizer, model)
    return tokenizer.bundle


class Tokenizer:
    """Encodes and decodes without importing transformers. Get one from `load` or `tokenloom.train`."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle if "pad" in bundle.roles else bundle.with_pad()

    @classmethod
    def load(cls, name: str | os.PathLike[str], *, model: Any = None, store: StoreArgument = None) -> Self:
        """From a reference, a folder, a tokenizer's file or a Hub id.

        One that has no pad token gets `<|pad|>` as its last id, and so needs one more embedding row.
        `model` is a loaded model or its folder. If the tokenizer does not fit it, the error names the one that does.
        """
        return cls(_find(name, model, store, whole=False))

    def encode(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        """The ids of a text. `add_special_tokens` applies the template, as a model's input would."""
        return list(self._bundle.encode(text, add_special_tokens=add_special_tokens).ids)

    def encode_batch(self, texts: Iterable[str], *, add_special_tokens: bool = False) -> list[list[int]]:
        """The ids of each text, computed on all cores. Nothing is padded or truncated."""
        if isinstance(texts, str):
            raise InputError("encode_batch takes a list of strings. For one string, call encode.")
        listed = list(texts)
        for text in listed:
            if not isinstance(text, str):  # the library would take a tuple for a pair of texts
                raise InputError(f"Can encode only strings, not this {type(text).__name__}.")
        try:
            return compat.ids(self._bundle.engine, listed, add_special_tokens=add_special_tokens)
        except TypeError:
            raise InputError("A text holds half of a surrogate pair, which is no character.") from None

    def tokenize(self, text: str, *, add_special_tokens: bool = False) -> list[str]:
        """The tokens of a text, as the vocabulary spells them."""
        self._bundle.encode(text)  # refuses what is no text
        return compat.tokens(self._bundle.engine, text, add_special_tokens=add_special_tokens)

    def decode(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> str:
        """The text of some ids. One that is outside the vocabulary is an error."""
        token_ids = [int(token_id) for token_id in ids]
        # The library would pass over an unknown id in silence.
        outside = [token_id for token_id in token_ids if not 0 <= token_id < len(self)]
        if outside:
            raise InputError(f"The id {outside[0]} is outside this vocabulary of {len(self):,} tokens.")
        return str(self._bundle.engine.decode(token_ids, skip_special_tokens=skip_special_tokens))

    def __len__(self) -> int:
        return self._bundle.size

    @property
    def vocab_size(self) -> int:
        """The rows that an embedding matrix needs, added tokens included."""
        return len(self)

    def get_vocab(self) -> dict[str, int]:
        """Each token's id."""
        return dict(self._bundle.vocab)

    @property
    def pad_token_id(self) -> int:
        """Never None. It may be 0."""
        return self._bundle.vocab[self._bundle.roles["pad"]]

    @property
    def bos_token_id(self) -> int | None:
        """That of CLS if there is no BOS, and else None."""
        return self._bundle.role_id("bos")

    @property
    def eos_token_id(self) -> int | None:
        """That of SEP if there is no EOS, and else None."""
        return self._bundle.role_id("eos")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As a folder that `AutoTokenizer.from_pretrained` loads."""
        self._bundle.save(folder)

    def to_transformers(self) -> Any:
        """As a `PreTrainedTokenizerFast`."""
        return auto.load(self._bundle.files)

    def __repr__(self) -> str:
        return f"<Tokenizer {self._bundle.kind}, {len(self):,} tokens, {self._bundle.digest[:12]}>"


def load(name: str | os.PathLike[str], *, model: Any = None, store: StoreArgument = None) -> Any:
    """A transformers `PreTrainedTokenizerFast`, from all that `Tokenizer.load` takes."""
    tokenizer = Tokenizer(_find(name, model, store, whole=True)).to_transformers()
    tokenizer.name_or_path = os.fspath(name)
    return tokenizer
