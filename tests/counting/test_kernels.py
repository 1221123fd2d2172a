import doctest
import os
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
from support import ROOT

KERNELS = [path.stem for path in ROOT.glob("src/tokenloom/kernels/*.py") if "\n@kernel" in path.read_text()]
USES_A_HELPER = """
from tokenloom.kernels.native import kernel
from tokenloom.kernels.inner import step

@kernel
def outer(number):
    return step(number)
"""


@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel_has_a_worked_example_that_is_right(name):
    results = doctest.testmod(import_module(f"tokenloom.kernels.{name}"))
    assert results.attempted
    assert not results.failed


def test_a_cached_kernel_notices_a_change_to_a_helper_in_another_file(tmp_path):
    folder = tmp_path / "tokenloom/kernels"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "src/tokenloom/kernels/native.py", folder)
    (folder.parent / "__init__.py").touch()
    (folder / "outer.py").write_text(USES_A_HELPER)

    def result_and_cache_hits(addend):
        helper = f"from tokenloom.kernels.native import helper\nstep = helper(lambda number: number + {addend})"
        (folder / "inner.py").write_text(helper)
        script = "from tokenloom.kernels.outer import outer; print(outer(1), len(outer.stats.cache_hits))"
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, env=settings).split()

    assert result_and_cache_hits(1) == [b"2", b"0"]
    assert result_and_cache_hits(1) == [b"2", b"1"]
    assert result_and_cache_hits(2) == [b"3", b"0"]
