"""`clean.function`: the team's own cleaning rule, as `module:name`.

It runs in a process of its own, `function_process.py`. So it imports afresh, cannot end or print into ours, and each
file that it reads is known. Text that it cleaned is good only while those files are the same.
"""

import os
import pickle
import select
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenloom import stopping
from tokenloom.config.sources import Clean
from tokenloom.corpus import function_process
from tokenloom.corpus.documents import Bad, Dropped, Entry
from tokenloom.corpus.function_process import digest_of
from tokenloom.errors import InputError, RefusedError, suggestion

_DROPPED = Dropped("function")
_of_thread = threading.local()  # each thread keeps its last process, since an import may be slow


def _source_file(settings: Clean) -> Path:
    """The file of the function's module, from the function's folder or else from the installed modules."""
    name = str(settings.function).partition(":")[0]
    folder = settings.function_folder
    stem = Path(folder or "", *name.split("."))
    for file in (stem.with_suffix(".py"), stem / "__init__.py"):
        if folder and file.is_file():
            return file
    try:
        spec = find_spec(name)
        if spec is None or not (spec.origin or "").endswith(".py"):
            raise ImportError(f"there is no module {name!r} with Python source")
    except Exception as error:  # finding a module runs its packages
        where = f"in {folder}, or install it" if folder else "where Python finds it"
        raise InputError(f"clean.function {settings.function}: {error}. Put it {where}, on every worker.") from None
    return Path(str(spec.origin))


def _path_of(name: str, settings: Clean) -> str:
    return os.path.join(settings.function_folder or "", name)


def changed_file(files: Mapping[str, str], settings: Clean) -> str | None:
    """The first of some files that the function read which no longer has its digest."""
    paths = {_path_of(name, settings): digest for name, digest in files.items()}
    return next((path for path, digest in paths.items() if digest_of(path) != digest), None)


def refusal(settings: Clean, path: object) -> RefusedError:
    """The error for a file that is not the one with which the text was to be cleaned."""
    return RefusedError(
        f"This text is to be cleaned by {settings.function}, and {path} is not the source that was recorded for it. "
        "Restore that source here, or train a version with the new one."
    )


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


class OwnFunction:
    """The team's function as a cleaning rule. It starts the process, and sends it each text."""

    def __init__(self, settings: Clean) -> None:
        self._settings = settings
        self._environment = dict(os.environ)
        self._is_idle = False
        self.files: dict[str, str] = {}  # those that it has read so far, with their digests
        self._stamps: dict[str, tuple[int, ...] | None] = {}  # that those had when their digests were last checked
        source = _source_file(settings)
        if settings.function_sha256 and digest_of(str(source)) != settings.function_sha256:
            raise refusal(settings, source)
        command = [sys.executable, "-P", function_process.__file__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        weakref.finalize(self, _end, self._process)
        outcome, detail = self._ask((settings.function, settings.function_folder, str(source), sys.path))
        if outcome == "raised":
            raise InputError(f"clean.function {settings.function} cannot be imported: {detail}")
        if outcome == "missing":
            name = str(settings.function).partition(":")[2]
            raise InputError(f"clean.function: {source} has no function {name!r}.{suggestion(name, detail)}")

    def _ask(self, message: object) -> tuple[str, Any]:
        requests, answers = self._process.stdin, self._process.stdout
        assert requests is not None
        assert answers is not None
        self._is_idle = False
        try:
            pickle.dump(message, requests)
            requests.flush()
            while not select.select([answers], [], [], 0.2)[0]:
                stopping.check()
            outcome, detail, files = pickle.load(answers)
        except (EOFError, BrokenPipeError):
            status = self._process.wait()
            raise InputError(f"clean.function {self._settings.function} ended its process ({status}).") from None
        self._is_idle = True
        self.files |= files
        return outcome, detail

    def can_serve(self, settings: Clean) -> bool:
        """Whether a new process would do just the same."""
        if not self._is_idle or settings != self._settings or dict(os.environ) != self._environment:
            return False
        stamps = {name: _stamp(_path_of(name, settings)) for name in self.files}
        if stamps != self._stamps and changed_file(self.files, settings):
            return False
        self._stamps = stamps
        return self._process.poll() is None

    def __call__(self, text: str) -> Entry:
        stopping.check()  # a batch may take minutes
        if not text.strip():
            return text
        outcome, detail = self._ask(text)
        if outcome == "returned":
            return _DROPPED if detail is None else str(detail)
        if outcome == "raised":
            return Bad(f"{self._settings.function} raised {detail}", text)
        return Bad(f"{self._settings.function} returned a {detail}, and must return a string or None", text)


def load(settings: Clean) -> OwnFunction:
    """The function, in a process that serves the calling thread alone. Its last one is reused if it can be."""
    last: OwnFunction | None = getattr(_of_thread, "function", None)
    if last is None or not last.can_serve(settings):
        last = OwnFunction(settings)
        _of_thread.function = last
    return last


def pinned(settings: Clean) -> Clean:
    """The settings with the digest of the module's source as it is now. Raises if that cannot be imported."""
    if not settings.function:
        return settings
    settings = settings.model_copy(update={"function_sha256": digest_of(str(_source_file(settings)))})
    load(settings)
    return settings
