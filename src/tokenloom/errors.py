"""Every error that Tokenloom raises on purpose. A message names the cause and the fix.

TokenloomError
├── InputError        bad input or a refused request; trying again cannot help
│   ├── BadRecordError
│   ├── NotFoundError
│   ├── NotInstalledError
│   └── RefusedError
├── StorageError      a store, a source or the Hub did not answer; trying again may help
├── DamageError       stored bytes do not match their digest
└── CheckError        a trained tokenizer failed a check, and was not registered
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class TokenloomError(Exception):
    code = "error"
    exit_status = 1


class InputError(TokenloomError, ValueError):
    code = "bad_input"
    exit_status = 2


class BadRecordError(InputError):
    pass


class NotFoundError(InputError):
    code = "not_found"


class NotInstalledError(InputError, ImportError):
    """A call needs a package that the light client, or an install without some extra, does not have."""


class RefusedError(InputError):
    code = "refused"


class StorageError(TokenloomError):
    code = "storage"


class DamageError(TokenloomError):
    code = "damage"


class CheckError(TokenloomError):
    code = "check_failed"


def not_installed(what: str, package: str | None, *, extra: str = "", client_extra: str = "") -> NotInstalledError:
    if client_extra:
        install = f'pip install "tokenloom-client[{client_extra}] @ git+URL#subdirectory=client"'
    elif extra:
        install = f'pip install "tokenloom[{extra}] @ git+URL", or in a clone pip install ".[{extra}]"'
    else:
        install = 'the full Tokenloom has it: pip install "git+URL"'
    return NotInstalledError(
        f"{what} needs {package}, which is not installed; {install}. URL is Tokenloom's repository."
    )


@contextmanager
def needing(what: str, *, extra: str = "") -> Iterator[None]:
    """Around imports that an install may lack. The error then names the install that has them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise not_installed(what, error.name, extra=extra) from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    close = get_close_matches(word.casefold(), list(known), n=1, cutoff=0.7)
    return f" Did you mean '{close[0]}'?" if close else ""
