"""Says why a source could not be read, and whether trying again can help."""

import ftplib
from collections.abc import Callable
from typing import Any

from tokenloom.errors import InputError, NotFoundError, StorageError, TokenloomError

_PASSING_STATUSES = (408, 425, 429)
_REFUSALS = ("AuthenticationException", "BadHostKeyException", "NoCredentialsError", "SSLCertVerificationError")


def _response_status(error: BaseException) -> Any:
    """The HTTP status of the response that an error, or else its cause, carries."""
    for candidate in (error, error.__cause__):
        if hasattr(candidate, "response"):
            return getattr(getattr(candidate, "response", None), "status_code", None)
    return None


def explained(error: BaseException, name: str, scrub: Callable[[str], str]) -> TokenloomError:
    """Our error for a filesystem's. It is a `StorageError` if trying again can help. `scrub` hides credentials."""
    # fsspec reports whatever goes wrong with a web address as a missing file, with the reason as its cause.
    if isinstance(error, FileNotFoundError) and str(error).startswith(("http://", "https://")) and error.__cause__:
        error = error.__cause__
    response_status = _response_status(error)
    # The Hub's filesystem reports a data set that it may not see as missing, too.
    if name.startswith("hf://") and response_status in (401, 403):
        return InputError(
            f"{name} is gated or private, or does not exist. It needs a token with access to it: "
            "accept its terms on the Hub, and set HF_TOKEN."
        )
    status = getattr(error, "status", response_status)
    reason = scrub(str(error)).rstrip(".") or type(error).__name__
    if isinstance(status, int):
        reason = f"the server answered {status} {scrub(str(getattr(error, 'message', '')))}".strip()
    if isinstance(error, FileNotFoundError | NotADirectoryError) or status in (404, 410):
        return NotFoundError(f"{name} does not exist.")
    is_refusal = any(kind.__name__ in _REFUSALS for kind in type(error).__mro__)
    if is_refusal or isinstance(error, PermissionError | ftplib.error_perm) or status in (401, 403, 407):
        return InputError(f"Not allowed to read {name}: {reason}.")
    is_lasting = isinstance(status, int) and 400 <= status < 500 and status not in _PASSING_STATUSES
    error_type = InputError if is_lasting else StorageError
    return error_type(f"Could not read {name}: {reason}.")
