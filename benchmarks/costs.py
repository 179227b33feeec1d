"""What a user pays beside the work itself: compiling, launching, waiting for a runaway, memory."""

from __future__ import annotations

import io
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from functools import partial
from itertools import count, product
from pathlib import Path
from statistics import median

import numpy as np

import gpukern
from benchmarks import compiling
from benchmarks.runners import NATIVE, NUMPY, fastest, fresh_process, processor_seconds, seconds
from benchmarks.tables import Table
from benchmarks.workloads import SMALLEST, WORKLOADS, Workload
from gpukern.host import cache

_LOAD_EXTENSION = """
import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "gpukern")
print(time.perf_counter() - start)
"""
_STATEMENTS_PER_PAIR = 7
_STATUS = Path("/proc/self/status")
_ENDLESS_LOOPS = {
    "nothing": "",
    "store": "x[i] += 1;",
    "barrier": "x[i] += 1; barrier(CLK_GLOBAL_MEM_FENCE);",
    "sine": "x[i] = native_sin(x[i] + 1);",
    "gather": "x[i] = x[(i * 40503 + (int)x[i]) % get_global_size(0)] + 1;",
    "atomics": "atomic_inc((__global int*)x + i);",
    "spin lock": "if (atomic_cmpxchg((__global int*)x, 1, 2) == 1) break;",
}


def _compile_seconds(source: str) -> float:
    copies = (f"{source}// {copy}\n" for copy in count())  # So that no cache can answer.
    return fastest(lambda: gpukern.compile(next(copies)), 3)


def _native_compile_seconds(name: str) -> float:
    """What the first native launch of a process adds. Loading llvmlite counts."""
    kernel, case = gpukern.compile(WORKLOADS[name].source)[name], WORKLOADS[name].case(SMALLEST)
    launch = partial(kernel, *case.args, global_size=case.global_size, local_size=case.local_size)
    launch(engine="numpy")  # Decoding and lifting are for both engines.
    with redirect_stderr(io.StringIO()):
        first, second = (seconds(partial(launch, engine="native")) for _ in range(2))
    return first - second


def _cold_and_cached(name: str) -> list[float]:
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            with fresh_process({cache.VARIABLE: folder}) as pool:
                times.append(pool.submit(_native_compile_seconds, name).result())
    return times


def _small_launch_seconds(engine: str) -> float:
    kernel = gpukern.compile(WORKLOADS["saxpy"].source)["saxpy"]
    launch = partial(kernel, *WORKLOADS["saxpy"].case(64).args, global_size=64, engine=engine)
    return median(seconds(launch) for _ in range(5000))


def latency(workloads: Sequence[Workload]) -> None:
    columns = ("Lines", "Compile", "First native", "From disk", "256 on NumPy", "256 native")
    table = Table("Latency, in milliseconds", "Kernel", *columns)
    for workload in workloads:
        name, case = workload.name, workload.case(SMALLEST)
        first_launches = map(min, _cold_and_cached(name), _cold_and_cached(name))
        times = [_compile_seconds(workload.source), *first_launches]
        times += (fastest(partial(each.launcher(name), case), 20) for each in (NUMPY, NATIVE[0]))
        table.row(name, workload.source.count("\n"), *(1e3 * each for each in times))
    auto, numpy = (1e3 * _small_launch_seconds(engine) for engine in ("auto", "numpy"))
    print(f"\nA repeated saxpy of 64 work-items takes {auto:.2f} ms, or {numpy:.2f} ms on NumPy.")
    command = [sys.executable, "-c", _LOAD_EXTENSION]
    loading = min(float(subprocess.check_output(command)) for _ in range(3))
    print(f"`%load_ext gpukern` takes {1e3 * loading:.0f} ms in a fresh process.")


def _long_source(accesses: int) -> str:
    """About 12.5 instructions for each access."""

    def statement(n: int) -> str:
        return compiling.arithmetic(n) if n % _STATEMENTS_PER_PAIR else compiling.memory(n)

    return compiling.generated(statement, accesses // 2 * _STATEMENTS_PER_PAIR)


def _long_kernel_costs(accesses: int, target: str) -> tuple[int, float, float]:
    """Its instructions, and the seconds to compile it and then to launch it."""
    kernels: list[gpukern.Kernel] = []
    source = _long_source(accesses)
    building = processor_seconds(lambda: kernels.append(gpukern.compile(source, target)["k"]))
    inputs = np.random.default_rng(0).integers(0, 1 << 32, 1 << 20, np.uint32)
    ours, expected = np.zeros((2, inputs.size), np.uint32)
    launch = partial(kernels[0], inputs, global_size=64)
    with redirect_stderr(io.StringIO()):
        launching = processor_seconds(partial(launch, ours, engine="native"))
        launch(expected, engine="numpy")
    np.testing.assert_array_equal(ours, expected)
    return kernels[0].stats.instructions, building, launching


def long_kernel(workloads: Sequence[Workload]) -> None:
    columns = ("Accesses", "Instructions", "Compile", "First native launch")
    table = Table("Long kernels with an empty cache, in processor seconds", "Chip", *columns)
    for target, accesses in product(("tahiti", "gfx1100"), (200, 800)):
        with (
            tempfile.TemporaryDirectory() as folder,
            fresh_process({cache.VARIABLE: folder}) as pool,
        ):
            costs = pool.submit(_long_kernel_costs, accesses, target).result()
        table.row(target, accesses, *costs)


def _runaway_seconds(body: str, items: int) -> float:
    source = f"""__kernel void endless(__global float* x) {{
        size_t i = get_global_id(0);
        while (1) {{ {body} }}
    }}"""
    kernel, x = gpukern.compile(source)["endless"], np.zeros(items, np.float32)

    def launch() -> None:
        with suppress(gpukern.KernelFault), redirect_stderr(io.StringIO()):
            kernel(x, global_size=items, local_size=min(items, 256))

    return seconds(launch)


def runaways(workloads: Sequence[Workload]) -> None:
    sizes = (64, 1 << 20)
    table = Table("Seconds until `while (1)` faults", "Its body", *(f"{n:,} items" for n in sizes))
    for name, body in _ENDLESS_LOOPS.items():
        table.row(name, *(_runaway_seconds(body, items) for items in sizes))


def _peak_beyond_arrays(size: int) -> tuple[float, float]:
    """In MiB: the peak that the process reaches, and how much of it the launch adds."""

    def peak() -> float:  # Unlike `getrusage`, this does not count the parent's peak.
        kilobytes = _STATUS.read_text().split("VmHWM:")[1].split()[0]
        return (1024 * int(kilobytes) - size) / 2**20

    kernel = gpukern.compile(WORKLOADS["saxpy"].source)["saxpy"]
    x, y = np.ones((2, size // 8), np.float32)
    before = peak()
    kernel(2.0, x, y, global_size=x.size)
    assert y.min() == y.max() == 3
    return peak(), peak() - before


def memory(workloads: Sequence[Workload]) -> None:
    if not _STATUS.exists():
        print("\nThis system does not tell a process's peak memory.")
        return
    with tempfile.TemporaryDirectory() as folder, fresh_process({cache.VARIABLE: folder}) as pool:
        whole, added = pool.submit(_peak_beyond_arrays, 1 << 30).result()
    print(f"\nA saxpy over 1 GiB of arrays peaks at {whole:.0f} MiB beyond them,", end=" ")
    print(f"of which the launch adds {added:.0f}.")
