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

import copy
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

from gpukern.core.binary import Binary
from gpukern.core.diagnostics import KernelFault
from gpukern.core.images import Sampler
from gpukern.emulator.engines.choice import ENGINES, Engines
from gpukern.emulator.grid import Grid
from gpukern.emulator.images import Setup
from gpukern.emulator.lanes.denormals import drop_needless_flushes
from gpukern.emulator.lanes.ir import Function
from gpukern.emulator.lanes.notes import add_notes
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.launch import DEFAULT_MAX_STEPS, Launch, Progress
from gpukern.emulator.lifting import LaunchState, Lift, Lifted
from gpukern.emulator.memory import AddressSpace, Buffer, Region
from gpukern.emulator.sanitizer import Case, Checks, Finding, Outline, Sanitizer, cases_in_wave
from gpukern.emulator.sanitizer.tags import untagging
from gpukern.emulator.stepping import Stepper
from gpukern.emulator.stepping.outstanding import Effect
from gpukern.emulator.trace import Layout, Trace
from gpukern.host.collector import collector_paused

__all__ = [
    "DEFAULT_MAX_STEPS",
    "ENGINES",
    "AddressSpace",
    "Buffer",
    "Case",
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
    return _Prepared(lifted, _finish(lifted.function))


def _finish(function: Function) -> Layout:
    layout = Layout(add_notes(function), function.wave_size)
    prune(function)
    drop_needless_flushes(function)
    return layout


def _copy_for_checking(
    lift: Lift, binary: Callable[[], Binary | None], setup: Setup, has_tags: bool
) -> tuple[Function, Outline, Layout]:
    """`binary` is a weak reference, which lives during any launch."""
    return _outlined(lift(cast(Binary, binary()), setup).function, has_tags)


def _outlined(function: Function, has_tags: bool) -> tuple[Function, Outline, Layout]:
    outline = Outline.of(function, has_tags)
    return function, outline, _finish(function)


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


@dataclass(frozen=True)
class Rehearsal:
    """A launch that the debugger runs as often as it likes, each time on copies of its memory."""

    binary: Binary
    lift: Lift
    memory: AddressSpace
    grid: Grid
    arguments: bytes
    local_arguments: Mapping[int, Region]
    samplers: Mapping[int, Sampler]
    max_steps: int
    checks: Checks
    """What a checked build needs to run. For any other, the default."""

    def stepper(self, work_item: Sequence[int], effects: Mapping[int, Effect]) -> Stepper:
        """The wave of this work-item, before its first instruction."""
        lifted = self.lift(self.binary, self._setup, stepwise=True)
        for block in lifted.function.blocks if self._has_tags else ():
            block.statements = [s for each in block.statements for s in (*untagging(each), each)]
        launch, state = self._launch(lifted)
        place, tagged = self.grid.place_of(work_item), self.checks.tagged_in(launch)
        return Stepper(lifted.function, launch, *place, state.explain, effects, tagged)

    def cases(self, work_item: Sequence[int], rivals: Iterable[Sequence[int]]) -> list[Case]:
        """The findings of this work-item's wave. The groups of `rivals` are sure to run too."""
        lifted = self.lift(self.binary, self._setup)
        launch, _ = self._launch(lifted)
        group, item = self.grid.place_of(work_item)
        wave, groups = item // self.binary.wave_size, [self.grid.place_of(n)[0] for n in rivals]
        outlined = _outlined(lifted.function, self._has_tags)
        return cases_in_wave(*outlined, launch, self.checks, (group, wave), groups)

    @property
    def _setup(self) -> Setup:
        return Setup.of(self.binary, self.memory.buffers, self.samplers)

    @property
    def _has_tags(self) -> bool:
        return self.checks.warp_size is not None

    def _launch(self, lifted: Lifted) -> tuple[Launch, LaunchState]:
        memory, grid = self.memory.detached(), self.grid
        binary = replace(self.binary, storage=copy.deepcopy(self.binary.storage))
        state = lifted.launch_state(binary, self._setup, memory, grid, self.arguments)
        arguments = self.checks.after(state.arguments)
        rest = (state.tables, Layout([], binary.wave_size), self.max_steps, None)
        return Launch(binary, grid, memory, arguments, self.local_arguments, *rest), state
