"""Where the text is, and how it is read and cleaned."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal, Self

import webencodings
from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tokenloom.config.conditions import Condition
from tokenloom.config.credentials import SecretNames, conceal_options
from tokenloom.config.paths import Location, Written, folder_of
from tokenloom.config.reading_options import OPTIONS, ReadingOptions
from tokenloom.config.section import Keyword, Many, Section, as_keyword, as_list


class Reading(Section, ReadingOptions):
    """How a file becomes documents."""

    is_for_training: ClassVar[bool] = False

    @field_validator(*OPTIONS, mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any, info: ValidationInfo) -> Any:
        option = OPTIONS[str(info.field_name)]
        if option.is_list:
            return as_list(given)
        if option.is_choice:
            return as_keyword(given)
        return given

    @field_validator("where")
    @classmethod
    def _are_conditions(cls, where: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(Condition.parse(condition).written for condition in where)

    @field_validator("sample", mode="before")
    @classmethod
    def _is_a_share(cls, given: Any) -> float | None:
        with suppress(ValueError):
            text = str(given)
            share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
            if 0 < share <= 1:
                return share if share < 1 else None
        raise ValueError("give a share above 0 and up to 1, such as 0.1 or 10%")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, label: str) -> str:
        label = label.lower().replace("_", "-").removesuffix("-sig")
        encoding = webencodings.lookup(label) or webencodings.lookup(re.sub(r"-(\w+)$", r"\1", label))
        if encoding is None:
            raise ValueError(f"unknown encoding {label!r}; try utf-8, utf-16le, windows-1252 or shift_jis")
        return str(encoding.name)


def _typed(value: Any) -> Any:
    """Gives storage options YAML's own types, since they go to a library as they are."""
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"0|[1-9]\d*", value):
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value)


class Source(Reading):
    path: Annotated[Location, Field(min_length=1)]
    """A file, folder or glob, here or at any fsspec URL. `${NAME}` is an environment variable, as in every path."""
    name: str | None = None
    """Its label in measurements. By default, the last part of its path."""
    group: Annotated[str, Field(min_length=1)] | None = None
    """The group, such as a language, of all its documents."""
    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1
    """How many times its words count."""
    max_errors: Annotated[int, Field(ge=0)] = 1000
    """How many bad records `on_error: skip` may set aside before the run stops."""
    storage_options: dict[str, Any] = Field(default={}, repr=False)
    """Passed to fsspec. Write a secret as `${NAME}`."""

    @field_validator("storage_options")
    @classmethod
    def _typed_and_concealed(cls, options: dict[str, Any], info: ValidationInfo) -> Any:
        return conceal_options(_typed(options), info.context or SecretNames())

    @model_validator(mode="after")
    def _has_one_grouping(self) -> Self:
        if self.group and (self.group_by or self.detect_language):
            raise ValueError("group labels all its documents, so it takes neither group_by nor detect_language")
        return self

    @property
    def reading(self) -> Reading:
        """Only the options that say how its files are read."""
        kind = _TrainingReading if self.is_for_training else Reading
        return kind(**{name: getattr(self, name) for name in Reading.model_fields})

    def for_training(self) -> "Source":
        """The source as training reads it, which leaves a data set's test splits out.

        Text that is measured or tokenized is read whole.
        """
        return _TrainingSource.model_construct(self.model_fields_set, **dict(self))


class _TrainingReading(Reading):
    is_for_training: ClassVar[bool] = True


class _TrainingSource(Source):
    is_for_training: ClassVar[bool] = True


def _as_source(given: Any) -> Any:
    """A path alone stands for a source."""
    return {"path": given} if isinstance(given, str) else given


Sources = Annotated[tuple[Annotated[Source, BeforeValidator(_as_source)], ...], Many]


class Clean(Section):
    nfc: bool = False
    """Compose accents (Unicode NFC), in the corpus and in a new tokenizer. `±`, `§` and `10⁶` stay as they are."""
    near_duplicates: Annotated[Literal["drop", "keep"], Keyword] = "drop"
    """What becomes of a document that shares about 80% of its runs of five words with another."""
    min_chars: Annotated[int, Field(ge=0)] = 0
    """Drop shorter documents."""
    max_chars: Annotated[int, Field(ge=1)] | None = None
    """Drop longer documents."""
    strip_html: bool = False
    """Remove HTML tags from the texts."""
    fix_mojibake: bool = False
    """Repair text that was once decoded wrongly: `cafÃ©` becomes `café`."""
    collapse_whitespace: bool = False
    """Strip each line, make runs of spaces and tabs one space, and keep at most one blank line."""
    redact: Annotated[tuple[Annotated[Literal["email", "phone"], Keyword], ...], Many] = ()
    """Write `[email]` or `[phone]` in place of these. Patterns miss some, so this is no anonymisation."""
    redact_patterns: Annotated[tuple[str, ...], Many] = ()
    """Regular expressions, whose matches become `[redacted]`."""

    function: str | None = None
    """Your own rule, as `module:name`. It takes a text, and returns a text, or None to drop the document."""
    function_folder: Location | None = None
    """Where its module is looked for, before the installed ones. By default, the domain file's folder."""
    function_sha256: str | None = None
    """The digest of that module's source. Each run sets it."""

    @model_validator(mode="before")
    @classmethod
    def _looks_beside_its_file(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and given.get("function") and not given.get("function_folder"):
            return {**given, "function_folder": Written(".", folder_of(given["function"]))}
        return given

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
