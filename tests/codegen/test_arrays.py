"""Private arrays that are indexed at run time: where they live, and that they work there."""

import numpy as np
import pytest

import gpukern as gk
from tests.support.kernels import only_kernel

FAMILIES = ["rv770", "cypress", "cayman", "tahiti"]
PLACES = ["registers", "scratch"]
RANDOM = np.random.default_rng(5)


def indexes_registers(kernel):
    return any(each in kernel.isa for each in ("A0.x", "v_movrel", "s_set_gpr_idx_on"))


def tally(element, length, options, target):
    """Each work-item counts its own keys, so the lanes of a wave disagree on every index."""
    source = f"""__kernel void k(__global const int* keys, __global int* out, int n) {{
        {element} bins[{length}];
        for (int b = 0; b < {length}; b++) bins[b] = b;
        for (int j = 0; j < n; j++) bins[keys[get_global_id(0) * n + j]] -= 100;
        for (int b = 0; b < {length}; b++) out[get_global_id(0) * {length} + b] = bins[b];
    }}"""
    return only_kernel(source, options, target)


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("element", "dtype"), [("int", np.int32), ("char", np.int8), ("ushort", np.uint16)]
)
def test_lanes_may_disagree_on_the_index(element, dtype, place, target):
    keys, out = RANDOM.integers(0, 7, (70, 9), np.int32), np.zeros((70, 7), np.int32)
    kernel = tally(element, 7, f"--arrays {place}", target)
    kernel(keys, out, 9, global_size=70)
    counts = (keys[:, :, None] == np.arange(7)).sum(axis=1)
    assert (out == (np.arange(7) - 100 * counts).astype(dtype)).all()
    assert (place == "registers") == (not kernel.stats.scratch_bytes)


@pytest.mark.parametrize("target", ["tahiti", "gfx1100", "gfx942"])
@pytest.mark.parametrize("length", [16, 17])
def test_gcn_compares_with_the_rows_of_a_short_array_and_loops_for_a_long_one(length, target):
    keys, out = RANDOM.integers(0, length, (70, 3), np.int32), np.zeros((70, length), np.int32)
    kernel = tally("int", length, "", target)
    kernel(keys, out, 3, global_size=70)
    counts = (keys[:, :, None] == np.arange(length)).sum(axis=1)
    assert (out == np.arange(length) - 100 * counts).all()
    assert indexes_registers(kernel) == (length > 16)
    keys[5, 1] = length
    with pytest.raises(gk.KernelFault, match=rf"work-item 5 reads bins\[{length}\], out of bounds"):
        kernel(keys, out, 3, global_size=70)


@pytest.mark.parametrize("target", ["cypress", "tahiti"])
def test_small_arrays_go_to_registers_and_large_ones_to_scratch(target):
    small, large = (tally("int", length, "", target) for length in (16, 64))
    assert (small.stats.scratch_bytes, large.stats.scratch_bytes) == (0, 256)
    assert "'bins' is in 16 indexed registers\n --> <source>:4" in small.explain()
    assert "would take 64 registers\n  = cure: pass --arrays registers" in large.explain()
    assert tally("int", 64, "--arrays registers", target).stats.scratch_bytes == 0
    assert tally("int", 300, "--arrays registers", target).stats.scratch_bytes == 1200


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("key", [7, -1, 1000])
def test_an_index_out_of_range_is_a_fault(key, place, target):
    keys = np.zeros((64, 1), np.int32)
    keys[37] = key
    kernel = tally("int", 7, f"--arrays {place}", target)
    with pytest.raises(gk.KernelFault, match=rf"reads bins\[{key}\], out of bounds") as caught:
        kernel(keys, np.zeros((64, 7), np.int32), 1, global_size=64)
    assert (caught.value.line, caught.value.work_item) == (4, (37,))


SHAPES = """
typedef struct { float2 place; int tag; float weight; } Point;
__attribute__((noinline)) void bump(Point* points, int n) { points[n].tag += n + 1; }

__kernel void k(__global const int* picks, __global float4* out, int same, __local int* shared) {
    int i = get_global_id(0), pick = picks[i];
    float4 rows[3] = {(float4)(1, 2, 3, 4), (float4)(5, 6, 7, 8), (float4)(i)};
    float grid[3][3] = {{0}};
    Point points[3] = {{{1, 2}, 10, 0.5f}, {{3, 4}, 20, 0.25f}, {{5, 6}, 30, 0.125f}};
    rows[same] += rows[pick].wzyx;
    shared[get_local_id(0)] = pick;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i & 1) grid[pick][same] = shared[get_local_id(0) ^ 1];
    bump(points, pick);
    bump(points, same);
    out[i] = rows[pick] + grid[pick][1] + points[pick].tag * points[2 - pick].place.y;
}"""


@pytest.mark.parametrize("target", ["cypress", "cayman", "tahiti"])
@pytest.mark.parametrize("options", ["", "--max-gprs 32", "--arrays registers --max-gprs 24 -O0"])
def test_vectors_structs_and_grids_beside_local_memory_and_calls(options, target):
    picks, out = RANDOM.integers(0, 3, 64, np.int32), np.zeros((64, 4), np.float32)
    kernel = only_kernel(SHAPES, options, target)
    kernel(picks, out, 1, gk.Local(256), global_size=64, local_size=64)
    for i, pick in enumerate(picks):
        rows, tags = np.array([[1, 2, 3, 4], [5, 6, 7, 8], [i] * 4]), [10, 22, 30]
        rows[1] += rows[pick][::-1].copy()
        tags[pick] += pick + 1
        assert (out[i] == rows[pick] + i % 2 * picks[i ^ 1] + tags[pick] * (6 - 2 * pick)).all()
    assert options or not kernel.stats.scratch_bytes


def il_with(array, declaration=None):
    return f"""il_cs_2_0
        dcl_num_thread_per_group 64
        {f"dcl_indexed_temp_array {array}[2]" if declaration is None else declaration}
        dcl_literal l0, 1, 7, 0, 0
        iand r0.x, vAbsTidFlat.x, l0.x
        mov {array}[r0.x], l0.yyyy
        mov g[vAbsTidFlat.x], {array}[0]
        end"""


@pytest.mark.parametrize("target", FAMILIES)
def test_the_number_of_an_array_makes_no_difference(target):
    first, second = (only_kernel(il_with(array), "", target) for array in ("x0", "x1"))
    assert first.code == second.code
    assert first.stats.scratch_bytes == 0
    g = np.ones((64, 4), np.int32)
    first(g=g, global_size=64)
    assert (g[::2] == 7).all()
    assert (g[1::2] == 0).all()


def test_a_comment_declares_nothing_and_an_undeclared_array_has_4096_entries():
    program = gk.compile(il_with("x0", "; dcl_indexed_temp_array x0[2]"))
    assert "4096" in str(program.warnings[0]).replace(",", "")
    assert program["kernel"].stats.scratch_bytes == 4096 * 16


@pytest.mark.parametrize("target", ["cypress", "gfx1100"])
def test_an_array_that_a_loop_walks_stays_in_registers(target):
    source = """kernel void k(global int* x, int n, int step) {
        int table[24], sum = 0;
        for (int i = 0; i < 24; i++) table[i] = x[i];
        for (int i = 0; i < n; i++) sum += table[i * step + 1];
        x[0] = sum;
    }"""
    kernel, x = only_kernel(source, target=target), np.arange(24, dtype=np.int32)
    kernel(x, 7, 3, global_size=1)
    assert (x[0], kernel.stats.scratch_bytes) == (sum(range(1, 21, 3)), 0)


@pytest.mark.parametrize("target", ["cypress", "gfx1100"])
@pytest.mark.parametrize(
    ("index", "key"),
    [("key - 0x3f800000", 0x3F800005), ("key + 0x80000001", 0x80000004), ("key * 0xaaaaaaab", 15)],
)
def test_an_index_may_be_made_of_numbers_that_overflow_as_bytes(index, key, target):
    source = f"""kernel void k(global int* x, uint key) {{
        int table[8];
        for (int i = 0; i < 8; i++) table[i] = x[i];
        x[0] = table[{index}];
    }}"""
    kernel, x = only_kernel(source, target=target), np.arange(8, dtype=np.int32)
    kernel(x, key, global_size=1)
    assert (x[0], kernel.stats.scratch_bytes) == (5, 0)
