"""A Python kernel can be saved, copied and pickled."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import define

SCRIPT = """
PASSWORD = "swordfish"
OFFSETS = np.float32([10, 20])
@gk.function
def scaled(value, factor):
    return value * factor
@gk.kernel(target="{}")
def scale(x, factor: gk.Const):
    i, unset = gk.global_id(0), gk.private_array(2, gk.f32)
    x[1, i] = scaled(x[0, i], factor) + OFFSETS[i % 2]
    if x[0, i] < 0:
        x[1, i] = unset[0]
"""


def rows():
    return np.float32([[1, 2], [0, 0]])


def launched(target="tahiti"):
    kernel = define(SCRIPT.format(target))["scale"]
    kernel(rows(), 3, global_size=2)
    return kernel


@pytest.mark.parametrize("target", ["cypress", "gfx1100"])
def test_a_saved_kernel_runs_faults_and_is_checked_on_its_python_lines(tmp_path, target):
    launched(target).save(tmp_path / "first.elf")
    gk.load(tmp_path / "first.elf").save(tmp_path / "second.elf")
    loaded, x = gk.load(tmp_path / "second.elf").scale, rows()
    assert loaded(x, global_size=2, check=True).findings == []
    assert x[1].tolist() == [13, 26]
    for check in (False, True):
        with pytest.raises(gk.KernelFault, match=r"(?s)axis 1 has 2.*OFFSETS\[i % 2\]"):
            loaded(x, global_size=3, check=check)
    (finding,) = loaded(-x, global_size=2, check=True).findings
    assert (finding.kind, finding.line) == ("uninitialized", 12)
    with pytest.raises(gk.CompileError, match="cannot be compiled again"):
        loaded.with_options(target="tahiti")


def test_a_save_holds_only_the_compiled_functions_of_a_script(tmp_path):
    launched().save(tmp_path / "scale.elf")
    saved = (tmp_path / "scale.elf").read_bytes()
    assert b"return value * factor" in saved and b"swordfish" not in saved


def test_a_kernel_with_no_build_cannot_be_saved(tmp_path):
    with pytest.raises(gk.CompileError, match="launch it first"):
        define(SCRIPT.format("tahiti"))["scale"].save(tmp_path / "scale.elf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda k: pickle.loads(pickle.dumps(k))]
)
def test_a_copy_has_the_same_code_and_takes_other_constants(twin):
    kernel, x = launched(), rows()
    other, code = twin(kernel), kernel.code
    assert other.code == code
    other(x, 5, global_size=2)
    assert x[1].tolist() == [15, 30]
    assert kernel.code == code != other.code


def test_a_pickle_holds_only_the_functions_of_a_script():
    assert b"swordfish" not in pickle.dumps(launched())


@pytest.mark.slow
def test_another_process_runs_a_pickled_kernel():
    script = (
        "import pickle, sys, numpy as np; x = np.ones((2, 2), np.float32);"
        "pickle.load(sys.stdin.buffer)(x, 2, global_size=2); print(x[1])"
    )
    found = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(launched()))
    assert found.strip() == b"[12. 22.]"
