"""`gpukern.cuda` gives what Numba gave on an NVIDIA GPU."""

from pathlib import Path

import numpy as np
import pytest

from gpukern import cuda
from gpukern.cuda import random
from tests.cuda import subtle

pytestmark = pytest.mark.one_chip
LINES = Path(__file__).with_name("subtle.txt").read_text("utf-8").splitlines()
ON_A_GPU = {case: np.array(row.split(), float) for case, row in (n.split(" → ") for n in LINES)}
QUICK = [("variables", "gfx1100")]
OTHERS = [("division", "gfx942"), ("floats", "gfx1100"), ("bits", "tahiti")]
OTHERS += [("integers", "gfx1100"), ("warps", "gfx1100"), ("warps", "gfx942")]


@pytest.mark.parametrize(
    ("group", "target"), [*QUICK, *(pytest.param(*each, marks=pytest.mark.slow) for each in OTHERS)]
)
def test_numbas_typing_and_intrinsics(group, target):
    cases = subtle.cases(group)
    rows = subtle.results(cuda, cases, subtle.threads_of(group), target=target)
    for case, row in zip(cases, rows, strict=True):
        np.testing.assert_allclose(row, ON_A_GPU[case], 1e-14, err_msg=case)


def test_random_streams_are_numbas():
    @cuda.jit
    def draw(states, out):
        t = cuda.grid(1)
        out[0, t] = random.xoroshiro128p_uniform_float32(states, t)
        out[1, t] = random.xoroshiro128p_uniform_float64(states, t)
        out[2, t] = random.xoroshiro128p_normal_float32(states, t)
        out[3, t] = random.xoroshiro128p_normal_float64(states, t)

    states, out = random.create_xoroshiro128p_states(5, 42, subsequence_start=3), np.zeros((4, 5))
    assert states.copy_to_host()[4].tolist() == (6957967959162806577, 4501384021356308625)
    draw[1, 5](states, out)
    uniform = [[0.9836598634719849, 0.6212127208709717], [0.8304090869079822, 0.33037063601582806]]
    normal = [[0.745002806186676, -0.0638897716999054], [-0.439731273862198, -1.1995910243174286]]
    assert out[:2, [0, 4]].tolist() == uniform
    np.testing.assert_allclose(out[2:, [0, 4]], normal, 1e-5)
