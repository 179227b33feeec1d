"""Runs machine code on NumPy arrays. It knows a `Binary`, and nothing of the compiler.

executable = load(binary)
memory = AddressSpace({0: Buffer("x", x, element_size=4)})
arguments = struct.pack("<I", memory.address(0))
run(executable, memory, global_size=(x.size,), local_size=(64,), arguments=arguments)
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpukern.binary import Binary
from gpukern.emulator import gcn
from gpukern.emulator.engines.choice import ENGINES, Engines
from gpukern.emulator.lanes.denormals import drop_needless_flushes
from gpukern.emulator.lanes.ir import Function
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.launch import DEFAULT_MAX_STEPS, Grid, Launch, Progress
from gpukern.emulator.memory import AddressSpace, Buffer, Region

__all__ = [
    "DEFAULT_MAX_STEPS",
    "ENGINES",
    "AddressSpace",
    "Buffer",
    "Executable",
    "Region",
    "load",
    "run",
]


@dataclass
class _Lifted:
    """What is cached for a binary. It holds no reference to it, so that both can be freed."""

    function: Function

    @cached_property
    def engines(self) -> Engines:
        return Engines(self.function)


@dataclass(frozen=True)
class Executable:
    """A binary whose code has been checked and lifted."""

    binary: Binary
    lifted: _Lifted

    @property
    def function(self) -> Function:
        return self.lifted.function


_cache: dict[int, _Lifted] = {}


def load(binary: Binary) -> Executable:
    """Raises `CompileError` for code that the hardware would run wrongly. Repeats cost nothing."""
    key = id(binary)
    if key not in _cache:
        function = gcn.lift(binary)
        prune(function)
        drop_needless_flushes(function)
        _cache[key] = _Lifted(function)
        weakref.finalize(binary, _cache.pop, key, None)
    return Executable(binary, _cache[key])


def run(
    executable: Executable,
    memory: AddressSpace,
    *,
    global_size: Sequence[int],
    local_size: Sequence[int],
    global_offset: Sequence[int] = (),
    dimensions: int | None = None,
    arguments: bytes = b"",
    local_arguments: Mapping[int, Region] | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    progress: Progress | None = None,
    engine: str = "auto",
    threads: int = 1,
) -> str:
    """Runs the whole grid, or raises `KernelFault`. Returns the name of the engine that did it.

    Sizes have one to three numbers. `arguments` is `cb1`. `local_arguments` gives, by parameter
    number, each `__local` pointer's range of LDS: `Region(name, address, size, element_size)`.
    `progress(done, total)` counts groups; it is called every few milliseconds, and at the end.
    """
    binary = executable.binary
    grid = Grid.of(global_size, local_size, global_offset, dimensions or len(global_size))
    tables = gcn.tables(binary, memory)
    launch = Launch(
        binary, grid, memory, arguments, local_arguments or {}, tables, max_steps, progress, threads
    )
    return executable.lifted.engines.run(launch, engine)
