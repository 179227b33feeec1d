"""Writes `Op.SHORT_CUT`. Its general form goes into a function that all like it share."""

from __future__ import annotations

from collections.abc import Callable, Collection

from gpukern.emulator.engines.native import arithmetic
from gpukern.emulator.engines.native.segments import Segment, is_op
from gpukern.emulator.engines.native.strides import Strides
from gpukern.emulator.engines.native.writer import Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Op, Type

_ACROSS_LANES = (Op.LANES, Op.BALLOT, Op.READ_LANE)
_Step = tuple[Op, Type, tuple[int | tuple[Type, str], ...]]
"""An operand is an earlier step's number, an input's number inverted, or a constant."""


def deferred(segment: Segment, proven: Strides) -> dict[ir.Value, ir.Compute]:
    """The lanes' values that only general forms need, with the statements that make them."""
    needed, found = set(segment.saved), {}
    for statement in reversed(segment.for_slice):
        if isinstance(statement, ir.Compute) and proven.get(statement.results[0]) is None:
            if statement.op not in _ACROSS_LANES and statement.results[0] not in needed:
                found[statement.results[0]] = statement
                continue
            if is_op(statement, Op.SHORT_CUT):
                needed.update(statement.args[:2])
                continue
        needed.update(statement.args)
    return found


def write(
    statement: ir.Compute,
    makers: dict[ir.Value, ir.Compute],
    wire_of: Callable[[ir.Value], Wire],
) -> Wire:
    is_usual, usual, general = statement.args
    if general not in makers:
        return wire_of(general)
    numbers: dict[ir.Value, int] = {}
    inputs: list[ir.Value] = []
    steps: list[_Step] = []

    def operand(value: ir.Value) -> int | tuple[Type, str]:
        if value.number is not None:
            return value.type, wire_of(value).name
        if value not in numbers and value in makers:
            steps.append((makers[value].op, value.type, tuple(map(operand, makers[value].args))))
            numbers[value] = len(steps) - 1
        elif value not in numbers:
            numbers[value] = ~len(inputs)
            inputs.append(value)
        return numbers[value]

    operand(general)
    condition = wire_of(is_usual)
    code, lanes = condition.code, max(wire_of(each).lanes for each in (is_usual, usual, *inputs))
    name = f"general{code.module.numbers.setdefault(tuple(steps), len(code.module.numbers))}"

    def in_general() -> list[Wire]:
        args = [wire_of(each).spread(lanes) for each in inputs]
        return [code.outlined(name, lambda *own: _replayed(steps, own).spread(lanes), *args)]

    holds = ~(~condition).anywhere()
    return code.either(holds, lambda: [wire_of(usual).spread(lanes)], in_general)[0]


def _replayed(steps: Collection[_Step], inputs: tuple[Wire, ...]) -> Wire:
    code = inputs[0].code
    results: list[Wire] = []
    for op, type, operands in steps:
        args = [
            (results[each] if each >= 0 else inputs[~each])
            if isinstance(each, int)
            else Wire(code, each[0], 0, each[1])
            for each in operands
        ]
        results.append(arithmetic.compute(op, type, args))
    return results[-1]
