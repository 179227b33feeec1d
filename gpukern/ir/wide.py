"""64-bit integer arithmetic on two 32-bit words."""

from __future__ import annotations

from typing import NamedTuple

from gpukern.ir.builder import Builder
from gpukern.ir.model import ZERO, Value, const


class Wide(NamedTuple):
    low: Value
    high: Value


def of(number: int) -> Wide:
    return Wide(const(number), const(number >> 32))


def split(b: Builder, pair: Value) -> Wide:
    return Wide(b.lo(pair), b.hi(pair))


def add(b: Builder, x: Wide, y: Wide) -> Wide:
    return Wide(b.iadd(x.low, y.low), b.addc(x.high, y.high, b.carry(x.low, y.low)))


def subtract(b: Builder, x: Wide, y: Wide) -> Wide:
    return Wide(b.isub(x.low, y.low), b.subb(x.high, y.high, b.borrow(x.low, y.low)))


def negate(b: Builder, x: Wide) -> Wide:
    return subtract(b, of(0), x)


def negate_where(b: Builder, sign: Value, x: Wide) -> Wide:
    """`sign` is all ones or zero."""
    return subtract(b, Wide(b.ixor(x.low, sign), b.ixor(x.high, sign)), Wide(sign, sign))


def _product(b: Builder, x: Value, y: Value) -> Wide:
    return Wide(b.imul(x, y), b.umulh(x, y))


def multiply(b: Builder, x: Wide, y: Wide) -> Wide:
    if x.high is b.ishr(x.low, 31) and y.high is b.ishr(y.low, 31):
        return Wide(b.imul(x.low, y.low), b.imulh(x.low, y.low))
    low, high = _product(b, x.low, y.low)
    return Wide(low, b.iadd(high, b.iadd(b.imul(x.low, y.high), b.imul(x.high, y.low))))


def multiply_high(b: Builder, x: Wide, y: Wide) -> Wide:
    """The top 64 bits of the unsigned product. No partial sum here can overflow."""
    first = add(b, _product(b, x.high, y.low), Wide(b.umulh(x.low, y.low), ZERO))
    second = add(b, _product(b, x.low, y.high), Wide(first.low, ZERO))
    top = add(b, _product(b, x.high, y.high), Wide(first.high, ZERO))
    return add(b, top, Wide(second.high, ZERO))


def equal(b: Builder, x: Wide, y: Wide) -> Value:
    return b.band(b.ieq(x.low, y.low), b.ieq(x.high, y.high))


def _less(b: Builder, x: Wide, y: Wide, high_is_less: Value) -> Value:
    return b.bor(high_is_less, b.band(b.ieq(x.high, y.high), b.ult(x.low, y.low)))


def below(b: Builder, x: Wide, y: Wide) -> Value:
    return _less(b, x, y, b.ult(x.high, y.high))


def less(b: Builder, x: Wide, y: Wide) -> Value:
    return _less(b, x, y, b.ilt(x.high, y.high))


def select(b: Builder, condition: Value, x: Wide, y: Wide) -> Wide:
    return Wide(b.select(condition, x.low, y.low), b.select(condition, x.high, y.high))


def select_pair(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.pack(*select(b, condition, split(b, x), split(b, y)))


def shift_left(b: Builder, pair: Value, count: Value) -> Value:
    low, high = split(b, pair)
    # Two steps, because a count of 0 must carry nothing over, and a shift by 32 is one by 0.
    carried = b.ushr(b.ushr(low, 1), b.inot(count))
    near = Wide(b.shl(low, count), b.ior(b.shl(high, count), carried))
    return b.pack(*select(b, b.ine(b.iand(count, 32), 0), Wide(ZERO, near.low), near))


def _shift_right(b: Builder, x: Wide, count: Value, high: Value, fill: Value) -> Value:
    near = Wide(b.bitalign(x.high, x.low, count), high)
    return b.pack(*select(b, b.ine(b.iand(count, 32), 0), Wide(high, fill), near))


def shift_right(b: Builder, pair: Value, count: Value) -> Value:
    x = split(b, pair)
    return _shift_right(b, x, count, b.ushr(x.high, count), ZERO)


def shift_right_signed(b: Builder, pair: Value, count: Value) -> Value:
    x = split(b, pair)
    return _shift_right(b, x, count, b.ishr(x.high, count), b.ishr(x.high, 31))
