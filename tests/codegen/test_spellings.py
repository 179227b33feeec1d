"""Equal spellings cost the same, and any kernel fits in a few registers."""

import re

import numpy as np
import pytest

import gpukern as gk
from benchmarks.workloads import WORKLOADS
from tests.support.kernels import only_kernel

ROTATIONS = {
    "uint2": "uint2 a = as_uint2(x); x = as_ulong(a << 25 | (a >> 7).yx);",
    "scalars": """uint low = x, high = x >> 32;
        x = upsample(high << 25 | low >> 7, low << 25 | high >> 7);""",
    "left": "x = x << 25 | x >> 39;",
    "right": "x = x >> 39 | x << 25;",
    "added": "x = (x << 25) + (x >> 39);",
    "built-in": "x = rotate(x, 25UL);",
}


@pytest.mark.parametrize("target", ["rv770", "cypress", "cayman", "tahiti"])
def test_every_spelling_of_a_64_bit_rotation_gives_the_same_instructions(target):
    start = np.random.default_rng(1).integers(0, 1 << 64, 64, np.uint64)
    counts = set()
    for spelling in ROTATIONS.values():
        body = f"ulong x = p[get_global_id(0)]; {spelling} p[get_global_id(0)] = x;"
        kernel = only_kernel(f"__kernel void k(__global ulong* p) {{ {body} }}", "", target)
        data = start.copy()
        kernel(data, global_size=64)
        assert (data == start << 25 | start >> 39).all()
        aligns = len(re.findall("BIT_ALIGN_INT|v_alignbit", kernel.isa))
        assert aligns == (0 if target == "rv770" else 2), spelling
        counts.add(kernel.stats.instructions)
    assert len(counts) == 1


def test_two_registers_are_enough_for_four_wide_loads_and_stores():
    source = WORKLOADS["nbody"].source
    assert gk.compile(source, "cypress", options="--max-gprs 2")["nbody"].stats.gprs == 2


@pytest.mark.one_chip
@pytest.mark.parametrize("target", ["rv770", "cayman", "tahiti"])
def test_a_kernel_with_doubles_arrays_and_calls_fits_any_limit_that_holds_an_instruction(target):
    source = """__attribute__((noinline)) double blend(double a, double b) { return a * b + a; }
    __kernel void k(__global double* p, int n) {
        double kept[3];
        int i = get_global_id(0);
        for (int j = 0; j < 3; j++) kept[j] = blend(p[i] + j, n);
        p[i] = kept[i % 3] + kept[n] * kept[0];
    }"""
    start = np.arange(64.0)
    for limit in (8, 9, 13, 20) if target == "tahiti" else (2, 3, 4, 7):
        kernel, data = only_kernel(source, f"--max-gprs {limit}", target), start.copy()
        kernel(data, 1, global_size=64)
        assert (data == 2 * (start + start % 3) + 4 * (start + 1) * start).all()
        assert kernel.stats.gprs <= limit


@pytest.mark.parametrize("limit", [0.1, -0.1, 6.25, 1e-6, 0.0])
def test_a_float_is_compared_with_a_double_constant_as_a_float(limit):
    source = f"""kernel void k(global const float* x, global int4* out) {{
        float v = x[get_global_id(0)];
        out[get_global_id(0)] = (int4)(v < {limit}, v <= {limit}, v > {limit}, v >= {limit});
    }}"""
    kernel, near = gk.compile(source, "gfx1100").k, np.float32(limit)
    x = np.array([np.nextafter(near, -9), near, np.nextafter(near, 9), np.nan], np.float32)
    out, wide = np.zeros((4, 4), np.int32), x.astype(np.float64)
    kernel(x, out, global_size=4)
    assert ([wide < limit, wide <= limit, wide > limit, wide >= limit] == out.T).all()
    assert "f64" not in kernel.isa


@pytest.mark.parametrize("target", ["cypress", "gfx1100"])
def test_slow_arithmetic_costs_the_same_before_its_branch_as_within_it(target):
    source = "kernel void k(global int* x) {{ int i = get_global_id(0), v = x[i]; {} }}"
    before = "int q = 1000 / v; if (v > 90) x[i] = q;"
    within = "if (v > 90) x[i] = 1000 / v;"
    kernels = [gk.compile(source.format(each), target).k for each in (before, within)]
    assert kernels[0].code == kernels[1].code
    x = np.arange(1, 101, dtype=np.int32)
    kernels[0](x, global_size=100)
    assert x.tolist() == [1000 // v if v > 90 else v for v in range(1, 101)]
