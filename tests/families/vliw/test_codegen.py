import hashlib
import math
import re
from fractions import Fraction

import numpy as np
import pytest

import gpukern as gk
from benchmarks.packing import STREAMS, Packing
from benchmarks.workloads import WORKLOADS
from tests.families.gcn.test_codegen import LOOSE_ROTATE, many_live_values
from tests.support import kernels
from tests.support.other_chips import SAME_BITS

ONE_OF_EACH = ["rv770", "cypress", "cayman"]


def build(body, target, parameters="__global uint* p, uint n", options=""):
    source = f"__kernel void k({parameters}) {{\nuint i = get_global_id(0);\n{body} }}"
    return kernels.only_kernel(source, options, target)


@pytest.mark.parametrize("target", gk.targets)
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "sha256"])
@pytest.mark.sampled
def test_the_benchmark_kernels_give_the_same_bits_on_every_chip(name, target):
    workload = WORKLOADS[name]
    if target.startswith("rv") and "__local" in workload.source:
        with pytest.raises(gk.CompileError, match="has no __local memory"):
            gk.compile(workload.source, target)
        return
    results = []
    for chip in ("tahiti", target):
        case = workload.case(256)
        kernel = gk.compile(workload.source, chip, options=SAME_BITS)[name]
        kernel(*case.args, global_size=case.global_size, local_size=case.local_size)
        results.append([array.tobytes() for array in case.arrays])
    assert results[0] == results[1]


def test_a_two_word_rotate_is_one_bundle_between_fetch_and_store():
    listing = kernels.il(LOOSE_ROTATE, target="cypress").isa
    between = listing[listing.index("VFETCH") : listing.index("MEM_RAT")]
    assert re.findall(r"[xyzwt]: (\w+)", between) == ["BIT_ALIGN_INT"] * 2
    assert len(re.findall(r"\d  [xyzwt]: ", between)) == 1


def test_a_result_that_the_next_bundle_uses_takes_no_register():
    listing = build("p[i] = ((p[i] + 3) ^ 5) - n;", "cypress").isa
    assert re.search(r"XOR_INT +____, +PV", listing)


def test_cayman_spreads_a_multiply_over_four_slots():
    assert build("p[0] = p[0] * n;", "cayman").isa.count("MULLO_INT") == 4
    assert build("p[0] = p[0] * n;", "cypress").isa.count("t: MULLO_INT") == 1


COPIES = "p[2 * i] = q[i]; p[i] = q[2 * i];"


@pytest.mark.parametrize("target", ONE_OF_EACH)
def test_a_load_waits_for_a_store_only_if_they_can_alias(target):
    promised = build(COPIES, target, "__global const float4* restrict q, __global float4* p")
    unpromised = build(COPIES, target, "__global const float4* q, __global float4* p")
    assert (promised.stats.ack_waits, unpromised.stats.ack_waits) == (0, 1)
    same = np.arange(12, dtype=np.float32).reshape(3, 4)
    unpromised(same, same, global_size=1, global_offset=1)
    assert same[:, 0].tolist() == [0, 4, 4]


@pytest.mark.parametrize("target", ONE_OF_EACH)
def test_a_store_is_awaited_around_a_loop(target):
    kernel = build("for (uint j = 1; j < n; j++) p[j] = p[j - 1] + 2;", target)
    p = np.zeros(6, np.uint32)
    kernel(p, 6, global_size=1)
    assert (p.tolist(), kernel.stats.ack_waits) == ([0, 2, 4, 6, 8, 10], 1)


@pytest.mark.parametrize("target", ONE_OF_EACH)
def test_spilling_keeps_within_the_limit(target):
    outputs = []
    for options in ("", "--max-gprs 4"):
        kernel = build(many_live_values(40, "i"), target, options=options)
        outputs.append(np.zeros(64, np.uint32))
        kernel(outputs[-1], 3, global_size=64)
    assert (outputs[0] == outputs[1]).all()
    assert kernel.stats.gprs <= 4
    assert "RD_SCRATCH" in kernel.isa


@pytest.mark.parametrize("target", ONE_OF_EACH)
@pytest.mark.parametrize(("options", "most"), [("", 20), ("--max-gprs 5", 5)])
def test_words_that_wait_for_their_stores_share_registers(target, options, most):
    body = """uint v[32];
        for (int k = 0; k < 32; k++) v[k] = p[i + 64 * k];
        for (uint r = 0; r < n; r++) for (int k = 0; k < 32; k++) v[k] += v[(k + 5) % 32];
        for (int k = 0; k < 32; k++) p[i + 64 * k] = v[k];"""
    kernel = build(body, target, options=options)
    p = np.arange(32 * 64, dtype=np.uint32).reshape(32, 64)
    expected = p.copy()
    for k in [*range(32)] * 2:
        expected[k] += expected[(k + 5) % 32]
    kernel(p, 2, global_size=64)
    assert (p == expected).all() and kernel.stats.gprs <= most


def test_constants_from_many_cache_lines_split_the_clause():
    sums = "".join(f"imad r0.x, cb0[{40 * n}].x, cb1[{50 * n}].z, r0.x\n" for n in range(8))
    kernel = kernels.il(f"dcl_cb cb0[400]\ndcl_cb cb1[400]\n{sums}mov g[0].x, r0.x", target="barts")
    g = np.zeros(4, np.uint32)
    kernel(g=g, cb0=range(1600), cb1=range(1600), global_size=64)
    assert g[0] == sum(160 * n * (200 * n + 2) for n in range(8))


@pytest.mark.parametrize(
    ("target", "body", "feature", "has_it"),
    [
        (
            "juniper",
            "p[i] = p[i] * (double)0.1;",
            "double precision",
            "rv770, rv740, cypress, cayman",
        ),
        ("barts", "p[i] = fma((float)n, 0.1f, 1.0f);", "fused multiply-add", "cypress, cayman"),
        ("rv770", "atomic_inc(p);", "atomics", "juniper, cypress"),
        ("rv740", "((__global char*)p)[i] = 1;", "byte stores", "juniper, cypress"),
        ("rv770", "__local uint s[64]; s[i] = n; p[i] = s[n];", "__local", "juniper, cypress"),
    ],
)
def test_a_missing_feature_is_named_with_its_line_and_the_chips_that_have_it(
    target, body, feature, has_it
):
    with pytest.raises(gk.CompileError, match=f"{target} has no {feature}") as caught:
        build(body, target)
    assert caught.value.line == 3
    assert f"one of {has_it}" in str(caught.value)


def test_a_double_that_folds_away_needs_no_doubles():
    p = np.zeros(1, np.uint32)
    build("float half_ = 0.5; p[i] = n * half_;", "juniper")(p, 8, global_size=1)
    assert p[0] == 4


@pytest.mark.parametrize("target", [*ONE_OF_EACH, "tahiti"])
@pytest.mark.parametrize(("mode", "wraps_at"), [("Abs", 128), ("Rel", 64)])
def test_each_work_item_writes_its_own_lds_and_reads_anyones(target, mode, wraps_at):
    kernel = kernels.only_kernel(
        f"""il_cs_2_0
        dcl_num_thread_per_group 128
        dcl_lds_size_per_thread 8
        dcl_lds_sharing_mode _wavefront{mode}
        dcl_literal l0, 1, {wraps_at - 1}, 4, 7
        mov r0, g[vAbsTidFlat.x]
        lds_write_vec mem, l0.w
        lds_write_vec_lOffset(4) mem.x_zw, r0
        lds_write_vec_lOffset(4) mem._y__, l0.w
        fence_threads_lds
        iadd r1.x, vTidInGrpFlat.x, l0.x
        iand r1.x, r1.x, l0.y
        mov r1.y, l0.z
        lds_read_vec r2, r1.xy
        mov g[vAbsTidFlat.x], r2""",
        target=target,
    )
    g = np.arange(1024, dtype=np.int32).reshape(-1, wraps_at, 4)
    wanted = np.roll(g, -1, axis=1)
    wanted[..., 1] = 7
    kernel(g=g, global_size=256)
    assert (g == wanted).all()
    assert ("LOCAL_DS_WRITE" in kernel.isa) == (target == "rv770")


@pytest.mark.one_engine  # Building it again for the host takes a minute.
@pytest.mark.slow
def test_four_streams_of_sha256_are_right_and_fill_their_slots():
    kernel = gk.compile(STREAMS / "sha256.cl", "cypress").sha256_by_four
    padded = [bytes([n] * 3) + b"\x80" + bytes(59) + b"\x18" for n in range(4)]
    blocks = np.frombuffer(b"".join(padded), ">u4").reshape(4, 16).T.astype(np.uint32)
    digests = np.zeros((8, 4), np.uint32)
    kernel(blocks, digests, global_size=1)
    wanted = [hashlib.sha256(block[:3]).digest() for block in padded]
    assert digests.T.astype(">u4").tobytes() == b"".join(wanted)
    assert Packing.of(kernel.code).fill >= 0.8


@pytest.mark.parametrize("count", [0, 7, 8, 21])
def test_four_streams_of_nbody_are_right_and_fill_their_slots(count):
    kernel = gk.compile(STREAMS / "nbody.cl", "cypress").nbody_by_four
    probes, bodies = np.random.default_rng(0).random((2, 32, 4), np.float32)
    pulls = np.zeros_like(probes)
    kernel(probes, bodies, pulls, count, 0.1, global_size=8)
    ways = bodies[None, :count, :3] - probes[:, None, :3].astype(np.float64)
    weights = bodies[:count, 3] * ((ways**2).sum(axis=2) + 0.1) ** -1.5
    assert pulls[:, :3] == pytest.approx((ways * weights[..., None]).sum(axis=1), abs=1e-4)
    assert Packing.of(kernel.code).fill >= 0.8


def exactly_fused(x, y, z):
    if not all(map(math.isfinite, (x, y))) or 0 in (x, y):
        return x * y + z
    if not math.isfinite(z):
        return z
    exact = Fraction(x) * Fraction(y) + Fraction(z)
    try:
        return exact.numerator / exact.denominator
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def test_r700_rounds_a_double_fma_once_though_it_has_no_such_instruction():
    rng, count = np.random.default_rng(5), 4096
    # Short mantissas make ties, and a z near the product makes it cancel.
    digits = 2.0 ** rng.choice([3, 27, 53], (3, count))
    x, y, z = np.round(rng.uniform(-1, 1, (3, count)) * digits) / digits
    ex, size = rng.integers(-530, 510, count), rng.choice([-1070, -1030, 0, 1020], count)
    ey = np.clip(size + rng.integers(-8, 8, count) - ex, -1074, 1023)
    gap = rng.choice([-300, -107, -54, -1, 0, 1, 53, 54, 300], count)
    with np.errstate(all="ignore"):
        x, y, z = np.ldexp(x, ex), np.ldexp(y, ey), np.ldexp(z, ex + ey + gap)
        z[::5] = -(x * y)[::5]
    special = [0.0, -0.0, 1.5, -1e308, 5e-324, math.inf, -math.inf, math.nan]
    x[:512], y[:512], z[:512] = (each.ravel() for each in np.meshgrid(special, special, special))
    wanted = np.array(list(map(exactly_fused, x.tolist(), y.tolist(), z.tolist())))
    parameters = "global double* x, global double* y, global double* z"
    build("z[i] = fma(x[i], y[i], z[i]);", "rv770", parameters)(x, y, z, global_size=count)
    np.testing.assert_array_equal(z, wanted)
    assert (np.signbit(z) == np.signbit(wanted))[~np.isnan(wanted)].all()
