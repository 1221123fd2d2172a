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
_BODY_START = len(_SEAL_START) + 64 + len(b'",')


class Record(BaseModel):
    """A frozen value. It is stored as a JSON object whose first key, `sha256`, is the digest of the bytes after it."""

    # Schemas are built on first use, which keeps short commands short.
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
    upgrade: ClassVar[Callable[[dict[str, Any]], None] | None] = None  # a function of `upgrades`

    def sealed(self) -> bytes:
        """The bytes to store: the record's JSON, with its digest in front."""
        after_opening_brace = self.model_dump_json().encode()[1:]
        return _seal(after_opening_brace)

    @classmethod
    def unseal(cls, data: bytes, name: str) -> Self:
        """Checks stored bytes against their digest, and parses and upgrades them. `name` is for the error."""
        check_seal(data, name)
        body = b"{" + data[_BODY_START:]
        if cls.upgrade is None:
            return cls.model_validate_json(body)
        fields = json.loads(body)
        cls.upgrade(fields)
        return cls.model_validate(fields)


class WithWarnings(Record):
    """A record that carries warnings. Fill it with `**notices.as_fields(...)`."""

    warnings: tuple[str, ...] = ()
    warning_kinds: tuple[str, ...] = ()

    @property
    def notices(self) -> tuple[Notice, ...]:
        return from_fields(self.warnings, self.warning_kinds)


def _seal(body: bytes) -> bytes:
    return _SEAL_START + sha256(body).encode() + b'",' + body


def check_seal(data: bytes, name: str) -> None:
    """Raises DamageError if a stored record does not match the digest at its start."""
    if _seal(data[_BODY_START:]) != data:
        raise damaged(name)


def is_name(name: str) -> bool:
    """Whether the text may name something in the store, such as a domain."""
    return bool(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name))


def check_name(name: str, what: str = "domain") -> str:
    """Returns the name if it is valid, and raises InputError if not."""
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot name a {what}. Use up to 64 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit."
        )
    return name


def damaged(name: str) -> DamageError:
    """Builds the error for a damaged file of the store."""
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
