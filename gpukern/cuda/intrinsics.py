"""What a kernel finds under `cuda.`, in terms of the names of Python kernels.

These bodies are compiled into the caller, with Numba's typing, and never run as plain Python.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpukern.core.languages import CUDA_WARP_SIZE
from gpukern.frontends.dsl import language as gk
from gpukern.frontends.dsl import wave_names as waves
from gpukern.frontends.dsl.built_ins import Computed, built_in, refuse

warpsize = CUDA_WARP_SIZE
_FULL_MASK = 0xFFFFFFFF
_BOTH_MEMORIES = 3
"""OpenCL C's flags for a fence of local and of global memory."""

# The launch


@built_in
def _position(query: Any, axis: int) -> Any:
    return gk.i32(query(axis))


def _dim3(query: Any) -> SimpleNamespace:
    x, y, z = (Computed(_position, query, axis) for axis in range(3))
    return SimpleNamespace(x=x, y=y, z=z)


threadIdx, blockIdx = _dim3(gk.local_id), _dim3(gk.group_id)
blockDim, gridDim = _dim3(gk.local_size), _dim3(gk.group_count)


@built_in
def _along_axes(query: Any, ndim: int) -> Any:
    if ndim not in (1, 2, 3):
        refuse("a grid's dimensions must be the constant 1, 2 or 3", "write cuda.grid(1)")
    return query(0) if ndim == 1 else tuple(query(axis) for axis in gk.unroll(ndim))


@built_in
def grid(ndim: int) -> Any:
    """This thread's position in the whole launch: an int, or a tuple of 2 or 3, x first."""
    return _along_axes(gk.global_id, ndim)


@built_in
def gridsize(ndim: int) -> Any:
    """How many threads the launch has: an int, or a tuple of 2 or 3, x first."""
    return _along_axes(gk.global_size, ndim)


# Barriers and fences


@built_in
def syncthreads() -> None:
    """Waits for the whole block."""
    gk.barrier()


@built_in
def syncthreads_count(predicate: Any) -> Any:
    """Waits for the whole block, and gives the number of its threads with a true predicate."""
    gk.barrier()
    return gk.i32(waves.group_sum(bool(predicate)))


@built_in
def syncthreads_and(predicate: Any) -> Any:
    """Waits for the whole block, and gives 1 if the predicate holds in all its threads."""
    gk.barrier()
    return gk.i32(waves.group_all(predicate))


@built_in
def syncthreads_or(predicate: Any) -> Any:
    """Waits for the whole block, and gives 1 if the predicate holds in any of its threads."""
    gk.barrier()
    return gk.i32(waves.group_any(predicate))


@built_in
def syncwarp(mask: Any = _FULL_MASK) -> None:
    """Orders the warp's accesses to memory."""
    gk.builtin("sub_group_barrier", _BOTH_MEMORIES)


@built_in
def threadfence() -> None:
    """Finishes this thread's accesses to memory before any later one."""
    gk.builtin("mem_fence", _BOTH_MEMORIES)


@built_in
def nanosleep(ns: Any) -> None:
    """Does nothing, which CUDA allows."""


# Warps. A wave of 64 lanes holds two.


@built_in
def _lane() -> Any:
    return gk.i32(waves.lane_id() % warpsize)


laneid: Any = Computed(_lane)


@built_in
def _warp_start() -> Any:
    return 0 if waves.wave_size() == warpsize else waves.lane_id() & -warpsize


@built_in
def _ballot(predicate: Any) -> Any:
    return gk.u32(waves.ballot(predicate) >> _warp_start())


@built_in
def activemask() -> Any:
    """A bit for each lane of the warp that is here."""
    return _ballot(True)


@built_in
def lanemask_lt() -> Any:
    """A bit for each lane of the warp below this one."""
    return gk.u32((1 << laneid) - 1)


@built_in
def ballot_sync(mask: Any, predicate: Any) -> Any:
    """A bit for each lane of the mask with a true predicate."""
    return gk.i32(_ballot(predicate) & mask)


@built_in
def any_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate holds in any lane of the mask."""
    return ballot_sync(mask, predicate) != 0


@built_in
def all_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate holds in all lanes of the mask."""
    return ballot_sync(mask, not predicate) == 0


@built_in
def eq_sync(mask: Any, predicate: Any) -> Any:
    """Whether the predicate is the same in all lanes of the mask."""
    return all_sync(mask, predicate) | all_sync(mask, not predicate)


@built_in
def shfl_sync(mask: Any, value: Any, src_lane: Any) -> Any:
    """The value of that lane of the warp. It is undefined if that lane is not here."""
    return gk.builtin("sub_group_shuffle", value, gk.u32(_warp_start() | src_lane % warpsize))


@built_in
def shfl_up_sync(mask: Any, value: Any, delta: Any) -> Any:
    """The value of the lane `delta` below. The first lanes keep their own."""
    other = gk.i32(laneid - delta % warpsize)
    return shfl_sync(mask, value, other if other >= 0 else laneid)


@built_in
def shfl_down_sync(mask: Any, value: Any, delta: Any) -> Any:
    """The value of the lane `delta` above. The last lanes keep their own."""
    other = gk.i32(laneid + delta % warpsize)
    return shfl_sync(mask, value, other if other < warpsize else laneid)


@built_in
def shfl_xor_sync(mask: Any, value: Any, lane_mask: Any) -> Any:
    """The value of lane `laneid ^ lane_mask`."""
    return gk.builtin("sub_group_shuffle", value, gk.u32(waves.lane_id() ^ lane_mask % warpsize))


@built_in
def _bits(value: Any) -> Any:
    return gk.bitcast(value, np.dtype(f"u{value.dtype.itemsize}"))


@built_in
def match_any_sync(mask: Any, value: Any) -> Any:
    """A bit for each lane of the mask whose value has the same bits as this lane's."""
    bits, lanes, found = _bits(value), ballot_sync(mask, True), 0
    for lane in range(warpsize):
        if lanes >> lane & 1:
            found |= (shfl_sync(mask, bits, lane) == bits) << lane
    return gk.i32(found)


@built_in
def match_all_sync(mask: Any, value: Any) -> Any:
    """The mask's lanes and True if all have the same value, and else 0 and False."""
    bits, lanes = _bits(value), ballot_sync(mask, True)
    agree = all_sync(mask, shfl_sync(mask, bits, ffs(lanes) - 1) == bits)
    return gk.i32(lanes if agree else 0), agree


# Arithmetic


@built_in
def _integer(x: Any) -> Any:
    if x.dtype.kind not in ("i", "u"):
        refuse(f"this takes an integer, not a {x.dtype}", "convert it with int(...)")
    return x


@built_in
def popc(x: Any) -> Any:
    """How many bits are set."""
    return gk.builtin("popcount", _integer(x))


@built_in
def clz(x: Any) -> Any:
    """How many zeros lie above the highest bit that is set."""
    return gk.builtin("clz", _integer(x))


@built_in
def ffs(x: Any) -> Any:
    """The position of the lowest bit that is set, counted from 1, or 0 if there is none."""
    lowest = x.dtype(_integer(x) & -x)
    return gk.u32(8 * x.dtype.itemsize - clz(lowest))


@built_in
def _reversed_word(word: Any) -> Any:
    return gk.inline_il("ubit_reverse r0, r1", gk.u32, gk.u32(word))


@built_in
def brev(x: Any) -> Any:
    """The bits in the opposite order."""
    if _integer(x).dtype.itemsize < 8:
        return _reversed_word(x)
    return gk.u64(_reversed_word(x)) << 32 | _reversed_word(x >> 32)


@built_in
def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once."""
    type = np.fabs(a * b + c).dtype
    return gk.builtin("fma", type(a), type(b), type(c))


@built_in
def cbrt(x: Any) -> Any:
    """The cube root."""
    return math.cbrt(x)


@built_in
def selp(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`."""
    return a if condition else b
