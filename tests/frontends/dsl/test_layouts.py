"""Strided arguments, records, complex numbers, and arrays that are sized by a shape."""

import cmath
import pickle

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import assert_close, body_of, both_ways

CHIPS = ["tahiti", "cypress", "gfx1100", "gfx942"]


def numbered(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


@gk.kernel
def add_ids(x, y):
    i, j = gk.global_id(1), gk.global_id(0)
    y[i, j] += x[i, j] + 100 * i + j


LAYOUTS = {
    "transposed": lambda a: a[:5, :4].T,
    "backwards": lambda a: a[7::-2, 9:4:-1],
    "a block": lambda a: a[2:6, 3:8],
}


@pytest.mark.parametrize(
    ("layout", "dtype", "chip"),
    [
        ("transposed", np.float32, "cypress"),
        ("backwards", np.float16, "gfx942"),
        ("backwards", np.int16, "cypress"),
        ("a block", np.float64, "tahiti"),
    ],
)
def test_a_strided_array_is_read_and_written_in_place(layout, dtype, chip):
    cut, x, y = LAYOUTS[layout], numbered(8, 10, dtype=dtype), numbered(8, 10, dtype=dtype) * 2
    expected = y.copy()
    cut(expected)[:] += cut(x) + np.add.outer(100 * np.arange(4), np.arange(5)).astype(dtype)
    run = add_ids.with_options(target=chip)(cut(x), cut(y), global_size=(5, 4), check=True)
    np.testing.assert_array_equal(y, expected)
    assert not run.findings


def test_a_strided_argument_sees_what_is_written_through_another():
    @gk.kernel
    def spread(column, whole):
        for i in range(1, len(column)):
            whole[i, 2] = column[i - 1] + 1

    x = np.zeros((5, 3), np.int32)
    spread(x[:, 2], x, global_size=1)
    assert x[:, 2].tolist() == [0, 1, 2, 3, 4]


def test_an_array_that_no_strides_describe_is_copied_and_written_back():
    @gk.kernel
    def count(x: gk.Array[gk.f32]):
        x[gk.global_id(0)] += gk.global_id(0)

    x, packed = np.zeros((2, 3), np.float32), np.zeros(6, "u1, f4")
    count(x.T, global_size=6)
    count(packed["f1"], global_size=6)
    assert x.T.ravel().tolist() == packed["f1"].tolist() == [0, 1, 2, 3, 4, 5]
    wide = np.zeros((1, 24), np.uint8)
    with pytest.raises(gk.LaunchError, match="'y' must be copied"):
        add_ids(wide, wide[:, 1:21].view("u1, f4")["f1"], global_size=(4, 1))


@pytest.mark.parametrize("keep", ["save", "export"])
def test_a_strided_build_in_a_file_takes_any_layout(keep, tmp_path):
    x = numbered(4, 4)
    getattr(add_ids.with_options(target="gfx1100").specialize(x.T, x.T), keep)(tmp_path / "k")
    y = np.zeros_like(x)
    gk.load(tmp_path / "k").add_ids(x, y[::-1], global_size=(4, 4))
    np.testing.assert_array_equal(y[::-1], x + np.add.outer(100 * np.arange(4), np.arange(4)))


# Records

FIELDS = [("tag", "u1"), ("pos", "f4", 3), ("mass", "f8"), ("z", "c8"), ("in", "i2, ?")]
ON_RECORDS = """
    p = a[i]
    p["pos"] += p.mass * settings.pos
    p.pos[1] = a["pos"][i, 2] + a.mass[i] + p[0]
    a[i]["in"] = i, p["z"].real > 2
    a.z.imag[i] = settings["in"]["f0"]
    old = p.copy()
    p.tag += 250
    tag, pos, *_ = old
    b[i, 0], b[i, 1] = p, old
    b[i, 2] = tag, pos[::-1], 2.5, 1j, (1, True)
    b[i, 1:] = b[i, :2]
    b[i]["mass"] += b[i]["pos"].sum(axis=1)
"""


@pytest.mark.parametrize(
    ("align", "chip"),
    [(True, "tahiti"), *(pytest.param(False, n, marks=pytest.mark.slow) for n in CHIPS[1:3])],
)
def test_records_are_views_with_fields(align, chip):
    def arguments():
        a = np.zeros(9, np.dtype(FIELDS, align=align)).view(np.recarray)
        a.tag, a.pos, a.mass, a.z = range(9), numbered(9, 3), range(9), range(9)
        a["in"]["f0"] = 3
        return a[::2], np.zeros((5, 3), a.dtype), a[1]

    function = body_of("i, a, b, settings", ON_RECORDS)
    for pair in both_ways(function, arguments, 5, target=chip):
        assert_close(*pair, tolerance=1e-6)


def test_a_field_takes_atomics_and_a_dtype_annotates():
    bucket = np.dtype([("weight", "f4"), ("count", "i4")])

    @gk.kernel
    def tally(buckets: gk.Array[bucket]):
        gk.atomic_add(buckets["count"], gk.global_id(0) % 2, 1)

    buckets = np.zeros(2, bucket)
    pickle.loads(pickle.dumps(tally))(buckets, global_size=9)
    assert buckets.tolist() == [(0, 5), (0, 4)]
    with pytest.raises(gk.LaunchError, match="annotated as"):
        tally(np.zeros(2, [("weight", "f4"), ("count", "u4")]), global_size=1)


# Complex numbers

TWIDDLES = tuple(cmath.exp(-2j * cmath.pi * n / 8) for n in range(8))
ON_COMPLEX = """
    a, b, total = z[i], z[(i - 1) % 8], 0
    for n in range(i):
        total += z[n] * TWIDDLES[n]
    out[i, :6] = a + b, a - 1, 2j * a * b, a / (b + c), -a.conjugate() ** 3, (a + 9) ** 0.5
    out[i, 6:11] = np.exp(a), np.sqrt(a), np.log(a + 0.1), abs(a), np.angle(a) + (a == b)
    out[i, 11:15] = total, complex(a.imag, i) ** -2 if i else c, cmath.rect(2, i), gk.c64(i, 1)
    out[i, 15:] = z.mean(), z @ np.conj(z), z.var() + z.real.max(), np.where(z != 0, z, 1j)[i]
"""


@pytest.mark.parametrize(
    ("dtype", "chip"), [(gk.c64, "tahiti"), pytest.param(gk.c128, "gfx942", marks=pytest.mark.slow)]
)
def test_complex_numbers_agree_with_numpy(dtype, chip):
    def arguments():
        z = np.array([0, 1, -4, 2j, -3 - 0.5j, 0.6 + 0.8j, 2 - 5j, -1e-3j], dtype)
        return z, 1.5 - 2j, np.zeros((8, 19), dtype)

    function = body_of("i, z, c, out", ON_COMPLEX, TWIDDLES=TWIDDLES, cmath=cmath)
    ours, theirs = both_ways(function, arguments, 8, target=chip)[-1]
    np.testing.assert_allclose(ours, theirs, 16 * np.finfo(dtype).eps)


# Sizes from shapes


@pytest.mark.parametrize("chip", CHIPS[:2])
def test_a_kernel_is_compiled_for_the_lengths_that_size_its_arrays(chip):
    @gk.kernel(target=chip)
    def reverse(x: gk.Array[gk.f32, 2]):
        i, (_, width) = gk.group_id(0), x.shape
        shared, own = gk.local_array(width + 1, gk.f32), gk.private_array((2, width), x.dtype)
        own[1] = shared[1:] = x[i]
        x[i] = own[1, ::-1] + shared[1]

    with pytest.raises(gk.CompileError, match="depends on its argument 'x'"):
        reverse.isa  # noqa: B018
    codes = []
    for shape in ((3, 5), (4, 5), (3, 9)):
        x = numbered(*shape)
        reverse(x, global_size=shape[0], local_size=1)
        np.testing.assert_array_equal(x, numbered(*shape)[:, ::-1] + numbered(*shape)[:, :1])
        codes.append(reverse.code)
    assert codes[0] is codes[1] and codes[1] != codes[2]


def test_an_arguments_axis_of_one_is_stretched():
    @gk.kernel
    def subtract(x, mean):
        x[gk.global_id(0)] -= mean[gk.global_id(0)]

    for mean in (numbered(3, 1), numbered(3, 4)):
        x = np.ones((3, 4), np.float32)
        subtract(x, mean, global_size=3)
        np.testing.assert_array_equal(x, np.ones((3, 4)) - mean)
    with pytest.raises(gk.KernelFault, match="combines arrays of 4 and 2 elements"):
        subtract(x, numbered(3, 2), global_size=3)


def test_a_saved_build_refuses_another_length(tmp_path):
    @gk.kernel
    def flip(x):
        x[:] = x[::-1]

    flip.specialize(numbered(5)).save(tmp_path / "k")
    with pytest.raises(gk.KernelFault, match=r"gets 6 for x.shape\[0\], but .* compiled for 5"):
        gk.load(tmp_path / "k").flip(numbered(6), global_size=1)


def test_a_length_that_only_a_subroutines_guard_reads_is_loaded():
    def arguments():
        return numbered(3, 4, 5, 6).T, np.zeros((3, 4, 5), np.float16)

    function = body_of("i, x, out", "out[i, 0, 1] = x[i, 0, 1, 2]")
    for pair in both_ways(function, arguments, 2, target="gfx1100", options="--calls keep"):
        assert_close(*pair)


def test_the_debugger_and_a_sweep_keep_an_arrays_strides():
    x, y = numbered(4, 6)[::-1, ::2], np.zeros((3, 4), np.float32).T
    np.testing.assert_array_equal(add_ids.debug(x, y, global_size=(3, 4)).arrays["x"], x)
    (row,) = gk.sweep(add_ids, args=(x, y), global_size=(3, 4))
    assert row.compiled.code == add_ids.specialize(x, y).code != add_ids.specialize(+x, y).code
