"""`where`: conditions on a record's fields. Nothing is evaluated as code."""

import math
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, Self

ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(!=|<=|>=|==?|<|>)\s*([^=<>\s].*?)\s*", re.S)
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+?))\s*(?:,|$)""")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class MismatchError(ValueError):
    """A value cannot be compared with a condition's."""


def _number(value: Any) -> int | float | None:
    """A value as a number, or None if it is none."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        return None
    if isinstance(value, int) or (isinstance(value, str) and re.fullmatch(r"\s*-?\d{1,30}\s*", value)):
        return int(value)  # a long id would lose its last digits as a float
    with suppress(ValueError):
        number = float(value)
        return None if math.isnan(number) else number
    return None


def _moment(value: Any) -> datetime | None:
    """A value as a date and time, or None if it is none. One with no time zone is in UTC."""
    if isinstance(value, date) or (isinstance(value, str) and _DAY.match(value.strip())):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(value).strip())
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


@dataclass(frozen=True)
class Condition:
    """A field, an operator and values, such as `meta.lang = de, fr` or `score >= 3`. A value in quotes is text."""

    written: str
    field: str
    sign: str
    texts: frozenset[str]
    numbers: tuple[int | float, ...]

    @classmethod
    def parse(cls, written: str) -> Self:
        """Reads a condition as it was written. Raises ValueError if it is none."""
        match = _CONDITION.fullmatch(written)
        if not match:
            raise ValueError(f"{written!r} is no condition. Write a field, one of = != < <= > >=, and a value")
        field = match[1]
        sign = match[2].replace("==", "=")
        values = _VALUE.findall(match[3])  # each as three groups: in double quotes, in single quotes, and bare
        bare_values = [bare for _, _, bare in values]
        if any(re.search(r"\s(and|or|&&|\|\|)\s.*[=<>]", bare, re.I) for bare in bare_values):
            raise ValueError(f"{written!r} is several conditions. Give each by itself; all must hold")
        numbers = tuple(number for number in map(_number, bare_values) if number is not None)
        texts = frozenset("".join(groups).casefold() for groups in values)
        condition = cls(written, field, sign, texts, numbers)
        if sign in ORDERS and (len(values) != 1 or not (numbers or condition._bound)):
            raise ValueError(f"{written!r} compares with text. {sign} takes one number, or one date such as 2024-01-31")
        return condition

    @cached_property
    def _bound(self) -> datetime | None:
        """The date that it compares with, if its value is one."""
        return _moment(min(self.texts).upper())

    @cached_property
    def order_test(self) -> Callable[[float], bool] | None:
        """A function that tests a number, if the condition is an order of numbers."""
        if self.sign not in ORDERS or not self.numbers:
            return None
        # `partial` binds the left operand, so `x < 3` is tested as `3 > x`.
        mirrored = self.sign.translate(str.maketrans("<>", "><"))
        return partial(ORDERS[mirrored], self.numbers[0])

    def _mismatch(self, value: Any, kind: str) -> MismatchError:
        shown = repr(value)[:40] if isinstance(value, str | int | float) else f"a {type(value).__name__}"
        return MismatchError(f"{self.field} is {shown}, and the condition {self.written!r} compares it with {kind}")

    def _is_in_order(self, value: Any) -> bool:
        if self.numbers:
            number = _number(value)
            if number is None:
                raise self._mismatch(value, "a number")
            return bool(ORDERS[self.sign](number, self.numbers[0]))
        moment = _moment(value)
        if moment is None or self._bound is None:
            raise self._mismatch(value, "a date")
        if _DAY.fullmatch(min(self.texts)):  # all of that day is equal to it
            return bool(ORDERS[self.sign](moment.date(), self._bound.date()))
        return bool(ORDERS[self.sign](moment, self._bound))

    def _equals(self, value: Any) -> bool:
        text = str(value).strip().casefold()
        number = _number(value)
        if isinstance(value, dict):
            raise self._mismatch(value, "a single value; name a field within it")
        if isinstance(value, bool):
            return text in self.texts or value in self.numbers
        if number is None and len(self.numbers) == len(self.texts):
            raise self._mismatch(value, "a number; put a value in quotes to compare it as text")
        if number is not None and not isinstance(value, str) and all(_number(wanted) is None for wanted in self.texts):
            raise self._mismatch(value, "text")
        return text in self.texts or number in self.numbers

    def holds(self, values: list[Any]) -> bool | None:
        """Whether it holds for one of a field's values; with !=, for all. None if the field has no value."""
        # NaN differs from itself.
        given = [value for value in values if value is not None and value == value and value != ""]
        if not given:
            return None
        if self.sign in ORDERS:
            return any(map(self._is_in_order, given))
        is_equal = any(map(self._equals, given))
        return is_equal if self.sign == "=" else not is_equal
