import numpy as np
import pytest

import gpukern as gk
from gpukern.families.gcn import isa as gcn
from gpukern.views.pressure import Pressure
from tests.support import kernels

# The shape that a vector swap takes when it is translated element by element.
LOOSE_ROTATE = """
dcl_literal l0, 3, 7, 25, 0
ishl r1.x, r100.x, l0.x
uav_raw_load_id(0)_cached_aligned r9.xy__, r1.x
mov r2.xy__, r9.xyxy
mov r3.xy__, l0.y
ushr r4.xy__, r2.xyxy, r3.xyxy
mov r3.x___, r4.x000
mov r4.x___, r4.y000
mov r4.xy__, r4.x
iadd r3.xy__, r4.x000, r3.0x00
mov r4.xy__, l0.z
ishl r2.xy__, r2.xyxy, r4.xyxy
ior r2.xy__, r2.xyxy, r3.xyxy
uav_raw_store_id(0) mem0.xy__, r1.x, r2.xyxy
ret_dyn
"""


def build(body, parameters="__global uint* p, uint n", options=""):
    source = f"__kernel void k({parameters}) {{ uint i = get_global_id(0); {body} }}"
    return kernels.only_kernel(source, options, "tahiti")


def test_loose_il_leaves_no_move_between_load_and_store():
    kernel = kernels.il(LOOSE_ROTATE, target="tahiti")
    names = kernels.opcodes(kernel)
    between = names[names.index("buffer_load_dwordx2") + 1 : names.index("buffer_store_dwordx2")]
    assert between == ["s_waitcnt", "v_alignbit_b32", "v_alignbit_b32"]
    data = np.random.default_rng(0).integers(0, 2**64, 64, np.uint64)
    wanted = data << 25 | data >> 39
    kernel(uav0=data.view(np.uint32), global_size=64)
    assert (data == wanted).all()


def test_uniform_work_goes_to_the_scalar_unit():
    names = kernels.opcodes(build("uint s = 0; while (n) s += n * n, n--; p[i] = s;"))
    assert {"s_mul_i32", "s_cbranch_scc1"} <= set(names)
    assert not [name for name in names if "exec" in name or name.startswith(("v_mul", "v_cmp"))]


def test_a_divergent_branch_narrows_exec():
    assert "s_and_saveexec_b64" in kernels.opcodes(build("if (i & 1) p[i] = 1; p[i + n] = 2;"))


def test_a_uniform_load_is_scalar_only_if_no_earlier_store_can_alias_it():
    body = "p[i + 64] = 1; p[i] = table[3];"
    promised = build(body, "__global uint* p, __global const uint* restrict table")
    unpromised = build(body, "__global uint* p, __global const uint* table")
    assert "buffer_load_dword" not in kernels.opcodes(promised)
    assert "buffer_load_dword" in kernels.opcodes(unpromised)


@pytest.mark.parametrize(
    ("options", "order", "acks"),
    [("-fno-alias", ["load", "load", "store", "store"], 0), ("", ["load", "store"] * 2, 1)],
)
def test_loads_pass_stores_that_cannot_alias_them(options, order, acks):
    kernel = build(
        "p[i] = q[i]; p[i + n] = q[i + n];", "__global int* p, __global int* q, uint n", options
    )
    names = [name for name in kernels.opcodes(kernel) if name.startswith("buffer")]
    assert [name.split("_")[1] for name in names] == order
    assert kernel.stats.ack_waits == acks


def test_a_wait_leaves_later_loads_in_flight():
    kernel = build("p[i] = (p[i] * 77 + p[i + n]) * p[i + 2 * n];")
    assert "vmcnt(2)" in kernel.isa


def many_live_values(count, value):
    """The loop keeps them all alive at once."""
    names = [f"v{n}" for n in range(count)]
    body = "".join(f"uint {name} = {value} + {n};" for n, name in enumerate(names))
    rounds = "".join(f"{a} += {b} >> 1;" for a, b in zip(names, names[1:] + names[:1], strict=True))
    return f"{body} for (uint r = 0; r < n; r++) {{ {rounds} }} p[i] = {'^'.join(names)};"


@pytest.mark.parametrize(
    ("count", "value", "options", "spills"),
    [
        (150, "n", "", "v_writelane"),
        (300, "i", "", "buffer_store"),
        (30, "i", "--max-gprs 6", "buffer_store"),
    ],
)
@pytest.mark.slow
def test_what_does_not_fit_in_registers_is_spilled(count, value, options, spills):
    kernel = build(many_live_values(count, value), options=options)
    out = np.zeros(64, np.uint32)
    kernel(out, 3, global_size=64)
    start = np.arange(64, dtype=np.uint32) if value == "i" else np.full(64, 3, np.uint32)
    values = [start + n for n in range(count)]
    for _ in range(3):
        for n in range(count):
            values[n] += values[(n + 1) % count] >> 1
    assert (out == np.bitwise_xor.reduce(values)).all()
    assert kernel.isa.count(spills) > 1
    assert kernel.stats.gprs <= (6 if options else 256)


def test_too_few_registers_is_an_error():
    with pytest.raises(gk.CompileError, match="fit in 2 registers"):
        build("p[i] += 1;", "__global uint4* p", "--max-gprs 2")


@pytest.mark.one_engine  # Building it again for the host takes half a minute.
@pytest.mark.slow
def test_a_loop_longer_than_a_branch_can_reach_works():
    body = 'uint x = i; while (n--) { _Pragma("unroll") for (int j = 0; j < 2900; j++) '
    kernel = build(body + "x = (x * 77777 + 99999) ^ x >> 7 ^ (x * x << 9 | 12345); } p[i] = x;")
    out, x = np.zeros(64, np.uint32), np.arange(64, dtype=np.uint32)
    kernel(out, 2, global_size=64)
    for _ in range(2 * 2900):
        x = (x * 77777 + 99999) ^ x >> 7 ^ (x * x << 9 | 12345)
    assert kernel.stats.code_bytes > 1 << 17
    assert (out == x).all()


def test_many_resources_and_constants_come_through_tables():
    declarations = "".join(f"dcl_raw_uav_id({n})\n" for n in range(3, 40))
    sums = "".join(
        f"uav_raw_load_id({n}) r2.x, r1.x\nimad r0.x, r2.x, cb1[{8 * n}].y, r0.x\n"
        for n in range(1, 40)
    )
    kernel = kernels.il(
        f"{declarations}dcl_cb cb1[400]\ndcl_literal l0, 2, 0, 0, 0\nishl r1.x, r100.x, l0.x\n"
        f"{sums}uav_raw_store_id(0) mem.x, r1.x, r0.x"
    )
    arrays = {f"uav{n}": np.arange(64, dtype=np.int32) + n for n in range(40)}
    kernel(**arrays, cb1=range(1600), global_size=64)
    assert (arrays["uav0"] == sum((np.arange(64) + n) * (32 * n + 1) for n in range(1, 40))).all()


@pytest.mark.parametrize("is_assembled", [False, True])
def test_what_the_else_needs_counts_as_live_while_the_if_runs(is_assembled):
    values = "".join(f"uint v{n} = p[i + {64 * n}];" for n in range(13))
    mixed = " ^ ".join(f"v{n} * v{(n + 1) % 13}" for n in range(13))
    source = f"""kernel void k(volatile global uint* p, global uint* q) {{
        uint i = get_global_id(0); {values}
        if (v0 & 1) {{ q[0] = 1; q[9] = 2; }} else q[i] = {mixed}; }}"""
    kernel = kernels.only_kernel(source)
    binary = (kernels.only_kernel(kernel.isa) if is_assembled else kernel)._binary
    names = [each.opcode.name for each in gcn.decode(binary.code).instructions]
    start, end = names.index("s_and_saveexec_b64"), names.index("s_andn2_b64")
    between = Pressure(binary).live[start : end + 1]
    assert 13 <= min(between) <= max(between) <= binary.gprs
