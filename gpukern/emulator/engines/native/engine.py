"""One kernel on the native engine: its code for each shape of launch, and the way in."""

from __future__ import annotations

from dataclasses import dataclass

from gpukern.emulator.engines.native import driver, jit
from gpukern.emulator.engines.native.codegen import generate
from gpukern.emulator.engines.native.plan import Plan, Shape
from gpukern.emulator.engines.native.scheduler import Scheduler
from gpukern.emulator.engines.native.state import Frame
from gpukern.emulator.engines.native.statements import Watch
from gpukern.emulator.engines.native.tasks import LaunchSetup, ProbeMemory
from gpukern.emulator.engines.snapshot import Snapshot
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch


@dataclass(frozen=True)
class _Compiled:
    frame: Frame
    routine: jit.Routine


class NativeEngine:
    def __init__(self, function: ir.Function, watch: Watch | None = None) -> None:
        self.function, self._watch = function, watch
        self._compiled: dict[Shape, _Compiled] = {}

    def is_ready(self, shape: Shape) -> bool:
        return shape in self._compiled

    def prepare(self, shape: Shape) -> _Compiled:
        """Compiles, unless that has been done. Raises `Unavailable`."""
        if shape not in self._compiled:
            plan = Plan(self.function, shape, jit.host().processor)
            code = jit.compiled(generate(plan, self._watch), driver.ENTRY)
            self._compiled[shape] = _Compiled(plan.frame, code)
        return self._compiled[shape]

    def run(
        self, launch: Launch, start: Snapshot | None = None, probes: ProbeMemory | None = None
    ) -> None:
        compiled = self.prepare(Shape.of(launch))
        setup = LaunchSetup(compiled.frame, launch, probes or ProbeMemory())
        Scheduler(compiled.routine, setup, self.function.can_poll, start or Snapshot()).run()
