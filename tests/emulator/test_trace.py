"""The trace that a launch leaves for the timing model."""

import gc
import math
import weakref

import numpy as np
import pytest

import gpukern as gk
from benchmarks.workloads import WORKLOADS
from gpukern.core.binary import Space
from gpukern.emulator.engines import choice
from gpukern.emulator.trace import PREFIX_WORDS, sampled_groups
from tests.support.kernels import only_kernel

pytestmark = pytest.mark.one_engine
FAMILIES = ["tahiti", "cypress"]
UNEVEN_LOOPS = """__kernel void k(__global const int* restrict in, __global int* out) {
    int i = get_global_id(0), sum = 0;
    for (int n = 0; n < (i % 128 < 64 ? 3 : 1500 + i % 5); n++) sum += in[(i * 7 + n) % 4096];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int n = 0; n < i % 40; n++) sum ^= in[n * n];
    out[i] = sum;
}"""


def contents(run):
    """All that a trace says, without the addresses of the lanes that are off."""
    trace = run._trace
    trace.settle()
    found = [trace.tallies.tolist()]
    for wave in range(len(trace.logs)):
        numbers, places = trace.records(wave)
        found.append(numbers.tolist())
        for number in np.unique(numbers):
            form, own = trace.layout.forms[number], places[numbers == number]
            found += (trace.lanes(own, at).tobytes() for at in set(form.masks_at.values()) - {None})
            for site in form.sites:
                addresses = np.where(trace.lanes(own, site.mask_at), trace.addresses(own, site), -1)
                found.append(addresses.tobytes())
    return found


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("name", ["mandelbrot", "reduction", "spmv"])
def test_engines_and_threads_leave_the_same_trace(name, target):
    kernel, case = (
        only_kernel(WORKLOADS[name].source, target=target),
        WORKLOADS[name].case(256 * 40),
    )
    traces = []
    for engine, gk.config.threads in (("numpy", 1), ("native", 1), ("native", 3)):
        sizes = {"global_size": case.global_size, "local_size": case.local_size}
        traces.append(contents(kernel(*case.args, **sizes, engine=engine)))
    assert traces[0] == traces[1] == traces[2]


@pytest.mark.parametrize("target", FAMILIES)
def test_a_long_wave_keeps_its_start_and_every_block_even_if_it_changes_engine(monkeypatch, target):
    for cost in ("_COMPILING", "_COMPILING_A_STATEMENT", "_COMPILING_AN_ACCESS"):
        monkeypatch.setattr(choice, cost, 0)
    monkeypatch.setattr(choice, "_NUMPY_LANE_STATEMENT", 0)
    kernel, arrays = only_kernel(UNEVEN_LOOPS, target=target), np.zeros((2, 4096), np.int32)
    moved, *others = (
        kernel(*arrays, global_size=256, local_size=128, engine=engine)
        for engine in ("auto", "numpy", "native")
    )
    assert moved.engine == "native"
    assert contents(moved) == contents(others[0]) == contents(others[1])
    trace = moved._trace
    kept = np.bincount(trace.records(1)[0], minlength=len(trace.layout.forms))
    assert ((kept > 0) == (trace.times_run[1] > 0)).all()
    assert trace.tallies[1, 0] >= PREFIX_WORDS and kept.sum() < trace.times_run[1].sum() / 2


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_it_has_the_addresses_of_the_lanes_that_are_on(target, engine):
    source = (
        "__kernel void k(__global int* a) { int i = get_global_id(0); if (i % 3) a[5 * i] = 1; }"
    )
    run = only_kernel(source, target=target)(np.zeros(320, np.int32), global_size=64, engine=engine)
    trace = run._trace
    trace.settle()
    (lanes, addresses), *others = (
        (trace.lanes(place[None], site.mask_at)[0], trace.addresses(place[None], site)[0])
        for number, place in zip(*trace.records(0), strict=True)
        for site in trace.layout.forms[number].sites
        if site.access.space is Space.GLOBAL and not site.access.scalar
    )
    on = [i for i in range(64) if i % 3]
    assert not others and lanes.nonzero()[0].tolist() == on
    assert (addresses[lanes] - trace.arrays[0].address).tolist() == [20 * i for i in on]


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_it_keeps_no_array_alive_nor_depends_on_one(engine):
    kernel = only_kernel("""__kernel void k(__global uint* at, __global char* a) {
        a[at[get_global_id(0)]] = 1;
    }""")
    at, a = np.arange(64, dtype=np.uint32) * 64, np.zeros(4096, np.int8)
    run, references = kernel(at, a, global_size=64, engine=engine), list(map(weakref.ref, (at, a)))
    at[:] = 0
    del at, a
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert run.profile.transactions == 4 + 64


@pytest.mark.parametrize(
    "counts", [(33, 1, 1), (10**6, 1, 1), (64, 64, 1), (1, 500, 1), (7, 9, 11)]
)
def test_the_sample_is_pairs_of_neighbours_from_all_over_the_grid(counts):
    groups, total = np.array(sampled_groups(counts, 4)), math.prod(counts)
    assert len(groups) == 32 and groups[0] >= 0 and groups[-1] < total
    assert (np.diff(groups) > 0).all() and (np.diff(groups)[::2] == 1).all()
    assert len(set(4 * groups // total)) == 4
    assert len(set(4 * (groups % counts[0]) // counts[0])) == min(4, counts[0])
