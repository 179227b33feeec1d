"""`python -m benchmarks`: checks results and prints the figures of `docs/benchmarks.md`."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from itertools import count
from statistics import geometric_mean, mean, median

import gpukern
from benchmarks.runners import (
    EMULATORS,
    JUDGES,
    Emulator,
    Judge,
    cpu_seconds,
    fastest,
    measure_with_opencl,
)
from benchmarks.workloads import SMALLEST, WORKLOADS, Workload

_LOAD_EXTENSION = """
import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "gpukern")
print(time.perf_counter() - start)
"""


class Table:
    """Prints Markdown, a row at a time."""

    def __init__(self, title: str, *columns: str) -> None:
        self.widths = [max(14, len(column)) for column in columns]
        print(f"\n{title}\n")
        self.row(*columns)
        self.row(*("-" * (width - 1) + (":" if n else "-") for n, width in enumerate(self.widths)))

    def row(self, name: str, *cells: str | float) -> None:
        texts = [name.ljust(self.widths[0])]
        texts += (_text(cell).rjust(n) for cell, n in zip(cells, self.widths[1:], strict=True))
        print(f"| {' | '.join(texts)} |", flush=True)


def _text(cell: str | float) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"


def _installed_judges() -> list[Judge]:
    installed = [judge for judge in JUDGES if judge.library() and find_spec("pyopencl")]
    for judge in JUDGES:
        if judge not in installed:
            print(f"{judge.name} or pyopencl is not installed: nothing is checked against it.")
    return installed


def speed(workloads: Sequence[Workload]) -> None:
    judges = _installed_judges()
    columns = [f"{ours.name} ns" for ours in EMULATORS] + [f"{judge.name} ns" for judge in judges]
    columns += (f"{judge.name} / {ours.name}" for ours in EMULATORS for judge in judges)
    table = Table("Time per work-item, on one core", "Kernel", *columns)
    rows = []
    with ExitStack() as stack:
        pools = [stack.enter_context(judge.process()) for judge in judges]
        for workload in workloads:
            name, theirs = workload.name, []
            for judge, pool in zip(judges, pools, strict=True):
                items = workload.interpreted_items if judge.interprets else workload.items
                measured = pool.submit(measure_with_opencl, name, items).result()
                for emulator in EMULATORS:
                    case = workload.case(items)
                    emulator.launcher(name)(case)
                    workload.check(case.arrays, measured.arrays)
                theirs.append(measured.nanoseconds_per_item)
            ours = [each.nanoseconds_per_item(workload) for each in EMULATORS]
            rows.append([*ours, *theirs, *(other / own for own in ours for other in theirs)])
            table.row(name, *rows[-1])
    table.row("geometric mean", *map(geometric_mean, zip(*rows, strict=True)))
    for judge in judges:
        print(f"\nAll results match {judge.name}'s.", end="")
    print()


def _working_memory(launch: Callable[[], object]) -> float:
    """The peak of what Python and NumPy allocate during a launch, in MiB."""
    tracemalloc.start()
    launch()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 2**20


def _scaling_row(emulator: Emulator, workload: Workload) -> list[float]:
    items = workload.items // 2
    launch = emulator.launcher(workload.name)
    small, large = (partial(launch, workload.case(size)) for size in (items, 10 * items))
    small()
    # A shared machine's speed drifts, so each large launch is set against ten small ones beside it.
    ratios = (cpu_seconds(large) / mean(cpu_seconds(small) for _ in range(10)) for _ in range(3))
    return [items, median(ratios), *map(_working_memory, (small, large))]


def scaling(workloads: Sequence[Workload]) -> None:
    for emulator in EMULATORS:
        columns = ("Work-items", "Time ratio", "MiB", "MiB at 10x")
        table = Table(f"Ten times the work-items, on {emulator.name}", "Kernel", *columns)
        for workload in workloads:
            table.row(workload.name, *_scaling_row(emulator, workload))


def _compile_seconds(source: str) -> float:
    copies = (f"{source}// {copy}\n" for copy in count())  # So that no cache can answer.
    return fastest(lambda: gpukern.compile(next(copies)))


def latency(workloads: Sequence[Workload]) -> None:
    table = Table("Latency, once warm", "Kernel", "Lines", "Compile ms", "Launch of 256 ms")
    for workload in workloads:
        launch = partial(EMULATORS[0].launcher(workload.name), workload.case(SMALLEST))
        seconds = _compile_seconds(workload.source), fastest(launch, 10)
        table.row(workload.name, workload.source.count("\n"), *(1e3 * each for each in seconds))
    command = [sys.executable, "-c", _LOAD_EXTENSION]
    loading = min(float(subprocess.check_output(command)) for _ in range(3))
    print(f"\n`%load_ext gpukern` takes {1e3 * loading:.0f} ms in a fresh process.")


PARTS = {part.__name__: part for part in (speed, scaling, latency)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part]([WORKLOADS[name] for name in arguments.kernels])


if __name__ == "__main__":
    main()
