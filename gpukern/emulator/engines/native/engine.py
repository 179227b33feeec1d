"""One kernel on the native engine: its code for each shape of launch, and the way in."""

from __future__ import annotations

from functools import cached_property

from gpukern.emulator.engines.native import driver, jit
from gpukern.emulator.engines.native.codegen import Shape, generate
from gpukern.emulator.engines.native.scheduler import Scheduler
from gpukern.emulator.engines.native.state import Frame
from gpukern.emulator.engines.native.tasks import Setting
from gpukern.emulator.engines.snapshot import Snapshot
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Grid, Launch

_WIDTHS = (16, 8)
"""In order of merit."""


def _shape_of(grid: Grid) -> Shape:
    row = grid.local_size[0]
    fitting = [width for width in _WIDTHS if row % width == 0 or row == grid.group_size]
    return Shape((fitting or _WIDTHS)[0], in_rows=bool(fitting))


class NativeEngine:
    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self._routines: dict[Shape, jit.Routine] = {}

    @cached_property
    def frame(self) -> Frame:
        return Frame(self.function)

    def is_ready(self, grid: Grid) -> bool:
        return _shape_of(grid) in self._routines

    def prepare(self, grid: Grid) -> jit.Routine:
        """Compiles, unless that has been done. Raises `Unavailable`."""
        shape = _shape_of(grid)
        if shape not in self._routines:
            jit.host()
            self._routines[shape] = jit.compiled(generate(self.frame, shape), driver.ENTRY)
        return self._routines[shape]

    def run(self, launch: Launch, start: Snapshot | None = None) -> None:
        routine, setting = self.prepare(launch.grid), Setting(self.frame, launch)
        Scheduler(routine.call, setting, self.function.can_poll, start or Snapshot()).run()
