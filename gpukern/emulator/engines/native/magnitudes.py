"""Proves that a function's float arithmetic never meets a denormal that it must keep.

Then the host may read denormals as zero, and a flush before arithmetic costs nothing. Flushed
values pass, and so do the doubles inside the approximate functions, by bounds on their exponents.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.denormals import safe_values
from gpukern.emulator.lanes.ir import Op, Type

_COMPARISONS = {Op.EQ, Op.NE, Op.LT, Op.LE}
_ROUNDINGS = {Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT}
_KEEP_BITS = {Op.BITCAST, Op.SELECT, Op.SHORT_CUT, Op.NEG, Op.ABS}
ARITHMETIC = {
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SQRT, Op.MAD, Op.FMA, Op.LDEXP, Op.CONVERT),
    *_COMPARISONS,
    *_ROUNDINGS,
}
"""The operations that see their operands only through the host's float unit."""


class _Bounds(NamedTuple):
    """A finite value is zero, or else its size is between 2**low and 2**high."""

    low: float
    high: float


_NORMAL = {Type.F32: _Bounds(-126, 128), Type.F64: _Bounds(-1022, 1024)}
_DIGITS = {Type.F32: 24, Type.F64: 53}
_UNKNOWN = _Bounds(-2000, 2000)
_ZERO = _Bounds(2000, -2000)


def never_needs_denormals(function: ir.Function) -> bool:
    return all(
        _Prover(safe).passes(function.blocks[number])
        for number, safe in safe_values(function).items()
    )


class _Prover:
    def __init__(self, safe: set[ir.Value]) -> None:
        self.safe = safe
        self.bounds: dict[ir.Value, _Bounds] = {}

    def passes(self, block: ir.Block) -> bool:
        for statement in block.statements:
            if isinstance(statement, ir.Compute):
                if self._may_need_denormals(statement):
                    return False
                if statement.results[0].type.is_float:
                    self.bounds[statement.results[0]] = self._result(statement)
            elif _does_float_arithmetic(statement):
                return False
        return True

    def _of(self, value: ir.Value) -> _Bounds:
        if value.number is not None:
            return _of_constant(value.number)
        low, high = self.bounds.get(value, _UNKNOWN)
        if value.type is Type.F32 and value in self.safe:
            low = max(low, _NORMAL[Type.F32].low)
        return _Bounds(low, min(high, _NORMAL[value.type].high))

    def _may_need_denormals(self, statement: ir.Compute) -> bool:
        op, floats = statement.op, [arg for arg in statement.args if arg.type.is_float]
        if op in _KEEP_BITS or op in (Op.FLUSH, Op.TO_HALF):
            return False
        if op in (Op.FMA, Op.LDEXP) and floats[0].type is Type.F64:
            return True  # Their own steps may pass through denormals.
        doubtful = [arg for arg in floats if self._of(arg).low < _NORMAL[arg.type].low]
        if op in _COMPARISONS and any(arg.number and arg not in doubtful for arg in floats):
            return False  # Beside a normal number, a denormal is as good as zero.
        return bool(doubtful)

    def _result(self, statement: ir.Compute) -> _Bounds:
        op, args, type = statement.op, statement.args, statement.results[0].type
        if op is Op.BITCAST and args[0].number is not None:
            return _of_constant(float_of(int(args[0].number), type))
        bounds = [self._of(arg) for arg in args if arg.type.is_float]
        if op is Op.CONVERT and not bounds:
            return _Bounds(0, 64)
        if op in (Op.ADD, Op.SUB):
            return _of_sum(bounds[0], bounds[1], _DIGITS[type], any(arg.number for arg in args))
        return _RULES[op](*bounds) if op in _RULES else _UNKNOWN


def _does_float_arithmetic(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Atomic):
        return statement.op in (ir.AtomicOp.FADD, ir.AtomicOp.PK_ADD_BF16)
    return isinstance(statement, ir.MatrixProduct) and statement.results[0].type.is_float


def float_of(bits: int, type: Type) -> float:
    raw = (bits % (1 << type.width)).to_bytes(type.size, "little")
    return float(struct.unpack("<f" if type is Type.F32 else "<d", raw)[0])


def _of_constant(number: float) -> _Bounds:
    if number == 0 or not math.isfinite(number):
        return _ZERO
    exponent = math.frexp(number)[1]
    return _Bounds(exponent - 1, exponent)


def _of_sum(a: _Bounds, b: _Bounds, digits: int, one_is_never_zero: bool) -> _Bounds:
    """Numbers that cancel are near each other, and their difference is a multiple of an ulp."""
    cancelled = max(a.low, b.low) - digits - 1
    is_sure = one_is_never_zero and max(a, b).high - max(a, b).low == 1
    return _Bounds(cancelled if is_sure else min(a.low, b.low, cancelled), max(a.high, b.high) + 1)


def _hull(*bounds: _Bounds) -> _Bounds:
    return _Bounds(min(each.low for each in bounds), max(each.high for each in bounds))


_RULES: dict[Op, Callable[..., _Bounds]] = {
    **dict.fromkeys((Op.SELECT, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.CONVERT, Op.FLUSH), _hull),
    **dict.fromkeys(_ROUNDINGS, lambda a: _Bounds(0, max(0, a.high))),
    Op.SHORT_CUT: lambda _, general: general,
    Op.MUL: lambda a, b: _Bounds(a.low + b.low, a.high + b.high),
    Op.DIV: lambda a, b: _Bounds(a.low - b.high, a.high - b.low),
    Op.SQRT: lambda a: _Bounds(a.low // 2, a.high // 2 + 1),
}
