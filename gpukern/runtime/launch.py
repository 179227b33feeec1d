"""Runs a kernel once: checks everything, then hands it to the emulator."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from gpukern import emulator
from gpukern.core.binary import Binary
from gpukern.core.chips import divide_up
from gpukern.core.diagnostics import KernelFault, LaunchError
from gpukern.families import family_of
from gpukern.runtime import device_messages, geometry, messages
from gpukern.runtime.arguments import Bound, bind
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.previews import Preview
from gpukern.runtime.progress import ProgressBar
from gpukern.runtime.run import Run
from gpukern.runtime.settings import config, whole_number

_CHECKED_SLOWDOWN = 100
"""The sanitizer has no native code, and would take many minutes to reach the usual step limit."""


class LaunchWarning(UserWarning):
    """A launch went ahead, but probably not as it was meant."""


@dataclass(frozen=True)
class Request:
    """A launch as the user asked for it, unchecked."""

    args: Sequence[object]
    kwargs: Mapping[str, object]
    global_size: object
    local_size: object
    global_offset: object
    engine: object
    max_steps: object


def prepare(binary: Binary, request: Request) -> tuple[Bound, geometry.Geometry]:
    """Raises `LaunchError`, or gives the arguments and the grid."""
    bound = bind(binary, request.args, request.kwargs)
    size = request.global_size
    if binary.signature.is_pixel_shader:
        size = geometry.pixel_domain(size, bound.output_sizes)
    return bound, geometry.plan(binary, size, request.local_size, request.global_offset)


def launch(build: Compiled, request: Request, checks: emulator.Checks | None = None) -> Run:
    binary = build.binary
    bound, grid = prepare(binary, request)
    usual = config.max_steps if checks is None else checked_step_limit()
    max_steps = step_limit(request.max_steps, usual)
    engine = _checked_engine(request.engine)
    _warn_before(binary, bound, grid)
    name, started = binary.signature.name, time.perf_counter()
    written = tuple(p.name for p in binary.signature.explicit if p.name in binary.written)
    with (
        _explaining_interrupt(name, [each for each, _ in bound.arrays(written)]),
        bound.messages,
        device_messages.delivering(binary, bound.memory, grid),
        bound.copying_back(),
    ):
        outcome = emulate(binary, bound, grid, max_steps, engine, checks)
    seconds = time.perf_counter() - started
    return Run(
        name=name,
        target=binary.chip.name,
        engine=outcome.engine,
        global_size=grid.global_size,
        local_size=grid.local_size,
        written=written,
        host_seconds=seconds,
        _build=build,
        _trace=outcome.trace,
        _previews=tuple(Preview.of(*each) for each in bound.arrays(written)),
        _findings=outcome.findings,
    )


def emulate(
    binary: Binary,
    bound: Bound,
    grid: geometry.Geometry,
    max_steps: int,
    engine: str,
    checks: emulator.Checks | None,
) -> emulator.Outcome:
    with closing(ProgressBar(binary.signature.name, "groups")) as bar:
        return emulator.run(
            family_of(binary.chip).load(binary),
            bound.memory,
            global_size=grid.global_size,
            local_size=grid.local_size,
            global_offset=grid.global_offset,
            arguments=bound.argument_bytes,
            local_arguments=bound.local_regions,
            samplers=bound.samplers,
            max_steps=max_steps,
            progress=bar.show,
            engine=engine,
            threads=config.threads,
            checks=checks,
        )


def worded(
    fault: KernelFault, binary: Binary, memory: emulator.AddressSpace, grid: geometry.Geometry
) -> KernelFault:
    """A fault of the bare emulator as a launch would raise it: a failed assertion says so."""
    failure = messages.failure(fault, binary, memory)
    return failure or device_messages.failure(fault, binary, memory, grid) or fault


@contextmanager
def _explaining_interrupt(kernel: str, written: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        message = f"'{kernel}' was interrupted"
        if written:
            names, verb = ", ".join(map(repr, written)), "are" if written[1:] else "is"
            message += f", so {names} {verb} half written: only some work-items have finished"
        raise KeyboardInterrupt(message) from None


def _checked_engine(given: object) -> str:
    if not isinstance(given, str) or given not in emulator.ENGINES:
        hint = f"it is one of {', '.join(map(repr, emulator.ENGINES))}"
        raise LaunchError(f"there is no engine {given!r}", hint=hint)
    return given


def _warn_before(binary: Binary, bound: Bound, grid: geometry.Geometry) -> None:
    if grid.is_guessed and bound.lds_bytes:
        _warn(
            f"'{binary.signature.name}' uses local memory, but has no local_size; "
            f"it runs in groups of {geometry.show(grid.local_size)}"
        )


def _warn(message: str) -> None:
    """On the user's own line, which a sweep or an exercise puts many calls away."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("gpukern."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, LaunchWarning, stacklevel=level)


def checked_step_limit() -> int:
    return divide_up(config.max_steps, _CHECKED_SLOWDOWN)


def step_limit(given: object, default: int) -> int:
    if isinstance(given, float) and given.is_integer():  # People write 1e9.
        given = int(given)
    steps = default if given is None else whole_number(given)
    if steps is None or steps < 1:
        raise LaunchError(f"max_steps cannot be {given!r}", hint="it is a positive whole number")
    return min(steps, 1 << 62)
