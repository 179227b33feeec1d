"""OpenCL C's keywords and type names, and what to say about words from other languages."""

from __future__ import annotations

import re

from gpukern.core.diagnostics import CompileError, Location
from gpukern.core.images import IMAGE_AXES
from gpukern.frontends.typed.types import (
    NUMBERS,
    SAMPLER,
    UINT,
    Family,
    Image,
    Number,
    Type,
    number,
)

BASIC_TYPES = (
    "void",
    "bool",
    "_Bool",
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "signed",
    "unsigned",
)


def pointer_sized(bits: int) -> dict[str, Number]:
    """The integer types that are as wide as a pointer."""
    unsigned = number(Family.UNSIGNED, bits, 1)
    return {
        "size_t": unsigned,
        "uintptr_t": unsigned,
        "ptrdiff_t": unsigned.signed,
        "intptr_t": unsigned.signed,
    }


TYPE_NAMES: dict[str, Type] = {
    **{name: type for name, type in NUMBERS.items() if name not in BASIC_TYPES},
    **dict.fromkeys(("event_t", "cl_mem_fence_flags"), UINT),
    **pointer_sized(32),
    **{f"{kind}_t": Image(kind=kind) for kind in IMAGE_AXES},
    "sampler_t": SAMPLER,
}
"""Names that behave as typedefs around the whole program.

A `Context` sizes `size_t` for its chip.
"""

_OPENCL_QUALIFIERS = (
    "global",
    "local",
    "constant",
    "private",
    "kernel",
    "read_only",
    "write_only",
    "read_write",
)
_GNU_QUALIFIERS = ("const", "volatile", "restrict", "inline")
QUALIFIERS = [
    *("typedef", "static", "extern", "auto", "register", "_Noreturn"),
    *(prefix + word for word in _OPENCL_QUALIFIERS + _GNU_QUALIFIERS for prefix in ("", "__")),
    *(f"__{word}__" for word in _GNU_QUALIFIERS),
]

_UNSUPPORTED = {
    r"image2d(_array)?_(msaa_)?(depth|msaa)_t": "depth images and multisampled images",
    r"_Atomic|_Thread_local": "C11's atomic and thread-local types",
    r"_Complex|__(complex|real|imag)(__)?": "complex numbers",
    r"__u?int128(_t)?|_BitInt": "integers of other widths than 8, 16, 32 and 64 bits",
    r"asm|__asm|__asm__": "assembly statements",
    r"atomic_(u?int|u?long|float|flag|(fetch|load|store)\w*)|pipe|queue_t"
    r"|work_group_(barrier|\w+_pipe)|get_(global|local)_linear_id|memory_(scope|order)\w*"
    r"|(__)?generic": "the features of OpenCL 2.0",
    r"sub_group_(elect|non_uniform_\w+|clustered_\w+|rotate|\w+_pipe)|intel_sub_group_\w+": (
        "the further extensions for sub-groups"
    ),
}

_FOREIGN = {
    "__global__": "__kernel",
    "__device__": "a plain function",
    "__host__": "a plain function",
    "__forceinline__": "inline",
    "__shared__": "__local",
    "__constant__": "__constant",
    "threadIdx": "get_local_id(0)",
    "blockIdx": "get_group_id(0)",
    "blockDim": "get_local_size(0)",
    "gridDim": "get_num_groups(0)",
    "__syncthreads": "barrier(CLK_LOCAL_MEM_FENCE)",
    "__threadfence": "mem_fence(CLK_GLOBAL_MEM_FENCE)",
    "atomicCAS": "atomic_cmpxchg",
    "atomicExch": "atomic_xchg",
    **{
        f"atomic{op}": f"atomic_{op.lower()}"
        for op in ("Add", "Sub", "Min", "Max", "And", "Or", "Xor")
    },
    **{f"make_{name}": f"({name})(...)" for name, type in NUMBERS.items() if type.lanes > 1},
}

_NOT_C = {
    "template": "OpenCL C has no templates, as CUDA and C++ do: use a macro, or -D, for the type",
    **dict.fromkeys(("using", "namespace"), "this is C++ or CUDA; OpenCL C has no namespaces"),
    "class": "this is C++ or CUDA; OpenCL C has struct",
    "def": "this looks like Python, which goes in a plain cell, under @gk.kernel",
    "elif": "this is Python; OpenCL C has 'else if'",
}

_STANDARD_INTEGERS = {
    f"{sign}int{bits}_t": sign + name
    for sign in ("", "u")
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))
}


def refuse_if_unsupported(name: str, at: Location) -> None:
    for pattern, feature in _UNSUPPORTED.items():
        if re.fullmatch(pattern, name):
            message = f"{feature} are not supported ('{name}')"
            raise CompileError(message, at, "docs/opencl.md lists what is")


def foreign_hint(name: str) -> str:
    if name in _FOREIGN:
        return f"'{name}' is CUDA; OpenCL C has {_FOREIGN[name]}"
    if name in _NOT_C:
        return _NOT_C[name]
    if name in _STANDARD_INTEGERS:
        return f"OpenCL C calls it '{_STANDARD_INTEGERS[name]}'"
    if re.fullmatch(r"il_[cp]s(_\d_\d)?", name):
        return "this looks like AMD IL, which goes in a %%il cell"
    if name in ("malloc", "calloc", "free", "new"):
        return "a kernel cannot allocate: use an array of fixed size, or pass a buffer"
    return ""


def header_hint(name: str) -> str:
    if re.match(r"cuda|cooperative_groups|device_launch_parameters|(cub|thrust|hip)/", name):
        return "this is CUDA or HIP, which goes in a %%cuda or %%hip cell, or takes lang='cuda'"
    return ""
