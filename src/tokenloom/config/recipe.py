"""The settings that decide a tokenizer, apart from its text."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from tokenloom.config.paths import Location, LocationOrJinja, TokenizerName, WithFolder
from tokenloom.config.section import Fraction, Keyword, Many, Section
from tokenloom.config.sources import Source
from tokenloom.errors import InputError
from tokenloom.records.base import check_name

MAX_VOCAB_SIZE = 2_000_000
MIN_DOCUMENTS = 3
# Headings in `--help`.
_BASE = "Start from a base"
_TOKENS = "Special tokens and terms"
_LANGUAGES = "Several languages"


@dataclass(frozen=True)
class Option:
    """Makes a key an option of `tokenloom train` too. The key's docstring is its help."""

    metavar: str  # empty for a flag
    heading: str = "Options"  # in `--help`


def _token(token: str) -> str:
    if not token.strip() or token != token.strip():
        raise ValueError(f"the token {token!r} is empty, or starts or ends with white space")
    return token


Token = Annotated[str, AfterValidator(_token)]
Script = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z_ -]*$")]
Algorithm = Literal["bpe", "superword", "wordpiece", "unigram", "char"]
Role = Literal["pad", "bos", "eos", "unk", "cls", "sep", "mask"]


class Template(Section):
    single: str
    """Of `$A`, special tokens and roles, such as `{bos} $A {eos}`."""
    pair: str | None = None
    """The same with `$B`; `:1` sets a type id. By default, `single` twice."""


class Parity(Section):
    parallel: Annotated[Location, Field(min_length=1)]
    """The parallel text that steers. Use other sentences than those of `evaluate.parallel`."""
    after: Fraction = 0.5
    """The share of the merges that are learned as usual, before parity starts."""


def _balance(given: Any) -> Any:
    """Reads a power, or each group's weight. On the command line, weights are written as hi=4,km=2."""
    if isinstance(given, str) and "=" in given:
        pairs = (part.partition("=") for part in given.split(","))
        given = {name.strip(): weight for name, _, weight in pairs}
    balance: float | dict[str, float]
    try:
        if isinstance(given, Mapping):
            balance = {str(group): float(given[group]) for group in sorted(given)}
        else:
            balance = float(given)
    except (TypeError, ValueError):
        raise ValueError("give a power from 0 to 1, such as 0.3, or weights, such as hi=4,km=2") from None
    if isinstance(balance, float) and not 0 <= balance <= 1:
        raise ValueError("a power is from 0, which makes all groups equal, to 1, which leaves them as they are")
    if isinstance(balance, dict) and not all(0.001 <= weight <= 1000 for weight in balance.values()):
        raise ValueError("a weight is from 0.001 to 1000")
    return balance


Balance = Annotated[float | dict[str, float], BeforeValidator(_balance)]
ParityOrPath = Annotated[
    Parity, BeforeValidator(lambda given: {"parallel": given} if isinstance(given, str) else given)
]


class Recipe(Section):
    algorithm: Annotated[Algorithm | None, Keyword, Option("A")] = None
    """The kind of tokenizer. By default, byte-level `bpe`."""
    vocab_size: Annotated[int | Literal["auto"], Option("N|auto")] = "auto"
    """All tokens, special ones too. `auto` goes by the corpus's size, and then keeps the size of production."""
    min_frequency: Annotated[int, Field(ge=0, lt=2**62), Option("N")] = 1
    """How often a pair must occur to be merged; for `unigram` a word, and for `char` a character."""
    min_documents: Annotated[int | None, Field(ge=1, le=1000), Option("K")] = None
    """How many documents, or owners, a token's text must stand in. By default 3, or a tenth of them if that is less."""
    plain: Annotated[bool, Option("")] = False
    """The textbook algorithm, with no safeguards. It learns names, numbers and keys as it learns words."""
    pre_tokenizer: Annotated[
        Literal["default", "gpt2", "cl100k", "qwen2", "o200k", "whitespace"], Keyword, Option("P")
    ] = "default"
    """The split pattern. The default is `o200k`. llama.cpp needs `cl100k` for text with marks, and for protected terms.
    `whitespace` makes a BPE over characters."""
    pattern: str | None = None
    """A split pattern of your own, as a regular expression."""
    add_prefix_space: Annotated[bool, Option("")] = False
    """Spell a text's first word like the others, as `is_split_into_words` needs. A text's own leading space is then not
    decoded."""
    lowercase: Annotated[bool, Option("")] = False
    """Lowercase all text."""
    normalizers: Annotated[
        tuple[Annotated[Literal["nfc", "nfkc", "lowercase", "strip_accents"], Keyword], ...], Many
    ] = ()
    """Applied in this order. NFKC turns `10⁶` into `106`."""
    style: Annotated[Literal["gpt", "roberta"] | None, Keyword] = None
    """The special tokens and the template of a byte-level BPE. By default, `gpt`."""
    special_tokens: Annotated[tuple[Token, ...], Many, Option("T", _TOKENS)] = ()
    """Control tokens, such as `<|user|>`. They are cut out of the corpus before counting."""
    add_tokens: Annotated[tuple[Annotated[Token, WithFolder], ...], Many, Option("T", _TOKENS)] = ()
    """Terms or markers that are never split."""
    add_tokens_file: Annotated[Location | None, Option("FILE", _TOKENS)] = None
    """A file of such terms, one a line."""
    roles: dict[Role, Token] = {}
    """Other spellings for `pad`, `bos`, `eos`, `unk`, `cls`, `sep` and `mask`."""
    template: Template | None = None
    """The special tokens around a text or a pair."""
    reserved_tokens: Annotated[int, Field(ge=0, le=10_000)] = 0
    """Spare special tokens, `<|reserved_0|>` and on."""
    pad_to_multiple_of: Annotated[int | None, Field(ge=1, le=8192), Option("N", _TOKENS)] = None
    """Add reserved tokens until the size is a multiple of this."""
    chat_template: Annotated[LocationOrJinja | None, Option("FILE", _TOKENS)] = None
    """A Jinja file, or its text. Each control token that it writes must be one id. By default, the base's."""
    max_token_length: Annotated[int, Field(ge=2, lt=2**31)] | None = None
    """In bytes if byte-level, else in characters. By default 16 for `unigram`, and 128 for `superword`."""
    model_max_length: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Where transformers truncates. By default the base's; else 512 for encoders, and 2048 for others."""
    base: Annotated[TokenizerName | None, Option("TOKENIZER", _BASE)] = None
    """A tokenizer to start from: a Hub id, a folder, a file or a version."""
    mode: Annotated[Literal["retrain", "extend", "prune"] | None, Keyword, Option("M", _BASE)] = None
    """`extend` keeps the base's ids, `prune` its useful tokens, and `retrain` only its pipeline."""
    new_tokens: Annotated[int | None, Field(ge=0, le=MAX_VOCAB_SIZE), Option("N", _BASE)] = None
    """How many tokens an extension learns. By default, 2,000."""
    continue_from: str | None = None
    """An alias or version of this domain that an extension starts from, once there is one."""
    keep_scripts: Annotated[tuple[Script, ...], Many, Option("SCRIPT", _BASE)] = ()
    """When pruning, keep all tokens of these Unicode scripts, with digits and punctuation."""
    balance: Annotated[Balance | None, Option("X", _LANGUAGES)] = None
    """Weigh groups by their bytes to this power, such as 0.3; or give weights, such as `hi=4,km=2`."""
    parity: Annotated[ParityOrPath | None, Option("PARALLEL", _LANGUAGES)] = None
    """Give the later merges to the language that a parallel text shows to pay most. Its path is enough."""
    max_distinct_mb: Annotated[float | None, Field(gt=0, le=2000), Option("N", "How it runs")] = None
    """Learn from at most this many MB of distinct words: the common ones, and a sample of the rest."""

    @field_validator("keep_scripts")
    @classmethod
    def _in_one_spelling(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted({name.strip().title() for name in names}))

    @field_validator("vocab_size", mode="before")
    @classmethod
    def _size(cls, given: Any) -> Any:
        text = str(given).strip().lower()
        if text == "auto":
            return text
        if not re.fullmatch(r"\d+|\d{1,3}([,_]\d{3})+", text):
            raise ValueError(f"{given!r} is neither a positive whole number nor 'auto'")
        size = int(text.replace(",", ""))
        if not 0 < size <= MAX_VOCAB_SIZE:
            raise ValueError(f"{size:,} is not between 1 and {MAX_VOCAB_SIZE:,}")
        return size

    def _given(self, *names: str) -> str | None:
        """The first of these keys whose value is not its default."""
        return next((name for name in names if getattr(self, name) != Recipe.model_fields[name].default), None)

    def _check_base_and_mode(self) -> None:
        if self.base and not self.mode:
            raise ValueError(
                "a base needs a mode: extend keeps its ids, prune its useful tokens, retrain only its pipeline"
            )
        if self.mode and not self.base:
            raise ValueError(f"mode {self.mode} needs a base")
        name = self._given("algorithm", "lowercase", "normalizers", "style", "template", "add_prefix_space")
        if self.base and name:
            raise ValueError(f"{name} cannot be set with a base, whose pipeline is kept")
        name = self._given("new_tokens", "continue_from")
        if self.mode != "extend" and name:
            raise ValueError(f"{name} needs a base and mode extend")
        if self.mode != "prune" and self.keep_scripts:
            raise ValueError("keep_scripts needs a base and mode prune")
        if self.mode == "extend" and self._given("vocab_size"):
            raise ValueError("an extension's size is set by new_tokens, not vocab_size")
        if self.mode == "prune" and not self._given("vocab_size"):
            raise ValueError("mode prune needs a vocab_size to shrink the base to")

    def _check_algorithm(self) -> None:
        if self.algorithm not in (None, "bpe", "superword") and self.style:
            raise ValueError(f"style is for bpe and superword, not {self.algorithm}")
        if self.algorithm in ("superword", "char") and (self.pattern or self.pre_tokenizer == "whitespace"):
            raise ValueError(f"{self.algorithm} takes neither a pattern nor the whitespace pre-tokenizer")
        is_named = self.pre_tokenizer not in ("default", "whitespace")
        if is_named and (self.pattern or self.algorithm not in (None, "bpe", "superword")):
            raise ValueError(
                f"the {self.pre_tokenizer} pre-tokenizer is for bpe and superword, and is a pattern itself"
            )
        if self.add_prefix_space and self.algorithm == "char":
            raise ValueError("add_prefix_space is for tokenizers of words, not char")
        is_byte_bpe = self.algorithm in (None, "bpe") and self.pre_tokenizer != "whitespace" and self.mode != "prune"
        if self.parity and not is_byte_bpe:
            raise ValueError("parity is for a new byte-level BPE and for an extension; balance works for all")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        self._check_base_and_mode()
        self._check_algorithm()
        if self.plain and self.min_documents:
            raise ValueError("min_documents is one of the safeguards that plain turns off")
        if self.continue_from:
            check_name(self.continue_from, "version or alias")
        return self

    @property
    def names_a_pattern(self) -> bool:
        return bool(self._given("pre_tokenizer", "pattern"))

    @property
    def names_a_size(self) -> bool:
        return bool(self._given("vocab_size", "new_tokens"))

    @property
    def has_safeguards(self) -> bool:
        """Whether the safeguards apply. Pruning and `char` learn no text, and so have none."""
        return not self.plain and self.mode != "prune" and self.algorithm != "char"

    def least_owners(self, owners: int) -> int:
        """How many owners' text a new token must stand in, in a corpus that has so many `owners`."""
        return self.min_documents or min(MIN_DOCUMENTS, math.ceil(owners / 10) or 1)

    @property
    def needs_corpus(self) -> bool:
        return self.new_tokens != 0

    @property
    def uses_groups(self) -> bool:
        return self.needs_corpus and bool(self._given("balance", "parity"))


def check_groups(recipe: Recipe, sources: Iterable[Source]) -> None:
    """Refuses a recipe that uses groups if no source gives its documents one."""
    if not recipe.uses_groups:
        return
    if not any(source.group or source.group_by or source.detect_language for source in sources):
        raise InputError(
            f"{'parity' if recipe.parity else 'balance'} needs each document's language or group. "
            "Pass --group-by FIELD or --detect-language; or give a source in a domain file a `group`."
        )
