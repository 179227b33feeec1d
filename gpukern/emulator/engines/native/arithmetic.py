"""The lane IR's pure operations in LLVM IR, with the same bits as the NumPy engine gives.

Those that a host may lack, or that would call a maths library, are built from plain arithmetic.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from gpukern.emulator.engines.native.writer import Wire, alike
from gpukern.emulator.lanes.ir import Op, Type

_EXPONENT = 0x7F80_0000
_SIGN = 0x8000_0000
_QUIET_HALF = 0x200
_INFINITY = float("inf")


def compute(op: Op, type: Type, args: list[Wire]) -> Wire:
    """All but the operations that cross lanes."""
    if op in _TO_TYPE:
        return _TO_TYPE[op](args[0], type)
    return _OPERATIONS[op](*args)


def flush(value: Wire) -> Wire:
    raw = value.view(Type.U32)
    dropped = ((raw & _EXPONENT) == 0).cast("sext", Type.U32) >> 1
    return (raw & ~dropped).view(Type.F32)


def _minimum(a: Wire, b: Wire) -> Wire:
    if not a.type.is_float:
        return a.intrinsic("smin" if a.type.kind == "i" else "umin", b)
    return _pick(a, b, a < b, operator.or_)


def _maximum(a: Wire, b: Wire) -> Wire:
    if not a.type.is_float:
        return a.intrinsic("smax" if a.type.kind == "i" else "umax", b)
    return _pick(a, b, a > b, operator.and_)


def _pick(a: Wire, b: Wire, a_wins: Wire, join_zeros: Callable[[Wire, Wire], Wire]) -> Wire:
    raw = a.type.of_kind("u")
    tied = join_zeros(a.view(raw), b.view(raw)).view(a.type)
    return (a == b).select(tied, (a_wins | (b != b)).select(a, b))


def _clip(value: Wire, limit: int) -> Wire:
    return value.intrinsic("smax", -limit).intrinsic("smin", limit)


def _convert(value: Wire, type: Type) -> Wire:
    if type is Type.BOOL:
        return value != 0
    if type.is_float or not value.type.is_float:
        return value.to(type)
    is_signed = type.kind == "i"
    lowest = -(1 << type.width - 1) if is_signed else 0
    beyond = lowest + (1 << type.width)
    inside = ((value > lowest) & (value < beyond)).select(value, 0)
    whole = inside.cast("fptosi" if is_signed else "fptoui", type)
    return (value >= beyond).select(beyond - 1, (value <= lowest).select(lowest, whole))


def to_half(value: Wire) -> Wire:
    """Without the host's help, this is after Fabian Giesen's `float_to_half_fast3_rtne`."""
    if value.code.module.converts_halves:
        return value.narrowed_to_half()
    raw = value.view(Type.U32)
    size = raw & ~_SIGN
    half = value.like(0.5)  # Adding it leaves a denormal half's bits at the bottom, rounded.
    tiny = (abs(value) + half).view(Type.U32) - half.view(Type.U32)
    normal = size + (0xFFF - (112 << 23)) + (size >> 13 & 1) >> 13
    payload = size >> 13 & 0x3FF | _QUIET_HALF
    huge = (size > _EXPONENT).select(payload, 0) | 0x7C00
    magnitude = (size >= 143 << 23).select(huge, (size < 113 << 23).select(tiny, normal))
    return magnitude | (raw & _SIGN) >> 16


def from_half(raw: Wire) -> Wire:
    if raw.code.module.converts_halves:
        return raw.widened_from_half()
    size = raw & 0x7FFF
    size = (size > 0x7C00).select(size | _QUIET_HALF, size)
    tiny = (size.view(Type.I32).to(Type.F32) * 2.0**-24).view(Type.U32)
    normal = (size << 13) + (size >= 0x7C00).select(raw.like(224 << 23), 112 << 23)
    return ((size < 0x400).select(tiny, normal) | (raw & 0x8000) << 16).view(Type.F32)


# Scaling by powers of two.


def _power_of_two(power: Wire, type: Type = Type.F64) -> Wire:
    bias, place = (1023, 52) if type is Type.F64 else (127, 23)
    return ((power + bias).to(type.of_kind("i")) << place).view(type)


def _ldexp(value: Wire, power: Wire) -> Wire:
    value, power = alike(value, power)
    reach, far = (126, _ldexp_single) if value.type is Type.F32 else (1022, _ldexp_double)
    is_far = (power + reach).view(Type.U32) > 2 * reach
    return value.code.either(
        ~is_far.anywhere(),
        lambda: [value * _power_of_two(power, value.type)],
        lambda: [value.code.outlined("ldexp", far, value, power)],
    )[0]


def _ldexp_single(value: Wire, power: Wire) -> Wire:
    return (value.to(Type.F64) * _power_of_two(_clip(power, 400))).to(Type.F32)


def _ldexp_double(value: Wire, power: Wire) -> Wire:
    """Scales in steps. Downward steps stop 53 bits short of the denormals, to round only once."""
    for _ in range(2):
        step = (power > 1023).select(1023, (power < -1022).select(power.like(-969), 0))
        value, power = value * _power_of_two(step), power - step
    return value * _power_of_two(power.intrinsic("smax", -1022).intrinsic("smin", 1023))


# Fused multiply-add with a scale. The NumPy engine's `arithmetic.py` names the method.


def _fma(a: Wire, b: Wire, c: Wire, power: Wire) -> Wire:
    if power.name == "0":
        return a.intrinsic("fma", b, c)
    a, b, c, power = alike(a, b, c, power)
    scaled = _scaled_fma_single if a.type is Type.F32 else _scaled_fma_double
    return a.code.either(
        ~(power != 0).anywhere(),
        lambda: [a.intrinsic("fma", b, c)],
        lambda: [a.code.outlined("fma", scaled, a, b, c, power)],
    )[0]


def _exact_sum(a: Wire, b: Wire) -> tuple[Wire, Wire]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_rounded_to_odd(a: Wire, b: Wire) -> Wire:
    total, error = _exact_sum(a, b)
    inexact = abs(error) > 0
    rounded_away = inexact & ((error < 0) != (total < 0))
    raw = total.type.of_kind("u")
    return (total.view(raw) - rounded_away.to(raw) | inexact.to(raw)).view(total.type)


def _scaled_fma_single(a: Wire, b: Wire, c: Wire, power: Wire) -> Wire:
    scale = _power_of_two(_clip(power, 400))
    product = a.to(Type.F64) * b.to(Type.F64)
    return _sum_rounded_to_odd(product * scale, c.to(Type.F64) * scale).to(Type.F32)


def _frexp(value: Wire) -> tuple[Wire, Wire]:
    """The mantissa and the exponent of a finite double. Zero stays zero."""
    is_tiny = abs(value) < 2.0**-1022
    raw = is_tiny.select(value * 2.0**64, value).view(Type.U64)
    exponent = (raw >> 52 & 0x7FF).to(Type.I32)
    near = (raw & ~(0x7FF << 52) | 1022 << 52).view(Type.F64)
    return (value == 0).select(value, near), exponent - is_tiny.select(exponent.like(1086), 1022)


def _scaled_fma_double(a: Wire, b: Wire, c: Wire, power: Wire) -> Wire:
    (a_near, a_power), (b_near, b_power), (c_near, c_power) = map(_frexp, (a, b, c))
    gap = c_power - (a_power + b_power)
    product = a_near * b_near
    total, total_error = _exact_sum(c_near * _power_of_two(_clip(gap, 200)), product)
    rest = _sum_rounded_to_odd(total_error, a_near.intrinsic("fma", b_near, -product))
    near, error = _exact_sum(total, rest)

    # From halfway between two denormals, the error decides which way to round.
    scale = a_power + b_power + _clip(power, 4000)
    units = _ldexp_double(abs(near), scale + 1074)
    is_tie = ((units - units.intrinsic("floor")) == 0.5) & (error != 0)
    raw = near.view(Type.U64)
    nudged = ((error < 0) == (near < 0)).select(raw + 1, raw - 1).view(Type.F64)
    near = is_tie.select(nudged, near)

    has_product = (abs(a) < _INFINITY) & (abs(b) < _INFINITY) & (product != 0)
    is_ordinary = has_product & (abs(c) < _INFINITY) & ((gap <= 200) | (c == 0))
    unusual = has_product.select(0, a * b) + c
    return _ldexp_double(is_ordinary.select(near, unusual), is_ordinary.select(scale, power))


def _intrinsic(name: str, value: Wire) -> Wire:
    return value.intrinsic(name)


BEFORE_FLUSHING: dict[Op, Callable[..., Wire]] = {
    Op.FLUSH: lambda value: value,
    Op.MAD: lambda a, b, c: a * b + c,
}
"""The operations that flush, without that, for a host that reads denormals as zero."""
_TO_TYPE: dict[Op, Callable[[Wire, Type], Wire]] = {Op.CONVERT: _convert, Op.BITCAST: Wire.view}
_OPERATIONS: dict[Op, Callable[..., Wire]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIV: operator.truediv,
    Op.MIN: _minimum,
    Op.MAX: _maximum,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.POPCOUNT: lambda value: value.intrinsic("ctpop").to(Type.U32),
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.SELECT: Wire.select,
    Op.SHORT_CUT: lambda is_usual, usual, general: general,
    Op.NEG: operator.neg,
    Op.ABS: abs,
    **{
        op: partial(_intrinsic, op.name.lower())
        for op in (Op.SQRT, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT)
    },
    Op.FLUSH: flush,
    Op.MAD: lambda a, b, c: flush(flush(a * b) + c),
    Op.FMA: _fma,
    Op.LDEXP: _ldexp,
    Op.PACK: lambda low, high: high.to(Type.U64) << 32 | low.to(Type.U64),
    Op.LOW: lambda value: value.to(Type.U32),
    Op.HIGH: lambda value: (value >> 32).to(Type.U32),
    Op.TO_HALF: to_half,
    Op.FROM_HALF: from_half,
    Op.HALF_FMA: lambda a, b, c: to_half(_sum_rounded_to_odd(a * b, c)),
}
