"""The implementations that the benchmark compares. Adding one is adding a row at the end."""

from __future__ import annotations

import io
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from glob import glob
from pathlib import Path
from typing import Any

import numpy as np

import gpukern
from benchmarks.workloads import WORKLOADS, Array, Case, Workload

REPEATS = 3


@dataclass(frozen=True)
class Measurement:
    items: int
    seconds: float
    """The processor time of the fastest launch, so that a busy machine matters less."""
    arrays: list[Array]
    """As the first launch left them."""

    @property
    def nanoseconds_per_item(self) -> float:
        return 1e9 * self.seconds / self.items


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def fastest(action: Callable[[], object], repeats: int = REPEATS) -> float:
    return min(cpu_seconds(action) for _ in range(repeats))


@dataclass(frozen=True)
class Emulator:
    """One of our engines, running the code for one chip."""

    target: str = "tahiti"
    engine: str = "numpy"

    @property
    def name(self) -> str:
        return f"{self.target}/{self.engine}"

    def launcher(self, name: str) -> Callable[[Case], object]:
        kernel = gpukern.compile(WORKLOADS[name].source, target=self.target)[name]

        def launch(case: Case) -> None:
            with redirect_stderr(io.StringIO()):  # A progress bar would break into the tables.
                kernel(
                    *case.args,
                    global_size=case.global_size,
                    local_size=case.local_size,
                    engine=self.engine,
                )

        return launch

    def nanoseconds_per_item(self, workload: Workload) -> float:
        launch, case = self.launcher(workload.name), workload.case(workload.items)
        launch(case)
        return 1e9 * fastest(lambda: launch(case)) / workload.items


@dataclass(frozen=True)
class Judge:
    """An OpenCL runtime, on one thread. Each gets a process, since their LLVMs would clash."""

    name: str
    libraries: tuple[str, ...]
    """Patterns for the path of its driver."""
    environment: dict[str, str] = field(default_factory=dict)
    interprets: bool = False

    def library(self) -> str | None:
        return next((path for pattern in self.libraries for path in sorted(glob(pattern))), None)

    @contextmanager
    def process(self) -> Iterator[Executor]:
        """Where to submit `measure_with_opencl`."""
        with tempfile.TemporaryDirectory() as vendors:
            Path(vendors, "judge.icd").write_text(f"{self.library()}\n")
            environment = {"OCL_ICD_VENDORS": vendors, "PYOPENCL_NO_CACHE": "1", **self.environment}
            spawn = multiprocessing.get_context("spawn")
            with ProcessPoolExecutor(1, spawn, _set_environment, (environment,)) as pool:
                yield pool


def _set_environment(environment: dict[str, str]) -> None:
    os.environ.update(environment)


def measure_with_opencl(name: str, items: int) -> Measurement:
    """Times the launch alone: neither building nor copying counts."""
    import pyopencl as cl

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    kernel = cl.Kernel(cl.Program(context, WORKLOADS[name].source).build(), name)
    case = WORKLOADS[name].case(items)

    def bind(arg: Any) -> Any:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(context, flags, hostbuf=arg) if isinstance(arg, np.ndarray) else arg

    def launch() -> None:
        cl.enqueue_nd_range_kernel(queue, kernel, case.global_size, case.local_size)
        queue.finish()

    bound = [bind(arg) for arg in case.args]
    kernel.set_args(*bound)
    launch()
    for arg, buffer in zip(case.args, bound, strict=True):
        if isinstance(arg, np.ndarray):
            cl.enqueue_copy(queue, arg, buffer)
    return Measurement(items, fastest(launch), case.arrays)


EMULATORS = (Emulator("tahiti", "numpy"),)
JUDGES = (
    Judge(
        "Oclgrind",
        ("/usr/lib/oclgrind/liboclgrind-rt-icd.so", "/usr/local/lib/liboclgrind-rt-icd.*"),
        {"OCLGRIND_NUM_THREADS": "1"},
        interprets=True,
    ),
    Judge(
        "PoCL",
        ("/usr/lib/*/libpocl.so.2", "/usr/lib*/libpocl.so.2", "/usr/local/lib/libpocl.*"),
        {"POCL_MAX_PTHREAD_COUNT": "1", "POCL_CPU_MAX_CU_COUNT": "1"},
    ),
)
