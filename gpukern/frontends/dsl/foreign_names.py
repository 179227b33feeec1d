"""Our words for those of CUDA, Numba, OpenCL, Triton and Warp, to give as hints."""

from __future__ import annotations

import math

_ITEMS = "a kernel here is the code of one work-item, on single numbers"
_OURS = {
    "gk.global_id(0)": "grid tid get_global_id",
    "gk.global_size(0)": "gridsize get_global_size",
    "gk.local_id(0)": "threadIdx thread_idx thread_id get_local_id",
    "gk.group_id(0)": "blockIdx block_idx block_id get_group_id program_id",
    "gk.local_size(0)": "blockDim block_dim get_local_size",
    "gk.group_count(0)": "gridDim grid_dim get_num_groups num_programs",
    "gk.barrier()": "syncthreads __syncthreads sync_threads debug_barrier",
    "gk.local_array(shape, dtype), which the group shares": "shared shared_array shared_memory",
    "gk.private_array(shape, dtype)": "local",
    "gk.wave_size()": "warpsize warpSize warp_size",
    "gk.lane_id()": "laneid",
    "gk.shuffle(value, lane)": "shfl_sync __shfl_sync",
    "gk.shuffle_up(value, distance)": "shfl_up_sync __shfl_up_sync",
    "gk.shuffle_down(value, distance)": "shfl_down_sync __shfl_down_sync",
    "gk.shuffle_xor(value, mask)": "shfl_xor_sync __shfl_xor_sync",
    "gk.ballot(condition)": "ballot_sync __ballot_sync",
    "gk.atomic_add(array, index, value), or one of its kin": "atomic atomicAdd",
    "gk.atomic_compare_exchange(array, index, expected, value)": "atomic_cas atomicCAS",
    "gk.atomic_exchange(array, index, value)": "atomic_xchg atomic_exch atomicExch",
    "gk.Const": "constexpr static constant",
    "gk.unroll(...)": "static_range",
    "@gk.kernel": "jit",
    "@gk.function": "func device",
    "kernel(*arguments, global_size=n), on NumPy arrays": "launch to_device device_array",
    "gk.Array[gk.f32]": "array",
    "gk.vector(x, y, z)": "vec2 vec3 vec4",
    f"gk.local_id(0), or a loop over range(...): {_ITEMS}": "arange",
    f"x[i], under `if i < n:` for a mask: {_ITEMS}": "load",
    f"x[i] = value, under `if i < n:` for a mask: {_ITEMS}": "store",
    "a if condition else b": "where select",
    "0.0 for a number, gk.private_array or gk.tile_zeros": "zeros full",
    "sum(row), or gk.group_sum(value) across the group": "sum tile_sum",
    "max(...), or gk.group_max(value) across the group": "max maximum tile_max",
    "min(...), or gk.group_min(value) across the group": "min minimum tile_min",
    "gk.group_scan(value)": "cumsum",
    "np.dot(a, b), or gk.tile_matmul(a, b, accumulator)": "dot",
    "(a + b - 1) // b": "cdiv",
    "min(max(x, low), high)": "clamp",
    "abs(x)": "abs",
    "print(...)": "device_print printf",
    **{
        f"gk.{name[0]}{bits}": f"{name}{bits}"
        for name in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{f"gk.f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "gk.bf16": "bfloat16",
}
_BY_NAME = {name: ours for ours, names in _OURS.items() for name in names.split()}
_LIBRARIES = {
    "tl": "gk.from_triton runs a Triton kernel as it is",
    "wp": "docs/dsl.md has the names that a kernel can use",
    "cuda": "`from gpukern import cuda` gives Numba's spelling",
}
_LIBRARIES |= {"triton": _LIBRARIES["tl"], "warp": _LIBRARIES["wp"], "numba": _LIBRARIES["cuda"]}


def hint_for(dotted: str, own_names: list[str]) -> str:
    """For a name that a kernel cannot use, such as `tl.load` or `gk.shared.array`. May be empty."""
    first, *rest = parts = dotted.split(".")
    is_library = first in _LIBRARIES or first in ("gk", "gpukern")
    names = rest if is_library else parts[:1]
    ours = next((_BY_NAME[name] for name in names if name in _BY_NAME), "")
    if not is_library:
        is_distinctive = "_" in first or not first.islower()
        return f"write {ours}" if ours and is_distinctive else ""
    if first in _LIBRARIES and parts[-1] in own_names:
        ours = f"gk.{parts[-1]}"
    elif not ours and hasattr(math, parts[-1]) and not parts[-1].startswith("_"):
        ours = f"math.{parts[-1]}, after `import math`"
    return "; ".join(filter(None, [ours and f"write {ours}", _LIBRARIES.get(first)]))
