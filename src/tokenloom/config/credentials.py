"""Keeps secrets out of all that is stored or shown: a source names them as `${VARIABLE}`."""

import os
import re
import sysconfig
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, unquote

from tokenloom.config.sources import Source
from tokenloom.errors import InputError
from tokenloom.machine import VARIABLE
from tokenloom.storage.records import key_of
from tokenloom.storage.remote import connect

_LOGIN = re.compile(r"(?<=://)(?:[^/?]+|[^/@:]*:(?!\d+[/?])[^@]*)(?=@)")
_PARAMETER = re.compile(r"(?<=[?&])([^=&]*=)?([^&#]+)")
_SECRET_KEY = re.compile(r"key|secret|token|pass|credential|auth|sig(?!nature_version)|connection|cookie|header", re.I)

# A flow's parameters are stored by Prefect, so a caller in the same process hands its secrets over beside them.
handed_over: ContextVar[Mapping[str, str] | None] = ContextVar("handed_over", default=None)


def _mapped(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _mapped(inner, change, f"{key}.{name}") for name, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change, f"{key}.{index}") for index, inner in enumerate(value)]
    if isinstance(value, int) and not isinstance(value, bool) and _SECRET_KEY.search(key):
        value = str(value)
    return change(key, value) if isinstance(value, str) else value


def conceal(source: Source, label: str) -> tuple[Source, dict[str, str]]:
    """The source with each literal secret replaced by a reference, and the value of each reference."""
    variables: dict[str, str] = {}

    def hide(key: str, secret: str) -> str:
        if VARIABLE.search(secret) or not secret:
            return secret
        name = f"TOKENLOOM_SECRET_{key_of(label, key, len(variables))[:8].upper()}"
        variables[name] = secret
        return f"${{{name}}}"

    def login(found: re.Match[str]) -> str:
        user, colon, password = found[0].partition(":")
        if colon:  # on S3 the user is the access key
            return f"{hide('user', user)}:{hide('password', password)}"
        # Alone, it is a token on the web, and elsewhere an account or a container.
        return hide("user", user) if found.string.startswith("http") else user

    def parameter(found: re.Match[str]) -> str:
        name, value = found[1] or "", found[2]
        return name + (hide(name, value) if len(value) >= 12 or _SECRET_KEY.search(name) else value)

    def change(key: str, value: str) -> str:
        if _SECRET_KEY.search(key):
            return hide(key, value)
        value = _LOGIN.sub(login, value)
        address, mark, query = value.partition("?")
        return address + _PARAMETER.sub(parameter, mark + query) if value.startswith("http") else value

    update = {"path": change("", source.path), "storage_options": _mapped(source.storage_options, change)}
    hidden = source.model_copy(update=update)
    return hidden.with_secrets({**source.secrets, **variables}), variables


@dataclass(frozen=True)
class Access:
    """What opens a source. It lives only in memory."""

    url: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    references: dict[str, str] = field(repr=False)  # by the secret that each stands for

    @classmethod
    def to(cls, source: Source) -> Self:
        references: dict[str, str] = {}

        def value_of(reference: re.Match[str]) -> str:
            if reference[1] == "PYTHON_STDLIB":  # real text that every machine has
                return sysconfig.get_path("stdlib")
            if (value := source.secrets.get(reference[1], os.environ.get(reference[1]))) is None:
                raise InputError(f"The source {source.path} needs the environment variable {reference[1]}.")
            references[value] = reference[0]
            return value

        url = VARIABLE.sub(value_of, source.path)
        options = _mapped(source.storage_options, lambda _, value: VARIABLE.sub(value_of, value))
        if login := _LOGIN.search(url):
            user, _, password = login[0].partition(":")
            references.setdefault(password, "***")
            if url.startswith("s3://"):  # s3fs would take the login for part of the bucket's name
                options = {"key": unquote(user), "secret": unquote(password), **options}
                url = url.replace(login[0] + "@", "", 1)
        return cls(url, options, references)

    def connect(self) -> tuple[Any, str]:
        return connect(self.url, **self.options)

    def scrub(self, text: str) -> str:
        for secret in sorted(self.references, key=len, reverse=True):
            if len(secret) >= 4:  # hiding a shorter one would garble the text and give it away
                for spelling in (secret, unquote(secret), quote(secret, safe="=&")):
                    text = text.replace(spelling, self.references[secret])
        # A password may be short, and a library may have quoted a query in its own way.
        text = re.sub(r"(://[^/@\s:]*:)(?!\$\{)[^/@\s]+@", r"\1***@", text)
        return re.sub(r"(https?://[^\s?]*\?)\S*=\S*", r"\1***", text)
