"""Guesses by how much each address grows from one lane of a slice to the next.

A guess only chooses which short cut an access tries. The code checks it against the real addresses,
so this analysis may be bold: it looks through masked writes, clamps and 24-bit multiplies.
"""

from __future__ import annotations

from collections.abc import Callable

from gpukern.binary import Space
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of
from gpukern.emulator.lanes.ir import Given, Op

Stride = int | None
"""None where the lanes seem to follow no pattern."""


def guess_strides(function: ir.Function, width: int, in_rows: bool) -> dict[ir.Value, Stride]:
    """Of the varying values. `in_rows` says that no slice spans two rows of its group."""
    guesser = _Guesser(width, in_rows)
    at_start: dict[int, dict[ir.Register, Stride]] = {0: {}}
    pending = {0}
    while pending:
        number = min(pending)
        pending.remove(number)
        block, registers = function.blocks[number], dict(at_start[number])
        for statement in block.statements:
            guesser.visit(statement, registers)
        for successor in block.successors:
            live = function.blocks[successor].live
            arriving = {each: registers.get(each, 0) for each in live if each.varying}
            known = at_start.get(successor, arriving)
            joined = {each: _join(known[each], stride) for each, stride in arriving.items()}
            if joined != at_start.get(successor):
                at_start[successor] = joined
                pending.add(successor)
    return guesser.strides


def _join(a: Stride, b: Stride) -> Stride:
    return a if a == b else None


class _Guesser:
    def __init__(self, width: int, in_rows: bool) -> None:
        self.width = width
        self.in_rows = in_rows
        self.strides: dict[ir.Value, Stride] = {}

    def of(self, value: ir.Value) -> Stride:
        return self.strides.get(value) if value.varying else 0

    def visit(self, statement: ir.Statement, registers: dict[ir.Register, Stride]) -> None:
        stride: Stride = None
        match statement:
            case ir.Write(register=register):
                registers[register] = self.of(statement.args[0])
            case ir.Read(register=register):
                stride = registers.get(register, 0)
            case ir.Input(given=Given.LANE):
                stride = 1
            case ir.Input(given=Given.LOCAL_ID) if self.in_rows:
                stride = int(statement.index == 0)
            case ir.Load() if self.of(statement.args[2]) == 0:
                stride = None if statement.access.space is Space.PRIVATE else 0
            case ir.Compute():
                stride = self._computed(statement)
        for result in statement.results:
            self.strides[result] = stride

    def _computed(self, statement: ir.Compute) -> Stride:
        op, args = statement.op, statement.args
        if op is Op.SELECT:
            is_masked_write = bool(args_of(args[0], Op.LANES))
            return self.of(args[1]) if is_masked_write else _join(*map(self.of, args[1:]))
        strides = [stride for stride in map(self.of, args) if stride is not None]
        if op is Op.LANES or len(strides) < len(args):
            return None
        if not any(strides):
            return 0
        if op in _LINEAR and not statement.results[0].type.is_float:
            return _LINEAR[op](*strides)
        constant = next((arg.number for arg in args if isinstance(arg.number, int)), None)
        if op in _WITH_CONSTANT and constant is not None and (op in _SYMMETRIC or strides[0]):
            return _WITH_CONSTANT[op](sum(strides), constant, self.width)
        return None


def _shifted_right(stride: int, count: int, width: int) -> Stride:
    if stride % (1 << count) == 0:
        return stride >> count
    return 0 if abs(stride) * width <= 1 << count else None


def _masked(stride: int, mask: int, width: int) -> Stride:
    changing = abs(stride) * (width - 1)
    if mask & changing == changing:
        return stride
    return None if mask & changing else 0


def _one_of(a: int, b: int) -> Stride:
    return None if a and b else a + b


_LINEAR: dict[Op, Callable[..., Stride]] = {
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.HIGH: lambda _: 0,
    Op.PACK: lambda low, _: low,
    **dict.fromkeys((Op.OR, Op.MIN, Op.MAX), _one_of),
    **dict.fromkeys((Op.BITCAST, Op.CONVERT, Op.LOW), lambda stride: stride),
}
_SYMMETRIC = (Op.MUL, Op.AND)
_WITH_CONSTANT: dict[Op, Callable[[int, int, int], Stride]] = {
    Op.MUL: lambda stride, factor, _: stride * factor,
    Op.SHL: lambda stride, count, _: stride << count,
    Op.SHR: _shifted_right,
    Op.AND: _masked,
}
