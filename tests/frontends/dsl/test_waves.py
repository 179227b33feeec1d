"""Operations across a wave and a group, against NumPy on the same rows."""

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import define

pytestmark = pytest.mark.one_chip
WAVES = {"cypress": 64, "tahiti": 64, "gfx1100": 32, "gfx942": 64}


@gk.kernel
def exchanges(x, out, votes):
    i = gk.global_id(0)
    pair = gk.shuffle((x[i], i), gk.wave_size() - 1 - gk.lane_id())
    moved = gk.shuffle_xor(x[i], 5), gk.shuffle_up(x[i], 3), gk.shuffle_down(x[i], i % 4)
    for row, value in enumerate((*pair, *moved, gk.wave_id())):
        out[row, i] = value
    votes[0, i] = gk.ballot(x[i] > 0)
    votes[1, i] = gk.wave_any(i == 3) + 2 * gk.wave_all(i != 3) + 4 * gk.group_any(i == 3)


@pytest.mark.parametrize("target", WAVES)
def test_shuffles_and_votes(target):
    size, x = WAVES[target], np.random.default_rng(0).integers(-9, 9, 128).astype(np.float32)
    out, votes = np.zeros((6, 128), np.float32), np.zeros((2, 128), np.uint64)
    exchanges.with_options(target)(x, out, votes, global_size=128, local_size=128)
    i = np.arange(128)
    lane, mirrored = i % size, i ^ size - 1
    up, down = np.where(lane < 3, i, i - 3), np.where(lane + i % 4 < size, i + i % 4, i)
    np.testing.assert_array_equal(out, [x[mirrored], mirrored, x[i ^ 5], x[up], x[down], i // size])
    bits = np.packbits(x > 0, bitorder="little").view(f"u{size // 8}")
    np.testing.assert_array_equal(votes[0], bits.repeat(size))
    np.testing.assert_array_equal(votes[1], np.where(i < size, 5, 6))


@gk.kernel
def combines(x, out):
    i = gk.global_id(0)
    v = x[i]
    waves = gk.wave_sum(v), gk.wave_min(v), gk.wave_max(v), gk.wave_scan(v)
    groups = gk.group_sum(v), gk.group_min(v), gk.group_max(v), gk.group_scan(v)
    for row, value in enumerate((*waves, *groups, gk.group_scan(v, exclusive=True))):
        out[row, i] = value


def by_rows(x, size):
    rows = x.reshape(-1, size)
    totals = rows.sum(1, x.dtype), rows.min(1), rows.max(1)
    return [*(each.repeat(size) for each in totals), rows.cumsum(1, x.dtype).ravel()]


@pytest.mark.parametrize(
    ("target", "dtype"),
    [("cypress", "f4"), ("tahiti", "i1"), ("gfx1100", "f2"), ("gfx1100", "u8"), ("gfx942", "i4")],
)
def test_reductions_and_scans_keep_the_type(target, dtype):
    x = np.random.default_rng(1).integers(-20, 20, 256).astype(dtype)
    out = np.zeros((9, 256), dtype)
    combines.with_options(target)(x, out, global_size=256, local_size=128)
    groups = by_rows(x, 128)
    np.testing.assert_array_equal(out, [*by_rows(x, WAVES[target]), *groups, groups[-1] - x])


def launch(body, size=100, target="gfx1100"):
    names = define(f"def k(x):\n    i = gk.global_id(0)\n    {body}")
    x = np.zeros(size)
    gk.kernel(names["k"], target=target)(x, global_size=size, local_size=size)
    return x


@pytest.mark.parametrize(
    ("body", "last"),
    [
        ("x[i] = gk.group_sum(i * 20_000_000)", sum(range(100)) * 20_000_000),
        ("x[i] = gk.group_sum(i % 3 == 0)", 34),
        ("x[i] = gk.group_sum(gk.vector(1.5, gk.f32(i))).x", 150),
        ("if i % 2: x[i] = gk.wave_sum(i)", 97 + 99),
        ("x[i] = gk.group_max(math.nan if i == 0 else 1.0 * i)", 99),
    ],
)
def test_sums_of_python_numbers_are_exact_on_any_lanes(body, last):
    assert launch(body)[-1] == last


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("x[i] = gk.shuffle_down(i, 1)", "from lane 4, which does not take part"),
        ("if i % 2: x[i] = gk.shuffle_xor(i, 1)", "does not take part"),
        ("x[i] = gk.shuffle(i, i)", "shuffles with 32 as a lane"),
        ("x[i] = gk.shuffle_up(i, 32)", "a distance cannot be 32"),
        ("if i < 90: x[i] = gk.group_sum(i)", "only 26 of its wave's 32"),
        ("x[i] = gk.shuffle(x, 0)[0]", "cannot shuffle a global 1-D array"),
        ("x[i] = gk.wave_scan(i, exclusive=i > 0)", "known when compiling"),
    ],
)
def test_what_would_be_undefined_is_an_error_on_its_line(body, words):
    with pytest.raises(gk.Error, match=words) as caught:
        launch(body)
    assert caught.value.line == 3


def test_r700_refuses_by_name():
    with pytest.raises(gk.CompileError, match="rv770") as caught:
        launch("x[i] = gk.wave_sum(1.0)", 64, "rv770")
    assert caught.value.line == 3
