"""The native engine gives the NumPy engine's bits, and both give what Python works out."""

import itertools
import subprocess

import numpy as np
import pytest

import gpukern as gk
from benchmarks.runners import Emulator
from benchmarks.workloads import WORKLOADS
from gpukern.emulator.engines.choice import Engines
from gpukern.emulator.engines.native import llvm_bugs
from tests.families.gcn.machine import run
from tests.support import judges, kernels
from tests.support.both_engines import run_on_both
from tests.support.llvm import text_section
from tests.support.random_il import ARRAY, REGISTERS, Program

CHIPS = ["tahiti", "cypress"]


@pytest.fixture(autouse=True)
def _on_both_engines(monkeypatch):
    monkeypatch.setattr(Engines, "run", run_on_both)


def edges(dtype):
    info = np.finfo(dtype)
    tiny, below_one = info.smallest_normal, 1 - info.epsneg
    sizes = [0, info.smallest_subnormal, tiny * below_one * below_one / 2, tiny, 3 * tiny]
    sizes += [np.sqrt(tiny), 0.1, below_one, 1, 1 + info.eps, 2.5, 2.0**31, info.max, np.inf]
    values = np.array([*sizes, *(-size for size in sizes), np.nan], dtype)
    columns = np.array(list(itertools.product(values, repeat=3))).T
    return [np.ascontiguousarray(column) for column in columns]


def evaluate(expressions, type, target, operands):
    stores = "".join(f"out[{n} * count + i] = {each};\n" for n, each in enumerate(expressions))
    source = f"""__kernel void edge(__global {type}* out, __global const {type}* x,
                                    __global const {type}* y, __global const {type}* z) {{
        size_t i = get_global_id(0), count = get_global_size(0);
        {type} a = x[i], b = y[i], c = z[i];
        {stores}
    }}"""
    out = np.zeros((len(expressions), operands[0].size), operands[0].dtype)
    kernels.only_kernel(source, target=target)(out, *operands, global_size=operands[0].size)
    return out


def flushed(values):
    return np.where(abs(values) < np.finfo(np.float32).smallest_normal, values * 0, values)


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("beside", ["", "(float)((double)a * b * c * a * b * c * a * b * c)"])
def test_floats_agree_at_the_edges_whether_or_not_doubles_need_denormals(target, beside):
    expressions = ["a * b", "a * b + c", "fma(a, b, c)", "a / b", "sqrt(a)", "fmin(a, b)"]
    expressions += ["fmax(-a, fabs(b))", "a < b", "a == b", "floor(a)", "rint(a)", "(int)a"]
    expressions += ["(uint)a", "native_log2(a)", "native_exp2(a)", "native_sin(a)", "rsqrt(a)"]
    with np.errstate(all="ignore"):
        a, b, c = operands = edges(np.float32)
        product = flushed(flushed(a) * flushed(b))
        total = flushed(product + flushed(c))
    out = evaluate([*expressions, beside or "0"], "float", target, operands)
    np.testing.assert_array_equal(out[:2], [product, total])


@pytest.mark.parametrize("target", CHIPS)
def test_doubles_agree_at_the_edges_and_keep_their_denormals(target):
    expressions = ["a * b", "a + b", "a / b", "fma(a, b, c)", "sqrt(a)", "(float)a", "fmin(a, b)"]
    expressions += ["ldexp(a, (int)(b * 430))", "(int)a", "floor(a)"]
    with np.errstate(all="ignore"):
        a, b, _ = operands = edges(np.float64)
        expected = [a * b, a + b]
    np.testing.assert_array_equal(evaluate(expressions, "double", target, operands)[:2], expected)


@pytest.mark.parametrize("target", CHIPS)
def test_integer_division_by_zero_and_long_shifts_agree(target):
    values = [0, 1, -1, 31, 32, 64, 255, 2**31 - 1, -(2**31)]
    operands = list(np.array(list(itertools.product(values, repeat=3)), np.int32).T.copy())
    expressions = ["a << b", "a >> b", "a / b", "a % b", "(uint)a / (uint)b", "mul_hi(a, b)"]
    a, b, _ = operands
    out = evaluate(expressions, "int", target, operands)
    np.testing.assert_array_equal(out[:2], [a << (b & 31), a >> (b & 31)])


def test_llvms_wrong_truth_table_on_avx512_is_avoided():
    """It ends in a choice of bits under a mask, with one source in memory."""
    source = """__kernel void k(__global double2* a) {
        a += get_global_id(0);
        a->x = fmod(a->x, a->y);
    }"""
    pairs = np.random.default_rng(0).uniform(-99, 99, (64, 2))
    expected = np.fmod(*pairs.T)
    kernels.only_kernel(source)(pairs, global_size=64, engine="native")
    assert (pairs[:, 0] == expected).all()


@pytest.mark.parametrize(
    ("line", "is_suspect"),
    [
        ("vpternlogd $228, 896(%rsi,%rdx,4), %zmm2, %zmm0 {%k1}", True),
        ("vpternlogq $216, %ymm30, %ymm17, %ymm9 {%k7}", True),
        ("vpternlogd $255, %zmm0, %zmm0, %zmm0 {%k1} {z}", False),
        ("vpternlogd $216, (%rax){1to16}, %zmm1, %zmm0", False),
        ("vpmovsxdq %ymm1, %zmm0 {%k1}", False),
    ],
)
def test_only_the_merging_form_of_ternary_logic_is_suspect(line, is_suspect):
    command = [judges.program("llvm-mc"), "-triple=x86_64-linux", "-filetype=obj"]
    made = subprocess.run(command, input=line.encode(), capture_output=True, check=True)
    assert bool(llvm_bugs.MERGING_TERNARY_LOGIC.search(text_section(made.stdout))) == is_suspect


@pytest.mark.parametrize("seed", range(3000, 3018))
@pytest.mark.sampled
def test_random_programs_give_what_python_gives(seed):
    program, random = Program(seed), np.random.default_rng(seed)
    inputs = random.integers(0, 1 << 32, (64, REGISTERS), dtype=np.uint32)
    uniforms = random.integers(0, 1 << 32, 3).tolist()
    options = ["", "-O0", "--max-gprs 8"][seed % 3]
    kernel = kernels.only_kernel(program.text, options, CHIPS[seed % 2])
    outputs, spare = np.zeros_like(inputs), np.zeros((64, ARRAY), np.uint32)
    constants = gk.Raw(np.uint32(uniforms))
    kernel(uav0=inputs, uav1=outputs, uav2=spare, cb0=constants, global_size=64)
    assert outputs.tolist() == [program.expected(row, uniforms) for row in inputs.tolist()]


@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.sampled
def test_two_threads_give_the_bits_of_numpy_on_the_benchmark_kernels(name):
    gk.config.threads = 2
    ours, theirs = (WORKLOADS[name].case(1 << 15) for _ in range(2))
    Emulator(engine="native").launcher(name)(ours)
    Emulator(engine="numpy").launcher(name)(theirs)
    assert [each.tobytes() for each in ours.arrays] == [each.tobytes() for each in theirs.arrays]


@pytest.mark.parametrize("group", [(16, 4), (8, 8), (5, 3), (24, 8), (100, 1), None])
def test_groups_of_any_shape_transpose_and_stride(group):
    source = """__kernel void mix(__global const int* a, __global int* b, __global int3* c) {
        int x = get_global_id(0), y = get_global_id(1), w = get_global_size(0);
        int at = y * w + x;
        b[x * get_global_size(1) + y] = a[at] + a[3 * at + 1] + a[7 * at] + a[y] + a[w - x];
        if (x % 3) c[at] = (int3)(x, y, a[at / 2]);
    }"""
    height, width = 24, 1200 if group else 1201
    y, x = np.indices((height, width))
    at, a = y * width + x, np.arange(7 * x.size, dtype=np.int32) ** 2
    b, c = np.zeros((width, height), np.int32), np.zeros((height, width, 4), np.int32)
    kernels.only_kernel(source)(a, b, c, global_size=(width, height), local_size=group)
    assert (a[at] + a[3 * at + 1] + a[7 * at] + a[y] + a[width - x] == b.T).all()
    assert (c[..., :3] == np.stack([x, y, a[at // 2]], 2) * (x % 3 != 0)[..., None]).all()


@pytest.mark.parametrize("shift", [0, 3])
def test_two_arrays_can_be_gathered_at_the_same_indices(shift):
    source = """__kernel void pick(__global int* at, __global int* a, __global int* b, int shift) {
        size_t i = get_global_id(0);
        at[i] = a[at[i]] - (b + shift)[at[i]];
    }"""
    kernel, random = kernels.only_kernel(source), np.random.default_rng(1)
    at, a, b = random.integers(0, 190, (3, 200), np.int32)
    expected = a[at] - b[at + shift]
    with pytest.raises(gk.KernelFault, match="'b' has 180 elements"):
        kernel(at.copy(), a, b[:180], shift, global_size=200)
    kernel(at, a, b, shift, global_size=200)
    assert (at == expected).all()


def test_a_wave_keeps_its_lockstep_through_lds_with_no_barrier():
    text = """ds_write_b32 v4, v3; v_xor_b32 v6, 0xfc, v4; ds_read_b32 v5, v6
    ds_write_b32 v4, v5; ds_write_b32 v6, v4; ds_read_b32 v7, v4; v_add_i32 v5, vcc, v5, v7
    buffer_store_dword v5, v4, s[0:3], s24 offen"""
    out = np.zeros(64, np.uint32)
    run(text, 64, binary={"lds_bytes": 256}, out=out)
    assert out.tolist() == [5 * (63 - lane) for lane in range(64)]


def test_all_lanes_of_a_wave_load_before_any_stores():
    source = "__kernel void up(__global int* x) { size_t i = get_global_id(0); x[i + 1] = x[i]; }"
    x = np.arange(65, dtype=np.int32)
    kernels.only_kernel(source)(x, global_size=64)
    assert x.tolist() == [0, *range(64)]


@pytest.mark.parametrize("misalignment", [0, 1])
def test_atomics_hold_between_threads(misalignment):
    source = """__kernel void count(__global uint* n) {
        uint i = get_global_id(0);
        atomic_add(n, i); atomic_inc(n + 1 + i % 3); atomic_max(n + 4, i); atomic_xor(n + 5, i * i);
    }"""
    gk.config.threads = 4
    size = 6000 if misalignment else 300_000
    n = np.zeros(25, np.uint8)[misalignment:][:24].view(np.uint32)
    kernels.only_kernel(source)(n, global_size=size, engine="native")
    ids = np.arange(size, dtype=np.uint32)
    mixed = np.bitwise_xor.reduce(ids * ids)
    assert n.tolist() == [ids.sum(dtype=np.uint32), *[size // 3] * 3, size - 1, mixed]


def test_the_hosts_float_mode_is_left_as_it_was():
    Emulator(engine="native").launcher("saxpy")(WORKLOADS["saxpy"].case(256))
    denormal = np.ones(1, np.uint32).view(np.float32)
    assert (denormal * 2).view(np.uint32) == 2


@pytest.mark.parametrize("target", CHIPS)
def test_a_branch_takes_a_denormal_for_zero(target):
    source = """__kernel void k(__global float* x, __global uint* o) {
        float f = x[get_global_id(0)];
        if (f != 0) o[get_global_id(0)] = f * 3 + 1;
    }"""
    x, out = np.resize(np.float32([0, 1e-40, -1e-40, 1]), 64), np.zeros(64, np.uint32)
    kernels.only_kernel(source, target=target)(x, out, global_size=64)
    assert out[:4].tolist() == [0, 0, 0, 4]


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize("index", ["(g - l) * 2 + l", "(g - l) + 3 * l", "(l - g) * -2 + (g - l)"])
def test_an_index_in_which_the_ids_cancel_reaches_each_lanes_element(target, index):
    source = f"""kernel void k(global const int* x, global int* o) {{
        int g = get_global_id(0), l = get_local_id(0);
        o[g] = x[{index}];
    }}"""
    x, o, g = np.arange(600, dtype=np.int32), np.zeros(192, np.int32), np.arange(192)
    kernels.only_kernel(source, target=target)(x, o, global_size=192, local_size=64)
    assert (o == eval(index, {"g": g, "l": g % 64})).all()


@pytest.mark.parametrize("target", CHIPS)
def test_a_narrow_slice_that_is_off_still_starts_the_stride_of_a_wide_one(target):
    """The chain fills the host's registers, so its slices have 8 lanes, and the last load's 16."""
    made = "".join(f"uint t{n + 1} = t{n} * t{n} + u;" for n in range(80))
    used = "".join(f"t0 = (t0 ^ t{n}) * t80;" for n in range(80, 0, -1))
    source = f"""kernel void k(global uint* x, global uint* o, uint u) {{
        uint l = get_local_id(0), t0 = x[l];
        if (l >= 8) {{
            uint at = l + u;
            {made} {used}
            o[at] = t0;
            o[l] = x[at];
        }}
    }}"""
    x, o = np.arange(300, dtype=np.uint32), np.zeros(300, np.uint32)
    kernels.only_kernel(source, target=target)(x, o, 64, global_size=64, local_size=64)
    assert o[8:64].tolist() == list(range(72, 128))
