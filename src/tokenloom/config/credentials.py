"""Keeps secrets out of all that is stored or shown: a source names them as `${VARIABLE}`."""

import os
import re
import sysconfig
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self
from urllib.parse import quote, unquote

from pydantic import BaseModel

from tokenloom.errors import InputError
from tokenloom.machine import VARIABLE
from tokenloom.records.base import key_of
from tokenloom.storage.remote import connect

_LOGIN = re.compile(r"(?<=://)(?:[^/?]+|[^/@:]*:(?!\d+[/?])[^@]*)(?=@)")
_PARAMETER = re.compile(r"(?<=[?&])([^=&]*=)?([^&#]+)")
_SECRET_KEY = re.compile(r"key|secret|token|pass|credential|auth|sig(?!nature_version)|connection|cookie|header", re.I)


class Concealed(str):
    """A text in which `${REFERENCE}`s stand for its secrets. It is shown and stored as that text alone."""

    secrets: Mapping[str, str]  # by their references; they live only in memory

    def __new__(cls, text: str, secrets: Mapping[str, str] | None = None) -> Self:
        concealed = super().__new__(cls, text)
        concealed.secrets = secrets or {}
        return concealed


class SecretNames:
    """Names a domain's secrets by their places. So a name gives nothing away, and stays when a password changes."""

    def __init__(self, domain: str = "") -> None:
        self._domain = domain
        self._numbers = count()

    def next(self, key: str) -> str:
        return f"TOKENLOOM_SECRET_{key_of(self._domain, key, next(self._numbers))[:8].upper()}"


def _mapped(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    """Nested options with `change(key, text)` applied to each text. A number under a secret's key counts as text."""
    if isinstance(value, dict):
        return {name: _mapped(inner, change, f"{key}.{name}") for name, inner in value.items()}
    if isinstance(value, list):
        return [_mapped(inner, change, f"{key}.{index}") for index, inner in enumerate(value)]
    if isinstance(value, int) and not isinstance(value, bool) and _SECRET_KEY.search(key):
        value = str(value)
    return change(key, value) if isinstance(value, str) else value


def conceal(text: str, names: SecretNames, key: str = "") -> Concealed:
    """Hides the secrets in a URL; or all of the text, if its `key` says that it is one."""
    if isinstance(text, Concealed):
        return text
    secrets: dict[str, str] = {}

    def hide(key: str, secret: str) -> str:
        if VARIABLE.search(secret) or not secret:
            return secret
        name = names.next(key)
        secrets[name] = secret
        return f"${{{name}}}"

    def hide_login(match: re.Match[str]) -> str:
        user, colon, password = match[0].partition(":")
        if colon:  # on S3 the user is the access key
            return f"{hide('user', user)}:{hide('password', password)}"
        # Alone, it is a token on the web, and elsewhere an account or a container.
        return hide("user", user) if match.string.startswith("http") else user

    def hide_parameter(match: re.Match[str]) -> str:
        name = match[1] or ""
        value = match[2]
        if len(value) >= 12 or _SECRET_KEY.search(name):
            return name + hide(name, value)
        return name + value

    if _SECRET_KEY.search(key):
        return Concealed(hide(key, text), secrets)
    text = _LOGIN.sub(hide_login, text)
    if text.startswith("http"):
        address, mark, query = text.partition("?")
        text = address + _PARAMETER.sub(hide_parameter, mark + query)
    return Concealed(text, secrets)


def conceal_options(options: dict[str, Any], names: SecretNames) -> Any:
    """Hides the secrets in a source's `storage_options`."""
    return _mapped(options, lambda key, text: conceal(text, names, key))


def secrets_in(value: Any) -> dict[str, str]:
    """The secrets that are concealed in some settings, by their references."""
    if isinstance(value, Concealed):
        return dict(value.secrets)
    if isinstance(value, BaseModel | dict):
        value = list(dict(value).values())
    parts = value if isinstance(value, list | tuple) else ()
    return {name: secret for part in parts for name, secret in secrets_in(part).items()}


@dataclass(frozen=True)
class Access:
    """The URL and options that open a source, with their secrets filled in. It lives only in memory."""

    url: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    references: dict[str, str] = field(repr=False)  # by the secret that each stands for

    @classmethod
    def to(cls, path: str, storage_options: dict[str, Any]) -> Self:
        """Fills in each `${REFERENCE}`, from the concealed secrets or else from the environment."""
        secrets = secrets_in([path, storage_options])
        references: dict[str, str] = {}

        def value_of(reference: re.Match[str]) -> str:
            if reference[1] == "PYTHON_STDLIB":  # real text that every machine has
                return sysconfig.get_path("stdlib")
            value = secrets.get(reference[1], os.environ.get(reference[1]))
            if value is None:
                raise InputError(f"The source {path} needs the environment variable {reference[1]}.")
            references[value] = reference[0]
            return value

        url = str(VARIABLE.sub(value_of, path))
        options = _mapped(storage_options, lambda _, value: str(VARIABLE.sub(value_of, value)))
        login = _LOGIN.search(url)
        if login:
            user, _, password = login[0].partition(":")
            references.setdefault(password, "***")
            if url.startswith("s3://"):  # s3fs would take the login for part of the bucket's name
                options = {"key": unquote(user), "secret": unquote(password), **options}
                url = url.replace(login[0] + "@", "", 1)
        return cls(url, options, references)

    def connect(self) -> tuple[Any, str]:
        """The fsspec filesystem, and the path within it."""
        return connect(self.url, **self.options)

    def scrub(self, text: str) -> str:
        """Makes a text safe to show, such as a library's error message, by hiding the secrets in it."""
        for secret in sorted(self.references, key=len, reverse=True):
            if len(secret) >= 4:  # hiding a shorter one would garble the text and give it away
                for spelling in (secret, unquote(secret), quote(secret, safe="=&")):
                    text = text.replace(spelling, self.references[secret])
        # A password may be short, and a library may have quoted a query in its own way.
        text = re.sub(r"(://[^/@\s:]*:)(?!\$\{)[^/@\s]+@", r"\1***@", text)
        return re.sub(r"(https?://[^\s?]*\?)\S*=\S*", r"\1***", text)
