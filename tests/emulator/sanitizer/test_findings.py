"""What a finding says, how to silence it, and code that does not come from OpenCL C."""

import gc
import weakref

import numpy as np
import pytest

import gpukern as gk
from tests.emulator.sanitizer.corpus import BUGS, arrays

pytestmark = pytest.mark.one_engine
both_families = pytest.mark.parametrize("target", ["tahiti", "cayman"])

TWO_STORES = """__kernel void spread(__global const float4* restrict from, __global float4* to) {
    uint i = get_global_id(0);
    to[2 * i] = from[i];
    to[i] = from[2 * i];
}"""
TWO_RACES = """__kernel void two(__global int* flag, __global int* sum) {
    flag[0] = get_global_id(0);
    sum[0] += 1;
}"""


def ints(count=256):
    return np.zeros(count, np.int32)


def only_kernel(source, target="tahiti", options=""):
    (kernel,) = gk.compile(source, target, options=options).kernels.values()
    return kernel


def checked(source, *args, target="tahiti", global_size=64, local_size=64, **more):
    sizes = {"global_size": global_size, "local_size": local_size}
    return only_kernel(source, target)(*args, **sizes, check=True, **more).findings


@pytest.mark.parametrize("target", ["tahiti", "cayman", "cypress", "rv770"])
def test_a_race_names_both_work_items_and_both_lines(target):
    data = np.arange(4096, dtype=np.float32)
    (race,) = checked(TWO_STORES, data, data * 0, target=target, global_size=512)
    (item,), (other,) = race.work_item, race.other_work_item
    assert (race.kind, race.buffer, race.line, race.other_line) == ("race", "to", 4, 3)
    assert item == 2 * other and item // 64 != other // 64
    assert f"work-item {item} writes to[{item}] at line 4" in race.message
    assert "to[i] = from[2 * i];" in str(race) and "to[2 * i] = from[i];" in str(race)


def test_the_same_race_within_one_wave_is_lockstep():
    data = np.arange(512, dtype=np.float32)
    assert [each.kind for each in checked(TWO_STORES, data, data * 0)] == ["lockstep"]


def test_the_first_and_the_last_group_of_a_large_launch_race():
    source = """__kernel void ends(__global int* a) {
        size_t x = get_global_id(0), y = get_global_id(1);
        if (x == 0 && y == 0) a[5] = 1;
        if (x == 511 && y == 299) a[6] = a[5];
    }"""
    (race,) = checked(source, ints(), global_size=(512, 300), local_size=(16, 4))
    assert (race.work_item, race.other_work_item, race.count) == ((511, 299), (0, 0), 1)


def test_arrays_that_overlap_race_with_each_other():
    source = """__kernel void copy(__global const int* from, __global int* to) {
        to[get_global_id(0)] = from[get_global_id(0)] + 1;
    }"""
    data = ints()
    assert checked(source, data[:128], data[128:], global_size=128) == []
    assert checked(source, data[:128], data[:128], global_size=128) == []
    assert checked(source, data[:128], data[64:192], global_size=128)[0].kind == "race"


def test_a_local_argument_is_named():
    source = """__kernel void share(__local int* spare, __local int* tile, __global int* a) {
        a[get_global_id(0)] = tile[get_local_id(0)];
    }"""
    (finding,) = checked(source, gk.Local(256), gk.Local(256), ints())
    assert (finding.kind, finding.buffer, finding.count) == ("uninitialized", "tile", 64)


@both_families
def test_a_structs_padding_is_no_finding_but_its_field_is(target):
    source = """typedef struct { char tag; float3 place; } Node;
    __kernel void make(__global Node* nodes, int has_tag) {
        Node node;
        if (has_tag) node.tag = 1;
        node.place = (float3)(1, 2, 3);
        nodes[get_global_id(0)] = node;
    }"""
    program = gk.compile(source, target)
    nodes = np.zeros(64, program.dtype("Node"))
    assert program.make(nodes, 1, global_size=64, check=True).findings == []
    (finding,) = program.make(nodes, 0, global_size=64, check=True).findings
    assert finding.buffer == "node"


@both_families
@pytest.mark.parametrize("options", ["-O0", "--calls keep", "--arrays scratch"])
@pytest.mark.parametrize("name", ["result_not_always_given", "small_array_half_filled"])
def test_options_hide_no_uninitialised_value(name, options, target):
    (finding,) = BUGS[name].run(target, options, check=True).findings
    assert {finding.line: finding.kind} == BUGS[name].marks


def test_a_fault_tells_of_the_uninitialised_index_behind_it():
    source = """__kernel void wild(__global int* a) {
        int index;
        a[index - 1] = 1;
    }"""
    with pytest.raises(gk.KernelFault, match=r"(?s)out of bounds.*comes from 'index'") as caught:
        checked(source, ints())
    assert caught.value.line == 3


def test_printing_is_a_use_and_no_race(capsys):
    source = """__kernel void say(int n) {
        int value;
        if (n) value = 7;
        printf("%d", value);
    }"""
    assert checked(source, 1, global_size=128) == []
    assert capsys.readouterr().out == "7" * 128
    assert "prints an uninitialised value" in checked(source, 0)[0].message


GCN_LISTING = """.kernel fill
.argument a global uint
.preload s0 arguments
.preload s4 memory
  s_buffer_load_dword s0, s[0:3], 0x00
  v_cmp_gt_u32 vcc, 40, v0
  v_lshlrev_b32 v0, 2, v0
  s_and_saveexec_b64 s[8:9], vcc
  v_mov_b32 v5, 1
  s_mov_b64 exec, s[8:9]
  s_waitcnt lgkmcnt(0)
  buffer_store_dword v5, v0, s[4:7], s0 offen
  s_endpgm"""
VLIW_LISTING = """.kernel fill
.argument a global uint
ALU:
    x: LSHR    ____, cb1[0].x, 2
    x: ADD_INT R0.x, R0.x, PV.x
MEM_RAT_CACHELESS_STORE_RAW: RAT(11)[R0].x___, R2, ARRAY_SIZE(4)"""
IL = """il_cs_2_0
dcl_num_thread_per_group 64
dcl_raw_uav_id(0)
dcl_literal l0, 2, 0, 0, 0
ishl r0.x, vAbsTidFlat.x, l0.x
uav_raw_store_id(0) mem.x, r0.x, r3.y
end"""


def test_a_listings_register_is_followed_lane_by_lane():
    (finding,) = checked(GCN_LISTING, ints())
    assert (finding.buffer, finding.line, finding.work_item, finding.count) == ("v5", 12, (40,), 24)


def test_a_vliw_listings_register_is_named():
    (finding,) = checked(VLIW_LISTING, ints(), target="cypress")
    assert (finding.buffer, finding.line) == ("R2.x", 6)


@both_families
def test_an_il_register_is_named(target):
    (finding,) = checked(IL, uav0=ints(), target=target)
    assert (finding.buffer, finding.line) == ("r3.y", 6)


def test_a_python_kernel_is_checked():
    @gk.kernel
    def shift(a: gk.Array[gk.i32]):
        i = gk.global_id(0)
        a[i] = a[i + 1]

    (race,) = shift(np.arange(257, dtype=np.int32), global_size=256, check=True).findings
    assert (race.kind, race.buffer) == ("race", "a")
    assert "a[i] = a[i + 1]" in str(race)


@pytest.mark.parametrize(
    ("ignore", "left"),
    [(None, {"flag", "sum"}), (["flag"], {"sum"}), (3, {"flag"}), (["sum", 2], set())],
)
def test_ignore_silences_buffers_and_lines(ignore, left):
    assert {each.buffer for each in checked(TWO_RACES, ints(), ints(), ignore=ignore)} == left


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"ignore": ["flags"]}, "did you mean 'flag'"),
        ({"ignore": [0]}, "cannot ignore 0"),
        ({"ignore": [["flag"]]}, "names of buffers and numbers of lines"),
        ({"check": "races"}, "True or False"),
    ],
)
def test_bad_keywords_are_refused_before_the_launch(keywords, words):
    total = ints()
    with pytest.raises(gk.LaunchError, match=words):
        only_kernel(TWO_RACES)(ints(), total, global_size=64, **{"check": True, **keywords})
    assert not total.any()


def test_an_unchecked_run_has_no_findings_to_read():
    run = only_kernel(TWO_RACES)(ints(), ints(), global_size=1)
    with pytest.raises(gk.Error, match="check=True"):
        _ = run.findings
    assert "finding" not in repr(run) + run._repr_html_()


def test_a_checked_runaway_stops_at_a_hundredth_of_the_limit():
    gk.config.max_steps = 200_000
    with pytest.raises(gk.KernelFault, match="after 2,000 instructions"):
        checked("__kernel void spin(volatile __global int* a) { while (!a[0]); }", ints())


def test_a_checked_run_keeps_no_array_and_has_the_same_profile():
    kernel, data = only_kernel(TWO_RACES), ints()
    run, alive = kernel(data, ints(), global_size=64, check=True), weakref.ref(data)
    del data
    gc.collect()
    assert alive() is None
    assert run.profile.cycles == kernel(ints(), ints(), global_size=64).profile.cycles


def test_the_run_view_shows_findings_with_the_source_escaped():
    source = TWO_RACES.replace("+= 1;", "+= 1; // <img src=x>")
    run = only_kernel(source)(ints(), ints(), global_size=128, check=True)
    html = run._repr_html_()
    assert repr(run).endswith("; 2 findings") and "Data race: sum" in html
    assert "&lt;img src=x&gt;" in html.partition("Time</summary>")[0] and "<img src=x" not in html


def test_a_missing_return_is_called_one():
    source = """int maybe(int i) { if (i & 1) return 5; }
        __kernel void k(__global int* a) { a[get_global_id(0)] = maybe(get_global_id(0)); }"""
    (finding,) = checked(source, ints())
    assert "the result of 'maybe', which returned none" in finding.message


@both_families
@pytest.mark.parametrize("items", [2, 64, 256])
@pytest.mark.parametrize(
    "update",
    [
        "c[0] += 1;",
        "int old = c[0]; barrier(CLK_GLOBAL_MEM_FENCE); c[0] = old + 1;",
        "int old = c[0], more = 1; for (int n = 0; n < c[9]; n++) more *= 3; c[0] = old + more;",
        "if (get_local_id(0) % 64 < 2) c[get_local_id(0) / 999]++;",
        "local int s; s = 0; barrier(3); int old = s; barrier(3); s = old + 1; barrier(3); *c = s;",
    ],
)
def test_a_lost_update_is_a_race_that_an_atomic_cures(update, items, target):
    source = f"kernel void count(global int* c) {{ {update} }}"
    (race,) = checked(source, ints(), target=target, global_size=items, local_size=items)
    assert race.kind == "race" and race.work_item != race.other_work_item
    assert "an update is lost" in race.message and race.hint.startswith("use an atomic")


@both_families
def test_waves_that_take_turns_at_a_store_lose_an_update_too(target):
    source = """kernel void count(global int* c, int waves) {
        int old = c[0];
        barrier(CLK_GLOBAL_MEM_FENCE);
        for (int n = 0; n < waves; n++) if (get_local_id(0) == 64 * n) c[0] = old + 1;
    }"""
    (race,) = checked(source, ints(), 2, target=target, global_size=128, local_size=128)
    assert (race.kind, race.line, race.other_line) == ("race", 4, 2)


@both_families
@pytest.mark.parametrize(
    "body",
    [
        "c[1 + get_local_id(0)] = c[0]; barrier(CLK_GLOBAL_MEM_FENCE); c[0] = 5;",
        "c[0] = c[1] + 1;",
        "for (int n = 0; n < 64; n++) { if (get_local_id(0) == n) c[0]++; barrier(2); }",
    ],
)
def test_equal_writes_and_updates_in_turn_lose_nothing(body, target):
    assert checked(f"kernel void k(global int* c) {{ {body} }}", ints(), target=target) == []


@both_families
@pytest.mark.parametrize(
    ("array", "guard", "is_race"),
    [
        ("tile", "barrier(CLK_GLOBAL_MEM_FENCE)", True),
        ("tile", "barrier(0)", True),
        ("tile", "int flags = CLK_GLOBAL_MEM_FENCE; barrier(flags)", True),
        ("tile", "barrier(b[201] + CLK_GLOBAL_MEM_FENCE)", True),
        ("tile", "barrier(b[201] + CLK_LOCAL_MEM_FENCE)", False),
        ("a", "barrier(b[201] + CLK_GLOBAL_MEM_FENCE)", False),
        ("tile", "barrier(CLK_LOCAL_MEM_FENCE)", False),
        ("tile", "mem_fence(CLK_LOCAL_MEM_FENCE); barrier(0)", False),
        ("a", "barrier(CLK_LOCAL_MEM_FENCE)", True),
        ("a", "barrier(CLK_GLOBAL_MEM_FENCE)", False),
        ("a", "mem_fence(CLK_GLOBAL_MEM_FENCE); barrier(CLK_LOCAL_MEM_FENCE)", False),
    ],
)
def test_a_barrier_guards_only_the_memory_that_it_fences(array, guard, is_race, target):
    """The load of `b[200]` makes the code wait for the store, whatever the source asks for."""
    source = f"""kernel void k(global int* a, global int* b) {{
        local int tile[128];
        int i = get_local_id(0);
        {array}[i] = i;
        if (b[200]) return;
        {guard};
        b[i] = {array}[127 - i];
    }}"""
    found = checked(source, ints(), ints(), target=target, global_size=128, local_size=128)
    assert [(each.kind, each.buffer) for each in found] == [("race", array)] * is_race


@both_families
@pytest.mark.parametrize("name", ["variable_set_on_one_path", "small_array_half_filled"])
def test_a_saved_kernel_has_the_same_findings(name, target, tmp_path):
    program = gk.compile(BUGS[name].source, target)
    program.save(tmp_path / "saved.elf")
    launches = (each[name] for each in (program, gk.load(tmp_path / "saved.elf")))
    before, after = (each(*arrays(), global_size=256, check=True).findings for each in launches)
    assert list(map(str, after)) == list(map(str, before)) != []


def test_a_saved_kernel_is_not_checked_as_a_changed_header_would_make_it(tmp_path):
    header, source = tmp_path / "value.h", tmp_path / "fill.cl"
    header.write_text("#define VALUE 1")
    source.write_text('#include "value.h"\nkernel void fill(global int* a) { *a = VALUE; }')
    gk.compile(source).save(tmp_path / "saved.elf")
    assert gk.load(tmp_path / "saved.elf").fill(ints(), global_size=1, check=True).findings == []
    header.write_text("#define VALUE 2")
    with pytest.raises(gk.LaunchError, match="no longer gives the saved code"):
        gk.load(tmp_path / "saved.elf").fill(ints(), global_size=1, check=True)
