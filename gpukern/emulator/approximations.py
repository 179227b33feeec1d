"""The hardware's approximate functions, each within 1 ulp of the truth.

The chips' own tables are not public, so the last bit may differ from theirs. These are Taylor
series in double precision: plain arithmetic, which unlike a maths library is the same everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from gpukern.emulator.formulas import (
    bits,
    f32,
    f64,
    field,
    flush,
    i32,
    is_finite,
    ldexp,
    maximum,
    rint,
    select,
    short_cut,
    sqrt,
    vocabulary,
)
from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Type
from gpukern.isa.bitfields import Bits

WORDS, word = vocabulary()
_LN2 = 0.6931471805599453
_MANTISSA_BITS = 23
_WHOLE_IN_LOW_BITS = 1.5 * 2**_MANTISSA_BITS
"""Adding this to a small whole number leaves that in the low bits of the sum."""
_SQRT_HALF_BITS = 0x3F3504F3
_LARGEST_ANGLE = 256
"""In turns. LLVM reduces angles with `v_fract` first; CLRX gives the range as one turn only."""


def _taylor(scale: float, powers: range) -> list[float]:
    """The coefficients of exp(scale * x), without `pow`, which may vary by host."""
    return [math.prod([scale] * power) / math.factorial(power) for power in powers]


_EXP2 = _taylor(_LN2, range(8))
_SINE = [(-1) ** n * term for n, term in enumerate(_taylor(math.tau, range(1, 14, 2)))]
_LOG2 = [2 / (_LN2 * power) for power in range(1, 10, 2)]


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@word
def rsqrt(x: Term) -> Term:
    if x.type is Type.F32:
        return f32(1 / sqrt(f64(x)))
    # The root comes last, since it halves the reciprocal's error. The scale keeps that normal.
    scale = select(x < 1, x.like(2.0**100), 2.0**-100)
    general = select(x <= 0, 1 / sqrt(x), sqrt(1 / (x * scale * scale)) * scale)
    return short_cut((x > 2.0**-800) & (x < 2.0**800), sqrt(1 / x), general)


@word
def exp2(x: Term) -> Term:
    near = select(x < -200, -200, select(x > 200, 200, x))
    general = ldexp(_exp2_of_fraction(near), i32(rint(near)))
    power = bits(rint(x) + _WHOLE_IN_LOW_BITS) << _MANTISSA_BITS
    return short_cut(abs(x) < 125, (bits(_exp2_of_fraction(x)) + power).view(Type.F32), general)


def _exp2_of_fraction(x: Term) -> Term:
    return f32(_polynomial(f64(x - rint(x)), _EXP2))


@word
def log2(x: Term) -> Term:
    raw = x.view(Type.I32)
    exponent = raw - _SQRT_HALF_BITS >> _MANTISSA_BITS
    # The flush changes nothing, but tells an engine that no denormal comes here.
    mantissa = f64(flush((raw - (exponent << _MANTISSA_BITS)).view(Type.F32)))
    ratio = (mantissa - 1) / (mantissa + 1)
    ordinary = f32(ratio * _polynomial(ratio * ratio, _LOG2) + f64(exponent))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), ordinary, special)


def _sine(turns: Term) -> Term:
    """For at most a quarter turn."""
    return f32(turns * _polynomial(turns * turns, _SINE))


@word
def near_angle(turns: Term) -> Term:
    """GCN 1.0 takes an angle beyond its range for zero."""
    return select((abs(turns) > _LARGEST_ANGLE) & is_finite(turns), 0, turns)


@word
def sin_turns(x: Term) -> Term:
    turns = x - rint(x)
    turns = select(turns > 0.25, 0.5 - turns, select(turns < -0.25, -0.5 - turns, turns))
    return select(x == 0, x, _sine(f64(turns)))


@word
def cos_turns(x: Term) -> Term:
    return _sine(0.25 - f64(abs(x - rint(x))))


# The range reduction of Payne and Hanek, for doubles.

_PI_BITS, _SEGMENT_BITS = 1201, 53
_DOUBLE_EXPONENT = Bits(52, 62)
_FIRST_SKIPPING = 1077
"""From this exponent field on, leading bits of 2/pi add only whole turns, and are skipped."""
_FIRST_SCALED, _SCALE = 1968, 128
"""From this one on, the result is scaled up, or it would be denormal."""


@cache
def _two_over_pi() -> list[int]:
    """The bits after the point, 64 at a time. Pi is from Machin's formula."""
    one = 1 << _PI_BITS + 64

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * (one // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(300))

    pi = 16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239)
    count = _PI_BITS // 64 + 1
    fraction = (2 * one << _PI_BITS) // pi << 64 * count - _PI_BITS
    return [fraction >> 64 * n & (1 << 64) - 1 for n in reversed(range(count))]


@word
def two_over_pi(angle: Term, segment: Term) -> Term:
    """53 of its bits, from the first on that matters for this angle."""
    exponent = i32(field(bits(angle), _DOUBLE_EXPONENT))
    start = i32(segment & 31) * _SEGMENT_BITS + maximum(exponent - _FIRST_SKIPPING, 0)
    table = [*_two_over_pi(), 0]
    upper = lower = angle.builder.constant(Type.U64, 0)
    for n, (first, following) in enumerate(pairwise(table)):
        is_here = start >> 6 == n
        upper, lower = select(is_here, first, upper), select(is_here, following, lower)
    window = upper << start | lower >> 1 >> ~start
    scale = select(exponent >= _FIRST_SCALED, exponent.like(_SCALE), 0) - _SEGMENT_BITS - start
    return ldexp(f64(window >> 64 - _SEGMENT_BITS), scale)
