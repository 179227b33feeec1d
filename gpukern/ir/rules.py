"""The algebra: rewrites that hold on every chip, bit for bit. `patterns` explains the notation.

Each rule makes its expression cheaper or brings it to the one form that other rules expect.
"""

from __future__ import annotations

from functools import cache, partial

from gpukern.core.options import Options
from gpukern.ir import wide
from gpukern.ir.builder import Builder
from gpukern.ir.model import Value, const
from gpukern.ir.numbers import ALL, EXPONENT, SIGN, float_bits, to_double, to_float
from gpukern.ir.patterns import Helpers, RuleSet


def _is_power_of_two(b: Builder, x: Value) -> bool:
    return x.bits.bit_count() == 1


def _has_exact_reciprocal(b: Builder, x: Value) -> bool:
    return not x.bits & ~(SIGN | EXPONENT) and 1 <= (x.bits & EXPONENT) >> 23 <= 253


def _is_in_float_range(b: Builder, x: Value) -> bool:
    """Whether the floats on both sides of this double are finite, and no denormals."""
    size = abs(to_double(x.bits))
    return size == 0 or 2.0**-126 <= size <= 2.0**127


def _rounded(b: Builder, x: Value, direction: int) -> Value:
    """The float next to a double: above it for a direction of 1, and below it for -1."""
    exact = to_double(x.bits)
    bits = float_bits(exact)
    if (to_float(bits) - exact) * direction < 0:
        bits += direction if exact > 0 else -direction
    return const(bits)


# A constant's `bits` are its value; any other value's are an upper bound on it.
HELPERS: Helpers = {
    "power_of_two": _is_power_of_two,
    "exact_reciprocal": _has_exact_reciprocal,
    "in_float_range": _is_in_float_range,
    "round_up": partial(_rounded, direction=1),
    "round_down": partial(_rounded, direction=-1),
    "within": lambda b, x, mask: not x.bits & ~mask.bits,
    "disjoint": lambda b, x, y: not x.bits & y.bits,
    "below": lambda b, x, limit: x.bits < limit.bits,
    "at_least": lambda b, x, limit: x.bits >= limit.bits,
    "positive": lambda b, x: not x.bits & SIGN,
    "no_overflow": lambda b, x, y: x.bits + y.bits <= ALL,
    "narrow_product": lambda b, x, y: x.bits * y.bits <= ALL,
    "sum_is": lambda b, x, y, total: x.bits + y.bits == total.bits,
    "sum_below": lambda b, x, y, limit: x.bits + y.bits < limit.bits,
    "shift_left": wide.shift_left,
    "shift_right": wide.shift_right,
    "shift_right_signed": wide.shift_right_signed,
}

_PLUMBING = """
    lo(pack(x, y))                      -> x
    hi(pack(x, y))                      -> y
    pack(lo(x), hi(x))                  -> x
    select(True, x, y)                  -> x
    select(False, x, y)                 -> y
    ine(select(c, A, B), C)             -> select(c, ine(A, C), ine(B, C))
    ieq(select(c, A, B), C)             -> select(c, ieq(A, C), ieq(B, C))
    band(c, True)                       -> c
    band(c, False)                      -> False
    bor(c, True)                        -> True
    bor(c, False)                       -> c
    bnot(bnot(c))                       -> c
    iadd(x, 0)                          -> x
    iadd(x, isub(0, y))                 -> isub(x, y)
"""

_TRUTH = """
    band(c, c)                          -> c
    bor(c, c)                           -> c
    bxor(c, c)                          -> False
    bxor(c, False)                      -> c
    bxor(c, True)                       -> bnot(c)
    band(c, bnot(c))                    -> False
    bor(c, bnot(c))                     -> True
    band(bnot(c), bnot(d))              -> bnot(bor(c, d))
    bor(c, band(bnot(c), d))            -> bor(c, d)
    bnot(ieq(x, y))                     -> ine(x, y)
    bnot(ine(x, y))                     -> ieq(x, y)
    bnot(ilt(x, y))                     -> ige(x, y)
    bnot(ige(x, y))                     -> ilt(x, y)
    bnot(ult(x, y))                     -> uge(x, y)
    bnot(uge(x, y))                     -> ult(x, y)
    bnot(feq(x, y))                     -> fne(x, y)
    bnot(fne(x, y))                     -> feq(x, y)
    bnot(deq(x, y))                     -> dne(x, y)
    bnot(dne(x, y))                     -> deq(x, y)

    select(c, x, x)                     -> x
    select(bnot(c), x, y)               -> select(c, y, x)
    select(c, select(c, x, y), z)       -> select(c, x, z)
    select(c, x, select(c, y, z))       -> select(c, x, z)
    select(ilt(x, y), x, y)             -> imin(x, y)
    select(ilt(x, y), y, x)             -> imax(x, y)
    select(ige(x, y), x, y)             -> imax(x, y)
    select(ige(x, y), y, x)             -> imin(x, y)
    select(ult(x, y), x, y)             -> umin(x, y)
    select(ult(x, y), y, x)             -> umax(x, y)
    select(uge(x, y), x, y)             -> umax(x, y)
    select(uge(x, y), y, x)             -> umin(x, y)

    # IL keeps truth in words. These bring the logic back to truth values.
    iand(select(c, A, 0), select(d, B, 0))  -> select(band(c, d), iand(A, B), 0)
    iand(select(c, A, 0), select(d, 0, B))  -> select(band(c, bnot(d)), iand(A, B), 0)
    iand(select(c, 0, A), select(d, 0, B))  -> select(bor(c, d), 0, iand(A, B))
    ior(select(c, A, 0), select(d, A, 0))   -> select(bor(c, d), A, 0)
    ior(select(c, A, 0), select(d, 0, A))   -> select(bor(c, bnot(d)), A, 0)
    ior(select(c, 0, A), select(d, 0, A))   -> select(band(c, d), 0, A)
    ixor(select(c, A, 0), select(d, A, 0))  -> select(bxor(c, d), A, 0)
    select(c, select(d, 1, 0), 0)       -> select(band(c, d), 1, 0)
    select(c, 1, select(d, 1, 0))       -> select(bor(c, d), 1, 0)
    iand(select(c, A, B), C)            -> select(c, iand(A, C), iand(B, C))
    ixor(select(c, A, B), C)            -> select(c, ixor(A, C), ixor(B, C))
    ishr(select(c, A, B), C)            -> select(c, ishr(A, C), ishr(B, C))
    ilt(select(c, A, B), C)             -> select(c, ilt(A, C), ilt(B, C))
    inot(select(c, A, B))               -> select(c, inot(A), inot(B))
    isub(C, select(c, A, B))            -> select(c, isub(C, A), isub(C, B))
    i2f(select(c, A, B))                -> select(c, i2f(A), i2f(B))
    iand(select(c, -1, 0), x)           -> select(c, x, 0)
    bfi(select(c, -1, 0), x, y)         -> select(c, x, y)
"""

_COMPARISONS = """
    ieq(x, x)                           -> True
    ine(x, x)                           -> False
    ilt(x, x)                           -> False
    ige(x, x)                           -> True
    ult(x, x)                           -> False
    uge(x, x)                           -> True
    ult(x, 0)                           -> False
    uge(x, 0)                           -> True
    ieq(x, C)                           -> False                if below(x, C)
    ine(x, C)                           -> True                 if below(x, C)
    ult(x, C)                           -> True                 if below(x, C)
    uge(x, C)                           -> False                if below(x, C)
    ilt(x, C)                           -> True                 if below(x, C) and positive(C)
    ige(x, C)                           -> False                if below(x, C) and positive(C)
    ilt(x, 0)                           -> False                if positive(x)
    ige(x, 0)                           -> True                 if positive(x)
    band(ige(x, 0), ilt(x, y))          -> ult(x, y)            if positive(y)
    bor(ilt(x, 0), ige(x, y))           -> uge(x, y)            if positive(y)
    ieq(isub(x, y), 0)                  -> ieq(x, y)
    ine(isub(x, y), 0)                  -> ine(x, y)
    ieq(ixor(x, y), 0)                  -> ieq(x, y)
    ine(ixor(x, y), 0)                  -> ine(x, y)
"""

_ARITHMETIC = """
    iadd(iadd(x, A), B)                 -> iadd(x, iadd(A, B))
    iadd(isub(A, x), B)                 -> isub(iadd(A, B), x)
    iadd(isub(x, y), y)                 -> x
    isub(x, x)                          -> 0
    isub(x, C)                          -> iadd(x, isub(0, C))
    isub(x, isub(0, y))                 -> iadd(x, y)
    isub(0, isub(x, y))                 -> isub(y, x)
    isub(A, iadd(x, B))                 -> isub(isub(A, B), x)
    isub(iadd(x, y), y)                 -> x
    carry(x, y)                         -> False                if no_overflow(x, y)
    borrow(x, 0)                        -> False
    borrow(x, x)                        -> False
    addc(x, y, False)                   -> iadd(x, y)
    addc(x, y, True)                    -> iadd(iadd(x, y), 1)
    subb(x, y, False)                   -> isub(x, y)
    subb(x, y, True)                    -> iadd(isub(x, y), -1)

    imul(x, -1)                         -> isub(0, x)
    imul(x, C)                          -> shl(x, ctz(C))       if power_of_two(C)
    imul(imul(x, A), B)                 -> imul(x, imul(A, B))
    shl(imul(x, A), B)                  -> imul(x, shl(A, B))
    umulh(x, y)                         -> 0                    if narrow_product(x, y)
    umulh(x, C)                         -> ushr(x, isub(32, ctz(C)))    if power_of_two(C)
    udiv(x, C)                          -> ushr(x, ctz(C))      if power_of_two(C)
    umod(x, C)                          -> iand(x, iadd(C, -1)) if power_of_two(C)
    umod(x, C)                          -> x                    if below(x, C)
    udiv64(pack(x, 0), pack(y, 0))      -> pack(udiv(x, y), select(ieq(y, 0), -1, 0))
    umod64(pack(x, 0), pack(y, 0))      -> pack(umod(x, y), 0)

    imin(x, x)                          -> x
    imax(x, x)                          -> x
    umin(x, x)                          -> x
    umax(x, x)                          -> x
    umin(x, C)                          -> x                    if below(x, C)
    umin(x, -1)                         -> x
    umax(x, 0)                          -> x
    imax(x, 0)                          -> x                    if positive(x)
    imax(x, isub(0, x))                 -> x                    if positive(x)
"""

_BITS = """
    iand(x, x)                          -> x
    iand(x, C)                          -> x                    if within(x, C)
    iand(iand(x, A), B)                 -> iand(x, iand(A, B))
    iand(ior(x, y), C)                  -> iand(x, C)           if disjoint(y, C)
    iand(ibfe(x, 0, W), C)              -> iand(x, C)           if below(C, shl(1, W))
    ior(x, x)                           -> x
    ior(x, 0)                           -> x
    ior(x, C)                           -> C                    if within(x, C)
    ior(ior(x, A), B)                   -> ior(x, ior(A, B))
    ixor(x, x)                          -> 0
    ixor(x, 0)                          -> x
    ixor(x, -1)                         -> inot(x)
    ixor(ixor(x, A), B)                 -> ixor(x, ixor(A, B))
    ixor(ixor(x, y), y)                 -> x
    inot(inot(x))                       -> x
    bfi(-1, x, y)                       -> x
    bfi(0, x, y)                        -> y
    bfi(m, x, x)                        -> x
    bfi(m, x, 0)                        -> iand(m, x)

    # A count is taken modulo 32, so constant ones are brought below that, and masks go.
    shl(x, 0)                           -> x
    ushr(x, 0)                          -> x
    ishr(x, 0)                          -> x
    bitalign(x, y, 0)                   -> y
    shl(x, C)                           -> shl(x, iand(C, 31))          if at_least(C, 32)
    ushr(x, C)                          -> ushr(x, iand(C, 31))         if at_least(C, 32)
    ishr(x, C)                          -> ishr(x, iand(C, 31))         if at_least(C, 32)
    bitalign(x, y, C)                   -> bitalign(x, y, iand(C, 31))  if at_least(C, 32)
    shl(x, iand(n, 31))                 -> shl(x, n)
    ushr(x, iand(n, 31))                -> ushr(x, n)
    ishr(x, iand(n, 31))                -> ishr(x, n)
    bitalign(x, y, iand(n, 31))         -> bitalign(x, y, n)
    shl(shl(x, A), B)                   -> shl(x, iadd(A, B))           if sum_below(A, B, 32)
    ushr(ushr(x, A), B)                 -> ushr(x, iadd(A, B))          if sum_below(A, B, 32)
    ishr(ishr(x, A), B)                 -> ishr(x, umin(iadd(A, B), 31))
    shl(ushr(x, A), A)                  -> iand(x, shl(-1, A))
    ushr(shl(x, A), A)                  -> iand(x, ushr(-1, A))
    ishr(shl(x, A), A)                  -> ibfe(x, 0, isub(32, A))
    ishr(x, n)                          -> ushr(x, n)                   if positive(x)
    ishr(ixor(x, C), 31)                -> ishr(x, 31)                  if positive(C)
    ubfe(x, O, W)                       -> iand(ushr(x, O), inot(shl(-1, W)))
    ibfe(x, 0, W)                       -> x                    if below(x, ushr(shl(1, W), 1))
    ibfe((y := ibfe(x, O, W)), 0, W)    -> y

    # However a rotation or funnel shift is spelled, it becomes one bitalign.
    ior(shl(x, A), ushr(y, B))          -> bitalign(x, y, B)            if sum_is(A, B, 32)
    ixor(shl(x, A), ushr(y, B))         -> bitalign(x, y, B)            if sum_is(A, B, 32)
    iadd(shl(x, A), ushr(y, B))         -> bitalign(x, y, B)            if sum_is(A, B, 32)
    ior(shl(x, n), ushr(x, (m := isub(32, n))))     -> bitalign(x, x, m)
    ior(shl(x, n), ushr(x, (m := isub(0, n))))      -> bitalign(x, x, m)
    ior(ushr(x, n), shl(x, isub(32, n)))            -> bitalign(x, x, n)
    ior(ushr(x, n), shl(x, isub(0, n)))             -> bitalign(x, x, n)
    bitalign(0, y, n)                   -> ushr(y, n)
    bitalign(x, 0, C)                   -> shl(x, isub(32, C))
    shl64(x, N)                         -> shift_left(x, N)
    ushr64(x, N)                        -> shift_right(x, N)
    ishr64(x, N)                        -> shift_right_signed(x, N)
"""

# Even `x * 1.0` stays: it flushes a denormal.
_FLOATS = """
    fneg(fneg(x))                       -> x
    fabs(fneg(x))                       -> fabs(x)
    fabs(x)                             -> x                    if positive(x)
    fabs((y := fabs(x)))                -> y
    fmul(fneg(x), fneg(y))              -> fmul(x, y)
    fmul(fneg(x), C)                    -> fmul(x, fneg(C))
    fdiv(x, C)                          -> fmul(x, rcp(C))      if exact_reciprocal(C)
    fdiv_precise(x, C)                  -> fmul(x, rcp(C))      if exact_reciprocal(C)
    d2f(f2d(x))                         -> fmul(x, 1.0)
    dlt(f2d(x), C)                      -> flt(x, round_up(C))      if in_float_range(C)
    dge(f2d(x), C)                      -> fge(x, round_up(C))      if in_float_range(C)
    dlt(C, f2d(x))                      -> flt(round_down(C), x)    if in_float_range(C)
    dge(C, f2d(x))                      -> fge(round_down(C), x)    if in_float_range(C)
    hpack(hlow(x), hhigh(x))            -> x
    hlow(hpack(x, y))                   -> hlow(x)
    hhigh(hpack(x, y))                  -> hlow(y)
    hlow(x)                             -> x                    if within(x, 0xFFFF)
    h2f(hlow(x))                        -> h2f(x)
"""

_WITHOUT_SIGNED_ZEROS = """
    fadd(x, 0.0)                        -> x
    fadd(x, -0.0)                       -> x
    fmul(x, 1.0)                        -> x
"""

_FINITE = """
    fmul(x, 0.0)                        -> 0.0
    fadd(x, fneg(x))                    -> 0.0
"""

PLUMBING = RuleSet(_PLUMBING, HELPERS)
"""All that -O0 applies: it only undoes the way that IL is translated."""


def algebra(options: Options) -> RuleSet:
    return _algebra(options.signed_zeros, options.finite_math) if options.optimize else PLUMBING


@cache
def _algebra(signed_zeros: bool, finite_math: bool) -> RuleSet:
    text = _PLUMBING + _TRUTH + _COMPARISONS + _ARITHMETIC + _BITS + _FLOATS
    if not signed_zeros:
        text += _WITHOUT_SIGNED_ZEROS + _FINITE * finite_math
    return RuleSet(text, HELPERS)
