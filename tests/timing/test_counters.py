"""What a profile counts, against what can be worked out by hand."""

import json
import pickle
import struct
from dataclasses import replace

import numpy as np
import pytest

import gpukern as gk
from benchmarks.workloads import WORKLOADS
from gpukern import emulator
from gpukern.emulator import AddressSpace, Buffer
from gpukern.emulator.lanes.ir import Store
from gpukern.families import family_of
from gpukern.timing import STALLS, UNITS, estimate
from tests.support.kernels import load_binary, only_kernel
from tests.timing.support import FAMILIES, accesses, profile

pytestmark = pytest.mark.one_engine
SUMS = ("cycles", "issue", "executed", "bytes_requested", "bytes_moved", "lds_conflicts")


@pytest.mark.parametrize(
    ("name", "target"), [("stencil", "rv770"), ("reduction", "cayman"), ("histogram", "tahiti")]
)
def test_instructions_and_lines_add_up_to_the_whole(name, target):
    kernel, case = (
        only_kernel(WORKLOADS[name].source, target=target),
        WORKLOADS[name].case(256 * 77),
    )
    whole = kernel(*case.args, global_size=case.global_size, local_size=case.local_size).profile
    assert whole.cycles == whole.issue + sum(whole.stalls.values()) > 0
    assert whole.seconds == pytest.approx(whole.cycles / gk.targets[target].clock_mhz / 1e6)
    for parts in (whole.instructions, whole.lines.values()):
        for field in SUMS:
            assert sum(getattr(part, field) for part in parts) == getattr(whole, field)
        assert {why: sum(part.stalls[why] for part in parts) for why in STALLS} == whole.stalls
    listed = [row.address for row in kernel._disassembly.rows if row.address is not None]
    assert [each.address for each in whole.instructions] == listed
    assert whole.busy.keys() == UNITS.keys() and 0 < max(whole.busy.values()) <= 1


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize(
    ("step", "start", "lines"), [(1, 0, 4), (1, 1, 5), (2, 0, 8), (16, 0, 64), (-1, 63, 4)]
)
def test_an_access_takes_a_transaction_for_each_line(target, step, start, lines):
    found = profile(f"int x = in[{start} + {step} * i];\nout[i] = x;", target)
    assert (found.lines[2].bytes_requested, found.lines[2].transactions) == (256, lines)
    assert (found.bytes_requested, found.bytes_moved) == (512, 64 * (lines + 4))
    (load,) = accesses(found, buffer="in")
    expected = [4 * (start + step * i) for i in range(64)]
    assert (list(load.offsets), load.transactions, load.writes) == (expected, lines, False)


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize(
    ("index", "conflicts"),
    [("id", 0), ("2 * id", 2), ("32 * id", 62), ("33 * id", 0), ("id / 8 * 32", 6), ("in[i]", 0)],
)
def test_lanes_conflict_on_different_words_of_one_bank(target, index, conflicts):
    body = f"__local int a[2112]; a[id] = i; barrier(CLK_LOCAL_MEM_FENCE);\nout[i] = a[{index}];"
    found = profile(body, target)
    assert found.lds_conflicts == found.lines[3].lds_conflicts == conflicts
    (read,) = accesses(found, space="local", writes=False)
    assert (read.buffer, read.lds_conflicts, read.banks) == ("a", conflicts, 32)


@pytest.mark.parametrize("target", FAMILIES)
def test_lanes_that_are_off_count_against_utilization(target):
    found = profile("if (id < 16)\nout[i] = in[i];", target)
    assert found.lines[3].lane_utilization == 0.25 < found.lane_utilization < 1
    (store,) = accesses(found, writes=True)
    assert store.offsets == (*range(0, 64, 4), *[None] * 48)
    assert found.lines[99].cycles == 0 and 99 not in found.lines


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize(
    ("items", "rounds", "sampled"), [(256, 4, False), (1 << 16, 4, True), (64, 3000, True)]
)
def test_counts_are_scaled_up_to_all_groups_and_all_rounds(target, items, rounds, sampled):
    body = f"""int sum = 0;
        _Pragma("unroll 1") for (int n = 0; n < {rounds}; n++)
            sum += in[i + 64 * n];
        out[i] = sum;"""
    found = profile(body, target, items, size=items + 64 * rounds)
    (load,) = (each for each in found.instructions if each.access and not each.access.writes)
    assert (found.sampled, found.waves, load.executed) == (
        sampled,
        items // 64,
        items // 64 * rounds,
    )
    assert found.bytes_requested == found.bytes_moved == 4 * items * (rounds + 1)


def test_the_check_for_a_missing_wait_is_not_counted():
    source = """__kernel void k(__global int* a, __global const int* restrict at) {
        int i = get_global_id(0), mine = at[i];
        a[i] = 1;
        a[128 + i] = a[mine];
    }"""
    kernel = only_kernel(source, target="cypress")
    binary, code = kernel._binary, bytearray(kernel.code)
    (wait,) = (row.address for row in kernel._disassembly.rows if row.is_ack_wait)
    code[wait : wait + 8] = bytes(8)  # A NOP.
    binary = replace(binary, code=bytes(code))
    arrays = (np.zeros(192, np.int32), np.arange(64, 128, dtype=np.int32))
    memory = AddressSpace({n: Buffer(f"array{n}", each) for n, each in enumerate(arrays)})
    pointers = struct.pack("<I12xI12x", memory.address(0), memory.address(1))
    sizes = {"global_size": (64,), "local_size": (64,)}
    trace = emulator.run(load_binary(binary), memory, arguments=pointers, **sizes).trace
    statements = (
        each for block in load_binary(binary).function.blocks for each in block.statements
    )
    assert any(isinstance(each, Store) and each.access.internal for each in statements)
    assert estimate(binary, trace, family_of(binary.chip)).bytes_requested == 4 * 256


@pytest.mark.parametrize(
    ("target", "body", "group", "waves", "limit"),
    [
        ("tahiti", "", 256, 10, "wave slots"),
        ("tahiti", "", 128, 8, "groups"),
        ("cypress", "", 64, 8, "groups"),
        ("tahiti", "__local int a[5000]; a[id] = i; i = a[in[i]];", 256, 3, "lds"),
        ("cypress", "__local int a[4096]; a[id] = i; i = a[in[i]];", 256, 8, "lds"),
    ],
)
def test_occupancy_is_in_whole_groups_and_names_its_limit(target, body, group, waves, limit):
    found = profile(f"{body} out[i] = 1;", target, group, group)
    assert (found.occupancy, found.occupancy_limit, found.compute_units) == (waves, limit, 1)
    assert found.resident_waves == -(-group // 64 // gk.targets[target].simds_per_unit)


def test_registers_and_local_arguments_limit_occupancy():
    loads = "".join(f"int x{n} = a[i + {64 * n}];" for n in range(90))
    stores = "".join(f"a[i + {64 * n}] = x{89 - n};" for n in range(90))
    kernel = only_kernel(f"""__kernel void k(volatile __global int* a, __local int* room) {{
        int i = get_global_id(0); {loads} {stores} }}""")
    for room, waves, limit in ((4, 2, "registers"), (32768, 1, "lds")):
        run = kernel(np.zeros(8192, np.int32), gk.Local(room), global_size=64, local_size=64)
        assert (run.profile.occupancy, run.profile.occupancy_limit) == (waves, limit)


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("rounds", [1, 500])
def test_the_timeline_has_no_gaps_and_is_bounded(target, rounds):
    body = f"int x = 0; for (int n = 0; n < {rounds}; n++) x = in[x + i]; out[i] = x;"
    found = profile(body, target, 256, 256)
    addresses = {each.address for each in found.instructions}
    assert [(wave.wave, wave.is_cut) for wave in found.timeline] == [
        (n, rounds > 1) for n in range(4)
    ]
    for wave in found.timeline:
        assert [span.start for span in wave.spans] == [0, *(span.end for span in wave.spans[:-1])]
        assert (
            {"issue", "fetch"} <= {span.kind for span in wave.spans} <= {"issue", "queued", *STALLS}
        )
        assert {span.address for span in wave.spans} <= addresses
        assert len(wave.spans) <= 160 and wave.spans[-1].end <= found.cycles


def test_a_profile_is_plain_data_and_does_not_depend_on_where_the_arrays_lie():
    kernel = only_kernel("""__kernel void k(__global int* a, __global int* b) {
        int i = get_global_id(0); (i % 3 ? a : b)[i * 5] = b[20000 + i]; }""")
    whole = np.zeros((2, 30000), np.int32)
    first, second = (kernel(*arrays, global_size=4000).profile for arrays in (whole, whole[::-1]))
    assert first == second == pickle.loads(pickle.dumps(first))
    plain = first.to_dict()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert plain["estimate"] and plain["lines"]["2"]["transactions"] == first.transactions
    assert "estimated" in repr(first)


def test_an_empty_launch_takes_no_time():
    kernel = only_kernel("__kernel void k(__global int* a) { a[get_global_id(0)] = 1; }")
    found = kernel(np.zeros(1, np.int32), global_size=0).profile
    assert (found.cycles, found.waves, found.timeline) == (0, 0, ())
    assert len(found.instructions) == kernel.stats.instructions


@pytest.mark.parametrize("target", ["cypress", "tahiti"])
def test_what_only_the_first_work_item_does_counts_in_any_launch(target):
    source = """__kernel void k(__global float* p, int n) {
        float x = get_global_id(0);
        if (get_global_id(0) == 0) for (int j = 0; j < n; j++) x = x * 0.5f + j;
        p[get_global_id(0)] = x;
    }"""
    kernel = gk.compile(source, target)["k"]
    small, large = (kernel(np.zeros(n, "f4"), 2000, global_size=n).profile for n in (256, 1 << 16))
    assert large.cycles == pytest.approx(small.cycles, rel=0.05)
    assert large.lines[3].cycles > 0.9 * large.cycles


def test_idle_groups_do_not_make_a_launch_quicker():
    source = (
        "kernel void k(global float* p, int n) { int i = get_global_id(0); if (i < n) p[i]++; }"
    )
    kernel, p = gk.compile(source, "gfx1100").k, np.zeros(256, "f4")
    small, large = (kernel(p, 256, global_size=n, local_size=256).profile for n in (256, 1 << 16))
    assert large.cycles >= small.cycles
