"""Tiles against NumPy, on small integers, whose sums are exact in any order."""

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import define

pytestmark = pytest.mark.one_chip


def matrix(rows, columns, dtype="f2"):
    return np.random.default_rng([rows, columns]).integers(-3, 4, (rows, columns)).astype(dtype)


def one_wave(kernel, target, *arguments, options="", groups=(1, 1)):
    size = 32 if (target, options) == ("gfx1100", "") else 64
    built = gk.kernel(kernel, target=target, options=options, local_size=size)
    assert built[groups, size](*arguments, check=True).findings == []
    return built


def product(a, b, c, shape: gk.Const, flips: gk.Const):
    (m, n, depth), right = shape, b.T if flips else b
    row, column = gk.group_id(1) * m, gk.group_id(0) * n
    sums = gk.tile_zeros((m, n), c.dtype)
    for k in range(0, a.shape[1], depth):
        left = gk.tile_load(a, (m, depth), (row, k))
        sums = gk.tile_matmul(left, gk.tile_load(right, (depth, n), (k, column)), sums)
    gk.tile_store(c, sums, (row, column))


@pytest.mark.parametrize(
    ("target", "options", "dtype", "shape", "flips"),
    [
        ("cypress", "", "f2", (16, 16, 16), False),
        ("gfx1100", "", "f2", (16, 32, 16), False),
        ("gfx942", "", "f2", (16, 32, 32), True),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("tahiti", "", "i4", (16, 32, 32), True),
                ("gfx1100", "", "f4", (16, 16, 16), False),
                ("gfx1100", "--wave64", "bfloat16", (16, 48, 16), True),
                ("gfx942", "", "bfloat16", (16, 128, 16), False),
            ]
        ),
    ],
)
def test_a_product_of_any_size(target, options, dtype, shape, flips):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    a, b = matrix(35, 37, dtype), matrix(37, shape[1] + 5, dtype)
    c = np.full((35, b.shape[1]), 99, "i4" if dtype == "i4" else "f4")
    arguments = a, b.T.copy() if flips else b, c, shape, flips
    built = one_wave(product, target, *arguments, options=options, groups=(3, 3))
    np.testing.assert_array_equal(c, np.float32(a) @ np.float32(b))
    has_unit = target.startswith("gfx") and a.itemsize == 2
    assert ("v_wmma" in built.isa or "v_mfma" in built.isa) == has_unit


def chained(a, out, scale, shape: gk.Const):
    x = gk.tile_load(a, shape)
    y = gk.f16(np.maximum(x * scale - 1, -2))
    if scale > 9:
        x = y
    gk.tile_store(out[0], x @ y)
    gk.tile_store(out[1], np.where(x > 0, y @ x, -gk.f32(x)))


@pytest.mark.parametrize(
    ("target", "side"),
    [
        ("gfx942", 16),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("gfx1100", 16), ("gfx942", 32)]
        ),
    ],
)
def test_a_computed_tile_can_be_either_factor(target, side):
    a, out = matrix(side, side), np.zeros((2, side, side), np.float32)
    one_wave(chained, target, a, out, 2.0, (side, side))
    x, y = np.float32(a), np.maximum(np.float32(a) * 2 - 1, -2)
    np.testing.assert_array_equal(out, [x @ y, np.where(x > 0, y @ x, -x)])


def through_local(a, out):
    padded = gk.local_array((16, 33), gk.f16)
    gk.tile_store(padded, gk.tile_load(a[::-1], (16, 32)), (0, 1))
    gk.barrier()
    gk.tile_store(out, gk.tile_load(padded.T, (32, 16), (1, 0)))


def test_tiles_take_views_and_local_arrays_at_any_offset():
    a, out = matrix(16, 32), np.zeros((32, 32), np.float16)
    one_wave(through_local, "gfx942", a, out[:, ::2])
    np.testing.assert_array_equal(out[:, ::2], a[::-1].T)
    assert not out[:, 1::2].any()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("gk.tile_store(x, t, (gk.global_id(0), 0))", "than the first lane"),
        ("gk.tile_store(x[gk.global_id(0) % 2 :], t)", "than the first lane"),
        ("gk.tile_store(x, t + gk.lane_id())", "than the first lane"),
        ("if gk.lane_id(): gk.tile_store(x, t)", "some lanes of its wave are off"),
        ("gk.tile_store(x, t + 1 if gk.lane_id() else t)", "some lanes of its wave are off"),
        ("u = t + 1; gk.tile_store(x, u if gk.lane_id() else t)", "than the first lane"),
        ("gk.tile_store(x, t, (-1, 0))", "at the offset -1"),
        ("gk.tile_matmul(t, t, t)", "computed, but not used"),
        ("t = gk.tile_zeros((8, 8), gk.f32)", "multiples of 16"),
        ("t = t @ gk.tile_zeros((32, 16), gk.f32)", r"a \(16, 16\) tile of f32 by a \(32, 16\)"),
        ("t = t + gk.tile_zeros((32, 16), gk.f32)", "cannot combine tiles"),
        ("t = t + x", "cannot combine a tile with a global 2-D array"),
        ("t = gk.tile_load(x[0], (16, 16))", "needs a 2-D array"),
        ("x[0, 0] = t[0, 0]", "gk.tile_store"),
        ("x[0, 0] = np.sum(t)", "gk.tile_store"),
        ("x[:16, :16] = t", "gk.tile_store"),
        ("t = gk.shuffle(t, 0)", "cannot shuffle"),
    ],
)
def test_a_misused_tile_is_an_error_on_its_line(line, words):
    text = f"def k(x):\n    t = gk.tile_zeros((16, 16), gk.f32)\n    {line}"
    with pytest.raises(gk.Error, match=words) as caught:
        gk.kernel(define(text)["k"], target="gfx942")[1, 64](matrix(20, 20, "f4"))
    assert caught.value.line == 3
