"""The native engine's short cuts give what the plain way gives."""

import numpy as np
import pytest

import gpukern as gk
from gpukern.emulator.engines.choice import Engines
from gpukern.emulator.engines.native import engine, jit, parts, plan, segments
from tests.support.both_engines import run_on_both
from tests.support.kernels import only_kernel

CHIPS = ["tahiti", "gfx1100"]
COPY = "kernel void k(global int* a, global int* b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
pytestmark = pytest.mark.one_chip


@pytest.fixture(autouse=True)
def _on_both_engines(monkeypatch):
    monkeypatch.setattr(Engines, "run", run_on_both)


TALLY = """kernel void k(global uint* x, global uint* out, uint size, int rounds) {
    TYPE tally[SIZE];
    for (int i = 0; i < SIZE; i++) tally[i] = i;
    uint s = x[get_global_id(0)];
    for (int i = 0; i < rounds; i++) {
        s = s * 1664525u + 1013904223u;
        if (s & 256) tally[(s >> 16) % size] += 3;
    }
    out[get_global_id(0)] = tally[(s >> 8) % SIZE]; }"""


def tallied(seeds, size, rounds):
    tally, items = np.tile(np.arange(size), (seeds.size, 1)), np.arange(seeds.size)
    for _ in range(rounds):
        seeds = seeds * 1664525 + 1013904223
        tally[items, (seeds >> 16) % size] += 3 * (seeds & 256 != 0)
    return tally[items, (seeds >> 8) % size]


@pytest.mark.parametrize(
    ("chip", "type", "size"),
    [
        ("tahiti", "uint", 12),
        ("gfx1100", "ulong", 9),
        ("tahiti", "uchar", 200),
        ("gfx1100", "uint", 200),
    ],
)
def test_each_lane_indexes_its_private_array_for_itself(chip, type, size):
    kernel = only_kernel(TALLY, f"-DTYPE={type} -DSIZE={size}", chip)
    x = np.random.default_rng(1).integers(0, 1 << 32, 200 * 64, dtype=np.uint32)
    out = np.zeros_like(x)
    kernel(x, out, size, 6, global_size=x.size)
    assert (out == tallied(x, size, 6)).all()
    with pytest.raises(gk.KernelFault, match="tally"):
        kernel(x, out, size + 1, 6, global_size=x.size)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_rounds_of_an_indexing_loop_are_counted_although_they_are_skipped(chip):
    kernel, x = only_kernel(TALLY, "-DTYPE=uint -DSIZE=12", chip), np.arange(64, dtype=np.uint32)
    runs = (kernel(x, x.copy(), 12, 300, global_size=64, engine=e) for e in ("numpy", "native"))
    on_numpy, native = (run.profile for run in runs)
    assert native.cycles == on_numpy.cycles


@pytest.mark.parametrize("chip", CHIPS)
def test_a_wave_reads_all_of_an_array_before_it_writes_it_under_another_name(chip):
    shift = only_kernel(COPY, target=chip)
    apart, x = np.zeros(32, np.int32), np.arange(33, dtype=np.int32)
    shift(x[:32], apart, global_size=32)
    shift(x[:32], x[1:], global_size=32)
    assert apart.tolist() == x[1:].tolist() == list(range(32))


@pytest.mark.parametrize("distance", [0, 1, 17, 63, 64])
def test_a_wave_reads_before_it_writes_further_along_the_same_array(distance):
    source = "kernel void k(global int* a) { int i = get_global_id(0); a[i + D] = a[i] + 100; }"
    x = np.arange(128, dtype=np.int32)
    only_kernel(source, f"-DD={distance}", "tahiti")(x, global_size=64, local_size=64)
    assert x[distance : distance + 64].tolist() == list(range(100, 164))


def test_nothing_is_stored_from_a_load_that_has_faulted():
    copy = only_kernel(COPY)
    b = np.full(64, 7, np.int32)
    with pytest.raises(gk.KernelFault, match="a"):
        copy(np.ones(40, np.int32), b, global_size=64, engine="native")
    assert (b[40:] == 7).all()


LONG = """kernel void k(global uint* x, global uint* out, int rounds) {
    uint i = get_global_id(0), a = x[i], b = x[i + 1];
    for (int r = 0; r < rounds; r++) {
        if (a & 1) { out[i] += a + r; b ^= x[(a + r) % 256]; out[i + 4096] = b; }
        barrier(CLK_GLOBAL_MEM_FENCE);
        a = a * 5 + b + rounds;
    }
    out[i + 8192] = a; }"""


def long_result(x, rounds):
    a, b = x[:4096].copy(), x[1:].copy()
    for r in range(rounds):
        b = np.where(a & 1, b ^ x[(a + r) % 256], b)
        a = a * 5 + b + rounds
    return a


@pytest.mark.parametrize("chip", CHIPS)
def test_a_kernel_in_many_parts_changes_from_quick_code_in_the_middle_of_a_launch(
    chip, monkeypatch
):
    monkeypatch.setattr(parts, "_HEAVIEST", 1)
    monkeypatch.setattr(segments, "_HEAVIEST", 10)
    monkeypatch.setattr(plan, "_LONGEST_WAIT", 0)
    monkeypatch.setattr(engine, "_FIRST_LAUNCH_SHARE", 0)
    monkeypatch.setattr(gk.config, "threads", 1)  # Another thread might take all the other groups.
    asked, compiled = [], jit.compiled
    monkeypatch.setattr(jit, "compiled", lambda *args: asked.append(args[2:]) or compiled(*args))
    x, out = np.arange(4097, dtype=np.uint32) ** 3, np.zeros(3 * 4096, np.uint32)
    only_kernel(LONG, target=chip)(x, out, 100, global_size=4096, local_size=256)
    assert (out[8192:] == long_result(x, 100)).all()
    assert asked == [(True,), ()]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("local_size", [16, 64])
def test_the_lanes_that_are_on_store_their_bytes_alone(chip, local_size):
    source = "kernel void k(global uchar* a) { int i = get_global_id(0); if (a[i] & 1) a[i] = i; }"
    a = np.random.default_rng(2).integers(0, 256, 192, dtype=np.uint8)
    expected = np.where(a & 1, np.arange(192), a)
    only_kernel(source, target=chip)(a, global_size=192, local_size=local_size, engine="native")
    assert (a == expected).all()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("shift", [-1, 1])
def test_a_row_that_leaves_its_local_array_by_one_element_faults(chip, shift):
    source = """kernel void k(global int* a, int shift) {
        local int before[64], tile[64], after[64];
        int i = get_local_id(0);
        before[i] = after[i] = tile[i] = i;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[i] = tile[i + shift] + before[63 - i] - after[i ^ 63]; }"""
    kernel, a = only_kernel(source, target=chip), np.zeros(64, np.int32)
    kernel(a, 0, global_size=64, local_size=64)
    assert a.tolist() == list(range(64))
    with pytest.raises(gk.KernelFault, match="tile"):
        kernel(a, shift, global_size=64, local_size=64)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_clamp_to_constants_gives_a_nan_the_first_limit(chip):
    source = """kernel void k(global float* a) {
        a[get_global_id(0)] = fmin(fmax(a[get_global_id(0)], -2.5f), 3.0f); }"""
    a = np.float32([np.nan, -np.inf, np.inf, -2.5, -0.0, 3, 1, 7] * 8)
    expected = np.fmin(np.fmax(a, -2.5), 3)
    only_kernel(source, target=chip)(a, global_size=64)
    assert a.tobytes() == expected.tobytes()


def test_a_choice_of_a_copied_sign_is_compiled_only_once(monkeypatch):
    source = """kernel void k(global float* a, global float* b) {
        int i = get_global_id(0);
        a[i] = b[i] > -5 ? copysign(a[i], b[i]) : a[i]; }"""
    machines, make = [], jit.Host._object_code
    monkeypatch.setattr(jit.disk, "fetch", lambda *key: None)
    monkeypatch.setattr(jit.Host, "_object_code", lambda *a: machines.append(a[2]) or make(*a))
    a, b = np.ones(64, np.float32), np.arange(-32, 32, dtype=np.float32)
    only_kernel(source, target="gfx1100")(a, b, global_size=64, engine="native")
    assert (a == np.where((b > -5) & (b < 0), -1, 1)).all()
    assert machines == [jit.host().machine]


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("pitch", [4, 5])
def test_a_load_sees_its_own_lanes_store_among_loads_that_are_checked_together(chip, pitch):
    source = f"""kernel void k(global int* rows) {{
        global int* row = rows + get_global_id(0) * {pitch};
        int first = row[0];
        row[2] += first;
        row[0] = row[2]; }}"""
    rows = np.arange(128 * pitch, dtype=np.int32).reshape(128, pitch)
    wanted = rows[:, 0] + rows[:, 2]
    only_kernel(source, "-O0", chip)(rows, global_size=128, local_size=64)
    assert (rows[:, 0] == wanted).all()
