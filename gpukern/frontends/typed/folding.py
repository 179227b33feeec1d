"""Arithmetic on constants, as the device would do it. C needs it for sizes, cases and tables."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

from gpukern.frontends.typed.types import Family, Number

Scalar = int | float

_FLOAT_CODES = {16: "e", 32: "f", 64: "d"}
PRECISIONS = {16: 11, 32: 24}
"""By the width of a half and a float: the bits of its significand."""

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def fit(value: Scalar, type: Number) -> Scalar:
    """The value as one lane of `type` holds it: wrapped, truncated or rounded."""
    if type.family is Family.BFLOAT:
        return _as_bfloat(_narrowed(value, 32))
    if type.is_float:
        return float(value) if type.bits == 64 else _narrowed(value, type.bits)
    if type.family is Family.BOOL:
        return int(value != 0)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, type.minimum), type.maximum))
    return (value - type.minimum) % (1 << type.bits) + type.minimum


def _narrowed(value: Scalar, bits: int) -> float:
    if isinstance(value, int):
        # Going through a double would round twice.
        value = round_to_precision(value, 1, PRECISIONS[bits])
    try:
        code = f"<{_FLOAT_CODES[bits]}"
        return float(struct.unpack(code, struct.pack(code, value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _as_bfloat(single: float) -> float:
    """As `ml_dtypes` does, a double is first rounded to a float."""
    if math.isnan(single):
        return single
    (bits,) = struct.unpack("<I", struct.pack("<f", single))
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return float(struct.unpack("<f", struct.pack("<I", rounded & 0xFFFF_0000))[0])


def round_to_precision(numerator: int, denominator: int, bits: int) -> float:
    """The nearest number with a significand of `bits` bits; a tie goes to the even one."""
    magnitude = abs(numerator)
    exponent = magnitude.bit_length() - denominator.bit_length() - bits
    magnitude <<= max(-exponent, 0)
    denominator <<= max(exponent, 0)
    if magnitude >= denominator << bits:
        denominator, exponent = denominator * 2, exponent + 1
    quotient, rest = divmod(magnitude, denominator)
    quotient += 2 * rest + (quotient & 1) > denominator
    return math.ldexp(-quotient if numerator < 0 else quotient, exponent)


def _quotient(left: int, right: int) -> int:
    magnitude = abs(left) // abs(right)
    return magnitude if (left < 0) == (right < 0) else -magnitude


def _float_quotient(left: float, right: float) -> float:
    if right:
        return left / right
    return left * math.copysign(math.inf, right) if left else math.nan


_OPERATIONS: dict[str, Callable[[Any, Any], Scalar]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}


def binary(symbol: str, left: Scalar, right: Scalar, type: Number) -> Scalar:
    """Raises `ZeroDivisionError` for integers."""
    if symbol in ("<<", ">>"):
        right %= type.bits
    if symbol == "/" and type.is_float:
        return fit(_float_quotient(left, right), type)
    return fit(_OPERATIONS[symbol](left, right), type)


def _code(type: Number) -> str:
    if type.is_float:
        return _FLOAT_CODES[type.bits]
    code = {8: "b", 16: "h", 32: "i", 64: "q"}[type.bits]
    return code if type.is_signed else code.upper()


def to_bytes(values: Sequence[Scalar], type: Number) -> bytes:
    """The lanes as they lie in memory, with a vector of three padded to four."""
    if type.family is Family.BFLOAT:
        return b"".join(struct.pack("<f", each)[2:] for each in values).ljust(type.size, b"\0")
    return struct.pack(f"<{len(values)}{_code(type)}", *values).ljust(type.size, b"\0")


def from_bytes(data: bytes, type: Number) -> tuple[Scalar, ...]:
    if type.family is Family.BFLOAT:
        starts = range(0, 2 * type.lanes, 2)
        return tuple(struct.unpack("<f", b"\0\0" + data[at : at + 2])[0] for at in starts)
    return struct.unpack_from(f"<{type.lanes}{_code(type)}", data)
