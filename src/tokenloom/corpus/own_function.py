"""`clean.function`: the team's own cleaning rule, as `module:name`."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from threading import RLock
from typing import Any

from tokenloom import stopping
from tokenloom.config.sources import Clean
from tokenloom.corpus.documents import Bad, Dropped, Entry
from tokenloom.errors import InputError, RefusedError, suggestion
from tokenloom.storage.records import sha256

_DROPPED, _LOCK = Dropped("function"), RLock()


def _find(function: str, folder: str | None) -> tuple[ModuleSpec, bytes]:
    """The module and its source. It is looked for in the folder, and then among the installed ones."""
    name = function.partition(":")[0]
    stem = Path(folder or "", *name.split("."))
    files = [file for file in (stem.with_suffix(".py"), stem / "__init__.py") if folder and file.is_file()]
    if files and folder and folder not in sys.path:
        sys.path.append(folder)  # for the module's own imports
    try:
        spec = spec_from_file_location(name, files[0]) if files else find_spec(name)
        if spec is None or not (spec.origin or "").endswith(".py"):
            raise ImportError(f"there is no module {name!r} with Python source")
        return spec, Path(str(spec.origin)).read_bytes()
    except Exception as error:  # finding a module runs its packages
        where = f"in {folder}, or install it" if folder else "where Python finds it"
        raise InputError(f"clean.function {function}: {error}. Put it {where}, on every worker.") from None


@cache
def _loaded(function: str, folder: str | None, digest: str | None) -> Callable[[str], Any]:
    """Runs the very bytes that have the digest. An import could give what this process loaded before a change."""
    spec, source = _find(function, folder)
    if digest and sha256(source) != digest:
        raise RefusedError(
            f"This text is to be cleaned by {function}, and {spec.origin} is not the source that was recorded for it. "
            "Restore that source here, or train a version with the new one."
        )
    module, name = module_from_spec(spec), function.partition(":")[2]
    is_new = sys.modules.setdefault(spec.name, module) is module
    try:
        exec(compile(source, str(spec.origin), "exec", dont_inherit=True), vars(module))
    except Exception as error:  # a module can raise anything
        if is_new:
            del sys.modules[spec.name]
        raise InputError(f"clean.function {function} cannot be imported: {type(error).__name__}: {error}") from None
    if not callable(found := getattr(module, name, None)):
        raise InputError(f"clean.function: {spec.origin} has no function {name!r}.{suggestion(name, vars(module))}")
    return found  # type: ignore[no-any-return]


def load(settings: Clean) -> Callable[[str], Any]:
    with _LOCK:
        return _loaded(str(settings.function), settings.function_folder, settings.function_sha256)


def pinned(settings: Clean) -> Clean:
    """With the digest of the module's source as it is now, so that a change cleans again."""
    if not settings.function:
        return settings
    digest = sha256(_find(settings.function, settings.function_folder)[1])
    load(settings := settings.model_copy(update={"function_sha256": digest}))
    return settings


def apply(settings: Clean, text: str) -> Entry:
    stopping.check()  # a batch may take minutes
    function = load(settings)
    try:
        result = function(text) if text.strip() else text
    except Exception as error:  # whatever it is, it is about this one record
        return Bad(f"{settings.function} raised {type(error).__name__}: {error}", text)
    if isinstance(result, str | None):
        return _DROPPED if result is None else result
    return Bad(f"{settings.function} returned a {type(result).__name__}, and must return a string or None", text)
