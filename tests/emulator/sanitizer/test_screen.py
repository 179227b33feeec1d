"""Checked launches on the native engine. `--both-engines` also puts every other test through it."""

import numpy as np
import pytest

import gpukern as gk
from tests.support.kernels import only_kernel

ITEMS = 1 << 15
SIZES = {"global_size": ITEMS, "local_size": 128}
pytestmark = pytest.mark.one_chip

# `odd` names the one group that goes wrong.
ONE_GROUP = """
kernel void k(global int* out, int odd, int bug) {
    local int tile[129];
    int i = get_local_id(0), is_odd = get_group_id(0) == odd;
    tile[i] = i;
    if (!(is_odd && bug == 1)) barrier(CLK_LOCAL_MEM_FENCE);
    int seen = tile[127 - i + (is_odd && bug == 2)];
    if (!(is_odd && bug == 3 && i == 70)) barrier(CLK_LOCAL_MEM_FENCE);
    out[is_odd && bug == 4 && i == 5 ? 1000 : get_global_id(0)] += seen + 1;
    if (is_odd && bug == 5) out[ITEMS + i] = 0;
}""".replace("ITEMS", str(ITEMS))


@pytest.fixture(scope="module")
def kernel():
    return only_kernel(ONE_GROUP)


def test_a_clean_launch_stays_native_and_writes_once(kernel):
    out = np.full(ITEMS, 7, np.int32)
    run = kernel(out, -1, 0, **SIZES, check=True, engine="native")
    assert (run.engine, run.findings) == ("native", [])
    assert (out.reshape(-1, 128) == 135 - np.arange(128)).all()


@pytest.mark.parametrize(
    ("bug", "kind"), [(1, "race"), (2, "uninitialized"), (3, "barrier"), (4, "race")]
)
def test_a_bug_of_one_late_group_is_found_as_on_numpy(kernel, bug, kind):
    runs = {}
    for engine in ("numpy", "native"):
        out = np.zeros(ITEMS, np.int32)
        runs[engine] = kernel(out, 201, bug, **SIZES, check=True, engine=engine)
        assert (out[-128:] == 128 - np.arange(128)).all()
    assert runs["native"].engine == "native"
    assert runs["native"].findings == runs["numpy"].findings
    assert {each.kind for each in runs["native"].findings} == {kind}


def test_a_fault_names_its_work_item(kernel):
    with pytest.raises(gk.KernelFault, match="out") as caught:
        kernel(np.zeros(ITEMS, np.int32), 201, 5, **SIZES, check=True, engine="native")
    assert caught.value.work_item == (201 * 128,)


def test_writes_of_one_value_are_no_race_but_one_other_value_is():
    flag = only_kernel(
        "kernel void k(global char* a, int odd) { a[get_local_id(0)] = get_global_id(0) == odd; }"
    )
    run = flag(np.ones(128, np.int8), -1, **SIZES, check=True, engine="native")
    assert (run.engine, run.findings) == ("native", [])
    (race,) = flag(np.zeros(128, np.int8), 30_000, **SIZES, check=True, engine="native").findings
    assert (30_000,) in (race.work_item, race.other_work_item)


def test_a_byte_races_with_another_groups_word():
    fill = only_kernel("""kernel void k(global int* a, int odd) {
        a[get_global_id(0)] = 7;
        if (get_global_id(0) == odd) ((global char*)a)[80001] = 1; }""")
    a = np.zeros(ITEMS, np.int32)
    assert not fill(a, -1, **SIZES, check=True, engine="native").findings
    (race,) = fill(a, 30_000, **SIZES, check=True, engine="native").findings
    assert {race.work_item, race.other_work_item} == {(20_000,), (30_000,)}


def test_an_array_reached_through_a_chosen_pointer_is_watched_and_written_once():
    add = only_kernel("""kernel void k(global int* a, global int* b, int shift) {
        int i = get_global_id(0);
        global int* p = i < 20000 ? a : b;
        a[i] += 1;
        p[i >> shift] += 2; }""")
    a, b = np.zeros((2, ITEMS), np.int32)
    run = add(a, b, 0, **SIZES, check=True, engine="native")
    assert (run.engine, run.findings) == ("native", [])
    assert (a + b == 3).all()
    assert add(a, b, 1, **SIZES, check=True, engine="native").findings


@pytest.mark.one_engine
def test_auto_moves_a_long_checked_launch_over_and_starts_it_afresh():
    count = only_kernel("""kernel void k(global uint* a, int n) {
        a[get_global_id(0)] += 1;
        uint x = 0;
        for (int i = 0; i < n; i++) x ^= x + i;
        a[64 + get_global_id(0)] = x; }""")
    a = np.zeros(128, np.uint32)
    run = count(a, 1_000_000, global_size=64, check=True, max_steps=10**8)
    assert (run.engine, run.findings) == ("native", [])
    assert (a[:64] == 1).all()
