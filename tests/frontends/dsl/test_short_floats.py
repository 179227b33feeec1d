"""float16 and bfloat16 give NumPy's and `ml_dtypes`' values, on chips with and without halves."""

import math

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import assert_agrees, in_python, launcher_for, samples

CASES = [(gk.f16, "cypress"), (gk.f16, "gfx1100"), (gk.bf16, "tahiti"), (gk.bf16, "gfx942")]


def halves(dtype, seed=0):
    return samples(np.float32, seed=seed).astype(dtype)


def assert_same(function, *arrays, target, tolerance=0):
    """In value and, since the results are stored as doubles, in rounding."""
    expected = np.array([[float(x) for x in each] for each in in_python(function, *arrays)])
    found = np.zeros_like(expected, np.float32)
    kernel = launcher_for(len(arrays), len(found), target=target)
    kernel(function, *arrays, *found, global_size=len(arrays[0]))
    np.testing.assert_allclose(found, expected, tolerance)


@gk.function
def exact(a, b, small, wide):
    operators = a + b, a - b, a * b, a / b, -a, abs(a), a * 0.1, 3 - a, a < b, a == 0.5
    promoted = a + small, a * wide, gk.f16(a) + gk.bf16(b), gk.bf16(wide), gk.f16(wide)
    return *operators, *promoted, np.maximum(a, b), max(a, b), np.floor(a), np.isnan(a)


@pytest.mark.parametrize(("dtype", "chip"), CASES)
def test_arithmetic_rounds_as_numpys_does(dtype, chip):
    arrays = halves(dtype), halves(dtype, 1), samples(np.int8), samples(np.float32, seed=2)
    assert_same(exact, *arrays, target=chip)


@gk.function
def functions(a):
    return np.exp(a), np.tanh(a), np.sqrt(a), a**2, a % 3, gk.rsqrt(abs(a))


@pytest.mark.parametrize(("dtype", "chip"), CASES[::3])
def test_functions_are_within_the_last_place(dtype, chip):
    x = np.linspace(-9, 9, 64).astype(dtype)
    assert_same(functions, x, target=chip, tolerance=2**-7 if dtype is gk.bf16 else 2**-10)


@gk.function
def beside_python_floats(a):
    return math.exp(a), max(a, 1e6 if a > 12 else 0.1), (a if a > 12 else -1e30), int(a)


def test_a_python_float_keeps_its_range_and_digits_beside_a_half():
    x = np.linspace(-4, 20, 64).astype(np.float16)
    assert_same(beside_python_floats, x, target="tahiti", tolerance=1e-6)


def test_numpys_functions_make_halves_of_bytes():
    assert_agrees(lambda a: (np.sqrt(a),), samples(np.uint8))


def test_a_half_that_no_integer_holds_is_a_fault():
    with pytest.raises(gk.KernelFault, match="converts inf to an integer"):
        gk.kernel(lambda x: print(int(x[0])))(np.float16([np.inf]), global_size=1)


def test_short_floats_print_as_in_python(capsys):
    @gk.kernel
    def show(a: gk.f16, b: gk.bf16, c: gk.Array[gk.bf16]):
        print(a, b, f"{c[0]:.3f}")

    show(0.1, 0.1, np.full(1, 2.7, gk.bf16), global_size=1)
    assert capsys.readouterr().out == f"0.1 {gk.bf16(0.1)!s} {float(gk.bf16(2.7)):.3f}\n"


@pytest.mark.parametrize("chip", ["cypress", "tahiti", "gfx1100"])
def test_an_array_has_up_to_six_dimensions(chip):
    @gk.kernel(target=chip)
    def flip(x: gk.Array[gk.f16, 6], y):
        i, j = gk.global_id(0), gk.global_id(1)
        y[j, 0, 1, i] = x[1, i, 2, 0, j, -1]

    x = np.arange(2 * 3 * 4 * 2 * 5 * 3, dtype=np.float16).reshape(2, 3, 4, 2, 5, 3)
    y = np.zeros((5, 2, 2, 3), np.float16)
    flip(x, y, global_size=(3, 5))
    np.testing.assert_array_equal(y[:, 0, 1], x[1, :, 2, 0, :, -1].T)
