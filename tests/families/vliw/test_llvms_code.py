"""Running the code of another compiler shows that the emulator models the chip, not our habits."""

import numpy as np
import pytest

from benchmarks.workloads import SMALLEST, WORKLOADS
from gpukern import emulator
from gpukern.core.abi import Binding, Preload, Table
from gpukern.core.binary import Binary
from gpukern.core.signature import Signature
from tests.families.vliw.machine import CHIPS
from tests.support import kernels, llvm
from tests.support.kernels import load_binary

# The others need constant data beside the code, or the return buffer of a global atomic.
NAMES = ["saxpy", "sgemm", "mandelbrot", "nbody", "reduction", "stencil", "spmv"]
BINDINGS = (
    Binding(Table.CONSTANTS, 0, Preload.ARGUMENTS),
    Binding(Table.FETCH, 1, Preload.MEMORY),
    Binding(Table.RAT, 0, Preload.MEMORY),
)


def constant_buffer(case, memory):
    """LLVM's: the counts of groups, the global and local sizes, and then the arguments."""
    size, local = (np.array([*each, 1, 1][:3]) for each in (case.global_size, case.local_size))
    arguments = (
        np.uint32(memory.address(n)) if n in memory.regions else arg
        for n, arg in enumerate(case.args)
    )
    geometry = np.array([size // local, size, local], np.uint32)
    return geometry.tobytes() + b"".join(each.tobytes() for each in arguments)


@pytest.mark.parametrize("chip", ["cypress", "cayman"])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.sampled
def test_llvms_code_gives_the_results_of_ours_for_gcn(name, chip):
    workload = WORKLOADS[name]
    expected, case = workload.case(SMALLEST), workload.case(SMALLEST)
    sizes = {"global_size": case.global_size, "local_size": case.local_size, "engine": "numpy"}
    kernels.only_kernel(workload.source, target="tahiti")(*expected.args, **sizes)

    _, code = llvm.r600_from_opencl(workload.source, chip)
    resources = {"gprs": 124, "lds_bytes": 8192, "stack_entries": 8, "bindings": BINDINGS}
    binary = Binary(CHIPS[chip], Signature(name), code, wave_size=64, **resources)
    arrays = {n: arg for n, arg in enumerate(case.args) if isinstance(arg, np.ndarray)}
    memory = emulator.AddressSpace(
        {n: emulator.Buffer(f"a{n}", each) for n, each in arrays.items()}
    )
    emulator.run(load_binary(binary), memory, arguments=constant_buffer(case, memory), **sizes)
    workload.check(case.arrays, expected.arrays)
