"""The domain file as frozen models. Unknown keys are errors."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import webencodings
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from tokenloom.config.conditions import Condition
from tokenloom.config.reading_options import OPTIONS, ReadingOptions
from tokenloom.errors import InputError, suggestion
from tokenloom.storage.records import Record, check_name

MAX_VOCAB_SIZE = 2_000_000


def _listed(value: Any) -> Any:
    return () if value is None else [value] if isinstance(value, str | Mapping) else value


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _token(token: str) -> str:
    if not token.strip() or token != token.strip():
        raise ValueError(f"the token {token!r} is empty, or starts or ends with white space")
    return token


def _optional(default: Any) -> Any:
    """A key that is stored only if it is set, so that older records and cache keys, which lack it, still match."""
    return Field(default=default, exclude_if=lambda value: value == default)


Many = BeforeValidator(_listed)  # one value stands for a list of one
Keyword = BeforeValidator(_keyword)
Token = Annotated[str, AfterValidator(_token)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Algorithm = Literal["bpe", "superword", "wordpiece", "unigram", "char"]
Role = Literal["pad", "bos", "eos", "unk", "cls", "sep", "mask"]
# Version 0.1 stored these whatever their values. Later reading options are stored only if set, as `_optional` does.
_ALWAYS_STORED = ("text", "split", "encoding", "format", "exclude", "group_by", "on_error")


class _UnknownKeyError(ValueError):
    def __init__(self, key: object, known: Collection[str]) -> None:
        super().__init__(f"unknown option {key!r}." + (suggestion(str(key), known) or f" Known: {', '.join(known)}."))
        self.key = key


class Section(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise _UnknownKeyError(key, cls.model_fields)
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def parse(cls, given: Any, origin: str | Callable[[tuple[Any, ...]], str] = "") -> Self:
        """`origin` names where the data is from, or says so for the keys that lead to a wrong value."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]  # its input is not shown: that may be a credential
            if callable(origin):
                origin = origin((*first["loc"], getattr(first.get("ctx", {}).get("error"), "key", None)))
            where = ".".join(str(part) for part in first["loc"])
            message = first["msg"].removeprefix("Value error, ").rstrip(".")
            ending = "" if message.endswith("?") else "."
            raise InputError(": ".join(filter(None, [origin, where, message])) + ending) from None


class Reading(Section, ReadingOptions):
    """How a file becomes documents."""

    @field_validator(*OPTIONS, mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any, info: ValidationInfo) -> Any:
        option = OPTIONS[str(info.field_name)]
        return _listed(given) if option.is_list else _keyword(given) if option.is_choice else given

    @model_serializer(mode="wrap")
    def _without_unset_options(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unset = {name for name in OPTIONS if getattr(self, name) == getattr(ReadingOptions, name)}
        return {key: value for key, value in serialize(self).items() if key not in unset or key in _ALWAYS_STORED}

    @field_validator("where")
    @classmethod
    def _are_conditions(cls, where: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(Condition.parse(condition).written for condition in where)

    @field_validator("sample", mode="before")
    @classmethod
    def _is_a_share(cls, given: Any) -> float | None:
        with suppress(ValueError):
            if 0 < (share := float(text[:-1]) / 100 if (text := str(given)).endswith("%") else float(text)) <= 1:
                return share if share < 1 else None
        raise ValueError("give a share above 0 and up to 1, such as 0.1 or 10%")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, label: str) -> str:
        label = label.lower().replace("_", "-").removesuffix("-sig")
        found = webencodings.lookup(label) or webencodings.lookup(re.sub(r"-(\w+)$", r"\1", label))
        if found is None:
            raise ValueError(f"unknown encoding {label!r}; try utf-8, utf-16le, windows-1252 or shift_jis")
        return str(found.name)


class Source(Reading):
    path: Annotated[str, Field(min_length=1)]
    name: str | None = None
    group: Annotated[str, Field(min_length=1)] | None = _optional(None)
    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1
    max_errors: Annotated[int, Field(ge=0)] = 1000
    storage_options: dict[str, Any] = Field(default={}, repr=False)

    @model_validator(mode="after")
    def _has_one_grouping(self) -> Self:
        if self.group and (self.group_by or self.detect_language):
            raise ValueError("group labels all its documents, so it takes neither group_by nor detect_language")
        return self

    @property
    def reading(self) -> Reading:
        return Reading(**{name: getattr(self, name) for name in Reading.model_fields})


Sources = Annotated[
    tuple[Annotated[Source, BeforeValidator(lambda it: {"path": it} if isinstance(it, str) else it)], ...],
    Many,
]


class Clean(Section):
    nfc: bool = True
    min_chars: Annotated[int, Field(ge=0)] = 0
    max_chars: Annotated[int, Field(ge=1)] | None = None
    strip_html: bool = False
    fix_mojibake: bool = False
    collapse_whitespace: bool = _optional(False)
    redact: Annotated[tuple[Annotated[Literal["email", "phone"], Keyword], ...], Many] = ()
    redact_patterns: Annotated[tuple[str, ...], Many] = ()

    function: str | None = _optional(None)
    function_folder: str | None = _optional(None)
    function_sha256: str | None = _optional(None)

    @field_validator("function")
    @classmethod
    def _is_importable(cls, name: str) -> str:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", name) or name.startswith("__main__:") or ".py:" in name:
            raise ValueError("name a module that workers can import, and a function in it, such as team.cleaning:scrub")
        return name

    @field_validator("redact_patterns")
    @classmethod
    def _compiles(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for number, pattern in enumerate(patterns, 1):
            try:
                if re.fullmatch(pattern, ""):
                    raise ValueError(f"pattern {number} matches empty text")
            except re.error as error:
                raise ValueError(f"pattern {number} is no regular expression: {error}") from None
        return patterns


class Template(Section):
    single: str
    pair: str | None = None


class Parity(Section):
    parallel: Annotated[str, Field(min_length=1)]
    after: Fraction = 0.5


def _balance(given: Any) -> Any:
    """On the command line, weights are written as hi=4,km=2."""
    if isinstance(given, str) and "=" in given:
        given = {name.strip(): weight for name, _, weight in (part.partition("=") for part in given.split(","))}
    try:
        found = {str(it): float(given[it]) for it in sorted(given)} if isinstance(given, Mapping) else float(given)
    except (TypeError, ValueError):
        raise ValueError("give a power from 0 to 1, such as 0.3, or weights, such as hi=4,km=2") from None
    if isinstance(found, float) and not 0 <= found <= 1:
        raise ValueError("a power is from 0, which makes all groups equal, to 1, which leaves them as they are")
    if isinstance(found, dict) and not all(0.001 <= weight <= 1000 for weight in found.values()):
        raise ValueError("a weight is from 0.001 to 1000")
    return found


class Recipe(Section):
    algorithm: Annotated[Algorithm | None, Keyword] = None
    vocab_size: int | Literal["auto"] = "auto"
    min_frequency: Annotated[int, Field(ge=0, lt=2**62)] = 1
    min_documents: Annotated[int, Field(ge=1, le=1_000_000)] | None = _optional(None)
    pre_tokenizer: Annotated[Literal["default", "gpt2", "cl100k", "qwen2", "o200k", "whitespace"], Keyword] = "default"
    pattern: str | None = None
    add_prefix_space: bool = _optional(False)
    lowercase: bool = False
    normalizers: Annotated[
        tuple[Annotated[Literal["nfc", "nfkc", "lowercase", "strip_accents"], Keyword], ...], Many
    ] = ()
    style: Annotated[Literal["gpt", "roberta"] | None, Keyword] = None
    special_tokens: Annotated[tuple[Token, ...], Many] = ()
    add_tokens: Annotated[tuple[Token, ...], Many] = ()
    add_tokens_file: str | None = _optional(None)  # until the domain is resolved; then its lines are in add_tokens
    roles: dict[Role, Token] = {}
    template: Template | None = None
    reserved_tokens: Annotated[int, Field(ge=0, le=10_000)] = 0
    pad_to_multiple_of: Annotated[int, Field(ge=1, le=8192)] | None = _optional(None)
    chat_template: str | None = _optional(None)  # a file's path, until the domain is resolved; then its text
    max_token_length: Annotated[int, Field(ge=2, lt=2**31)] | None = None
    model_max_length: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    base: str | None = None
    mode: Annotated[Literal["retrain", "extend", "prune"] | None, Keyword] = None
    new_tokens: Annotated[int, Field(ge=0, le=MAX_VOCAB_SIZE)] | None = None
    continue_from: str | None = None
    keep_scripts: Annotated[tuple[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z_ -]*$")], ...], Many] = _optional(())
    balance: Annotated[float | dict[str, float], BeforeValidator(_balance)] | None = _optional(None)
    parity: Annotated[Parity, BeforeValidator(lambda it: {"parallel": it} if isinstance(it, str) else it)] | None = (
        _optional(None)
    )
    max_distinct_mb: Annotated[float, Field(gt=0, le=2000)] | None = _optional(None)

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
        if not 0 < (size := int(text.replace(",", ""))) <= MAX_VOCAB_SIZE:
            raise ValueError(f"{size:,} is not between 1 and {MAX_VOCAB_SIZE:,}")
        return size

    def _given(self, *names: str) -> str | None:
        return next((name for name in names if getattr(self, name) != Recipe.model_fields[name].default), None)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.base and not self.mode:
            raise ValueError(
                "a base needs a mode: extend keeps its ids, prune its useful tokens, retrain only its pipeline"
            )
        if self.mode and not self.base:
            raise ValueError(f"mode {self.mode} needs a base")
        pipeline = ("algorithm", "lowercase", "normalizers", "style", "template")
        if self.base and (name := self._given(*pipeline, "add_prefix_space")):
            raise ValueError(f"{name} cannot be set with a base, whose pipeline is kept")
        if self.mode != "extend" and (name := self._given("new_tokens", "continue_from")):
            raise ValueError(f"{name} needs a base and mode extend")
        if self.mode != "prune" and self.keep_scripts:
            raise ValueError("keep_scripts needs a base and mode prune")
        if self.mode == "extend" and self._given("vocab_size"):
            raise ValueError("an extension's size is set by new_tokens, not vocab_size")
        if self.mode == "prune" and not self._given("vocab_size"):
            raise ValueError("mode prune needs a vocab_size to shrink the base to")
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
        if self.continue_from:
            check_name(self.continue_from, "version or alias")
        return self

    @property
    def names_a_pattern(self) -> bool:
        return bool(self._given("pre_tokenizer", "pattern"))

    @property
    def least_documents(self) -> int:
        """How many documents a pre-token must stand in to be learned from."""
        return self.min_documents or 1

    @property
    def needs_corpus(self) -> bool:
        return self.new_tokens != 0

    @property
    def uses_groups(self) -> bool:
        return self.needs_corpus and bool(self._given("balance", "parity"))


def check_groups(recipe: Recipe, sources: Iterable[Source]) -> None:
    if recipe.uses_groups and not any(it.group or it.group_by or it.detect_language for it in sources):
        raise InputError(
            f"{'parity' if recipe.parity else 'balance'} needs each document's language or group. "
            "Pass --group-by FIELD or --detect-language; or give a source in a domain file a `group`."
        )


class Evaluate(Section):
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    sources: Sources = ()
    baselines: Annotated[tuple[str, ...], Many] = ()
    terms: str | None = None
    sample_mb: Annotated[float, Field(gt=0, le=1000)] = 2
    parallel: str | None = _optional(None)
    reference: str | None = _optional(None)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.reference and not self.parallel:
            raise ValueError("reference names a language of the parallel text, and none is given")
        return self


class Gates(Section):
    min_gain: Annotated[float, Field(le=1)] = 0
    max_unk_rate: Fraction | None = None
    max_fertility: Annotated[float, Field(gt=0)] | None = None
    min_term_coverage: Fraction | None = None
    max_group_regression: Annotated[float, Field(ge=0)] | None = None
    max_language_cost: Annotated[float, Field(ge=1)] | None = _optional(None)
    max_shrink: Fraction = _optional(0.25)
    min_measured: Annotated[int, Field(ge=0)] | None = _optional(None)


class Schedule(Section):
    cron: str | None = None
    interval: Annotated[timedelta, Field(gt=timedelta(0))] | None = None
    timezone: str = "UTC"

    @field_validator("interval", mode="before")
    @classmethod
    def _seconds(cls, given: Any) -> Any:
        if found := re.fullmatch(r"([\d.]+) ?([smhd]?)", str(given).strip()):
            return float(found[1]) * {"m": 60, "h": 3600, "d": 86_400}.get(found[2], 1)
        return given

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("give either cron or interval (such as 3600 or 12h)")
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {self.timezone!r}; write it like Europe/Berlin") from None
        return self


class Retention(Section):
    keep_text: Annotated[int, Field(ge=0)] | None = None


class Execution(Section):
    """Nothing here changes the result."""

    dask: str | None = None
    workers: Annotated[int, Field(ge=1, le=4096)] | None = None
    shard_mb: Annotated[float, Field(gt=0, le=1000)] = 32


class Domain(Section):
    domain: Annotated[str, AfterValidator(check_name)]
    sources: Sources = ()
    clean: Clean = Field(default_factory=Clean)
    tokenizer: Recipe = Field(default_factory=Recipe)
    evaluate: Evaluate = Field(default_factory=Evaluate)
    gates: Gates = Field(default_factory=Gates)
    promote: Annotated[Literal["manual", "append-only", "always"], Keyword] = "manual"
    schedule: Schedule | None = None
    retention: Retention = Field(default_factory=Retention, exclude_if=lambda it: it.keep_text is None)
    tags: Annotated[tuple[str, ...], Many] = ()
    execution: Execution = Field(default_factory=Execution)

    @model_validator(mode="after")
    def _has_text(self) -> Self:
        if not self.sources and self.tokenizer.needs_corpus:
            raise ValueError("no source is given; only an extension with new_tokens 0 needs none")
        if self.gates.max_language_cost and not self.evaluate.parallel:
            raise ValueError("gates.max_language_cost needs parallel text to measure on: set evaluate.parallel")
        check_groups(self.tokenizer, self.sources)
        return self

    def overridden(self, **overrides: Any) -> Self:
        """With some of the recipe's keys, or `holdout`, `parallel`, `reference` or `dask`, replaced, unless by None."""
        sections = dict.fromkeys(Recipe.model_fields, "tokenizer") | {"dask": "execution"}
        sections |= dict.fromkeys(("holdout", "parallel", "reference"), "evaluate")
        data = self.model_dump()
        for name, value in overrides.items():
            if name not in sections:
                raise InputError(f"There is no setting {name!r} to override.{suggestion(name, sections)}")
            if value is not None:
                data[sections[name]][name] = value
        return self.parse(data)
