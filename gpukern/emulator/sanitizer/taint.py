"""Which bits of a result are uninitialised, given those of its operands.

These are the rules of Valgrind's Memcheck (Seward and Nethercote). They go by the bit, since a mask
has one for each lane, and a word may hold several variables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpukern.emulator.engines.numpy import cross_lane
from gpukern.emulator.engines.numpy.values import (
    DTYPES,
    UNSIGNED,
    Lanes,
    Wave,
    anywhere,
    select,
)
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Op, Type

NO_SOURCE = np.uint32(0)


class Taint(NamedTuple):
    """What is uninitialised in a value. One that is wholly initialised has None instead."""

    bits: Lanes
    source: Lanes
    """The number of the place that it came from; 0 in lanes with no such bit."""


def bits_type(type: Type) -> Type:
    return type if type is Type.BOOL else type.of_kind("u")


def no_bits(type: Type) -> Lanes:
    return DTYPES[bits_type(type)].type(0)


def taint_of(bits: Lanes, source: Lanes) -> Taint | None:
    return Taint(bits, select(bits != 0, source, NO_SOURCE)) if anywhere(bits) else None


def latest_source(taints: Sequence[Taint | None]) -> Lanes:
    return reduce(np.maximum, [each.source for each in taints if each])


class Step(NamedTuple):
    """One operation, as a rule sees it. The values are unsigned."""

    values: list[Lanes]
    bits: list[Lanes]
    type: Type
    wave: Wave

    def whole(self, condition: Lanes) -> Lanes:
        """All of the result's bits, where the condition holds."""
        return select(condition, ~no_bits(self.type), no_bits(self.type))


def through(
    op: Op, type: Type, wave: Wave, values: Sequence[Lanes], taints: Sequence[Taint | None]
) -> Taint | None:
    """At least one operand is tainted."""
    is_float = values[0].dtype.kind == "f"
    words = [each if each.dtype == bool else each.view(UNSIGNED[each.itemsize]) for each in values]
    pairs = zip(words, taints, strict=True)
    bits = [taint.bits if taint else word.dtype.type(0) for word, taint in pairs]
    rule = (_FLOAT_RULES if is_float else _RULES).get(op, _any)
    if op is Op.SHR and type.kind == "i":
        rule = _signed_shift
    result = rule(Step(words, bits, type, wave))
    if not anywhere(result):
        return None
    return taint_of(result, _source(op, wave, values, taints))


def _source(op: Op, wave: Wave, values: Sequence[Lanes], taints: Sequence[Taint | None]) -> Lanes:
    if op is Op.SELECT:
        own, *ways = (each.source if each else NO_SOURCE for each in taints)
        return np.maximum(own, select(values[0], *ways))
    if op is Op.READ_LANE and not taints[1]:
        return wave.read_lane(latest_source(taints), values[1])
    return latest_source(taints)


def either(one: Taint | None, other: Taint | None) -> Taint | None:
    if one and other:
        return Taint(one.bits | other.bits, latest_source([one, other]))
    return one or other


def merged(mask: Lanes, taints: Sequence[Taint | None]) -> Taint | None:
    """A bit-field insert's taint, from those of the mask, the new bits and the old bits."""
    unsure, new, old = (each.bits if each else mask.dtype.type(0) for each in taints)
    return taint_of(unsure | mask & new | ~mask & old, latest_source(taints))


def permuted(
    statement: ir.Permute, values: Sequence[Lanes], taints: Sequence[Taint | None]
) -> Taint | None:
    """A lane gets the taint of the lane that it reads, and is wholly unsure if its choice is."""
    bits, source = (
        cross_lane.permute(statement, part, *values[1:])
        for part in taints[0] or (no_bits(Type.U32), NO_SOURCE)
    )
    for choice in filter(None, taints[1:]):
        bits = select(choice.bits != 0, ~no_bits(Type.U32), bits)
        source = np.maximum(source, choice.source)
    return taint_of(bits, source)


def multiplied(
    product: ir.MatrixProduct, wave: Wave, taints: Sequence[Taint | None]
) -> list[Taint | None]:
    """An element of a product is unsure only if its own row of A, column of B or part of C is."""
    sources = [each.source if each else NO_SOURCE for each in taints]
    none = no_bits(product.results[0].type)
    results = cross_lane.accumulate(product.layout, _latest_of_step, wave.size, sources)
    return [taint_of(select(source != 0, ~none, none), source) for source in results]


def _latest_of_step(a: Lanes, b: Lanes, total: Lanes) -> Lanes:
    return np.maximum(np.maximum(a, b), total)


def _any(step: Step) -> Lanes:
    return step.whole(reduce(np.logical_or, [each != 0 for each in step.bits]))


def _same(step: Step) -> Lanes:
    return step.bits[0]


def _carried(step: Step) -> Lanes:
    bits = step.bits[0] | step.bits[1]
    return bits | -bits


def _and(step: Step) -> Lanes:
    (a, b), (in_a, in_b) = step.values, step.bits
    return in_a & (in_b | b) | in_b & a


def _or(step: Step) -> Lanes:
    (a, b), (in_a, in_b) = step.values, step.bits
    return in_a & (in_b | ~b) | in_b & ~a


def _shifted(shift: Callable[[Lanes, Lanes], Lanes]) -> Callable[[Step], Lanes]:
    return lambda step: shift(step.bits[0], step.values[1]) | step.whole(step.bits[1] != 0)


def _signed_shift(step: Step) -> Lanes:
    bits, count = (each.view(DTYPES[step.type]) for each in (step.bits[0], step.values[1]))
    return (bits >> count).view(step.bits[0].dtype) | step.whole(step.bits[1] != 0)


def _equality(step: Step) -> Lanes:
    """A comparison is decided if the values differ in any bit that is initialised in both."""
    unsure = step.bits[0] | step.bits[1]
    return (unsure != 0) & ((step.values[0] ^ step.values[1]) & ~unsure == 0)


def _select(step: Step) -> Lanes:
    return select(step.values[0], step.bits[1], step.bits[2]) | step.whole(step.bits[0])


def _convert(step: Step) -> Lanes:
    if step.type.is_float or step.type is Type.BOOL:
        return _any(step)
    return step.bits[0].astype(no_bits(step.type).dtype)


def _read_lane(step: Step) -> Lanes:
    return step.wave.read_lane(step.bits[0], step.values[1]) | step.whole(step.bits[1] != 0)


_FLOAT_RULES: dict[Op, Callable[[Step], Lanes]] = {
    **dict.fromkeys((Op.BITCAST, Op.NEG, Op.ABS), _same),
    Op.READ_LANE: _read_lane,
    **dict.fromkeys((Op.TO_HALF, Op.HALF_FMA), lambda step: _any(step) >> 16),
}
_RULES: dict[Op, Callable[[Step], Lanes]] = {
    **dict.fromkeys((Op.BITCAST, Op.NOT), _same),
    **dict.fromkeys((Op.ADD, Op.SUB, Op.MUL), _carried),
    **dict.fromkeys((Op.EQ, Op.NE), _equality),
    Op.AND: _and,
    Op.OR: _or,
    Op.XOR: lambda step: step.bits[0] | step.bits[1],
    Op.SHL: _shifted(np.left_shift),
    Op.SHR: _shifted(np.right_shift),
    Op.SELECT: _select,
    Op.SHORT_CUT: lambda step: step.bits[2],
    Op.CONVERT: _convert,
    Op.PACK: lambda step: step.bits[1].astype(np.uint64) << 32 | step.bits[0],
    Op.LOW: lambda step: step.bits[0].astype(np.uint32),
    Op.HIGH: lambda step: (step.bits[0] >> 32).astype(np.uint32),
    Op.FROM_HALF: lambda step: step.whole(step.bits[0].astype(np.uint16) != 0),
    Op.BALLOT: lambda step: step.wave.ballot(step.bits[0]),
    Op.LANES: lambda step: step.wave.lanes(step.bits[0]),
    Op.READ_LANE: _read_lane,
}
