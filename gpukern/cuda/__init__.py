"""Numba's CUDA spelling of Python kernels: `from gpukern import cuda`. See docs/numba.md."""

from __future__ import annotations

from contextlib import nullcontext as defer_cleanup
from contextlib import nullcontext as profiling

import gpukern.public  # It gives kernels and runs their views.
from gpukern.core.diagnostics import did_you_mean
from gpukern.cuda import atomic, random, types
from gpukern.cuda.device_arrays import (
    DeviceNDArray,
    device_array,
    device_array_like,
    is_cuda_array,
    mapped,
    pinned,
    pinned_array,
    pinned_array_like,
    to_device,
)
from gpukern.cuda.devices import Device, close, detect, is_available, list_devices, select_device
from gpukern.cuda.dispatcher import jit
from gpukern.cuda.intrinsics import (
    activemask,
    all_sync,
    any_sync,
    ballot_sync,
    blockDim,
    blockIdx,
    brev,
    cbrt,
    clz,
    eq_sync,
    ffs,
    fma,
    grid,
    gridDim,
    gridsize,
    laneid,
    lanemask_lt,
    match_all_sync,
    match_any_sync,
    nanosleep,
    popc,
    selp,
    shfl_down_sync,
    shfl_sync,
    shfl_up_sync,
    shfl_xor_sync,
    syncthreads,
    syncthreads_and,
    syncthreads_count,
    syncthreads_or,
    syncwarp,
    threadfence,
    threadIdx,
    warpsize,
)
from gpukern.cuda.memory import const, local, shared
from gpukern.cuda.reduction import Reduce
from gpukern.cuda.streams import Event, Stream, synchronize
from gpukern.runtime.errors import NotFound

reduce = Reduce
threadfence_block = threadfence_system = threadfence
mapped_array = managed_array = pinned_array
mapped_array_like = pinned_array_like
stream = default_stream = legacy_default_stream = per_thread_default_stream = Stream
event, event_elapsed_time = Event, Event.elapsed_time
get_current_device = current_context = Device
profile_start = profile_stop = synchronize
gpus = list_devices()

_REFUSED = {
    "cg": ("syncs across the grid", "end the kernel there, and launch a second one"),
    "declare_device": ("linked CUDA files", "write the function with @cuda.jit(device=True)"),
    **dict.fromkeys(
        ("vectorize", "guvectorize"),
        ("ufuncs", "write a kernel with i = cuda.grid(1), and launch it with .forall(n)"),
    ),
    **dict.fromkeys(
        ("compile", "compile_ptx", "compile_ptx_for_current_device", "compile_for_current_device"),
        ("PTX", "a kernel's .isa is its machine code"),
    ),
    **dict.fromkeys(
        ("as_cuda_array", "from_cuda_array_interface", "open_ipc_array", "external_stream"),
        ("memory on a real GPU", "use cuda.to_device on a NumPy array"),
    ),
    "libdevice": ("libdevice", 'use math, or gk.builtin("native_sin", x)'),
    "fp16": ("intrinsics for halves", "use operators and math on float16"),
    **dict.fromkeys(
        ("cudadrv", "driver", "runtime", "nvvm"), ("CUDA driver", "leave this part out")
    ),
}


def __getattr__(name: str) -> object:
    if isinstance(found := getattr(types, name, None), types.Type):
        return found
    what, hint = _REFUSED.get(name, ("", ""))
    if what:
        raise NotFound(f"cuda.{name} is not supported: gpukern has no {what}", hint=hint)
    hint = did_you_mean(name, globals(), "docs/numba.md lists what it has")
    raise NotFound(f"gpukern.cuda has no '{name}'", hint=hint)
