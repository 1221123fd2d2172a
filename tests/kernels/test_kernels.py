import doctest
import os
import shutil
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from support import ROOT, flip_a_byte

from tokenloom.kernels import hashing

KERNELS = [path.stem for path in ROOT.glob("src/tokenloom/kernels/*.py") if "\nExample" in path.read_text()]
USES_A_HELPER = """
from tokenloom.kernels.primitives import kernel
from tokenloom.kernels.inner import step

@kernel
def outer(number: int) -> int:
    if number < 0:
        raise ValueError("below zero")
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
EITHER_WAY = """
import sys
sys.stderr = sys.stdout
from tokenloom.kernels.outer import outer
print(outer(1), outer(2))
try:
    outer(-1)
except ValueError as error:
    print(repr(error))
print("numba" in sys.modules)
"""
BREAKAGES = {
    "asked for": "import os; os.environ['TOKENLOOM_KERNELS'] = 'numba'",
    "wrong results": "open('tokenloom/kernels/instructions.py', 'a').write("
    """'INSTRUCTIONS[primitives.count_ones] = INSTRUCTIONS[primitives.leading_zeros]')""",
    "compiler": "open('tokenloom/kernels/compiler.py', 'w').write('import numba; numba.config._Gone')",
    "loader": "import llvmlite.binding; del llvmlite.binding.ObjectFileRef",
}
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
        hashing.count(wrong, np.zeros(2, np.int64))


@pytest.fixture
def call(tmp_path):
    """Calls the one kernel of a small copy of the package, in a new process, and gives what that printed."""
    (folder := tmp_path / "tokenloom/kernels").mkdir(parents=True)
    modules = ("primitives", "instructions", "self_test", "loader", "object_file", "compiler", "jit")
    machinery = [f"kernels/{name}" for name in modules]
    for name in ("errors", "machine", "progress", *machinery):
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


@pytest.mark.slow
def test_kernels_are_compiled_once_and_again_after_a_change_or_damage(call, tmp_path):
    assert call() == ["Compiling", "2"]
    assert call() == ["2"]
    flip_a_byte(*(tmp_path / "cache").iterdir())
    assert call() == ["Compiling", "2"]
    assert call(addend=2) == ["Compiling", "3"]


@pytest.mark.slow
def test_processes_that_start_together_compile_once(call, tmp_path):
    with open(tmp_path / "tokenloom/kernels/outer.py", "a") as kernel:
        kernel.write("import sys\nif 'numba' in sys.modules: open('compilations', 'a').write('1')")
    together = f"import subprocess, sys; [child.wait() for child in [subprocess.Popen([sys.executable, '-c', {CALL!r}])"
    printed = "".join(call(program=together + " for _ in range(3)]]"))  # their lines may run together
    assert printed.count("2") == 3
    assert (tmp_path / "compilations").read_text() == "1"


@pytest.mark.slow
def test_an_error_in_a_kernel_reaches_the_caller(call):
    assert " ".join(call(program=EITHER_WAY)) == "2 3 ValueError('below zero') False"


@pytest.mark.parametrize("breakage", BREAKAGES)
@pytest.mark.slow
def test_numba_takes_over_with_one_notice(call, breakage):
    printed = " ".join(call(program=BREAKAGES[breakage] + EITHER_WAY))
    assert printed.count("Notice:") == 1
    assert printed.endswith(" 2 3 ValueError('below zero') True")


@pytest.mark.slow
def test_another_processor_or_numba_gets_the_object_file_if_that_passes_its_test(call):
    elsewhere = "import platform, importlib.metadata as m; platform.machine = m.version = lambda *_: '9.0'"
    assert call(program=elsewhere + CALL, NUMBA_CPU_NAME="generic") == ["Compiling", "2"]


@pytest.mark.slow
def test_a_failed_compilation_is_not_waited_for_again(call):
    program = BREAKAGES["compiler"] + CALL.replace("not in", "in")
    assert (call(program=program), call(program=program)) == (["Compiling", "2"], ["2"])


@pytest.mark.slow
def test_numbas_cache_follows_a_change_in_another_file(call, tmp_path):
    assert call(program=EITHER_WAY, TOKENLOOM_KERNELS="numba")[-5:-3] == ["2", "3"]
    assert list(tmp_path.glob("cache/**/*.nbc"))
    assert call(addend=2, program=EITHER_WAY, TOKENLOOM_KERNELS="numba")[-5:-3] == ["3", "4"]


@pytest.mark.slow
def test_the_kernels_pass_their_tests_through_numba_with_bounds_checks(second_build):
    settings = os.environ | {"TOKENLOOM_KERNELS": "numba", "NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}
    too_short = "from tokenloom.kernels.hashing import count; from numpy import array as a, int32; "
    too_short += "count(a([5], int32), a([0, 1]))"
    assert b"IndexError" in subprocess.run([sys.executable, "-c", too_short], env=settings, capture_output=True).stderr
    tests = ["tests/counting", "tests/training/test_learner.py", "tests/training/test_pinned_digests.py"]
    tests += [f"{__file__}::test_a_worked_example_is_right", "tests/evaluation/test_honest_gains.py", "-m", "not slow"]
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], cwd=ROOT, env=settings, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()[-3000:]


@pytest.mark.slow
def test_kernels_are_compiled_ahead_only_on_a_first_run(call, tmp_path):
    places = {"TOKENLOOM_CACHE": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert call(program=AHEAD, **places) == ["1"]
    assert call(**places) == ["2"]
    assert call(program=AHEAD, **places) == ["0"]
    assert call(addend=2, program=AHEAD, **places) == ["1"]


@pytest.mark.slow
def test_what_the_compiler_prints_is_not_taken_for_code(call):
    assert call(NUMBA_DEBUG_FRONTEND="1") == ["Compiling", "2"]


@pytest.mark.parametrize("variable", ["TOKENLOOM_CACHE", "TMPDIR"])
@pytest.mark.slow
def test_kernels_find_a_cache_when_the_usual_ones_cannot_be_written(call, tmp_path, variable):
    # Permissions do not bind root, but nobody can make a folder below a file.
    (tmp_path / "spare").mkdir()
    settings = {"NUMBA_CACHE_DIR": "/dev/null/a", "TOKENLOOM_CACHE": "/dev/null/b", variable: str(tmp_path / "spare")}
    assert call(**settings) == ["Compiling", "2"]
    assert call(**settings) == ["2"]
