"""Checks each short cut of the emulator that rests on an analysis, by also going the general way.

Both engines run the same lifted code, so comparing them cannot show a mistake of the lifter's. And
a wrong analysis shows in the results only where the code generator happens to use it.
"""

import dataclasses
from functools import partial
from unittest import mock

import numpy as np

from gpukern.emulator.engines.native import invariants, jit, waterfalls
from gpukern.emulator.engines.native.magnitudes import ARITHMETIC
from gpukern.emulator.engines.native.plan import Plan, Shape
from gpukern.emulator.engines.numpy import NumpyEngine, runner
from gpukern.emulator.engines.numpy.wave_set import spread
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.trace import Layout
from tests.support.both_engines import run_on_both
from tests.support.kernels import load_binary


def run_in_every_way(engines, launch, engine):
    """Stands in for `Engines.run`."""
    ways = (with_no_short_cut, with_analyses_checked, changing_engines_midway)
    return run_on_both(engines, launch, engine, ways)


def with_no_short_cut(engines, launch):
    """One instruction at a time, with every write blended and every denormal flushed."""
    executable = load_binary(launch.binary)
    setup = next(key for key, each in executable.variants.items() if each.engines is engines)
    function = executable.lift(launch.binary, setup, stepwise=True).function
    prune(function)
    NumpyEngine(function).run(dataclasses.replace(launch, layout=Layout([], function.wave_size)))


def with_analyses_checked(engines, launch):
    """Runs the native engine's plan on NumPy, which computes every lane, and tests its claims."""
    with (  # NumPy cannot run what these two make.
        mock.patch.object(waterfalls, "add_short_cuts"),
        mock.patch.object(invariants, "take_out", return_value=[]),
    ):
        plan = Plan(engines.function, Shape.of(launch), jit.host().processor)
    for block in plan.function.blocks:
        block.statements = list(_with_probes(plan, block))
    NumpyEngine(plan.function).run(launch)


def changing_engines_midway(engines, launch):
    """As `engine="auto"` does. The analyses must also hold for the registers that NumPy leaves."""
    with mock.patch.object(runner, "_TURN_STEPS", 1):
        snapshot = engines.numpy.run(launch, should_stop=lambda: True)
    if snapshot:
        engines.native.run(launch, snapshot)


def _with_probes(plan, block):
    active, on_entry = plan.function.active, None
    if block.rests and active in block.live:
        on_entry = ir.Value(active.type, active.varying)
        yield ir.Read((on_entry,), (), active)
    for statement in block.statements:
        if on_entry and isinstance(statement, ir.MemoryStatement) and not statement.access.scalar:
            yield ir.Probe((), (on_entry, statement.args[0]), _assert_off_lanes_rest)
        if plan.reads_denormals_as_zero and _would_see_denormals(statement):
            floats = tuple(arg for arg in statement.args if arg.type.is_float)
            yield ir.Probe((), floats, _assert_no_denormal)
        if isinstance(statement, ir.Compute) and statement.op is ir.Op.SHORT_CUT:
            yield ir.Probe((), statement.args, _assert_same_where_usual)
        yield statement
        for value in statement.results:
            if (stride := plan.proven.get(value)) is not None:
                yield ir.Probe((), (value,), partial(_assert_stride, stride, plan.shape.width))


def _would_see_denormals(statement):
    """Beside a constant other than zero, a comparison gives the same for a denormal as for zero."""
    if not isinstance(statement, ir.Compute) or statement.op not in ARITHMETIC:
        return False
    is_comparison = statement.results[0].type is ir.Type.BOOL
    return not (is_comparison and any(arg.number for arg in statement.args))


def _assert_off_lanes_rest(batch, on_entry, mask):
    assert not np.any(mask & ~batch.layout.wave.lanes(on_entry)), "a lane that was off is at work"


def _assert_no_denormal(batch, *operands):
    for each in operands:
        is_denormal = (each != 0) & (abs(each) < np.finfo(each.dtype).smallest_normal)
        assert not is_denormal.any(), "a denormal would be read as zero"


def _assert_same_where_usual(batch, is_usual, usual, general):
    usual, general = (each.view(f"u{each.itemsize}") for each in (usual, general))
    assert not np.any(is_usual & (usual != general)), "a short cut gives other bits"


def _assert_stride(stride, width, batch, value):
    lanes = spread(value.view(f"u{value.itemsize}"), batch.shape).reshape(-1, width)
    assert (np.diff(lanes) == stride % 2**32).all(), f"the lanes are not {stride} apart"
