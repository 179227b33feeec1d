"""The implementations that the benchmark compares. Adding one is adding a row at the end."""

from __future__ import annotations

import io
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from functools import partial
from glob import glob
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import gpukern
from benchmarks.workloads import WORKLOADS, Array, Case

REPEATS = 5
INTEL_VARIABLE = "GPUKERN_INTEL_OPENCL"
"""Names the conda environment that holds `intel-opencl-rt`. By default, the active one."""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def processor_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def launch_seconds(action: Callable[[], object]) -> float:
    """By the wall clock, or the processor's if that is less: other programs may take the core."""
    start = time.process_time()
    return min(seconds(action), time.process_time() - start)


def fastest(action: Callable[[], object], repeats: int = REPEATS) -> float:
    return min(seconds(action) for _ in range(repeats))


@contextmanager
def fresh_process(environment: dict[str, str]) -> Iterator[Executor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, environment):  # The loader reads it as the process starts.
            pool.submit(int).result()
        yield pool


@dataclass(frozen=True)
class Emulator:
    """One of our engines, running the code for one chip."""

    target: str = "tahiti"
    engine: str = "numpy"

    def kernel(self, name: str) -> gpukern.Kernel:
        return gpukern.compile(WORKLOADS[name].source, target=self.target)[name]

    def launcher(self, name: str) -> Callable[[Case], object]:
        kernel = self.kernel(name)

        def launch(case: Case) -> None:
            with redirect_stderr(io.StringIO()):  # A progress bar would break into the tables.
                kernel(
                    *case.args,
                    global_size=case.global_size,
                    local_size=case.local_size,
                    engine=self.engine,
                )

        return launch

    def timer(self, name: str, case: Case, threads: int) -> Callable[[], float]:
        """Warms up, and gives a function that times one launch."""
        launch = partial(self.launcher(name), case)

        def timed() -> float:
            with patch.object(gpukern.config, "threads", threads):
                return launch_seconds(launch)

        timed()
        return timed


@dataclass(frozen=True)
class Judge:
    """An OpenCL runtime. Each gets a process, since their LLVMs would clash."""

    name: str
    libraries: tuple[str, ...]
    """Patterns for the path of its driver."""
    thread_variables: tuple[str, ...]
    needs_library_path: bool = False

    def library(self) -> str | None:
        """None if it, or pyopencl, is not installed."""
        paths = (path for pattern in self.libraries for path in sorted(glob(pattern)))
        return next(paths, None) if find_spec("pyopencl") else None

    @contextmanager
    def process(self, threads: int) -> Iterator[Executor]:
        """Where to submit the functions below."""
        library = Path(self.library() or "")
        with tempfile.TemporaryDirectory() as vendors:
            Path(vendors, "judge.icd").write_text(f"{library}\n")
            environment = {"OCL_ICD_VENDORS": vendors, "PYOPENCL_NO_CACHE": "1"}
            environment |= dict.fromkeys(self.thread_variables, str(threads))
            if self.needs_library_path:
                environment["LD_LIBRARY_PATH"] = f"{library.parents[1]}{os.pathsep}{library.parent}"
            with fresh_process(environment) as pool:
                yield pool


class _OpenCLLaunch:
    """Built, bound and run once."""

    current: _OpenCLLaunch | None = None

    def __init__(self, name: str, items: int) -> None:
        import pyopencl as cl

        warnings.simplefilter("ignore", cl.CompilerWarning)
        self.context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
        self.queue = cl.CommandQueue(self.context)
        self.kernel = cl.Kernel(cl.Program(self.context, WORKLOADS[name].source).build(), name)
        self.case = WORKLOADS[name].case(items)

        def bind(arg: Any) -> Any:
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            is_array = isinstance(arg, np.ndarray)
            return cl.Buffer(self.context, flags, hostbuf=arg) if is_array else arg

        self.bound = [bind(arg) for arg in self.case.args]
        self.kernel.set_args(*self.bound)
        self.run()

    def run(self) -> None:
        import pyopencl as cl

        sizes = self.case.global_size, self.case.local_size
        cl.enqueue_nd_range_kernel(self.queue, self.kernel, *sizes)
        self.queue.finish()

    def results(self) -> list[Array]:
        import pyopencl as cl

        for arg, buffer in zip(self.case.args, self.bound, strict=True):
            if isinstance(arg, np.ndarray):
                cl.enqueue_copy(self.queue, arg, buffer)
        return self.case.arrays


def opencl_results(name: str, items: int) -> list[Array]:
    return _OpenCLLaunch(name, items).results()


def prepare_opencl(name: str, items: int) -> None:
    _OpenCLLaunch.current = None  # The arrays are large.
    _OpenCLLaunch.current = _OpenCLLaunch(name, items)


def time_opencl() -> float:
    """Of the prepared launch alone: neither building nor copying counts."""
    assert _OpenCLLaunch.current
    return launch_seconds(_OpenCLLaunch.current.run)


_INTEL_HOME = os.environ.get(INTEL_VARIABLE) or os.environ.get("CONDA_PREFIX", "/usr")

NATIVE = (Emulator("tahiti", "native"), Emulator("cypress", "native"))
NUMPY = Emulator("tahiti", "numpy")
POCL = Judge(
    "PoCL",
    ("/usr/lib/*/libpocl.so.2", "/usr/lib*/libpocl.so.2", "/usr/local/lib/libpocl.*"),
    ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"),
)
INTEL = Judge(
    "Intel",
    (f"{_INTEL_HOME}/lib/intel-ocl-cpu/libintelocl.so",),
    ("CL_CONFIG_CPU_TBB_NUM_WORKERS", "DPCPP_CPU_NUM_CUS"),
    needs_library_path=True,
)
OCLGRIND = Judge(
    "Oclgrind",
    ("/usr/lib/oclgrind/liboclgrind-rt-icd.so", "/usr/local/lib/liboclgrind-rt-icd.*"),
    ("OCLGRIND_NUM_THREADS",),
)
COMPILERS = (POCL, INTEL)
"""The runtimes that the native engine is set against. The first decides the sizes."""
