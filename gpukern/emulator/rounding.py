"""Arithmetic in IEEE 754's four directions of rounding, from operations that round to nearest.

Each operation finds its nearest result, works out on which side of that the exact one lies, and
steps to the neighbouring float if the direction asks for it. Denormals are kept.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from gpukern.emulator import formulas
from gpukern.emulator.formulas import (
    bits,
    ceil,
    f32,
    f64,
    floor,
    flush,
    frexp_exponent,
    from_half,
    i32,
    is_finite,
    is_negative,
    ldexp,
    minimum,
    select,
    trunc,
    u64,
)
from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Op, Type

_ANY_POWER = 400
"""A power of two that takes every float out of range, and none out of a double's."""


class Direction(IntEnum):
    """As GCN's mode register numbers them."""

    NEAREST = 0
    UP = 1
    DOWN = 2
    TOWARD_ZERO = 3


@dataclass(frozen=True)
class Rounding:
    """Its methods stand in for the words of `formulas.py` that have their names."""

    direction: Term

    def add(self, a: Term, b: Term) -> Term:
        return self.fma(a, a.like(1), b)

    def sub(self, a: Term, b: Term) -> Term:
        return self.add(a, -b)

    def mul(self, a: Term, b: Term) -> Term:
        if a.type is Type.F32:
            return self.f32(f64(a) * f64(b))
        return self._settled(a * b, a, b, a.like(0), a * b)

    def legacy_mul(self, a: Term, b: Term) -> Term:
        return select((a == 0) | (b == 0), 0, self.mul(a, b))

    def mad(self, a: Term, b: Term, c: Term) -> Term:
        return flush(self.add(flush(self.mul(a, b)), c))

    def fma(self, a: Term, b: Term, c: Term) -> Term:
        return self.scaled_fma(a, b, c, a.builder.constant(Type.I32, 0))

    def scaled_fma(self, a: Term, b: Term, c: Term, power: Term) -> Term:
        """(a * b + c) * 2**power."""
        if a.type is Type.F32:
            product, addend = f64(a) * f64(b), f64(c)
            result = self.f32(_scaled(_sum_rounded_to_odd(product, addend), power))
            negated_sum = f32(-product - addend)
        else:
            nearest = a.apply(Op.FMA, b, c, power)
            result = self._settled(nearest, a, b, c, _scaled(nearest, 0 - power))
            negated_sum = formulas.fma(-a, b, -c)
        # Terms that cancel give -0 when rounding down: that is the mirror image of giving +0.
        is_mirrored = select(self.direction == Direction.DOWN, result == 0, False)
        return select(select(is_mirrored, negated_sum == 0, False), -negated_sum, result)

    def div_fmas(self, a: Term, b: Term, c: Term, was_scaled: Term) -> Term:
        return self.scaled_fma(a, b, c, formulas.undoing_power(c, was_scaled))

    def ldexp(self, a: Term, power: Term) -> Term:
        if a.type is Type.F32:
            return self.f32(ldexp(f64(a), formulas.clamp(power, -_ANY_POWER, _ANY_POWER)))
        nearest = ldexp(a, power)
        back = ldexp(nearest, 0 - formulas.maximum(power, -(2**30)))
        return self._like(nearest, back, a)

    def f32(self, number: Term) -> Term:
        exact = f64(number)
        return self._like(f32(exact), f64(f32(exact)), exact)

    def to_half(self, number: Term) -> Term:
        nearest = formulas.to_half(number)
        found = from_half(nearest)
        return self._stepped(nearest, is_negative(number), found < number, found > number)

    def rounded(self, number: Term) -> Term:
        result = formulas.rint(number)
        others = {Direction.UP: ceil, Direction.DOWN: floor, Direction.TOWARD_ZERO: trunc}
        for direction, function in others.items():
            result = select(self.direction == direction, function(number), result)
        return result

    def _like(self, nearest: Term, found: Term, exact: Term) -> Term:
        """`found` is `nearest` in the type and scale of `exact`."""
        stepped = self._stepped(bits(nearest), is_negative(nearest), found < exact, found > exact)
        return stepped.view(nearest.type)

    def _settled(self, nearest: Term, a: Term, b: Term, c: Term, found: Term) -> Term:
        """Of doubles. `found` is `nearest` in the scale of a * b + c."""
        is_ordinary = is_finite(a) & is_finite(b) & is_finite(c)
        error = select(is_ordinary, select(is_finite(found), _error(a, b, c, found), -found), 0)
        stepped = self._stepped(bits(nearest), is_negative(nearest), error > 0, error < 0)
        return stepped.view(nearest.type)

    def _stepped(self, raw: Term, has_sign: Term, is_low: Term, is_high: Term) -> Term:
        """The next float in magnitude has the next number, from zero to infinity."""
        outward = select(has_sign, Direction.DOWN, self.direction.like(Direction.UP))
        falls_short = select(has_sign, is_high, is_low)
        overshoots = select(has_sign, is_low, is_high)
        away, toward = raw + falls_short.to(raw.type), raw - overshoots.to(raw.type)
        directed = select(self.direction == outward, away, toward)
        return select(self.direction == Direction.NEAREST, raw, directed)


def _scaled(number: Term, power: Term) -> Term:
    return number if power.value.number == 0 else ldexp(number, power)


def _exact_sum(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded sum and its error (Dekker). In this order, no step can overflow alone."""
    is_ordered, total = abs(a) >= abs(b), a + b
    larger, smaller = select(is_ordered, a, b), select(is_ordered, b, a)
    return total, smaller - (total - larger)


def _sum_rounded_to_odd(a: Term, b: Term) -> Term:
    """An odd last bit stands for all that was lost, so a second rounding does no harm."""
    total, error = _exact_sum(a, b)
    is_inexact = abs(error) > 0
    went_outward = is_inexact & (is_negative(error) ^ is_negative(total))
    return (bits(total) - u64(went_outward) | u64(is_inexact)).view(Type.F64)


def _error(a: Term, b: Term, c: Term, found: Term) -> Term:
    """A number with the sign of a * b + c - found, for finite doubles.

    It compares a * b with found - c. Each is exact as a pair of doubles, once scaled to near 1.
    """
    a_power, b_power = frexp_exponent(a), frexp_exponent(b)
    a_near, b_near = ldexp(a, 0 - a_power), ldexp(b, 0 - b_power)
    product = a_near * b_near
    product_rest = formulas.fma(a_near, b_near, -product)

    halvings = i32(minimum(abs(found), abs(c)) > 1)  # Else their difference might overflow.
    gap, gap_rest = _exact_sum(ldexp(found, 0 - halvings), -ldexp(c, 0 - halvings))
    power = halvings - a_power - b_power

    # Scaling may take a tiny number to zero. That matters only beside another zero.
    leading = select(product == 0, -gap, product - ldexp(gap, power))
    trailing = select(product_rest == 0, -gap_rest, product_rest - ldexp(gap_rest, power))
    return select(leading == 0, trailing, leading)
