"""A GPU kernel workbench in Jupyter that needs no GPU.

The names in `__all__` are the public interface. Everything else in the package is private.
"""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

from gpukern.chips import targets
from gpukern.diagnostics import CompileError, Diagnostic, Error, KernelFault, LaunchError
from gpukern.emulator import Finding
from gpukern.exercises import Case, Exercise, Grade
from gpukern.frontends.dsl.language import (
    Array,
    Const,
    Vector,
    atomic_add,
    atomic_and,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_sub,
    atomic_xor,
    barrier,
    bitalign,
    bitcast,
    builtin,
    f32,
    f64,
    function,
    global_id,
    global_size,
    group_count,
    group_id,
    i8,
    i16,
    i32,
    i64,
    inline_il,
    local_array,
    local_id,
    local_size,
    popcount,
    private_array,
    read_image,
    rotate,
    rsqrt,
    u8,
    u16,
    u32,
    u64,
    unroll,
    vector,
    write_image,
)
from gpukern.images import Image, Sampler
from gpukern.runtime.debugging import Debugger
from gpukern.runtime.display import Comparison, compare
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.launch import LaunchWarning
from gpukern.runtime.program import Program, compile, load
from gpukern.runtime.python import kernel
from gpukern.runtime.run import Run
from gpukern.runtime.wrappers import Local, Raw
from gpukern.settings import config
from gpukern.sweeps.driver import sweep
from gpukern.sweeps.results import Sweep, SweepRow
from gpukern.timing import Profile

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.1.0"

__all__ = [
    "Array",
    "Case",
    "Comparison",
    "CompileError",
    "Const",
    "Debugger",
    "Diagnostic",
    "Error",
    "Exercise",
    "Finding",
    "Grade",
    "Image",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "LaunchWarning",
    "Local",
    "Profile",
    "Program",
    "Raw",
    "Run",
    "Sampler",
    "Sweep",
    "SweepRow",
    "Vector",
    "__version__",
    "atomic_add",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_sub",
    "atomic_xor",
    "barrier",
    "bitalign",
    "bitcast",
    "builtin",
    "compare",
    "compile",
    "config",
    "f32",
    "f64",
    "function",
    "global_id",
    "global_size",
    "group_count",
    "group_id",
    "i8",
    "i16",
    "i32",
    "i64",
    "inline_il",
    "kernel",
    "load",
    "load_ipython_extension",
    "local_array",
    "local_id",
    "local_size",
    "popcount",
    "private_array",
    "read_image",
    "rotate",
    "rsqrt",
    "sweep",
    "targets",
    "u8",
    "u16",
    "u32",
    "u64",
    "unload_ipython_extension",
    "unroll",
    "vector",
    "write_image",
]


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext gpukern` calls."""
    # A checkout keeps `gpukern.magics` beside this package, where only an install would find it.
    if importlib.util.find_spec("gpukern.magics") is None:
        __path__.append(str(Path(__file__).parent.parent))
    importlib.import_module("gpukern.magics").register(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """What `%unload_ext gpukern` calls."""
    importlib.import_module("gpukern.magics").unregister(shell)
