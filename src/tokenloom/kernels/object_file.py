"""Finds the kernels' machine code in a cache, or has a child process compile it, and loads it into this process.

That spares each run the import of Numba. llvmlite is imported late, since a run with nothing new needs no kernel.
"""

import ctypes
import fcntl
import hashlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, get_args

from tokenloom import progress
from tokenloom.machine import cache_folder, write_atomically

FOLDER = Path(__file__).parent
_MISHAPS = ("OSError", "MemoryError")  # after which another try may succeed
_STOPPED_FROM_OUTSIDE = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)


def _processor() -> tuple[str, str]:
    """Its name and features. NUMBA_CPU_NAME gives code that runs on others too, as an image needs."""
    from llvmlite import binding

    name = os.environ.get("NUMBA_CPU_NAME")
    if name:
        return name, ""
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def target_machine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, codemodel="jitdefault", jit=True)


@cache
def sources_digest() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(FOLDER.glob("*.py")))).hexdigest()[:16]


def _file_name() -> str:
    from llvmlite import __version__, binding

    target = repr((__version__, binding.get_process_triple(), _processor())).encode()
    return f"kernels-{sources_digest()}-{hashlib.sha256(target).hexdigest()[:16]}.bin"


def _caches() -> Iterator[Path]:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        yield Path(chosen)
    else:
        yield FOLDER / "__pycache__"
    with suppress(RuntimeError):  # a user may have no home
        yield cache_folder()
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"tokenloom-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        # The cache holds code, so nobody else may have been able to write to it.
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield folder


def _compiled() -> bytes:
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_DISABLE")}
    settings["PYTHONPATH"] = os.pathsep.join([str(FOLDER.parents[1]), *filter(None, sys.path)])
    # Through a file, since anything in the child may print.
    with tempfile.TemporaryFile() as code:
        command = [sys.executable, "-P", "-m", "tokenloom.kernels.compiler", str(code.fileno())]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=settings, pass_fds=[code.fileno()]
        )
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "the compiler died"
            is_mishap = -done.returncode in _STOPPED_FROM_OUTSIDE or reason.startswith(_MISHAPS)
            if not is_mishap:
                _keep(_failure_name(), reason.encode())
            raise RuntimeError(reason)
        code.seek(0)
        return code.read()


def _failure_name() -> str:
    """A failure is remembered, or every run would wait for it. Another Numba gets another try."""
    from importlib.metadata import version

    return f"{_file_name().removesuffix('.bin')}-failed-with-{version('numba')}.bin"


def _kept(name: str) -> bytes | None:
    """A cached file starts with its digest, since running a damaged one could do anything."""
    for folder in _caches():
        with suppress(OSError):
            data = (folder / name).read_bytes()
            if hashlib.sha256(data[32:]).digest() == data[:32]:
                return data[32:]
    return None


def _keep(name: str, data: bytes) -> None:
    for folder in _caches():
        with suppress(OSError):
            return write_atomically(folder / name, hashlib.sha256(data).digest() + data)


def _cached_code() -> bytes | None:
    """Raises if compiling has failed before."""
    code = _kept(_file_name())
    if code:
        return code
    reason = _kept(_failure_name())
    if reason:
        raise RuntimeError(reason.decode())
    return None


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Workers that start together would otherwise each compile the same code.

    It locks the package's own folder, which needs no right to write and is the same whichever cache is used.
    """
    folder = os.open(FOLDER, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _machine_code() -> bytes:
    code = _cached_code()
    if code:
        return code
    with progress.aside("Compiling, once for this machine"), _one_at_a_time():
        code = _cached_code()  # another process may have compiled it meanwhile
        if not code:
            code = _compiled()
            _keep(_file_name(), code)
    return code


def is_cached() -> bool:
    return any(path for folder in _caches() for path in folder.glob(f"kernels-{sources_digest()}-*.bin"))


def load() -> Any:
    return engine_with(_machine_code())


def engine_with(code: bytes) -> Any:
    """It holds the machine code, for as long as it lives."""
    from llvmlite import binding

    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def symbol_of(kernel: Any) -> str:
    return f"{kernel.__module__}.{kernel.__name__}"


def caller(engine: Any, kernel: Any) -> Callable[..., Any]:
    """The machine code takes one frame of 64-bit cells: one for each number, an address and a length for each array.

    It writes its results over the first cells. If it raises, it returns 1, and they locate the pickled error.
    """
    address = engine.get_function_address(symbol_of(kernel))
    if not address:
        raise RuntimeError(f"{symbol_of(kernel)} is not in it")
    code = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(address)
    *parameters, result = kernel.__annotations__.values()
    are_arrays = [bool(get_args(parameter)) for parameter in parameters]
    frame_type, tuple_length = ctypes.c_int64 * (2 * len(parameters)), len(get_args(result))

    def call(*arguments: Any) -> Any:
        cells: list[int] = []
        for value, is_array in zip(arguments, are_arrays, strict=True):
            cells += (value.ctypes.data, len(value)) if is_array else (value,)
        frame = frame_type(*cells)
        if code(frame):
            error_class, error_arguments, _ = pickle.loads(ctypes.string_at(frame[0], frame[1]))
            raise error_class(*error_arguments or ())
        if tuple_length:
            return tuple(frame[:tuple_length])
        return None if result is None else result(frame[0])

    return call
