"""One kernel on the native engine: its code for each shape of launch, and the way in."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from gpukern.emulator.engines.native import driver, jit
from gpukern.emulator.engines.native.codegen import generate
from gpukern.emulator.engines.native.plan import Plan, Shape
from gpukern.emulator.engines.native.scheduler import Scheduler
from gpukern.emulator.engines.native.statements import Watch
from gpukern.emulator.engines.native.tasks import LaunchSetup, ProbeMemory
from gpukern.emulator.engines.snapshot import Snapshot
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch
from gpukern.host.collector import collector_paused

_FIRST_LAUNCH_SHARE, _LATER_SHARE = 1 / 2, 1 / 100
"""Quick code is replaced once it has run for this share of the time that replacing it takes."""


class _Compiled:
    """A long kernel starts with quick code. Both kinds leave a wave in the same state."""

    def __init__(self, plan: Plan, watch: Watch | None) -> None:
        self.frame, self._watch = plan.frame, watch
        self._routine = jit.compiled(
            generate(plan, watch, plan.starts_quick), driver.ENTRY, plan.starts_quick
        )
        self._plan = plan if plan.starts_quick else None
        """Only while the code is quick."""
        self._seconds = 0.0

    def for_launch(self) -> Callable[[int], int]:
        """Only the launching thread compiles, since only it can be interrupted."""
        self._improve_after(_LATER_SHARE)
        launcher = threading.current_thread()
        if self._plan is None:
            return self._routine.call

        def call(task: int) -> int:
            if threading.current_thread() is launcher:
                self._improve_after(_FIRST_LAUNCH_SHARE)
            routine, began = self._routine, time.perf_counter()
            seen = routine.call(task)
            self._seconds += time.perf_counter() - began
            return seen

        return call

    def _improve_after(self, share: float) -> None:
        plan = self._plan
        if plan and self._seconds > share * plan.compile_seconds:
            with suppress(jit.Unavailable):  # The quick code is as right.
                self._routine = jit.compiled(generate(plan, self._watch), driver.ENTRY)
            self._plan = None


class NativeEngine:
    def __init__(self, function: ir.Function, watch: Watch | None = None) -> None:
        self.function, self._watch = function, watch
        self._compiled: dict[Shape, _Compiled] = {}

    def is_ready(self, shape: Shape) -> bool:
        return shape in self._compiled

    def prepare(self, shape: Shape) -> _Compiled:
        """Compiles, unless that has been done. Raises `Unavailable`."""
        if shape not in self._compiled:
            with collector_paused():
                plan = Plan(self.function, shape, jit.host().processor)
                self._compiled[shape] = _Compiled(plan, self._watch)
        return self._compiled[shape]

    def run(
        self, launch: Launch, start: Snapshot | None = None, probes: ProbeMemory | None = None
    ) -> None:
        compiled = self.prepare(Shape.of(launch))
        setup = LaunchSetup(compiled.frame, launch, probes or ProbeMemory())
        Scheduler(compiled.for_launch(), setup, self.function.can_poll, start or Snapshot()).run()
