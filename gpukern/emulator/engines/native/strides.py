"""Finds by how much each value grows from one lane of a slice to the next.

A value with a proven stride is computed for the slice's first lane alone. A guessed stride only
chooses which short cut an access tries, and the code checks it against the real addresses. So
guesses may be bold: they look through masked writes, clamps and 24-bit multiplies.
"""

from __future__ import annotations

from collections.abc import Callable

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.zero_bits import ZeroBits, zero_bits, zeros_of
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of
from gpukern.emulator.lanes.ir import Given, Op, Type

Stride = int | None
"""None where the lanes follow no known pattern."""
Strides = dict[ir.Value, Stride]
_WORDS = (Type.U32, Type.I32)
_TRITONS_MASK = 0x8000_0000
"""The offset that Triton gives the lanes which a buffer's range check is to drop."""


def proven_strides(function: ir.Function, in_rows: bool, width: int) -> Strides:
    """Of the varying values. `in_rows` says that no slice spans two rows of its group."""
    if not function.has_wide_addresses:
        return _Prover(in_rows).solve(function)
    return _FieldProver(in_rows, width, zero_bits(function, in_rows, width)).solve(function)


def guessed_strides(function: ir.Function, in_rows: bool, width: int) -> Strides:
    return _Guesser(in_rows, width, _conditions(function)).solve(function)


def from_ids(function: ir.Function) -> set[ir.Value]:
    """The varying values that nothing which a lane has loaded goes into."""
    return {value for value, mark in _FromIds(True).solve(function).items() if mark is not None}


def _join(a: Stride, b: Stride) -> Stride:
    return a if a == b else None


def _conditions(function: ir.Function) -> set[ir.Value]:
    """Masks that choose between values, as opposed to saying which lanes are on."""
    statements = [each for block in function.blocks for each in block.statements]
    reads = (each for each in statements if isinstance(each, ir.Read))
    writes = (each for each in statements if isinstance(each, ir.Write))
    others = {each.results[0] for each in reads if each.register is not function.active}
    return others - {each.args[0] for each in writes if each.register is function.active}


class _Prover:
    of_lanes: Stride = None

    def __init__(self, in_rows: bool) -> None:
        self.in_rows = in_rows
        self.strides: Strides = {}

    def solve(self, function: ir.Function) -> Strides:
        at_start: dict[int, dict[ir.Register, Stride]] = {0: {}}
        pending = {0}
        while pending:
            number = min(pending)
            pending.remove(number)
            block, registers = function.blocks[number], dict(at_start[number])
            for statement in block.statements:
                self._visit(statement, registers)
            for successor in block.successors:
                live = function.blocks[successor].live
                arriving = {each: registers.get(each, 0) for each in live if each.varying}
                known = at_start.get(successor, arriving)
                joined = {each: _join(known[each], stride) for each, stride in arriving.items()}
                if joined != at_start.get(successor):
                    at_start[successor] = joined
                    pending.add(successor)
        return self.strides

    def of(self, value: ir.Value) -> Stride:
        return self.strides.get(value) if value.varying else 0

    def _visit(self, statement: ir.Statement, registers: dict[ir.Register, Stride]) -> None:
        stride: Stride = None
        match statement:
            case ir.Write(register=register):
                registers[register] = self.of(statement.args[0])
            case ir.WriteIndexed():
                self.forget(statement.registers, registers)
            case ir.Read(register=register):
                stride = registers.get(register, 0)
            case ir.Input(given=Given.LANE):
                stride = 1
            case ir.Input(given=Given.LOCAL_ID) if self.in_rows:
                stride = int(statement.index == 0)
            case ir.Load(access=access) if self.of(statement.args[2]) == 0:
                stride = 0 if access.space is not Space.PRIVATE and self.fills(statement) else None
            case ir.Compute():
                stride = self.of_lanes if statement.op is Op.LANES else self.computed(statement)
        for result in statement.results:
            if result.varying:
                self.strides[result] = stride

    def forget(self, written: tuple[ir.Register, ...], known: dict[ir.Register, Stride]) -> None:
        known.update(dict.fromkeys(written))

    def fills(self, load: ir.Load) -> bool:
        """Whether all its lanes are on. The others get any value."""
        return load.args[0].number == 1

    def computed(self, statement: ir.Compute) -> Stride:
        strides = [stride for stride in map(self.of, statement.args) if stride is not None]
        if len(strides) < len(statement.args):
            return None
        if not any(strides):
            return 0
        return None if statement.results[0].type.is_float else self.combined(statement, strides)

    def combined(self, statement: ir.Compute, strides: list[int]) -> Stride:
        op, constant = statement.op, _constant_of(statement)
        if statement.results[0].type not in _WORDS:
            return None
        if op in _LINEAR:
            return _LINEAR[op](*strides)
        if op in _SCALING and constant is not None:
            return _SCALING[op](sum(strides), constant)
        return None


class _FieldProver(_Prover):
    """Also follows the bit fields into which clang and Triton pack ids, and take them apart.

    Where the first lane has zeros in the bits that count the lanes, no carry leaves those bits.
    """

    def __init__(self, in_rows: bool, width: int, zeros: ZeroBits) -> None:
        super().__init__(in_rows)
        self.width, self.zeros = width, zeros

    def combined(self, statement: ir.Compute, strides: list[int]) -> Stride:
        op, constant = statement.op, _constant_of(statement)
        if op not in (Op.AND, Op.SHR, Op.OR, Op.XOR) or statement.results[0].type not in _WORDS:
            return super().combined(statement, strides)
        stride = sum(strides)
        counting = stride * (self.width - 1)
        if all(strides) or stride < 0 or stride.bit_count() != 1 or counting >> 32:
            return None
        rising, other = statement.args if strides[0] else statement.args[::-1]
        if self.zeros[rising] < counting.bit_length():
            return None
        if op in (Op.OR, Op.XOR):
            return stride if zeros_of(other, self.zeros) >= counting.bit_length() else None
        is_sign = statement.results[0].type is Type.I32 and op is Op.SHR and counting >> 31
        return None if constant is None or is_sign else _TRIMMING[op](stride, constant, self.width)


class _Guesser(_Prover):
    def __init__(self, in_rows: bool, width: int, choices: set[ir.Value]) -> None:
        super().__init__(in_rows)
        self.width, self.choices = width, choices

    def forget(self, written: tuple[ir.Register, ...], known: dict[ir.Register, Stride]) -> None:
        """An index seldom reaches a register that holds an address."""

    def fills(self, load: ir.Load) -> bool:
        return True

    def computed(self, statement: ir.Compute) -> Stride:
        if statement.op is not Op.SELECT:
            return super().computed(statement)
        condition, chosen, otherwise = statement.args
        is_masked_write = any(mask not in self.choices for mask in args_of(condition, Op.LANES))
        if is_masked_write or otherwise.number == _TRITONS_MASK:
            return self.of(chosen)
        return _join(self.of(chosen), self.of(otherwise))

    def combined(self, statement: ir.Compute, strides: list[int]) -> Stride:
        op, constant = statement.op, _constant_of(statement)
        if op in _LINEAR or op in _NEARLY_LINEAR:
            return (_LINEAR | _NEARLY_LINEAR)[op](*strides)
        if op in _TRIMMING and constant is not None:
            return _TRIMMING[op](sum(strides), constant, self.width)
        return super().combined(statement, strides)


class _FromIds(_Prover):
    of_lanes = 0

    def of(self, value: ir.Value) -> Stride:
        return None if super().of(value) is None else 0

    def fills(self, load: ir.Load) -> bool:
        return not load.args[2].varying

    def computed(self, statement: ir.Compute) -> Stride:
        return None if None in map(self.of, statement.args) else 0


def _constant_of(statement: ir.Compute) -> int | None:
    operands = statement.args if statement.op in (Op.MUL, Op.AND) else statement.args[1:]
    return next((arg.number for arg in operands if isinstance(arg.number, int)), None)


def _shifted_right(stride: int, count: int, width: int) -> Stride:
    if stride % (1 << count) == 0:
        return stride >> count
    return 0 if abs(stride) * width <= 1 << count else None


def _masked(stride: int, mask: int, width: int) -> Stride:
    changing = abs(stride) * (width - 1)
    if mask & changing == changing:
        return stride
    return None if mask & changing else 0


_LINEAR: dict[Op, Callable[..., Stride]] = {
    Op.ADD: lambda a, b: a + b,
    Op.SUB: lambda a, b: a - b,
    Op.BITCAST: lambda stride: stride,
}
_SCALING: dict[Op, Callable[[int, int], Stride]] = {
    Op.MUL: lambda stride, factor: stride * factor,
    Op.SHL: lambda stride, count: stride << count,
}
_NEARLY_LINEAR: dict[Op, Callable[..., Stride]] = {
    Op.HIGH: lambda _: 0,
    Op.PACK: lambda low, _: low,
    **dict.fromkeys((Op.OR, Op.MIN, Op.MAX), lambda a, b: None if a and b else a + b),
    **dict.fromkeys((Op.CONVERT, Op.LOW), lambda stride: stride),
}
_TRIMMING: dict[Op, Callable[[int, int, int], Stride]] = {Op.SHR: _shifted_right, Op.AND: _masked}
