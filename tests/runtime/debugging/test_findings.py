"""`debug(check=True)`: where it stops, and what it says of the waves that it does not follow."""

import numpy as np
import pytest

import gpukern as gk
from tests.emulator.sanitizer import corpus

pytestmark = pytest.mark.one_engine
REVERSE = """kernel void k(global int* a) {
    local int tile[128];
    int i = get_local_id(0);
    tile[i] = a[get_global_id(0)];
    a[get_global_id(0)] = tile[127 - i];
}"""
LATE = """kernel void k(global int* out) {
    int i = get_global_id(0), unset, own[4];
    for (int round = 0; round < 4; round++) {
        own[round] = 1;
        int value = i == 200 && round == 2 ? unset : round;
        out[i] = value;
    }
    if (i == 70) out[i] = own[out[i]] + own[i & 1];
}"""
SIZES = {"global_size": 256, "local_size": 128}


def debug(source, chip="tahiti", **more):
    keywords = {"check": True, **SIZES, **more}
    return gk.compile(source, chip).k.debug(np.zeros(256, np.int32), **keywords)


@pytest.mark.parametrize(
    "chip, optimized",
    [("tahiti", False), ("cypress", False), ("gfx1100", False), ("cypress", True)],
)
def test_it_stops_before_the_racing_read_and_goes_on_and_back(chip, optimized):
    a, kernel = np.arange(256, dtype=np.int32), gk.compile(REVERSE, chip).k
    debugger = kernel.debug(a, check=True, optimized=optimized, work_item=130, **SIZES)
    assert debugger.finding is None and (a == np.arange(256)).all()
    race, step = debugger.run().finding, debugger.steps
    assert (race.kind, race.line, race.other_line) == ("race", 5, 4)
    assert (race.work_item, race.other_work_item) == ((128,), (255,)), "the followed wave's case"
    assert any(each in debugger.instruction for each in ("ds_read", "ds_load", "LDS_READ"))
    assert "stopped by a finding" in repr(debugger) and "Data race" in debugger._repr_html_()
    assert debugger.run().finished and debugger.finding is None
    assert (debugger.run_back().steps, debugger.finding) == (step, race)
    assert debugger.back().finding is None and debugger.step(99).steps == step
    assert debugger.findings == kernel(a, check=True, **SIZES).findings


@pytest.mark.parametrize("chip", ["tahiti", "cypress"])
def test_with_no_work_item_it_finds_the_wave_and_the_round(chip):
    debugger = debug(LATE, chip).run()
    assert debugger.work_item == debugger.finding.work_item == (200,)
    assert (debugger.finding.buffer, debugger.line, debugger["round"][8]) == ("unset", 6, 2)
    assert debugger["own"][8].tolist() == [1, 1, 1, None] and "unset" not in debugger.variables


def test_a_clean_wave_tells_of_the_others_and_can_go_there():
    debugger = debug(LATE, work_item=0).run()
    assert debugger.finished and "the launch has 1 finding" in repr(debugger)
    assert "Work-item 200" in debugger._repr_html_()
    debugger.break_at(4).go_to(debugger.findings[0])
    assert (debugger.work_item, debugger.finding.kind) == ((200,), "uninitialized")


def test_both_sides_of_a_race_between_groups_stop():
    source = """kernel void k(global int* a) {
        int i = get_global_id(0);
        if (i == 9000) a[0] = 1;
        if (i == 3) a[1] = a[0];
    }"""
    debugger = debug(source, global_size=16384)
    for item, line in ((3, 4), (9000, 3)):
        assert (debugger.follow(item).run().line, debugger.finding.kind) == (line, "race")


def test_the_group_with_the_last_ticket_gets_it_in_the_debugger_too():
    source = """kernel void k(global int* a) {
        if (get_local_id(0)) return;
        a[1 + get_group_id(0)] = 5;
        if (atomic_inc(a) == 1) a[3] = a[1];
    }"""
    debugger = debug(source).run()
    assert (debugger.work_item, debugger.line, debugger.finding.kind) == ((128,), 4, "race")


def test_a_divergent_barrier_stops_the_waves_that_reach_it_and_those_that_end():
    source = """kernel void k(global int* a) {
        if (get_local_id(0) < 64)
            barrier(CLK_LOCAL_MEM_FENCE);
        a[get_global_id(0)] = 1;
    }"""
    debugger = debug(source).run()
    assert (debugger.finding.kind, debugger.instruction) == ("barrier", "s_barrier")
    debugger.follow(255).run()
    assert (debugger.finding.kind, debugger.instruction) == ("barrier", "s_endpgm")


def test_what_is_ignored_does_not_stop_it():
    for ignore in ("tile", [4]):
        debugger = debug(REVERSE, ignore=ignore).run()
        assert debugger.finished and "no findings" in repr(debugger)


def test_a_fault_in_another_group_is_told_with_the_findings_before_it():
    debugger = debug(REVERSE.replace("a[get_global_id(0)] =", "a[get_global_id(0) + 1] ="))
    assert debugger.work_item == (255,) and debugger.run().finding.kind == "race"
    assert "faults in work-item 255, after 1 finding" in repr(debugger.follow(0))


def test_a_failed_assertion_is_worded_as_in_a_launch():
    @gk.kernel
    def python(out):
        assert gk.global_id(0) != 199, "unlucky"

    source = "#include <cassert>\n__global__ void k(int*) { assert(threadIdx.x != 199); }"
    for kernel, words in ((python, "unlucky"), (gk.compile(source).k, "threadIdx.x != 199")):
        debugger = kernel[1, 256].debug(np.zeros(1, np.int32), check=True).run()
        assert debugger.work_item == debugger.fault.work_item == (199,)
        assert "fails an assertion" in str(debugger.fault) and words in str(debugger.fault)


def test_cuda_stops_at_an_unset_variable_and_at_an_overrun_of_a_shared_array():
    source = """__global__ void k(int* out) {
        __shared__ int first[32], second[32];
        int t = threadIdx.x, unset, *p = first + t;
        second[t] = t;
        __syncwarp();
        if (t > 3) unset = second[31 - t];
        out[t] = unset;
        p[1] = t;
        out[t] = *p;
    }"""
    debugger = gk.compile(source).k[1, 32].debug(np.zeros(32, np.int32), check=True).run()
    assert (debugger.line, debugger.finding.buffer) == (7, "unset")
    assert debugger["unset"][3:5].tolist() == [None, 27]
    assert "&amp;first[31]" in debugger._repr_html_()
    assert debugger.run().line == 8 and "first[32], out of bounds" in str(debugger.fault)


@pytest.mark.parametrize(
    "mistake, words",
    [
        (lambda: debug(REVERSE, check="yes"), "True or False"),
        (lambda: debug(REVERSE, ignore="tiel"), "did you mean 'tile'"),
        (lambda: debug(REVERSE, check=False).findings, "check=True"),
        (lambda: debug(REVERSE).go_to(0), r"debugger.findings\[0\]"),
    ],
)
def test_a_mistake_is_explained(mistake, words):
    with pytest.raises(gk.Error, match=words):
        mistake()


@pytest.mark.slow
@pytest.mark.parametrize("name", corpus.BUGS)
def test_it_reaches_each_finding_of_the_sanitizer_s_corpus(name):
    kernel = gk.compile(corpus.BUGS[name].source)[name]
    debugger = kernel.debug(*corpus.arrays(), check=True, **SIZES)
    assert debugger.run().finding
    for each in debugger.findings:
        assert (debugger.go_to(each).line, debugger.finding.kind) == (each.line, each.kind)
