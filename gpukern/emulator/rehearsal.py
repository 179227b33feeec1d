"""A launch that the debugger runs as often as it likes, each time on copies of its memory."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gpukern.core.binary import Binary
from gpukern.core.diagnostics import KernelFault
from gpukern.core.images import Sampler
from gpukern.emulator.engines.numpy import NumpyEngine
from gpukern.emulator.finishing import finish, outlined
from gpukern.emulator.grid import Grid
from gpukern.emulator.images import Setup
from gpukern.emulator.launch import Launch
from gpukern.emulator.lifting import LaunchState, Lift, Lifted
from gpukern.emulator.memory import AddressSpace, Region
from gpukern.emulator.sanitizer import Case, Checks, cases_in_wave
from gpukern.emulator.sanitizer.tags import TaggedBatch, untagging
from gpukern.emulator.stepping import Stepper
from gpukern.emulator.stepping.outstanding import Effect
from gpukern.emulator.trace import Layout


@dataclass(frozen=True)
class Rehearsal:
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

    def stepper(
        self, work_item: Sequence[int], effects: Mapping[int, Effect], keeps_order: bool
    ) -> Stepper:
        """The wave of this work-item, before its first instruction.

        With `keeps_order`, the groups before its own have run, if the code can tell. The last
        group then draws the last ticket from an atomic, as it does in a whole launch.
        """
        lifted = self._untagged(stepwise=True)
        launch, state = self._launch(lifted)
        (group, item), tagged = self.grid.place_of(work_item), self.checks.tagged_in(launch)
        if keeps_order and group and lifted.function.can_poll:
            function = self._untagged(stepwise=False).function
            earlier, make_batch = (
                replace(launch, layout=finish(function)),
                partial(TaggedBatch, tagged),
            )
            with suppress(KernelFault):
                NumpyEngine(function).run(earlier, make_batch=make_batch, groups=range(group))
        return Stepper(lifted.function, launch, group, item, state.explain, effects, tagged)

    def cases(self, work_item: Sequence[int], rivals: Iterable[Sequence[int]]) -> list[Case]:
        """The findings of this work-item's wave. The groups of `rivals` are sure to run too."""
        lifted = self.lift(self.binary, self._setup)
        launch, _ = self._launch(lifted)
        group, item = self.grid.place_of(work_item)
        wave, groups = item // self.binary.wave_size, [self.grid.place_of(n)[0] for n in rivals]
        code = outlined(lifted.function, self._has_tags)
        return cases_in_wave(*code, launch, self.checks, (group, wave), groups)

    @property
    def _setup(self) -> Setup:
        return Setup.of(self.binary, self.memory.buffers, self.samplers)

    @property
    def _has_tags(self) -> bool:
        return self.checks.warp_size is not None

    def _untagged(self, stepwise: bool) -> Lifted:
        lifted = self.lift(self.binary, self._setup, stepwise)
        for block in lifted.function.blocks if self._has_tags else ():
            block.statements = [s for each in block.statements for s in (*untagging(each), each)]
        return lifted

    def _launch(self, lifted: Lifted) -> tuple[Launch, LaunchState]:
        memory, grid = self.memory.detached(), self.grid
        binary = replace(self.binary, storage=copy.deepcopy(self.binary.storage))
        state = lifted.launch_state(binary, self._setup, memory, grid, self.arguments)
        arguments = self.checks.after(state.arguments)
        rest = (state.tables, Layout([], binary.wave_size), self.max_steps, None)
        return Launch(binary, grid, memory, arguments, self.local_arguments, *rest), state
