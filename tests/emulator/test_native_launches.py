"""Faults, waiting, the choice of engine, and the cache of compiled code."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import gpukern as gk
from gpukern.emulator.engines import choice
from gpukern.emulator.engines.native import jit
from gpukern.host import cache
from tests.families.gcn.machine import run
from tests.support.kernels import only_kernel

pytestmark = pytest.mark.one_engine

FAULTY = {
    "both ends": ("y[i] = x[i + 1] + x[i - 1];", (0,)),
    "later round of a loop": ("for (int n = 0; n < 900; n++) y[i] += x[i + n * (i % 7)];", (997,)),
    "after a barrier": (
        "if (i == 700) y[i] = x[-1]; barrier(CLK_GLOBAL_MEM_FENCE); y[i - 5] = 1;",
        (700,),
    ),
    "private array": ("int own[400]; for (int n = 0; n < 400; n++) own[n] = x[n] + n;"
                      "y[i] = own[i / 2];", (800,)),
    "local array": ("__local int t[90]; t[i % 100] = 1; y[i] = t[3];", (90,)),
    "misaligned": ("y[i] = *(__global int*)((__global char*)x + (i > 500));", (501,)),
    "wild": ("y[i * 0x9E371u * (i > 300)] = 1;", (301,)),
    "runaway": ("while (i > 436 && x[0] == 0) y[i]++;", (437,)),
}  # fmt: skip


def kernel_of(body, target=None):
    head = "__kernel void test(__global int* x, __global int* y) { int i = get_global_id(0);\n"
    return only_kernel(f"{head}{body}\n}}", target=target)


def zeros(size):
    return np.zeros(size, np.int32)


def fault_of(kernel, size, **options):
    with pytest.raises(gk.KernelFault) as caught:
        kernel(zeros(size), zeros(size), global_size=size, max_steps=20_000, **options)
    return caught.value


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_has_the_same_words_on_any_engine_and_number_of_threads(name):
    body, item = FAULTY[name]
    kernel = kernel_of(body)
    expected = fault_of(kernel, 1000, local_size=100, engine="numpy")
    assert expected.work_item == item
    for gk.config.threads in (1, 3):
        assert str(fault_of(kernel, 1000, local_size=100, engine="native")) == str(expected)


def test_the_fault_of_a_large_launch_is_in_its_first_faulty_batch():
    kernel = kernel_of("if (i > 700000) y[-1] = 1; if (i % 300000 == 299999) y[i] = x[-i];")
    for gk.config.threads in (1, 2, 5):
        assert fault_of(kernel, 1 << 20, engine="native").work_item == (299_999,)


@pytest.mark.parametrize("stride", [1, 2, 5])
@pytest.mark.parametrize("shift", [-17, -1, 1, 17])
def test_no_short_cut_writes_beside_a_slice_of_an_array(stride, shift):
    kernel = kernel_of(f"y[{stride} * i + x[0]] = 1;")
    whole = zeros(2000)
    inside = whole[500 : 501 + 127 * stride]
    with pytest.raises(gk.KernelFault, match="out of bounds"):
        kernel(np.int32([shift]), inside, global_size=128, local_size=64, engine="native")
    assert whole.sum() == inside.sum()


@pytest.mark.parametrize("threads", [1, 3])
def test_each_group_can_wait_for_the_next(threads):
    gk.config.threads = threads
    kernel = kernel_of("""int group = get_group_id(0), after = 0;
        if (get_local_id(0) != 70) return;
        while (group + 1 < get_num_groups(0) && !(after = atomic_add(x + group + 1, 0))) {}
        atomic_xchg(x + group, after + 1);""")
    x = zeros(60)
    kernel(x, zeros(1), global_size=60 * 128, local_size=128, engine="native")
    assert x.tolist() == list(range(60, 0, -1))


def test_a_deadlock_among_many_groups_is_a_runaway_of_the_first():
    kernel = kernel_of("while (atomic_cmpxchg(x, 1, 2) != 1) {}")
    assert fault_of(kernel, 1 << 17, engine="native").work_item == (0,)


def test_ctrl_c_stops_every_thread():
    gk.config.threads = 3
    kernel, y = kernel_of("while (x[0] == 0) y[i]++;"), zeros(4096)
    fault_of(kernel, 4096, engine="native")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        kernel(zeros(1), y, global_size=4096, engine="native", max_steps=10**15)
    assert y.any() and "gpukern" not in [thread.name for thread in threading.enumerate()]


def test_progress_counts_up_to_all_groups():
    reports = []
    options = {"engine": "native", "threads": 2, "progress": lambda *each: reports.append(each)}
    run("v_mul_lo_u32 v5, v3, v3", 1 << 24, options=options)
    assert reports == sorted(reports) and len(set(reports)) > 2
    assert reports[-1] == (1 << 18, 1 << 18)


# The choice of engine.

COSTS = ["_COMPILING", "_COMPILING_A_STATEMENT", "_COMPILING_AN_ACCESS"]
COSTS += ["_NUMPY_LANE_STATEMENT"]


def test_auto_takes_numpy_for_a_small_launch_and_native_for_a_large_one(monkeypatch):
    monkeypatch.setattr(choice, "_COMPILING", 10)
    monkeypatch.setattr(choice, "_NUMPY_LANE_STATEMENT", 1e-5)
    kernel, y = kernel_of("y[i] = i;"), zeros(1 << 20)
    assert kernel(y, y, global_size=64).engine == "numpy"
    assert kernel(y, y, global_size=y.size).engine == "native"
    assert (y == np.arange(y.size)).all()


@pytest.mark.parametrize("target", ["tahiti", "cypress"])
@pytest.mark.parametrize("size", [128, 70_000 // 128 * 128])
def test_a_launch_that_proves_long_moves_over_with_all_its_state(monkeypatch, target, size):
    for cost in COSTS:
        monkeypatch.setattr(choice, cost, 0)
    body = """__local int shared[128]; int own[300], id = get_local_id(0), sum = 0;
        for (int n = 0; n < 300; n++) own[n] = i + n;
        shared[id] = y[i]++ + id;
        for (int n = 0; n < (id < 64 ? 3 : 1500 + i % 5); n++) sum += own[n % 300];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[i] = sum + shared[127 - id];"""
    x, y, i = zeros(size), zeros(size), np.arange(size)
    kernel = kernel_of(body, target)
    assert kernel(x, y, global_size=size, local_size=128).engine == "native"
    rounds = np.where(i % 128 < 64, 3, 1500 + i % 5)
    sums = rounds * i + np.cumsum(np.arange(1505) % 300)[rounds - 1]
    assert (x == sums + 127 - i % 128).all() and (y == 1).all()


def test_many_small_launches_have_their_code_compiled_in_the_background(monkeypatch):
    for cost in COSTS:
        monkeypatch.setattr(choice, cost, 0)
    kernel, y = kernel_of("y[i] += 2;"), zeros(64)
    before = set(threading.enumerate())
    assert kernel(y, y, global_size=64).engine == "numpy"
    while any(not thread.daemon for thread in set(threading.enumerate()) - before):
        time.sleep(0.01)
    assert kernel(y, y, global_size=64).engine == "native"
    assert (y == 4).all()


WITHOUT_LLVMLITE = """
import sys, numpy as np, gpukern as gk
kernel = gk.compile("__kernel void f(__global int* y) { y[get_global_id(0) % 64] = 7; }").f
y = np.zeros(64, np.int32)
kernel(y, global_size=64)
assert "llvmlite" not in sys.modules
sys.modules["llvmlite"] = None
choice = gk.emulator.engines.choice
choice._COMPILING = choice._COMPILING_A_STATEMENT = choice._COMPILING_AN_ACCESS = 0
print(kernel(y, global_size=200_000).engine)
try:
    kernel(y, global_size=64, engine="native")
except gk.LaunchError as error:
    print(error)
"""


def test_llvmlite_is_loaded_only_when_needed_and_auto_does_without_it():
    engine, error, *_ = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_LLVMLITE], text=True
    ).splitlines()
    assert engine == "numpy" and "llvmlite cannot be loaded" in error


# The cache.


@pytest.fixture
def launch_afresh(monkeypatch, tmp_path):
    """Launches as a new process would, and tells whether that had to compile."""
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    compiled, object_code = [], jit.Host.object_code
    monkeypatch.setattr(jit.Host, "object_code", lambda *a: compiled.append(1) or object_code(*a))

    def launch(value=5):
        jit.compiled.cache_clear()
        compiled.clear()
        y = zeros(64)
        kernel_of(f"y[i] = {value}; // {len(launches)}")(y, y, global_size=64, engine="native")
        launches.append(value)
        assert (y == value).all()
        return bool(compiled)

    launches = []
    return launch


def test_code_on_disk_serves_only_the_same_kernel_on_the_same_host(launch_afresh, monkeypatch):
    assert [launch_afresh(), launch_afresh(), launch_afresh(value=6)] == [True, False, True]
    monkeypatch.setattr(jit.host(), "identity", "another processor")
    assert launch_afresh()


@pytest.mark.parametrize("damage", [lambda _: b"", lambda d: d[:-9], lambda d: d[:99] + d[:98:-1]])
def test_a_damaged_file_is_compiled_again_and_replaced(launch_afresh, tmp_path, damage):
    launch_afresh()
    (file,) = (tmp_path / "cache" / "native").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [launch_afresh(), launch_afresh()] == [True, False]


def test_a_cache_that_cannot_be_written_costs_only_time(launch_afresh, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert [launch_afresh(), launch_afresh()] == [True, True]


@pytest.mark.parametrize("target", ["tahiti", "cypress"])
def test_more_groups_than_threads_can_wait_on_an_atomic(target):
    source = """__kernel void k(__global int* flag) {
        if (get_group_id(0) == 3) atomic_inc(flag);
        else while (atomic_add(flag, 0) == 0);
    }"""
    gk.config.threads, flag = 2, np.zeros(1, np.int32)
    only_kernel(source, target=target)(flag, global_size=256, local_size=64, engine="native")
    assert flag[0] == 64
