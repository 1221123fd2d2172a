"""Frozen values, their names and keys, and their stored form."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from tokenloom.errors import DamageError, InputError
from tokenloom.notices import Notice, from_fields

_SEAL_START = b'{"sha256":"'
_BODY_AT = len(_SEAL_START) + 64 + len(b'",')


class Record(BaseModel):
    """Stored as a JSON object whose first key, `sha256`, is the digest of the bytes after it."""

    # Schemas are built on first use, which keeps short commands short.
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
    upgrade: ClassVar[Callable[[dict[str, Any]], None] | None] = None  # a function of `upgrades`

    def sealed(self) -> bytes:
        return _seal(self.model_dump_json().encode()[1:])

    @classmethod
    def unseal(cls, data: bytes, name: str) -> Self:
        check_seal(data, name)
        if cls.upgrade is None:
            return cls.model_validate_json(b"{" + data[_BODY_AT:])
        fields = json.loads(b"{" + data[_BODY_AT:])
        cls.upgrade(fields)
        return cls.model_validate(fields)


class WithWarnings(Record):
    """Fill it with `**notices.as_fields(...)`."""

    warnings: tuple[str, ...] = ()
    warning_kinds: tuple[str, ...] = ()

    @property
    def notices(self) -> tuple[Notice, ...]:
        return from_fields(self.warnings, self.warning_kinds)


def _seal(body: bytes) -> bytes:
    return _SEAL_START + sha256(body).encode() + b'",' + body


def check_seal(data: bytes, name: str) -> None:
    if _seal(data[_BODY_AT:]) != data:
        raise damaged(name)


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name))


def check_name(name: str, what: str = "domain") -> str:
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot name a {what}. Use up to 64 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit."
        )
    return name


def damaged(name: str) -> DamageError:
    message = f"{name} is damaged: it does not match its digest. To list all damage, run: tokenloom verify"
    error = DamageError(message, ends_with_command=True)
    error.name = name
    return error


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def key_of(*parts: object) -> str:
    """A name for whatever these values determine."""
    text = json.dumps(parts, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    return sha256(text.encode())[:32]


def now() -> datetime:
    return datetime.now(UTC)
