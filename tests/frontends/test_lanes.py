"""Sub-group and work-group functions, and tiles, against NumPy."""

import numpy as np
import pytest

import gpukern as gk
from tests.support.kernels import il, only_kernel, opcodes

pytestmark = pytest.mark.one_chip  # The size of a wave depends on the chip.

BUILDS = [("cypress", ""), ("tahiti", ""), ("gfx1100", ""), ("gfx1100", "--wave64"), ("gfx942", "")]
RANDOM = np.random.default_rng(5)
GROUP, ITEMS = 100, 200
"""Each group ends in a partly filled wave."""
TYPES = {"int": "i4", "uint": "u4", "float": "f4", "long": "i8", "ulong": "u8", "double": "f8"}
UFUNCS = {"add": np.add, "min": np.minimum, "max": np.maximum}
KINDS = ("reduce", "scan_inclusive", "scan_exclusive")


def on_each(quick, builds=BUILDS):
    """Only the builds at the positions `quick` are in `make test`."""
    marks = [[] if n in quick else [pytest.mark.slow] for n in range(len(builds))]
    cases = [pytest.param(*each, marks=mark) for each, mark in zip(builds, marks, strict=True)]
    return pytest.mark.parametrize(("target", "options"), cases)


def wave_size(target, options):
    return 32 if target == "gfx1100" and "--wave64" not in options else 64


def waves(size, is_on=None):
    """The work-items of each wave that are on."""
    for group in range(0, ITEMS, GROUP):
        for start in range(group, group + GROUP, size):
            items = np.arange(start, min(start + size, group + GROUP))
            yield items if is_on is None else items[is_on[items] != 0]


def some_lanes():
    """Half of the first group, and few of the second."""
    return (RANDOM.random(ITEMS) < np.repeat([0.5, 0.1], GROUP)).astype(np.int32)


def numbers(type):
    """Whole, so that a sum of floats is the same in any order."""
    dtype = np.dtype(TYPES[type])
    limit = 1000 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize - 1)
    return RANDOM.integers(-limit, limit, ITEMS).astype(dtype)


def combined(values, kind, operation):
    inclusive = UFUNCS[operation].accumulate(values, dtype=values.dtype)
    if kind != "scan_exclusive":
        return inclusive[-1:] if kind == "reduce" else inclusive
    limits = (np.inf, -np.inf)
    if values.dtype.kind != "f":
        limits = np.iinfo(values.dtype).max, np.iinfo(values.dtype).min
    identity = {"add": 0, "min": limits[0], "max": limits[1]}[operation]
    return np.append(values.dtype.type(identity), inclusive)[:-1]


def check_combining(scope, type, cases, target, options):
    calls = "".join(
        f"out[{n * ITEMS} + i] = {scope}_group_{kind}_{operation}(x[i]);"
        for n, (kind, operation) in enumerate(cases)
    )
    kernel = only_kernel(
        f"""kernel void k(global {type}* x, global int* on, global {type}* out, global int* kept) {{
            int i = get_global_id(0), before = kept[i];
            if (on[i]) {{ {calls} }}
            kept[i] = before + 1;
        }}""",
        options,
        target,
    )
    is_on = some_lanes() if scope == "sub" else np.ones(ITEMS, np.int32)
    x, kept = numbers(type), np.arange(ITEMS, dtype=np.int32)
    out, wanted = np.zeros((2, len(cases), ITEMS), x.dtype)
    run = kernel(x, is_on, out, kept, global_size=ITEMS, local_size=GROUP, check=type == "float")
    for items in waves(wave_size(target, options) if scope == "sub" else GROUP, is_on):
        for row, case in zip(wanted, cases, strict=True):
            row[items] = combined(x[items], *case)
    np.testing.assert_array_equal(out, wanted)
    assert (kept == np.arange(1, ITEMS + 1)).all()
    assert type != "float" or not run.findings


@on_each([2], [*BUILDS, ("gfx1100", "--wave64 -O0 --max-gprs 12")])
@pytest.mark.parametrize(
    ("scope", "type", "operations"),
    [("sub", "float", "add max min"), ("sub", "long", "add"), ("work", "int", "min add max")],
)
def test_reductions_and_scans_take_the_lanes_that_are_on(scope, type, operations, target, options):
    cases = list(zip(KINDS, operations.split(), strict=False))
    check_combining(scope, type, cases, target, options)


@pytest.mark.slow
@pytest.mark.parametrize("type", TYPES)
def test_every_type_has_every_reduction_and_scan(type):
    cases = [(kind, operation) for kind in KINDS for operation in UFUNCS]
    scope = "work" if type in ("uint", "double") else "sub"
    check_combining(scope, type, cases, "tahiti" if type in ("int", "float") else "gfx1100", "")


@pytest.mark.slow
def test_sums_of_floats_have_the_same_bits_wherever_waves_have_64_lanes():
    source = """kernel void k(global float* x, global int* on) {
        int i = get_global_id(0);
        if (on[i]) x[i] = sub_group_scan_inclusive_add(x[i]) / 2 + sub_group_reduce_add(x[i]);
    }"""
    x, is_on, found = RANDOM.normal(size=ITEMS).astype(np.float32), some_lanes(), set()
    for target, options in BUILDS[:2] + BUILDS[3:]:
        out = x.copy()
        only_kernel(source, options, target)(out, is_on, global_size=ITEMS, local_size=GROUP)
        found.add(out.tobytes())
    assert len(found) == 1


@on_each([1, 3])
def test_shuffles_read_the_lane_that_they_name(target, options):
    kernel = only_kernel(
        """kernel void k(global long* x, global uint* on, global uint* whose, global long8* out) {
            int i = get_global_id(0);
            if (!on[i]) return;
            long v = x[i];
            out[i] = (long8)(sub_group_shuffle(v, whose[i]), sub_group_broadcast_first(v),
                sub_group_broadcast((char)v, 3), sub_group_shuffle_xor((int)v, 2),
                sub_group_shuffle_xor((short)v, 21), sub_group_shuffle_xor((int)v, 8),
                sub_group_shuffle_down((int)v, 5), sub_group_shuffle_up((int)v, 1));
        }""",
        options,
        target,
    )
    size, x, out = wave_size(target, options), numbers("long"), np.zeros((ITEMS, 8), np.int64)
    is_on, whose = np.uint32(RANDOM.random(ITEMS) < 0.8), np.zeros(ITEMS, np.uint32)
    is_on[3::GROUP] = 1
    for items in filter(len, waves(size, is_on)):
        whose[items] = RANDOM.choice(items, len(items)) % GROUP % size
    kernel(x, is_on, whose, out, global_size=ITEMS, local_size=GROUP)
    types = (np.int64, np.int64, np.int8, np.int32, np.int16, np.int32, np.int32, np.int32)
    for items in waves(size, is_on):
        lanes = (items % GROUP % size).tolist()
        given = dict(zip(lanes, x[items], strict=True))
        for item, n in zip(items, lanes, strict=True):
            named = (whose[item], lanes[0], 3, n ^ 2, n ^ 21, n ^ 8, n + 5, n - 1)
            for found, lane, type in zip(out[item], named, types, strict=True):
                assert lane not in given or found == given[lane].astype(type)


@on_each([0])
def test_ballots_votes_and_queries_describe_the_wave(target, options):
    kernel = only_kernel(
        """kernel void k(global int* x, global int* on, global ulong16* out) {
            int i = get_group_id(0) * 100 + get_local_id(1) * 20 + get_local_id(0);
            if (!on[i]) return;
            uint4 b = sub_group_ballot(x[i] > 0), above = get_sub_group_gt_mask();
            out[i] = (ulong16)(as_ulong(b.xy), b.z | b.w, sub_group_any(x[i] > 0),
                sub_group_all(x[i] > 0), get_sub_group_local_id(), get_sub_group_id(),
                get_sub_group_size(), get_max_sub_group_size(), get_num_sub_groups(),
                sub_group_ballot_bit_count(~b), sub_group_ballot_exclusive_scan(b),
                sub_group_ballot_inclusive_scan(b), sub_group_inverse_ballot(b),
                sub_group_ballot_find_lsb(sub_group_ballot(1)),
                sub_group_ballot_find_msb(sub_group_ballot(1)), as_ulong(above.xy));
        }""",
        options,
        target,
    )
    size, x, is_on = wave_size(target, options), numbers("int"), some_lanes()
    out = np.zeros((ITEMS, 16), np.uint64)
    kernel(x, is_on, out, global_size=(40, 5), local_size=(20, 5))
    for whole, items in zip(waves(size), waves(size, is_on), strict=True):
        lanes, votes = (items - whole[0]).tolist(), x[items] > 0
        bits = sum(1 << lane for lane, vote in zip(lanes, votes, strict=True) if vote)
        for n, (item, lane) in enumerate(zip(items, lanes, strict=True)):
            wanted = [bits, 0, votes.any(), votes.all(), lane, item % GROUP // size, len(whole)]
            wanted += [size, -(-GROUP // size), len(whole) - votes.sum(), votes[:n].sum()]
            wanted += [votes[: n + 1].sum(), votes[n], lanes[0], lanes[-1]]
            assert out[item].tolist() == [*wanted, (1 << len(whole)) - (2 << lane)]


@pytest.mark.parametrize("target", [pytest.param("cypress", marks=pytest.mark.slow), "gfx1100"])
def test_a_group_votes_and_broadcasts_beside_its_own_local_memory(target):
    kernel = only_kernel(
        """kernel void k(global long* x, global long4* out, local long* given) {
            local long own[100];
            int n = get_local_id(1) * 20 + get_local_id(0), i = get_group_id(0) * 100 + n;
            own[n] = given[n] = x[i];
            long theirs = work_group_broadcast(x[i], 7, 4);
            out[i] = (long4)(theirs, work_group_any(i == 99), work_group_all(i != 170), 0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i].w = own[99 - n] - given[99 - n];
        }""",
        target=target,
    )
    x, out = numbers("long"), np.zeros((ITEMS, 4), np.int64)
    run = kernel(x, out, gk.Local(800), global_size=(40, 5), local_size=(20, 5), check=True)
    assert out.tolist() == [[x[87], 1, 1, 0]] * GROUP + [[x[187], 0, 0, 0]] * GROUP
    assert not run.findings


@on_each([1], [("cypress", ""), ("tahiti", "--calls keep"), ("gfx1100", "--unroll 2")])
def test_no_pass_changes_which_lanes_meet(target, options):
    kernel = only_kernel(
        """int count(void) { return sub_group_reduce_add(1); }
        kernel void k(global int* x, global int4* out) {
            int i = get_global_id(0), n = x[i], all = count(), chosen = n > 3 ? count() : 0;
            int both = n < 2 && sub_group_all(n < 2), sum = 0;
            #pragma unroll 3
            for (int k = 0; k < n; k++) sum += count();
            out[i] = (int4)(all, chosen, both, sum);
        }""",
        options,
        target,
    )
    x, out = RANDOM.integers(0, 8, 32, np.int32), np.zeros((32, 4), np.int32)
    kernel(x, out, global_size=32, local_size=32)
    wanted = [[32, (x > 3).sum() * (n > 3), n < 2, np.minimum(x, n).sum()] for n in x]
    assert out.tolist() == wanted


SUM_DOWN = """kernel void k(global int* x, int count, int first) {
    int lane = get_sub_group_local_id(), v = x[lane];
    if (lane >= count) return;
    for (int step = first; step; step /= 2)
        v += sub_group_shuffle_down(v, step);
    if (lane == 0) x[0] = v;
}"""
CUDA_SUM_DOWN = """__global__ void k(int* x, int count, int first) {
    int lane = threadIdx.x, v = x[lane];
    if (lane >= count) return;
    for (int step = first; step; step /= 2)
        v += __shfl_down_sync(__activemask(), v, step);
    if (lane == 0) x[0] = v;
}"""


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        *((SUM_DOWN, *each) for each in (BUILDS[0], BUILDS[1], BUILDS[3])),
        pytest.param(CUDA_SUM_DOWN, "gfx942", "", marks=pytest.mark.slow),
    ],
    ids=["cypress", "tahiti", "wave64", "cuda"],
)
def test_a_shuffle_from_a_lane_that_is_off_is_a_finding_once_it_is_used(source, target, options):
    kernel, x = only_kernel(source, options, target), np.arange(32, dtype=np.int32)
    assert not kernel(x, 16, 8, global_size=32, local_size=32, check=True).findings
    assert x[0] == 120
    (finding,) = kernel(x, 12, 8, global_size=32, local_size=32, check=True).findings
    assert "a shuffle that reads a lane that is off" in finding.message
    assert (finding.line, finding.other_line) == (6, 5)


def test_two_lanes_alone_can_swap_across_the_halves_of_a_wave():
    source = """kernel void k(global int* x) {
        int i = get_global_id(0);
        if (i % 40 == 0) x[i] = sub_group_shuffle(x[i], i ^ 40);
    }"""
    x = np.arange(64, dtype=np.int32)
    assert not only_kernel(source, "--wave64", "gfx1100")(x, global_size=64, check=True).findings
    assert (x[0], x[40]) == (40, 0)


@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
def test_a_sub_group_barrier_orders_only_its_own_wave(target):
    kernel = only_kernel(
        """kernel void k(global int* x, int flipped) {
            local int shared[128];
            int i = get_local_id(0);
            shared[i] = x[i];
            sub_group_barrier(CLK_LOCAL_MEM_FENCE);
            x[i] = shared[i ^ flipped];
        }""",
        target=target,
    )
    x = np.arange(128, dtype=np.int32)
    assert not kernel(x, 5, global_size=128, local_size=128, check=True).findings
    assert (x == np.arange(128) ^ 5).all()
    findings = kernel(x, 64, global_size=128, local_size=128, check=True).findings
    assert "race" in {each.kind for each in findings}


@pytest.mark.parametrize(
    ("target", "wanted"),
    [("tahiti", "ds_swizzle_b32"), ("gfx1100", "v_add_f32_dpp"), ("gfx942", "v_add_f32_dpp")],
)
def test_a_reduction_and_a_swap_of_neighbours_take_no_lds(target, wanted):
    kernel = only_kernel(
        """kernel void k(global float* x) {
            int i = get_global_id(0);
            x[i] = sub_group_reduce_add(sub_group_shuffle_xor(x[i], 1) * i);
        }""",
        target=target,
    )
    x = np.arange(32, dtype=np.float32)
    kernel(x, global_size=32)
    assert (x == np.arange(32) @ (np.arange(32) ^ 1)).all()
    assert wanted in opcodes(kernel) and kernel._binary.lds_bytes == 0


def test_il_works_on_each_component_and_survives_printing():
    kernel = il(
        """wave_lane r0
        iadd r0.y, r0.x, r0.x
        wave_scan_iadd r1.xy, r0
        wave_reduce_ixor r1.z, r1.x
        wave_shuffle r1.w, r0.y, r0.0
        mov g[r100.x], r1"""
    )
    out, sums = np.zeros((64, 4), np.uint32), np.cumsum(np.arange(64))
    gk.compile(kernel.il, "gfx942").kernel(g=out, global_size=64)
    assert out.tolist() == [[each, 2 * each, np.bitwise_xor.reduce(sums), 0] for each in sums]


TILES = """kernel void k(global const T* a, global const T* b, global float* c, int depth) {
    float8 sums = sub_group_tile_load_sums(c, 20);
    for (int k = 0; k < depth; k += 16) sums = MAD(LOAD_A, LOAD_B, sums);
    sub_group_tile_store_sums(c, 20, sums);
}"""
OF_HALVES = """#define T half
#define MAD sub_group_tile_mad
#define LOAD_A sub_group_tile_load_a(a + k, depth)
#define LOAD_B sub_group_tile_load_b(b + 16 * k, 16)
"""
OF_BFLOATS_TRANSPOSED = """#define T ushort
#define MAD sub_group_tile_mad_bf16
#define LOAD_A sub_group_tile_load_a_transposed(a + 16 * k, 16)
#define LOAD_B sub_group_tile_load_b_transposed(b + k, depth)
"""


@on_each([2], BUILDS[2:])
@pytest.mark.parametrize("head", [OF_HALVES, OF_BFLOATS_TRANSPOSED], ids=["f16", "bf16"])
def test_a_wave_multiplies_tiles_on_the_matrix_unit(head, target, options):
    kernel = only_kernel(head + TILES, options, target)
    shapes = ((16, 48), (48, 16), (16, 20))
    a, b, c = (RANDOM.integers(-9, 9, shape).astype(np.float32) for shape in shapes)
    wanted = c + np.pad(a @ b, ((0, 0), (0, 4)))
    factors = [each.astype(np.float16) for each in (a, b)]
    if head is OF_BFLOATS_TRANSPOSED:
        factors = [(each.T.copy().view(np.uint32) >> 16).astype(np.uint16) for each in (a, b)]
    size = wave_size(target, options)
    assert not kernel(*factors, c, 48, global_size=size, check=True).findings
    np.testing.assert_array_equal(c, wanted)
    assert any(name.startswith(("v_wmma", "v_mfma")) for name in opcodes(kernel))
    with pytest.raises(gk.KernelFault, match="some lanes of its wave are off"):
        kernel(*factors, c, 48, global_size=size - 1)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (OF_HALVES + TILES, "tahiti", "(?s)tahiti has no matrix unit.*one of gfx1100, gfx942"),
        (SUM_DOWN, "rv770", "(?s)rv770 has no operations across lanes.*one of juniper"),
        (
            SUM_DOWN.replace("int lane", "local int all[8000]; all[*x] = 1; int lane"),
            "cypress",
            "LDS",
        ),
        (
            "kernel void k(global double* x) { *x = sub_group_reduce_add(*x); }",
            "juniper",
            "juniper has no double precision",
        ),
        (SUM_DOWN.replace("(v, step)", "(v, 0.5f)"), "tahiti", "it needs an integer"),
        ("il_cs_2_0\ntile_upper g[0]\nend", "gfx942", "follows no tile_mad"),
        ("il_ps_2_0\nwave_lane o0\nend", "tahiti", "a pixel shader has no 'wave_lane'"),
    ],
    ids=range(7),
)
def test_what_cannot_be_done_is_refused_by_name(source, target, message):
    with pytest.raises(gk.CompileError, match=message):
        gk.compile(source, target)
