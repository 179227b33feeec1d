"""Chooses the engine for a launch.

NumPy starts at once, and native code must first be compiled. So under `auto` a launch stays on
NumPy unless it looks like taking longer than compiling would, and moves over once it has taken that
long. Short launches that add up to as much have the code compiled in the background.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from gpukern.core.diagnostics import LaunchError
from gpukern.emulator.engines.native import NativeEngine, Shape, Unavailable
from gpukern.emulator.engines.numpy import NumpyEngine
from gpukern.emulator.grid import Grid
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch

ENGINES = ("auto", "numpy", "native")

# Rough costs, in seconds.
_COMPILING = 0.08
_COMPILING_A_STATEMENT = 0.0002
_COMPILING_AN_ACCESS = 0.002
_NUMPY_LANE_STATEMENT = 0.3e-9
_LONGEST_IN_BACKGROUND = 2.0
"""Other kernels' compilations wait for it, and so does Python's exit."""


class Costs:
    """Rough estimates for one kernel."""

    def __init__(self, function: ir.Function) -> None:
        self.function = function
        statements = [each for block in function.blocks for each in block.statements]
        accesses = sum(isinstance(each, ir.MemoryStatement) for each in statements)
        self._statements = len(statements)
        self.compile_seconds = _COMPILING + _COMPILING_A_STATEMENT * self._statements
        self.compile_seconds += _COMPILING_AN_ACCESS * accesses

    def numpy_seconds(self, grid: Grid) -> float:
        """If each statement runs once."""
        return _NUMPY_LANE_STATEMENT * self._statements * grid.groups * grid.group_size


@contextmanager
def refusing_if_unavailable() -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        hint = "leave engine= out, to run on NumPy"
        raise LaunchError(f"the native engine cannot run here: {reason}", hint=hint) from None


class Engines:
    """The NumPy engine and the native engine of one kernel."""

    def __init__(self, function: ir.Function) -> None:
        self.function = function
        self.native, self.costs = NativeEngine(function), Costs(function)
        self._compile_seconds = self.costs.compile_seconds
        self._numpy_seconds = 0.0
        """The time spent on NumPy under `auto`, since the last compilation began."""
        self._compiler: threading.Thread | None = None

    @cached_property
    def numpy(self) -> NumpyEngine:
        return NumpyEngine(self.function)

    def run(self, launch: Launch, engine: str) -> str:
        """Returns the name of the engine that finished the launch."""
        if not launch.grid.groups:
            return "numpy" if engine == "auto" else engine
        if engine == "auto":
            return self._run_on_either(launch)
        if engine == "numpy":
            self.numpy.run(launch)
            return engine
        with refusing_if_unavailable():
            self.native.run(launch)
        return engine

    def _run_on_either(self, launch: Launch) -> str:
        shape, began = Shape.of(launch), time.perf_counter()
        estimate = self.costs.numpy_seconds(launch.grid)
        if self.native.is_ready(shape) or (
            estimate > self._compile_seconds and self._prepare(shape)
        ):
            self.native.run(launch)
            return "native"

        def should_stop() -> bool:
            return time.perf_counter() - began > self._compile_seconds and self._prepare(shape)

        if snapshot := self.numpy.run(launch, should_stop):
            self.native.run(launch, snapshot)
            return "native"
        self._numpy_seconds += time.perf_counter() - began
        if self._compile_seconds < min(self._numpy_seconds, _LONGEST_IN_BACKGROUND):
            self._prepare_in_background(shape)
        return "numpy"

    def _prepare(self, shape: Shape) -> bool:
        try:
            self.native.prepare(shape)
        except Unavailable:
            self._compile_seconds = math.inf
        return self.native.is_ready(shape)

    def _prepare_in_background(self, shape: Shape) -> None:
        if not (self._compiler and self._compiler.is_alive()):
            self._numpy_seconds = 0
            # No daemon: LLVM must not be at work when the interpreter shuts down.
            self._compiler = threading.Thread(target=self._prepare, args=(shape,), daemon=False)
            with suppress(RuntimeError):
                self._compiler.start()
