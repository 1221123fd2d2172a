import doctest
import os
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from support import ROOT, flip_a_byte

from tokenloom.kernels import lists

KERNELS = [path.stem for path in ROOT.glob("src/tokenloom/kernels/*.py") if "\nExample" in path.read_text()]
USES_A_HELPER = """
from tokenloom.kernels.primitives import kernel
from tokenloom.kernels.inner import step

@kernel
def outer(number: int) -> int:
    return step(number)
"""
CALL = """
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from tokenloom import progress
from tokenloom.kernels.outer import outer
progress.listeners.append(SimpleNamespace(aside=lambda work: nullcontext(print(work.split(",")[0]))))
print(outer(1))
assert "numba" not in sys.modules
"""
AHEAD = """
import threading
from tokenloom.kernels.loader import compile_ahead
compile_ahead()
print(len(others := set(threading.enumerate()) - {threading.main_thread()}))
for thread in others:
    thread.join()
"""


def test_every_module_with_a_kernel_has_an_example():
    paths = ROOT.glob("src/tokenloom/kernels/*.py")
    assert {path.stem for path in paths if "\n@kernel\n" in path.read_text()} <= set(KERNELS)


@pytest.mark.parametrize("name", KERNELS)
def test_a_worked_example_is_right(name):
    results = doctest.testmod(import_module(f"tokenloom.kernels.{name}"))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("wrong", [np.zeros(2, np.int64), np.zeros(4, np.int32)[::2], np.zeros((2, 1), np.int32)])
def test_an_array_of_another_layout_never_reaches_machine_code(wrong):
    with pytest.raises(TypeError, match="contiguous array"):
        lists.measure(wrong, *[np.zeros(2, np.int64)] * 3)


@pytest.fixture
def call(tmp_path):
    """Calls the one kernel of a small copy of the package, in a new process, and gives what that printed."""
    (folder := tmp_path / "tokenloom/kernels").mkdir(parents=True)
    for name in ("errors", "machine", "progress", "kernels.primitives", "kernels.loader", "kernels/compiler"):
        shutil.copy(ROOT / f"src/tokenloom/{name}.py", folder.parent / f"{name}.py")
    (folder.parent / "__init__.py").touch()
    (folder / "outer.py").write_text(USES_A_HELPER)

    def run(addend=1, program=CALL, **settings):
        (folder / "inner.py").write_text(f"def step(number: int) -> int:\n    return number + {addend}")
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | settings
        return subprocess.check_output(
            [sys.executable, "-B", "-c", program], cwd=tmp_path, env=settings, text=True
        ).split()

    return run


def test_kernels_are_compiled_once_and_again_after_a_change_or_damage(call, tmp_path):
    assert call() == ["Compiling", "2"]
    assert call() == ["2"]
    flip_a_byte(*(tmp_path / "cache").iterdir())
    assert call() == ["Compiling", "2"]
    assert call(addend=2) == ["Compiling", "3"]


def test_kernels_are_compiled_ahead_only_on_a_first_run(call, tmp_path):
    places = {"TOKENLOOM_CACHE": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert call(program=AHEAD, **places) == ["1"]
    assert call(**places) == ["2"]
    assert call(program=AHEAD, **places) == ["0"]
    assert call(addend=2, program=AHEAD, **places) == ["1"]


def test_what_the_compiler_prints_is_not_taken_for_code(call):
    assert call(NUMBA_DEBUG_FRONTEND="1") == ["Compiling", "2"]


@pytest.mark.parametrize("variable", ["TOKENLOOM_CACHE", "TMPDIR"])
def test_kernels_find_a_cache_when_the_usual_ones_cannot_be_written(call, tmp_path, variable):
    # Permissions do not bind root, but nobody can make a folder below a file.
    (tmp_path / "spare").mkdir()
    settings = {"NUMBA_CACHE_DIR": "/dev/null/a", "TOKENLOOM_CACHE": "/dev/null/b", variable: str(tmp_path / "spare")}
    assert call(**settings) == ["Compiling", "2"]
    assert call(**settings) == ["2"]
