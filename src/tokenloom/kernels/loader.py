"""Finds the kernels' machine code in a cache, or has a child process compile it, and loads it into this process.

Numba's own cache would do the same, but using it takes every run a second and 100 MB.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tokenloom import progress
from tokenloom.errors import TokenloomError
from tokenloom.machine import cache_folder, write_atomically

FOLDER = Path(__file__).parent
_LOCK = threading.Lock()


def _processor() -> tuple[str, str]:
    """Its name and features. NUMBA_CPU_NAME gives code that runs on others too, as an image needs."""
    from llvmlite import binding

    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, ""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def target_machine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, codemodel="jitdefault", jit=True)


def _stem() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.py")))
    return f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"


def _file_name() -> str:
    from llvmlite import __version__, binding

    target = repr((__version__, binding.get_process_triple(), _processor())).encode()
    return f"{_stem()}-{hashlib.sha256(target).hexdigest()[:16]}.bin"


def _caches() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    else:
        yield FOLDER / "__pycache__"
    with suppress(RuntimeError):  # a user may have no home
        yield cache_folder()
    with suppress(OSError):
        (folder := Path(tempfile.gettempdir(), f"tokenloom-{os.getuid()}")).mkdir(0o700, exist_ok=True)
        # The cache holds code, so nobody else may have been able to write to it.
        if (status := folder.lstat()).st_uid == os.getuid() and not status.st_mode & 0o077:
            yield folder


def _compiled() -> bytes:
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_DISABLE")}
    settings["PYTHONPATH"] = os.pathsep.join([str(FOLDER.parents[1]), *filter(None, sys.path)])
    # Through a file, since anything in the child may print.
    with progress.aside("Compiling, once for this machine"), tempfile.TemporaryFile() as code:
        command = [sys.executable, "-P", "-m", "tokenloom.kernels.compiler", str(code.fileno())]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=settings, pass_fds=[code.fileno()]
        )
        if done.returncode:
            raise TokenloomError(f"Numba could not compile the kernels: {done.stderr.decode(errors='replace')[-2000:]}")
        code.seek(0)
        return code.read()


def _machine_code() -> bytes:
    """A cached copy starts with its digest, since running a damaged one could do anything."""
    name = _file_name()
    for folder in _caches():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                return data[32:]
    code = _compiled()
    for folder in _caches():
        with suppress(OSError):
            write_atomically(folder / name, hashlib.sha256(code).digest() + code)
            break
    return code


@cache
def _engine() -> Any:
    from llvmlite import binding

    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(_machine_code()))
    engine.finalize_object()
    return engine


def prepare() -> None:
    with _LOCK:
        _engine()


def compile_ahead() -> None:
    """On a machine that has never compiled these kernels, starts to, so that other work can go on meanwhile."""

    def quietly() -> None:
        with suppress(TokenloomError):  # the first call of a kernel tries again, and reports it
            prepare()

    if not any(path for folder in _caches() for path in folder.glob(f"{_stem()}-*.bin")):
        threading.Thread(target=quietly, daemon=True).start()


def address_of(symbol: str) -> int:
    prepare()
    if not (address := _engine().get_function_address(symbol)):
        raise TokenloomError(f"{symbol} was not compiled. A kernel must lie in {FOLDER}.")
    return int(address)
