"""Every error that Tokenloom raises on purpose. A message names the cause and the fix.

TokenloomError
├── InputError        bad input or a refused request; trying again cannot help
│   ├── BadRecordError
│   ├── NotFoundError
│   └── RefusedError
├── StorageError      a store, a source or the Hub did not answer; trying again may help
├── DamageError       stored bytes do not match their digest
└── CheckError        a trained tokenizer failed a check, and was not registered
"""

from collections.abc import Iterable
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


class RefusedError(InputError):
    code = "refused"


class StorageError(TokenloomError):
    code = "storage"


class DamageError(TokenloomError):
    code = "damage"


class CheckError(TokenloomError):
    code = "check_failed"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    close = get_close_matches(word.casefold(), list(known), n=1, cutoff=0.7)
    return f" Did you mean '{close[0]}'?" if close else ""
