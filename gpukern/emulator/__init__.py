"""Runs machine code on NumPy arrays. It knows a `Binary`, and nothing of the compiler.

executable = family_of(binary.chip).load(binary)
memory = AddressSpace({0: Buffer("x", x, element_size=4)})
arguments = struct.pack("<I", memory.address(0))
run(executable, memory, global_size=(x.size,), local_size=(64,), arguments=arguments)

Each image and output is a `Buffer` of shape (height, width, channels), with 1 to 4 channels of 32
bits, under its parameter's number. `run(samplers={number: Sampler(...)})` gives the samplers; one
that is left out is `Sampler(parameter.normalized)`. A pixel shader is launched like any kernel,
with two dimensions and any local size, such as (8, 8): it need not divide the grid. Code can read
an image's width and height from words 2 and 3 of its entry in the resource table.

Each family's `lift` package says how its code names its resources.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

from gpukern.core.binary import Binary
from gpukern.core.diagnostics import KernelFault
from gpukern.core.images import Sampler
from gpukern.emulator.engines.choice import ENGINES, Engines
from gpukern.emulator.finishing import finish, outlined
from gpukern.emulator.grid import Grid
from gpukern.emulator.images import Setup
from gpukern.emulator.lanes.ir import Function
from gpukern.emulator.launch import DEFAULT_MAX_STEPS, Launch, Progress
from gpukern.emulator.lifting import Lift, Lifted
from gpukern.emulator.memory import AddressSpace, Buffer, Region
from gpukern.emulator.rehearsal import Rehearsal
from gpukern.emulator.sanitizer import Checks, Finding, Outline, Sanitizer
from gpukern.emulator.trace import Layout, Trace
from gpukern.host.collector import collector_paused

__all__ = [
    "DEFAULT_MAX_STEPS",
    "ENGINES",
    "AddressSpace",
    "Buffer",
    "Checks",
    "Executable",
    "Finding",
    "Outcome",
    "Region",
    "Rehearsal",
    "Sampler",
    "Trace",
    "load",
    "run",
]


@dataclass
class _Prepared:
    """What is cached for a binary. It holds no reference to it, so that both can be freed."""

    lifted: Lifted
    layout: Layout
    sanitizer: Sanitizer | None = None
    """From the first checked launch on."""

    @cached_property
    def engines(self) -> Engines:
        return Engines(self.lifted.function)


@dataclass(frozen=True)
class Executable:
    """A binary whose code has been checked and lifted."""

    binary: Binary
    lift: Lift
    variants: dict[Setup, _Prepared]
    """For each state of its images and samplers so far. The first is the default."""

    @property
    def function(self) -> Function:
        return next(iter(self.variants.values())).lifted.function


@dataclass(frozen=True)
class Outcome:
    engine: str
    """The one that finished the launch."""
    trace: Trace
    findings: list[Finding] | None = None
    """None unless the launch was checked."""


_cache: dict[int, dict[Setup, _Prepared]] = {}


def load(binary: Binary, lift: Lift) -> Executable:
    """Raises `CompileError` for code that the hardware would run wrongly. Repeats cost nothing."""
    key = id(binary)
    if key not in _cache:
        setup = Setup.of(binary, {}, {})
        with collector_paused():
            _cache[key] = {setup: _prepared(lift(binary, setup))}
        weakref.finalize(binary, _cache.pop, key, None)
    return Executable(binary, lift, _cache[key])


def _prepared(lifted: Lifted) -> _Prepared:
    return _Prepared(lifted, finish(lifted.function))


def _copy_for_checking(
    lift: Lift, binary: Callable[[], Binary | None], setup: Setup, has_tags: bool
) -> tuple[Function, Outline, Layout]:
    """`binary` is a weak reference, which lives during any launch."""
    return outlined(lift(cast(Binary, binary()), setup).function, has_tags)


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
    samplers: Mapping[int, Sampler] | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    progress: Progress | None = None,
    engine: str = "auto",
    threads: int = 1,
    checks: Checks | None = None,
) -> Outcome:
    """Runs the whole grid, or raises `KernelFault`.

    Sizes have one to three numbers. `arguments` is `cb1`. `local_arguments` gives, by parameter
    number, each `__local` pointer's range of LDS: `Region(name, address, size, element_size)`.
    `progress(done, total)` counts groups; it is called every few milliseconds, and at the end.
    With `checks`, the sanitizer runs it.
    """
    binary = executable.binary
    grid = Grid.of(global_size, local_size, global_offset, dimensions or len(global_size))
    setup = Setup.of(binary, memory.buffers, samplers or {})
    if setup not in executable.variants:
        executable.variants[setup] = _prepared(executable.lift(binary, setup))
    prepared = executable.variants[setup]
    state = prepared.lifted.launch_state(binary, setup, memory, grid, arguments)
    lds, limits = local_arguments or {}, (max_steps, progress, threads)
    launch = Launch(
        binary, grid, memory, state.arguments, lds, state.tables, prepared.layout, *limits
    )
    try:
        if checks is None:
            return Outcome(prepared.engines.run(launch, engine), launch.trace)
        if prepared.sanitizer is None:
            has_tags = checks.warp_size is not None
            lift = partial(
                _copy_for_checking, executable.lift, weakref.ref(binary), setup, has_tags
            )
            prepared.sanitizer = Sanitizer(lift, prepared.engines.costs)
        launch.arguments = checks.after(state.arguments)
        return Outcome(*prepared.sanitizer.run(launch, checks, engine))
    except KernelFault as fault:
        state.explain(fault)
        raise
