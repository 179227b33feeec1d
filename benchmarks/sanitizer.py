"""How fast a checked launch is, against an unchecked one and against Oclgrind."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, redirect_stderr
from functools import partial
from pathlib import Path
from unittest.mock import patch

import gpukern
from benchmarks import runners
from benchmarks.runners import NATIVE, OCLGRIND, launch_seconds, seconds
from benchmarks.speed import fastest_in_turn
from benchmarks.tables import Table
from benchmarks.workloads import Array, Workload

_REPEATS = 3
_RACES = "OCLGRIND_DATA_RACES"
CHECKS = (_RACES, "OCLGRIND_UNINITIALIZED")


@contextmanager
def checking_oclgrind(
    threads: int, checks: Sequence[str] = CHECKS
) -> Iterator[tuple[Executor, Path]]:
    """A process that runs as under `oclgrind --data-races --uninitialized`, and its log."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()
        settings = dict.fromkeys(checks, "1")
        settings |= {"OCLGRIND_LOG": str(log), "OCLGRIND_MAX_ERRORS": "10000000"}
        with patch.dict(os.environ, settings), OCLGRIND.process(threads) as pool:
            yield pool, log


def _timer(workload: Workload, target: str, expected: list[Array]) -> Callable[[], float]:
    """The launch that warms it up must find nothing, and give Oclgrind's results."""
    kernel = gpukern.compile(workload.source, target=target)[workload.name]
    case = workload.case(workload.interpreted_items)

    def launch() -> None:
        with redirect_stderr(io.StringIO()):
            sizes = {"global_size": case.global_size, "local_size": case.local_size}
            findings = kernel(*case.args, **sizes, check=True, engine="numpy").findings
        assert not findings, findings

    launch()
    workload.check(case.arrays, expected)
    return lambda: seconds(launch)


def _times(workload: Workload, targets: Sequence[str], checks: Sequence[str]) -> list[float]:
    """In milliseconds: ours for each target, and then Oclgrind's."""
    name, items = workload.name, workload.interpreted_items
    with checking_oclgrind(gpukern.config.threads, checks) as (pool, _):
        expected = pool.submit(runners.opencl_results, name, items).result()
        timers = [_timer(workload, target, expected) for target in targets]
        pool.submit(runners.prepare_opencl, name, items).result()
        timers.append(lambda: pool.submit(runners.time_opencl).result())
        rounds = [[timer() for timer in timers] for _ in range(_REPEATS)]
    return [1e3 * min(times) for times in zip(*rounds, strict=True)]


def _native_slowdown(workload: Workload, target: str) -> float:
    kernel = gpukern.compile(workload.source, target=target)[workload.name]
    case = workload.case(workload.items)
    sizes = {"global_size": case.global_size, "local_size": case.local_size}

    def launch(check: bool) -> None:
        with redirect_stderr(io.StringIO()):
            run = kernel(*case.args, **sizes, check=check, engine="native")
        assert run.engine == "native" and not (check and run.findings)

    timers = [partial(launch_seconds, partial(launch, check)) for check in (True, False)]
    checked, unchecked = fastest_in_turn(timers)
    return checked / unchecked


def sanitizer(workloads: Sequence[Workload]) -> None:
    chips = ("tahiti", "cypress", "gfx1100")
    table = Table("Checked native launches, over unchecked ones", "Kernel", *chips)
    for workload in workloads:
        table.row(workload.name, *(_native_slowdown(workload, chip) for chip in chips))
    table.geometric_means()
    _against_oclgrind(workloads)


def _against_oclgrind(workloads: Sequence[Workload]) -> None:
    if not OCLGRIND.library():
        print("\nOclgrind or pyopencl is not installed: the sanitizer has no peer.")
        return
    threads, targets = gpukern.config.threads, [each.target for each in NATIVE]
    title = f"Checked launches on NumPy, in milliseconds; Oclgrind has {threads} threads"
    ratios = [f"Oclgrind / {target}" for target in targets]
    table = Table(title, "Kernel", "Work-items", *targets, "Oclgrind", *ratios)
    for workload in workloads:
        try:
            name, times = workload.name, _times(workload, targets, CHECKS)
        except BrokenProcessPool:
            name, times = f"{workload.name} *", _times(workload, targets, [_RACES])
        *ours, theirs = times
        items = f"{workload.interpreted_items:,}"
        table.row(name, items, *times, *(theirs / each for each in ours))
    table.geometric_means()
    print("\nA * means that Oclgrind crashed with both checks, and was timed with races alone.")
