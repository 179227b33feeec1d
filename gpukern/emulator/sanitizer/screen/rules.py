"""The rules of `sanitizer/taint.py` in lane IR. Each gives at least the bits that it gives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce

from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Op, Type
from gpukern.emulator.sanitizer.taint import bits_type

Rule = Callable[[Type, list[Term], list[Term]], Term]
"""Takes the type of the result's bits, the operands as unsigned numbers, and their bits."""


def through(op: Op, type: Type, values: list[Term], bits: list[Term]) -> Term:
    words = [each.view(bits_type(each.type)) for each in values]
    if op is Op.SHR and type.kind == "i":
        shifted = bits[0].view(type).apply(op, values[1]).view(bits_type(type))
        return shifted | whole(shifted.type, bits[1])
    if op is Op.CONVERT and not (type.is_float or values[0].type.is_float or type is Type.BOOL):
        return bits[0].to(bits_type(type))
    rule = (_FLOAT_RULES if values[0].type.is_float else _RULES).get(op, _any)
    return rule(bits_type(type), words, bits)


def is_set(bits: Term) -> Term:
    return bits if bits.type is Type.BOOL else bits != 0


def whole(type: Type, bits: Term) -> Term:
    """All the bits of `type`, where any of `bits` is set."""
    return choose(is_set(bits), bits.builder.constant(type, -1), bits.builder.constant(type, 0))


def choose(condition: Term, chosen: Term, otherwise: Term) -> Term:
    return condition.apply(Op.SELECT, chosen, otherwise, type=chosen.type)


def _any(type: Type, values: list[Term], bits: list[Term]) -> Term:
    alike = [each if each.type is type else whole(type, each) for each in bits]
    return whole(type, reduce(operator.or_, alike))


def _carried(type: Type, values: list[Term], bits: list[Term]) -> Term:
    either = bits[0] | bits[1]
    return either | 0 - either


def _equality(type: Type, values: list[Term], bits: list[Term]) -> Term:
    unsure = bits[0] | bits[1]
    return is_set(unsure) & ~is_set((values[0] ^ values[1]) & ~unsure)


def _read_lane(type: Type, values: list[Term], bits: list[Term]) -> Term:
    return bits[0].apply(Op.READ_LANE, values[1]) | whole(type, bits[1])


def _shifted(op: Op) -> Rule:
    return lambda type, values, bits: bits[0].apply(op, values[1]) | whole(type, bits[1])


def _alike(op: Op) -> Rule:
    """For an operation that only moves bits."""
    return lambda type, values, bits: bits[0].apply(op, *bits[1:], type=type)


_FLOAT_RULES: dict[Op, Rule] = {
    **dict.fromkeys((Op.BITCAST, Op.NEG, Op.ABS), lambda type, values, bits: bits[0]),
    **dict.fromkeys((Op.TO_HALF, Op.HALF_FMA), lambda *step: _any(*step) >> 16),
    Op.READ_LANE: _read_lane,
}
_RULES: dict[Op, Rule] = {
    **dict.fromkeys((Op.BITCAST, Op.NOT), lambda type, values, bits: bits[0]),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL), _carried),
    **dict.fromkeys((Op.EQ, Op.NE), _equality),
    **{op: _shifted(op) for op in (Op.SHL, Op.SHR)},
    **{op: _alike(op) for op in (Op.PACK, Op.LOW, Op.HIGH, Op.BALLOT, Op.LANES)},
    Op.AND: lambda _, values, bits: bits[0] & (bits[1] | values[1]) | bits[1] & values[0],
    Op.OR: lambda _, values, bits: bits[0] & (bits[1] | ~values[1]) | bits[1] & ~values[0],
    Op.SHORT_CUT: lambda type, values, bits: bits[2],
    Op.XOR: lambda type, values, bits: bits[0] | bits[1],
    Op.SELECT: lambda type, values, bits: choose(values[0], *bits[1:]) | whole(type, bits[0]),
    Op.FROM_HALF: lambda type, values, bits: whole(type, bits[0] & 0xFFFF),
    Op.READ_LANE: _read_lane,
}
