"""What the compiler knows about pointers decides which loads wait for stores."""

import re

import numpy as np
import pytest

from tests.support.kernels import only_kernel

VLIW = ["rv770", "cypress", "cayman"]
SHUFFLE = """__kernel void k(__global const float4* RESTRICT source, __global float4* target) {
    uint i = get_global_id(0);
    target[2 * i] = source[i];
    target[i] = source[2 * i];
}"""
TRANSFORM = """__kernel void k(__global const float4* restrict matrix,
        __global const float4* restrict vectors, __global float4* restrict products) {
    int first = get_global_id(0), step = get_global_size(0);
    for (int n = 0; n < COUNT; n++) {
        float4 v = vectors[first + n * step];
        products[first + n * step] =
            (float4)(dot(matrix[0], v), dot(matrix[1], v), dot(matrix[2], v), dot(matrix[3], v));
    }
}"""


def memory_order(kernel):
    """A letter for each vector load and store on GCN."""
    return "".join(verb[0] for verb in re.findall(r" buffer_(load|store)", kernel.isa))


def test_restrict_removes_the_wait_at_no_cost():
    kernel = only_kernel(SHUFFLE, "-DRESTRICT=restrict", "cayman")
    assert "WAIT_ACK" not in kernel.isa
    assert len(re.findall(r" [xyzw]: ", kernel.isa)) <= 16  # As many as AMD's compiler needs.
    assert memory_order(only_kernel(SHUFFLE, "-DRESTRICT=restrict", "tahiti")) == "llss"


@pytest.mark.parametrize("target", [*VLIW, "tahiti"])
def test_without_restrict_both_pointers_may_be_one_array(target):
    kernel = only_kernel(SHUFFLE, "-DRESTRICT=", target)
    data = np.repeat(np.arange(3, dtype=np.float32), 4)
    kernel(data, data, global_size=1, global_offset=1)
    assert data[::4].tolist() == [0, 1, 1]
    assert kernel.stats.ack_waits == 1


@pytest.mark.parametrize("target", [*VLIW, "tahiti"])
@pytest.mark.parametrize("count", ["200", "get_local_size(0)*3+7"])
def test_interleaved_reads_and_writes_wait_only_under_single_uav(target, count):
    random = np.random.default_rng(0)
    matrix, vectors = (random.integers(0, 9, (n, 4)).astype(np.float32) for n in (4, 200 * 64))
    for options in ("", "--single-uav"):
        kernel = only_kernel(TRANSFORM, f"-DCOUNT={count} {options}", target)
        products = np.zeros_like(vectors)
        kernel(matrix, vectors, products, global_size=64, local_size=64)
        done = 64 * (200 if count == "200" else 199)
        assert (products[:done] == vectors[:done] @ matrix.T).all()
        assert not products[done:].any()
        if target in VLIW:
            assert bool(kernel.stats.ack_waits) == bool(options)
        elif not options:
            assert memory_order(kernel).startswith("llll")


@pytest.mark.parametrize("target", [*VLIW, "tahiti"])
def test_any_number_of_restrict_pointers_stay_apart(target):
    parameters = ", ".join(f"__global int* restrict p{n}" for n in range(20))
    steps = "".join(f"p{n}[get_global_id(0)] += {n};" for n in range(20))
    kernel = only_kernel(f"__kernel void k({parameters}) {{ {steps} }}", "", target)
    arrays = np.ones((20, 64), np.int32)
    kernel(*arrays, global_size=64)
    assert (np.arange(1, 21) == arrays.T).all()
    if target in VLIW:
        assert kernel.stats.ack_waits == 0
    else:
        assert memory_order(kernel) == "l" * 20 + "s" * 20
        assert "expcnt(0)" not in kernel.isa  # A store's data is not overwritten at once.


@pytest.mark.parametrize("target", [*VLIW, "tahiti"])
def test_distinct_offsets_into_one_buffer_need_no_wait(target):
    source = """__kernel void k(__global int* p) {
        p += 8 * get_global_id(0);
        p[0] = p[2] + 1;
        p[4] = p[6] + 1;
    }"""
    kernel, data = only_kernel(source, "", target), np.arange(8 * 64, dtype=np.int32)
    kernel(data, global_size=64)
    assert (data[::4] == np.arange(3, 8 * 64, 4)).all()
    assert kernel.stats.ack_waits == 0


@pytest.mark.parametrize("target", ["cypress", "tahiti"])
@pytest.mark.parametrize(("step", "end"), [(64, 1000), (64, 64 * 8), (1 << 30, 1000), (64, -5)])
def test_a_loop_that_strides_over_the_grid_is_batched(step, end, target):
    source = """__kernel void k(__global const int* restrict x, __global int* restrict y,
        int step, int end) {
        for (int i = get_global_id(0); i < end; i += step) y[i] = x[i] + 1;
    }"""
    kernel, y = only_kernel(source, "", target), np.zeros(1000, np.int32)
    kernel(np.ones(1000, np.int32), y, step, end, global_size=64)
    assert "unrolled 4 times" in kernel.explain()
    assert (y == 2 * (np.arange(1000) < (end if step == 64 else 64))).all()


@pytest.mark.parametrize("target", ["cypress", "tahiti"])
def test_a_distance_from_an_aligned_pointer_points_nowhere(target):
    source = """
    __kernel void k(__global int* restrict a, __global int* restrict b, int i) {
        size_t from = (size_t)a & ~3, to = (size_t)b & ~3;
        b[2] = 1;
        *(__global int*)(to + ((size_t)(a + i) - from)) = 7;
        b[0] = b[2];
    }"""
    a, b = np.zeros((2, 4), np.int32)
    only_kernel(source, target=target)(a, b, 2, global_size=1)
    assert b.tolist() == [7, 0, 7, 0]


@pytest.mark.parametrize("target", ["tahiti", "cypress"])
@pytest.mark.parametrize("count", [0, 3, 8, 11])
def test_a_short_sum_is_batched_and_keeps_its_order(count, target):
    source = """__kernel void k(__global const float* x, __global float* sums, int count) {
        float sum = 0;
        for (int n = 0; n < count; n++) sum += x[64 * n + get_global_id(0)];
        sums[get_global_id(0)] = sum;
    }"""
    kernel = only_kernel(source, target=target)
    x, sums = np.random.default_rng(0).random((11, 64), np.float32), np.ones(64, np.float32)
    kernel(x, sums, count, global_size=64)
    assert "unrolled 8 times" in kernel.explain()
    assert (sums == sum(x[:count], np.float32(0))).all()


@pytest.mark.parametrize(
    ("loop", "factors"), [("n < count; n++) at = x[at]", []), ("n < at; n++) count += x[n]", ["2"])]
)
def test_a_chain_of_loads_is_not_batched_and_a_divergent_sum_only_by_two(loop, factors):
    source = f"""__kernel void k(__global int* x, int count) {{
        int at = get_global_id(0);
        for (int n = 0; {loop};
        x[get_global_id(0)] = at + count;
    }}"""
    assert re.findall(r"unrolled (\d+)", only_kernel(source).explain()) == factors


@pytest.mark.one_chip  # It stores addresses.
@pytest.mark.parametrize("target", ["cypress", "tahiti"])
def test_a_distance_from_a_loaded_pointer_points_nowhere(target):
    source = """
    __kernel void k(__global int* a, __global int* b, volatile __global uint* kept) {
        kept[0] = (uint)a, kept[1] = (uint)b;
        *(__global int*)((uint)(a + 2) - kept[0] + kept[1]) = 7;
    }"""
    a, b = np.zeros((2, 4), np.int32)
    only_kernel(source, "", target)(a, b, np.zeros(2, np.uint32), global_size=1)
    assert b.tolist() == [0, 0, 7, 0] and not a.any()
