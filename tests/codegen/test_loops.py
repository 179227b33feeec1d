"""What the compiler does to loops: counters for addresses, loads taken out, rotation, pairs."""

import re

import numpy as np
import pytest

from tests.support.kernels import loops_of, only_kernel

CHIPS = ["cypress", "tahiti", "gfx1100", "gfx942"]


COLUMN = """kernel void k(global const int* restrict a, global int* restrict sums, int n) {
    int i = get_global_id(0), sum = 0;
    for (int row = i % 3; row < n; row++) sum += a[row * n + i];
    sums[i] = sum;
}"""


@pytest.mark.parametrize("target", CHIPS)
def test_an_address_that_grows_evenly_needs_no_multiply_in_its_loop(target):
    kernel, n = only_kernel(COLUMN, target=target), 37
    a, sums = np.arange(n * n, dtype=np.int32).reshape(n, n), np.zeros(n, np.int32)
    kernel(a, sums, n, global_size=n)
    assert sums.tolist() == [a[i % 3 :, i].sum() for i in range(n)]
    if target == "cypress":
        assert "MULLO" not in kernel.isa.partition("LOOP_START")[2].partition("LOOP_END")[0]
    else:
        loop = "".join(loops_of(kernel))
        assert "_load_" in loop
        assert "v_mul" not in loop
        assert "s_branch" not in loop  # The test is at the loop's end.


@pytest.mark.parametrize("target", CHIPS)
@pytest.mark.parametrize(("first", "test", "step"), [(0, "< n", 3), (5, "<= n", 1), (2, "< 7", 2)])
def test_what_is_known_of_a_counters_bits_holds_in_its_last_round(target, first, test, step):
    source = f"""kernel void k(global int* out, int n) {{
        int i, sum = 0;
        _Pragma("nounroll") for (i = {first}; i {test}; i += {step}) sum += i / 4 + (i >> 3) % 5;
        out[0] = sum; out[1] = i / 8; out[2] = i < 0;
    }}"""
    for n in (-4, 0, 7, 8, 63):
        i, total, out = first, 0, np.zeros(3, np.int32)
        while eval(f"i {test}", {"i": i, "n": n}):
            i, total = i + step, total + i // 4 + (i >> 3) % 5
        only_kernel(source, target=target)(out, n, global_size=1)
        assert out.tolist() == [total, i // 8, 0]


@pytest.mark.parametrize("target", CHIPS)
def test_a_counter_that_may_pass_the_largest_int_is_not_taken_for_positive(target):
    source = """kernel void k(global int* out, int n) {
        int i;
        for (i = 0x7ffffff0; i <= n; i += 4) if (i < 0) break;
        out[0] = i >> 31;
    }"""
    out = np.zeros(1, np.int32)
    only_kernel(source, target=target)(out, 2**31 - 1, global_size=1)
    assert out[0] == -1


@pytest.mark.parametrize("target", CHIPS)
def test_a_load_leaves_its_loop_but_happens_only_if_the_loop_runs(target):
    source = """kernel void k(global const int* x, global int* out, int n) {
        int i = get_global_id(0), found = -1;
        for (int j = 0; j < n; j++) if (x[j] >= x[100 + i]) { found = j; break; }
        out[i] = found;
    }"""
    kernel, out = only_kernel(source, target=target), np.zeros(4, np.int32)
    x = np.r_[np.arange(100), 3, 0, 77, 200].astype(np.int32)
    kernel(x, out, 100, global_size=4)
    assert out.tolist() == [3, 0, 77, -1]
    kernel(x[:1], out, 0, global_size=4)
    assert out.tolist() == [-1] * 4
    if target != "cypress":
        assert [len(re.findall(r"_load_", each)) for each in loops_of(kernel)] == [1]


@pytest.mark.parametrize("target", CHIPS[1:])
def test_a_scalar_load_ends_before_a_store_that_may_change_its_word(target):
    source = """kernel void k(global int* x, global int* y) {
        int first = x[0];
        y[0] = 5;
        y[1] = first + x[0];
    }"""
    kernel, x = only_kernel(source, target=target), np.array([2, 0], np.int32)
    kernel(x, x, global_size=1)
    assert x.tolist() == [5, 7]
    before_store = re.split(r"(?:buffer|global)_store", kernel.isa)[0]
    assert not re.search(r" (buffer|global)_load", before_store)
    assert "lgkmcnt(0)" in re.split(r" s_(?:buffer_)?load", before_store)[-1]


@pytest.mark.parametrize("target", CHIPS)
def test_an_offset_may_bring_a_negative_index_into_range(target):
    source = """kernel void k(global const int* x, global int* out, int shift) {
        local int copy[8];
        int g = get_global_id(0), i = g + shift;
        copy[g] = copy[g + 4] = x[g];
        barrier(CLK_LOCAL_MEM_FENCE);
        out[g] = x[i + 3] + 10 * x[i + 2] + 100 * x[i + 4] + 1000 * (copy[i + 2] + copy[i + 5]);
    }"""
    x, out, g = np.arange(8, dtype=np.int32), np.zeros(4, np.int32), np.arange(4)
    only_kernel(source, target=target)(x, out, -2, global_size=4, local_size=4)
    assert (out == g + 1 + 10 * g + 100 * (g + 2) + 1000 * (g + (g + 3) % 4)).all()


@pytest.mark.parametrize("target", CHIPS[1:])
def test_two_accesses_to_lds_from_one_address_share_an_instruction(target):
    source = """kernel void k(global float* x) {
        local float tile[3][64];
        int i = get_local_id(0);
        tile[0][i] = x[i]; tile[2][i] = -2 * x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[i] = tile[2][i ^ 1] - tile[0][i ^ 1];
    }"""
    kernel, x = only_kernel(source, target=target), np.arange(64, dtype=np.float32)
    kernel(x, global_size=64, local_size=64)
    assert (x == -3 * (np.arange(64) ^ 1)).all()
    accesses = re.findall(r" ds_\w+", kernel.isa)
    assert len(accesses) == 2
    assert all("2" in each.removesuffix("_b32") for each in accesses)


IN_PLACE = """kernel void k(global int* x, int n) {
    int g = get_global_id(0);
    for (int i = 1; i < n; i++) x[g * n + i] += OTHER;
}"""


@pytest.mark.parametrize(("other", "waits"), [("2", 0), ("x[g * n + i - 1]", 1)])
def test_a_loop_in_place_waits_only_if_its_rounds_meet(other, waits):
    kernel = only_kernel(f"#define OTHER {other}\n{IN_PLACE}", target="cypress")
    x = np.ones((64, 5), np.int32)
    kernel(x, 5, global_size=64)
    assert (x == ([1, 2, 3, 4, 5] if waits else [1, 3, 3, 3, 3])).all()
    assert kernel.stats.ack_waits == waits


def test_a_loop_whose_stride_may_be_zero_waits_for_its_store():
    source = """kernel void k(global int* x, int n, int stride) {
        for (int i = 0; i < n; i++) x[get_global_id(0) + i * stride] += 1;
    }"""
    x = np.zeros(64, np.int32)
    only_kernel(source, target="cypress")(x, 9, 0, global_size=64)
    assert (x == 9).all()


def test_a_loop_with_many_invariants_does_not_hoist_so_many_that_they_spill():
    source = """kernel void k(global const int* restrict a, global int* restrict out, int n) {
        for (int i = get_global_id(0), row = 0; row < n; row++) {
            int sum = 0;
            #pragma unroll
            for (int y = 0; y < 128; y++) sum += a[row + y * n + i] * a[y * n + i];
            out[row * n + i] = sum;
        }
    }"""
    assert only_kernel(source, target="tahiti").stats.scratch_bytes == 0


HELPER = """void next(global int* restrict to, global const int* restrict from, int i) {
    for (int k = 0; k < 3; k++) to[i + 64 * k] = from[i + 64 * k] + 1;
}
kernel void k(global int* to, global int* from) { REPEAT next(to, from, get_global_id(0)); }"""


@pytest.mark.parametrize("target", CHIPS)
def test_a_helpers_restrict_counts_unless_the_arrays_overlap(target):
    kernel = only_kernel(HELPER, "-DREPEAT=", target)
    to, x = np.zeros(192, np.int32), np.zeros(256, np.int32)
    kernel(to, x, global_size=64)
    assert (to == 1).all()
    assert kernel.stats.ack_waits == 0
    kernel(x[64:], x, global_size=64)
    assert x[::64].tolist() == [0, 1, 2, 3]


def test_one_calls_restrict_promises_nothing_about_the_next():
    source = HELPER.replace("REPEAT", "next(from, to, get_global_id(0));")
    kernel = only_kernel(source, target="cypress")
    a, b = np.zeros((2, 192), np.int32)
    kernel(a, b, global_size=64)
    assert (a == 2).all()
    assert kernel.stats.ack_waits == 1


@pytest.mark.parametrize("target", ["cypress", "gfx1100"])
def test_a_restrict_pointer_that_went_through_memory_is_still_that_pointer(target):
    source = """int add(global int* restrict p, int n) {
        size_t kept[2] = {(size_t)p, (size_t)p};
        int before = *p;
        *(global int*)(kept[n & 1] & ~(size_t)3) = n;
        return before + *p;
    }
    kernel void k(global int* x, int n) { x[1] = add(x, n); }"""
    x = np.int32([100, 0])
    only_kernel(source, target=target)(x, 7, global_size=1)
    assert x.tolist() == [7, 107]


PRODUCT = """constant sampler_t S = CLK_FILTER_NEAREST;
kernel void k(read_only image2d_t a, global float4* restrict out, int n) {
    int x = get_global_id(0);
    float4 sums[16] = {0};
    #pragma unroll UNROLL
    for (int k = 0; k < 64; k++) {
        float4 p = read_imagef(a, S, (int2)(x, k)), q = read_imagef(a, S, (int2)(x + 1, k));
        for (int i = 0; i < 16; i += 4) {
            sums[i] += p.x * q; sums[i + 1] += p.y * q;
            sums[i + 2] += p.z * q; sums[i + 3] += p.w * q;
            p = p.yzwx * q;
        }
    }
    for (int i = 0; i < 16; i++) out[i * n + x] = sums[i];
}"""


def test_an_unrolled_loop_with_many_sums_still_fills_its_fetch_clause():
    assert only_kernel(PRODUCT, "-DUNROLL=8", "cypress").isa.count(" TEX:") == 1


def test_the_stores_after_a_loop_take_no_more_registers_than_the_loop():
    usual, least = (
        only_kernel(PRODUCT, f"-DUNROLL=1 --schedule {aim}", "cypress").stats.gprs
        for aim in ("auto", "registers")
    )
    assert usual <= least + 4


def test_a_loop_gives_up_waves_to_keep_its_loads_in_flight():
    source = """kernel void k(global const float4* restrict a, global float4* out, int n, int p) {
        int i = get_global_id(0);
        float4 sums[6] = {0};
        #pragma nounroll
        for (int k = 0; k < n; k++)
            for (int j = 0; j < 6; j++) sums[j] += a[i + (6 * k + j) * p];
        for (int j = 0; j < 6; j++) out[6 * i + j] = sums[j];
    }"""
    a, out = np.zeros((60 * 1024, 4), np.float32), np.zeros((6 * 1024, 4), np.float32)
    auto, eager = (
        only_kernel(source, each, "tahiti")(a, out, 10, 1024, global_size=1024).profile
        for each in ("", "--schedule instructions")
    )
    assert auto.cycles <= 1.05 * eager.cycles
