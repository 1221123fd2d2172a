"""What all sections of the domain file share. They are frozen models, in which an unknown key is an error."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from tokenloom.config.credentials import SecretNames
from tokenloom.errors import InputError, suggestion
from tokenloom.records.base import Record


def as_list(value: Any) -> Any:
    """Takes one value for a list of one, and None for an empty list."""
    if value is None:
        return ()
    if isinstance(value, str | Mapping):
        return [value]
    return value


def as_keyword(value: Any) -> Any:
    """Lets a keyword be written in either case, and with spaces around it."""
    return value.strip().lower() if isinstance(value, str) else value


Many = BeforeValidator(as_list)  # one value stands for a list of one
Keyword = BeforeValidator(as_keyword)
Fraction = Annotated[float, Field(ge=0, le=1)]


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

    @property
    def written(self) -> dict[str, Any]:
        """The keys that were given, with their values."""
        return {key: getattr(self, key) for key in self.model_fields_set}

    @classmethod
    def parse(cls, given: Any, origin: str | Callable[[tuple[Any, ...]], str] = "") -> Self:
        """Validates some data as this section, and raises an `InputError` for its first mistake.

        `origin` names where the data is from, or says so for the keys that lead to a wrong value.
        """
        domain = given.get("domain") if isinstance(given, Mapping) else None
        try:
            return cls.model_validate(given, context=SecretNames(str(domain)))
        except ValidationError as error:
            first = error.errors()[0]  # its input is not shown: that may be a credential
            if callable(origin):
                cause = first.get("ctx", {}).get("error")
                unknown_key = getattr(cause, "key", None)
                origin = origin((*first["loc"], unknown_key))
            where = ".".join(str(part) for part in first["loc"])
            message = first["msg"].removeprefix("Value error, ").rstrip(".")
            ending = "" if message.endswith("?") else "."
            raise InputError(": ".join(filter(None, [origin, where, message])) + ending) from None
