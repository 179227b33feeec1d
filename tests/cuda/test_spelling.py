"""Kernels and host code in Numba's spelling, against NumPy."""

import math
import pickle
from types import ModuleType

import numpy as np
import pytest

import gpukern as gk
from gpukern import cuda
from gpukern.cuda.types import float32, int32, void
from tests.cuda import puzzles
from tests.frontends.dsl.support import define

pytestmark = pytest.mark.one_chip


@pytest.mark.sampled
@pytest.mark.parametrize("name", puzzles.PROBLEMS)
def test_a_puzzle_is_solved_with_no_findings(name):
    assert puzzles.solve(cuda, name, check=True).findings == []


def scale(x, factor):
    i = cuda.grid(1)
    if i < x.size:
        x[i] = x[i] * factor


class Foreign:
    """Looks like one of Numba's types of number, whose classes are in its package."""

    __module__ = "numba.core.types.scalars"

    def __init__(self, name):
        self.name = name


@pytest.mark.parametrize(
    "signature",
    [
        "void(f4[::1], int32)",
        'Array(float32, 1, "C"), i4',
        void(float32[:], int32),
        (float32[:], Foreign("int32")),
        ["void(f8[:], f8)", "void(f4[:], f4)", "void(f4[:], i4)"],
    ],
    ids=range(5),
)
def test_a_signature_fixes_the_types(signature):
    kernel, x = cuda.jit(signature)(scale), np.float32([0.5, 1.5])
    kernel.forall(2)(x, 3)
    assert x.tolist() == [1.5, 4.5]
    assert ".argument factor value int" in kernel.isa
    with pytest.raises(gk.LaunchError):
        kernel[1, 2](np.arange(2), 3)


def test_device_functions_convert_by_their_signatures_and_can_be_defined_again():
    names = define(
        """
        @cuda.jit("UniTuple(u1, 2)(i4)", device=True)
        def low(n): return n, 0
        @cuda.jit
        def twice(n): return 2 * n
        @cuda.jit
        def k(x): x[0] = twice(low(300.7)[0]) + single(0.1)
        """,
        cuda=cuda,
        single=Foreign("float32"),
    )
    x = np.zeros(1)
    pickle.loads(pickle.dumps(names["k"]))[1, 1](x)
    assert x[0] == 88 + float(np.float32(0.1))
    names["k"][1, 1](x)
    names["low"] = cuda.jit(lambda n: (1, 0), device=True)
    names["k"][1, 1](x)
    assert round(x[0]) == 2


def test_dynamic_shared_arrays_share_the_launchs_bytes():
    @cuda.jit
    def reverse(x):
        floats, words = cuda.shared.array(0, np.float32), cuda.shared.array(0, np.uint32)
        tail, i = floats[2:], cuda.threadIdx.x
        tail[i] = i
        cuda.syncthreads()
        x[i] = words[len(words) - 1 - i]

    for count in (4, 6):
        x = np.zeros(count, np.uint32)
        assert reverse[1, count, cuda.stream(), 4 * count + 8](x, check=True).findings == []
        assert x.view(np.float32).tolist() == list(range(count))[::-1]
    with pytest.raises(gk.KernelFault, match="has 0 elements"):
        reverse[1, 4](x)


def test_a_variable_may_be_set_on_some_paths_and_change_its_type():
    @cuda.jit
    def k(x):
        i, z = cuda.grid(1), 0
        if i:
            pair, row = (i, 2.5), x[1]
        for step in range(math.ceil(x.size / 2)):
            if step:
                z += before * 1j  # noqa: F821
            before = step + i  # noqa: F841
        if i:
            row[i] = pair[0] * pair[1] + z.imag

    x = np.zeros((2, 3))
    k[1, 3](x)
    assert x.tolist() == [[0, 0, 0], [0, 2.5 + 3, 5 + 5]]


def test_atomics():
    table = np.array([5, 6, 7])

    @cuda.jit
    def k(floats, longs, words):
        t = cuda.grid(1)
        cuda.atomic.add(floats, (0, 0), cuda.const.array_like(table)[t % 3])
        cuda.atomic.max(floats, (0, 1), t)
        cuda.atomic.nanmin(floats, (1, -1), t + 2)
        cuda.atomic.sub(longs, 0, t << 32)
        cuda.atomic.or_(longs, 1, 1 << t)
        if cuda.atomic.compare_and_swap(longs[2:], 0, 9) == 0:
            cuda.atomic.xor(longs, 3, 5)
        cuda.atomic.inc(words, math.floor(t / 100), 6)
        cuda.atomic.dec(words, 1, 6)

    floats, longs, words = np.array([[0, np.nan]] * 2), np.zeros(4, int), np.zeros(2, np.uint32)
    k[2, 30](floats, longs, words)
    np.testing.assert_array_equal(floats, [[360, np.nan], [0, 2]])
    assert longs.tolist() == [-(1770 << 32), 2**60 - 1, 9, 5]
    assert words.tolist() == [60 % 7, -60 % 7]


def test_reduce_folds_any_length_once():
    total, values = cuda.reduce(lambda a, b: a + b), np.arange(20_000, dtype=np.int32)
    assert [total(values, size=n, init=7) for n in (0, 1, 300)] == [7, 7, 7 + sum(range(300))]
    result = cuda.device_array(2, np.int32)
    assert total(cuda.to_device(values), res=result) is None and result[0] == values.sum()


def test_a_device_array_changes_only_by_launches_and_copies():
    host, kernel = np.arange(6.0), cuda.jit(scale)
    device = cuda.to_device(host)
    start, end, before = cuda.event(), cuda.event(), np.asarray(device)
    start.record()
    runs = [kernel[1, 32](part, 2) for part in (device, device[3:])]
    end.record()
    assert start.elapsed_time(end) == pytest.approx(1000 * sum(n.profile.seconds for n in runs))
    assert host.tolist() == before.tolist() == [0, 1, 2, 3, 4, 5]
    assert device.reshape(2, 3).copy_to_host().tolist() == [[0, 2, 4], [12, 16, 20]]
    with pytest.raises(gk.Error, match=r"float64 of shape .* into float32"):
        device.copy_to_host(np.zeros(6, np.float32))
    with pytest.raises(gk.Error, match="copy_to_host"):
        device.sum()


def test_the_sanitizer_knows_warps_of_32_on_a_wave_of_64():
    @cuda.jit(target="gfx942")
    def swap(x, distance):
        words, i = cuda.shared.array(64, np.int32), cuda.threadIdx.x
        words[i] = i
        cuda.syncwarp()
        x[i] = words[i ^ distance]

    assert swap[1, 64](np.zeros(64), 16, check=True).findings == []
    (race,) = swap[1, 64](np.zeros(64), 32, check=True).findings
    assert race.kind == "race" and "cuda.syncthreads()" in race.hint


def test_a_race_on_a_local_array_says_what_numbas_local_array_is():
    @gk.kernel(local_size=64)
    def k(x):
        own = gk.local_array(1, gk.f32)
        own[0] = x[gk.global_id(0)]
        x[gk.global_id(0)] = 2 * own[0]

    findings = k(np.arange(64, dtype=np.float32), global_size=64, check=True).findings
    assert "local.array" in findings[0].hint and "gk.private_array" in findings[0].hint


def refused(decorator, line, **names):
    with pytest.raises(gk.Error) as caught:
        kernel = define(f"@{decorator}\ndef k(x):\n    {line}", cuda=cuda, **names)["k"]
        kernel[1, 1](np.zeros(4))
    return caught.value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cuda.cg.this_grid().sync()", "syncs across the grid"),
        ("x[0] = cuda.libdevice.sin(1.0)", "libdevice"),
        ("cuda.synchthreads()", "did you mean 'syncthreads'"),
        ("x[0] = cuda.grid(4)", "the constant 1, 2 or 3"),
        ("x[0] = cuda.threadIdx", "expected a number"),
        ("cuda.atomic.inc(x, 0, 1)", "uint32 and uint64"),
        ("cuda.atomic.add(x, 4, 1)", "index 4|x\\[4\\]"),
        ("x[cuda.grid(1) - 5] = 1", "x\\[-5\\], out of bounds"),
        ("x[0] = y; y = 1", "'y' may be unset"),
        ("x[0] = plain(1)", "device=True"),
        ("x[0] = theirs.threadIdx.x", "from gpukern import cuda"),
        ("if x[0] == 0: raise ValueError('zero')", "raise ValueError"),
        ("return 1", "device=True"),
    ],
)
def test_an_error_is_on_the_users_line(line, words):
    error = refused("cuda.jit", line, plain=scale, theirs=ModuleType("numba.cuda"))
    assert error.line == 3
    with pytest.raises(gk.Error, match=words):
        raise error


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cuda.jit(link=["a.cu"]), "cannot link CUDA files"),
        (lambda: cuda.vectorize, "ufuncs"),
        (lambda: cuda.jit("void(f4[:])")(scale), "one type for each of"),
        (lambda: cuda.jit("void(flaot32[:], i4)")(scale), "flaot32"),
        (lambda: cuda.jit(scale)(np.zeros(1), 1), r"scale\[blocks, threads\]"),
        (lambda: cuda.jit(scale)[1, 1, 256], "bytes of shared memory come fourth"),
        (lambda: cuda.jit(scale)[1, 1, 0, 1 << 20](np.zeros(1), 1), "gfx1100 has 65,536"),
        (lambda: cuda.jit(scale, device=True)[1, 1], "is a device function"),
        (lambda: cuda.grid(1), "only inside a kernel"),
        (lambda: cuda.device_array(2.5), "whole numbers"),
        (lambda: cuda.event().elapsed_time(cuda.event()), "record"),
    ],
)
def test_host_code_that_cannot_work_says_why(call, words):
    with pytest.raises(gk.Error, match=words):
        call()


def program_id(axis):
    """Stands for a function of Triton's."""


program_id.__module__ = "triton.language.core"


@pytest.mark.parametrize(
    ("line", "ours"),
    [
        ("i = gk.grid(1)", "gk.global_id(0)"),
        ("i = gk.threadIdx.x", "gk.local_id(0)"),
        ("i = blockIdx.x", "gk.group_id(0)"),
        ("s = gk.shared.array(4, gk.f32)", "gk.local_array"),
        ("i = wp.tid()", "gk.global_id(0)"),
        ("t = wp.tile_load(x)", "gk.tile_load"),
        ("i = tl.program_id(0)", "gk.group_id(0); gk.from_triton"),
        ("i = triton.exp(1.0)", "math.exp"),
    ],
)
def test_another_librarys_name_gets_our_word(line, ours):
    error = refused("gk.kernel", line, tl=type("Module", (), {"program_id": program_id}))
    assert error.line == 3 and ours in error.diagnostics[0].hint


def test_functions_that_only_numba_has_in_a_kernel():
    @cuda.jit
    def parts(x, out):
        i = cuda.grid(1)
        out[0, i], out[1, i] = math.frexp(x[i])
        out[2, i], out[3, i] = math.modf(x[i])

    x, out = np.float32([-6.25, 0, np.inf, 1e-40]), np.zeros((4, 4))
    parts[1, 4](x, out)
    np.testing.assert_array_equal(out, [*np.frexp(x), *np.modf(x)])


def test_the_usual_mandelbrot_kernel_matches_python():
    """On gfx1100, a carry falls between the steps of a division here, and both need VCC."""

    @cuda.jit(device=True)
    def escape(x, y, rounds):
        z = 0j
        for count in range(rounds):
            z = z * z + complex(x, y)
            if z.real * z.real + z.imag * z.imag >= 4:
                return count
        return rounds

    @cuda.jit
    def draw(left, right, low, high, image, rounds):
        height, width = image.shape
        first_x, first_y = cuda.grid(2)
        for x in range(first_x, width, cuda.gridDim.x * cuda.blockDim.x):
            for y in range(first_y, height, cuda.gridDim.y * cuda.blockDim.y):
                place = left + x * (right - left) / width, low + y * (high - low) / height
                image[y, x] = escape(*place, rounds)

    image = np.zeros((4, 6), np.uint8)
    draw[1, (2, 2)](-2.0, 1.0, -1.0, 1.0, image, 9)
    assert image.tolist() == [[escape(x / 2, y / 2, 9) for x in range(-4, 2)] for y in range(-2, 2)]
