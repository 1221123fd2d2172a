"""Every error that Tokenloom raises on purpose. A message names the cause and the fix.

TokenloomError
├── InputError        bad input or a refused request; trying again cannot help
│   ├── BadRecordError
│   ├── NotFoundError
│   │   └── ErasedError
│   ├── NotInstalledError
│   └── RefusedError
├── StorageError      a store, a source or the Hub did not answer; trying again may help
├── DamageError       stored bytes do not match their digest
└── CheckError        a trained tokenizer failed a check, and was not registered
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec


class TokenloomError(Exception):
    """The base of Tokenloom's errors. `code` names the kind in JSON, and a command ends with `exit_status`."""

    code = "error"
    exit_status = 1

    def __init__(self, *arguments: object, ends_with_command: bool = False, for_terminal: str = "") -> None:
        """`for_terminal` is further advice, which a web page leaves out."""
        if for_terminal:
            arguments = (f"{arguments[0]} {for_terminal}",)
        super().__init__(*arguments)
        self.for_terminal = for_terminal
        self.ends_with_command = ends_with_command  # to which the dashboard adds --store


class InputError(TokenloomError, ValueError):
    """The input is bad, or the request is refused. Trying again cannot help."""

    code = "bad_input"
    exit_status = 2


class BadRecordError(InputError):
    """A record of a source file cannot be read as a document."""


class NotFoundError(InputError):
    """Something that was asked for, such as a store, a domain or a version, does not exist."""

    code = "not_found"


class ErasedError(NotFoundError):
    """The version is there, and its text is not."""

    code = "erased"


class NotInstalledError(InputError, ImportError):
    """A call needs a package that the light client, or an install without some extra, does not have."""


class RefusedError(InputError):
    """The request is understood, but Tokenloom will not carry it out."""

    code = "refused"


class StorageError(TokenloomError):
    """A store, a source or the Hub did not answer. Trying again may help."""

    code = "storage"
    is_final = False  # it has been tried often enough


class DamageError(TokenloomError):
    """Stored bytes do not match their digest."""

    code = "damage"
    name = ""  # of the file in the store


class CheckError(TokenloomError):
    """A trained tokenizer failed a check, and was not registered."""

    code = "check_failed"


def failed_check(name: str, problem: str) -> CheckError:
    return CheckError(f"The tokenizer failed the check {name}, and was not registered: {problem}.")


def not_installed(what: str, missing: str, install: str) -> NotInstalledError:
    """Builds the error for a feature that needs a missing package, with the command that installs it."""
    return NotInstalledError(
        f'{what} needs {missing}: pip install "{install}", with the URL of Tokenloom\'s repository.'
    )


def require_full_install(what: str) -> None:
    """Raises NotInstalledError in the light client. `what` names the feature that was asked for."""
    if find_spec("tokenloom.flows") is None:  # the light client leaves the flows out
        raise not_installed(what, "the full Tokenloom, and this is the light client", "git+URL")


@contextmanager
def needing(what: str, *, extra: str) -> Iterator[None]:
    """Wraps the imports of an extra's packages. If one is missing, the error names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise not_installed(what, f"{error.name}, from the extra `{extra}`", f"tokenloom[{extra}] @ git+URL") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggests the known word closest to a misspelled one, as a sentence to append. It is empty if none is close."""
    close = get_close_matches(word.casefold(), list(known), n=1, cutoff=0.7)
    return f" Did you mean '{close[0]}'?" if close else ""
