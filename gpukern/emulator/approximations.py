"""The hardware's approximate functions, each within 1 ulp of the truth.

The chips' own tables are not public, so the last bit may differ from theirs. These are Taylor
series in double precision: plain arithmetic, which unlike a maths library is the same everywhere.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from gpukern.emulator.formulas import f32, f64, flush, i32, is_finite, ldexp, rint, select, sqrt
from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Type

_LN2 = 0.6931471805599453
_MANTISSA_BITS = 23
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


def rsqrt(x: Term) -> Term:
    if x.type is Type.F32:
        return f32(1 / sqrt(f64(x)))
    # The root comes last, since it halves the reciprocal's error. The scale keeps that normal.
    scale = select(x < 1, x.like(2.0**100), 2.0**-100)
    return select(x <= 0, 1 / sqrt(x), sqrt(1 / (x * scale * scale)) * scale)


def exp2(x: Term) -> Term:
    x = select(x < -200, -200, select(x > 200, 200, x))
    whole = rint(x)
    return ldexp(f32(_polynomial(f64(x - whole), _EXP2)), i32(whole))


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


def _out_of_range(turns: Term) -> Term:
    return (abs(turns) > _LARGEST_ANGLE) & is_finite(turns)


def sin_turns(x: Term) -> Term:
    turns = x - rint(x)
    turns = select(turns > 0.25, 0.5 - turns, select(turns < -0.25, -0.5 - turns, turns))
    return select(x == 0, x, select(_out_of_range(x), 0, _sine(f64(turns))))


def cos_turns(x: Term) -> Term:
    return select(_out_of_range(x), 1, _sine(0.25 - f64(abs(x - rint(x)))))
