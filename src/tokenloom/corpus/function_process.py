"""A program that runs a team's cleaning function on the texts that it is sent. It imports nothing of Tokenloom's.

Messages are pickled. The first says which function it is, and each later one is a text. An answer has the outcome, its
detail, and the digest of each file that the function has newly imported, opened or listed.
"""

import hashlib
import importlib
import os
import pickle
import signal
import sys
import sysconfig
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any


def digest_of(path: str) -> str:
    """The SHA-256 of a file's bytes, or of the names in a folder. It is empty if there is neither."""
    try:
        if os.path.isdir(path):
            names = sorted(name for name in os.listdir(path) if not name.startswith((".", "__pycache__")))
            return hashlib.sha256(os.fsencode("/".join(names))).hexdigest()
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


class _Dependencies:
    """Hears of every file that Python opens. It keeps those within the function's folder, or its installed package."""

    def __init__(self, folder: str | None, source: str, module: str) -> None:
        self._folder = folder
        depth = module.count(".")
        if source.endswith("__init__.py"):
            depth += 1
        import_root = Path(source).parents[depth]
        self._package = import_root / module.partition(".")[0]
        self._roots = [Path(folder), import_root] if folder else [import_root]
        self._libraries = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
        self._seen: set[Path] = set()
        self._new: dict[str, str] = {}

    def _is_own(self, path: Path) -> bool:
        if "__pycache__" in path.parts:
            return False
        if path.is_relative_to(self._package):
            return True
        is_library = any(map(path.is_relative_to, self._libraries)) or "site-packages" in path.parts
        return not is_library and any(map(path.is_relative_to, self._roots))

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook. It notes the digest of each of the team's own files when that is first read."""
        if event not in ("open", "os.listdir", "os.scandir", "sqlite3.connect") or isinstance(arguments[0], int):
            return
        # An import lists every folder on its way, and a new file of data there is no reason to clean again.
        if event == "os.listdir" and sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
            return
        path = Path(os.path.abspath(os.fsdecode(arguments[0] or ".")))
        if path in self._seen or not self._is_own(path):
            return
        self._seen.add(path)
        is_output = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)  # such as a log
        if is_output:
            return
        is_beside = self._folder and path.is_relative_to(self._folder)
        name = os.path.relpath(path, self._folder) if is_beside else str(path)
        self._new[name] = digest_of(str(path))

    def take_new(self) -> dict[str, str]:
        new, self._new = self._new, {}
        return new

    def import_from_source(self) -> None:
        """Has the team's own modules imported from their source.

        Cached bytecode goes by a file's size and second, and so can miss an edit. It would also hide the file.
        """
        cached = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> Any:
            if self._is_own(Path(loader.path)):
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
            return cached(loader, name)

        SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def _described(error: BaseException) -> str:
    """An error's type and place, for the log.

    Its message may quote the document, so that is given only if it stands in the line that raised it.
    """
    last = traceback.extract_tb(error.__traceback__)[-1]
    message = f": {error}" if str(error) and str(error) in (last.line or "") else ""
    return f"{type(error).__name__}{message} ({os.path.basename(last.filename)}, line {last.lineno})"


def _outcome(function: Callable[[str], Any], text: str) -> tuple[str, Any]:
    try:
        result = function(text)
    except BaseException as error:  # `sys.exit` too
        return "raised", _described(error)
    if isinstance(result, str):
        return "returned", str(result)
    if result is None:
        return "returned", None
    return "other", type(result).__name__


def _serve() -> None:
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the function prints goes to standard error
    sys.stdout = sys.stderr
    for number in (signal.SIGINT, signal.SIGTERM):  # these may go to a whole group, and the parent decides about them
        signal.signal(number, signal.SIG_IGN)
    named, folder, source, search_path = pickle.load(requests)
    module_name, _, name = named.partition(":")
    sys.path[:] = [folder, *search_path] if folder else search_path
    dependencies = _Dependencies(folder, source, module_name)
    dependencies.import_from_source()
    sys.addaudithook(dependencies.hear)

    def answer(outcome: str, detail: object = None) -> None:
        pickle.dump((outcome, detail, dependencies.take_new()), answers)
        answers.flush()

    try:
        module = importlib.import_module(module_name)
    except BaseException as error:  # a module can raise anything
        return answer("raised", f"{type(error).__name__}: {error}")
    function = getattr(module, name, None)
    if not callable(function):
        return answer("missing", list(vars(module)))
    answer("ready")
    while requests.peek(1):
        answer(*_outcome(function, pickle.load(requests)))


if __name__ == "__main__":
    _serve()
